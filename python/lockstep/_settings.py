"""train()'s settings. Each is named after its field in the C struct."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from lockstep._library import CData, c_options, c_string, ffi, keeping, label_name


class Recipe(TypedDict, total=False):
    epochs: float
    max_steps: int
    batch_size: int
    group_size: int
    learning_rate: float
    head_learning_rate: float
    warmup_steps: float
    schedule: str
    decay_every: int
    decay_factor: float
    layer_decay: float
    optimizer: str
    weight_decay: float
    max_grad_norm: float
    dropout: float
    label_smoothing: float
    class_weights: Mapping[str, float]
    balance_classes: bool
    frozen: Sequence[str]
    new_head: bool
    sampler: str
    epoch_size: int
    max_length: int
    max_target_length: int
    precision: str
    seed: int
    eval_fraction: float
    eval_every: int
    monitor: str
    min_delta: float
    patience: int
    keep_best: bool
    prompt: str
    prompt_name: str
    pair_prompt: str
    pair_prompt_name: str
    similarity_scale: float
    max_score: float
    lora_rank: int
    lora_alpha: float
    lora_dropout: float
    lora_targets: Sequence[str]


class Layout(TypedDict, total=False):
    device: str
    threads: int
    micro_batch: int
    recompute: bool
    max_memory: int
    stages: int
    chunks: int


class Folder(TypedDict, total=False):
    resume: bool
    overwrite: bool
    keep_checkpoints: int


class Fit(TypedDict, total=False):
    checkpoint_every: int
    checkpoint_seconds: float


class TrainSettings(Recipe, Layout, Folder, Fit):
    """The keywords that train() passes on to the library."""


STRUCTS: dict[str, type] = {
    "ls_recipe": Recipe,
    "ls_layout": Layout,
    "ls_folder_options": Folder,
    "ls_fit_options": Fit,
}


def _c_patterns(patterns: Sequence[str]) -> CData:
    strings = [c_string(each) for each in ([patterns] if isinstance(patterns, str) else patterns)]
    return keeping(ffi.new("const char *[]", strings), strings)


def _c_class_weights(weights: Mapping[str, float]) -> CData:
    if not hasattr(weights, "items"):
        raise TypeError(
            f"class_weights must map labels to weights, and cannot be a {type(weights).__name__}; "
            "balance_classes=True weighs them by their frequency"
        )
    items = [{"label": c_string(label_name(label)), "weight": weight} for label, weight in weights.items()]
    return keeping(ffi.new("ls_class_weight[]", items), items)


_LISTS: dict[str, tuple[Any, str]] = {
    "frozen": (_c_patterns, "frozen_count"),
    "lora_targets": (_c_patterns, "lora_target_count"),
    "class_weights": (_c_class_weights, "class_weight_count"),
}


def c_settings(kind: str, settings: Mapping[str, object], **more: object) -> CData:
    """The struct `kind`, with those of the settings that are its own."""
    fields = {name: value for name, value in settings.items() if name in STRUCTS[kind].__annotations__}
    for name, value in fields.items():
        if isinstance(value, numbers.Real) and value == -1:  # which the library takes for its default
            raise ValueError(f"{name} cannot be -1; leave it out for the default")
    for name, (convert, count) in _LISTS.items():
        if fields.get(name) is not None:
            fields[name] = array = convert(fields[name])
            fields[count] = len(array)
    return c_options(kind, **fields, **more)

"""Checks every architecture against transformers, at full size. Run it with tools/peer-python.sh.

Errors are from float64, with those of PyTorch's f32 in brackets. "worst" is the largest of any element, in
units of 1e-5 + 1e-4 |value|, and "distance" is Euclidean. A check passes if the worst is at most 1, or at
most PyTorch's. Exits with 1 if a check fails.
"""

import argparse
import gc
import json
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from architecture_reference import HEADS, Batch, reference_pass, segment_count
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = ROOT / "tests/fixtures/architectures/published.json"

PRETRAINED = [
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "albert/albert-base-v2",
    "answerdotai/ModernBERT-base",
    "distilbert/distilbert-base-uncased",
    "dslim/bert-base-NER",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
RANDOM = ["electra-small-discriminator", "mobilebert-uncased"]  # of published.json; they share a tokenizer
WORDPIECE = "distilbert/distilbert-base-uncased"

# The last is longer than ModernBERT's window reaches.
TEXTS = [
    "Ana Costa left Lisbon on Friday.",
    "Où est la gare ?",
    "The harbour froze early that year, and the ferries stayed in port until the end of March. People walked "
    "over the ice to the islands, pulling sledges of flour, lamp oil and letters, while the harbour master "
    "drilled a hole each morning, measured the thickness, and chalked the figure on a board outside the "
    "customs house for everyone to argue about.",
]
PAIR = ("When did the ferries sail?", "They stayed in port until March.")

Tensors = dict[str, torch.Tensor]
Verdict = tuple[str, bool, str]  # what was checked, whether it passed, and its figure


@dataclass(frozen=True)
class Subject:
    folder: Path
    build: Path
    scratch: Path

    def run(self, program: str, *arguments: object) -> None:
        subprocess.run(
            [self.build / program, *map(str, arguments)], check=True, capture_output=True, text=True
        )

    def table(self) -> Path:
        rows = ({"text": text, "label": f"class {at}"} for at, text in enumerate(TEXTS))
        (self.scratch / "texts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return self.scratch / "texts.jsonl"


def download(name: str) -> Path:
    files = ["*.json", "model.safetensors", "vocab.txt", "merges.txt", "*.model"]
    return Path(snapshot_download(name, allow_patterns=files, ignore_patterns=["onnx/*", "openvino/*"]))


def save_random_model(name: str, folder: Path) -> Path:
    """As transformers initialises it, but for the biases and scales, which it would leave at 0 and 1."""
    config = transformers.AutoConfig.for_model(**json.loads(PUBLISHED.read_text())[name])
    model: Any = transformers.AutoModelForPreTraining.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(download(WORDPIECE)).backend_tokenizer.save(
        str(folder / "tokenizer.json")
    )
    return folder


@dataclass(frozen=True)
class Error:
    worst: float  # in tolerances
    tensor: str  # that has the worst element
    distance: float  # Euclidean, over all the tensors


def error_of(got: Tensors, exact: Tensors) -> Error:
    worst, squares = [], 0.0
    for name, wanted in exact.items():
        for a, b in zip(got[name].flatten().split(1 << 16), wanted.flatten().split(1 << 16), strict=True):
            gap = (a - b).abs_().nan_to_num_(math.inf)
            worst.append((float((gap / (1e-5 + 1e-4 * b.abs())).max()), name))
            squares += float(gap @ gap)
    return Error(*max(worst), math.sqrt(squares))


def compare(what: str, ours: Tensors, single: Tensors, exact: Tensors) -> Verdict:
    error, peer = error_of(ours, exact), error_of(single, exact)
    figure = (
        f"worst {error.worst:.3g} ({peer.worst:.3g}), distance {error.distance:.3g} ({peer.distance:.3g})"
    )
    if error.worst > 1:
        figure += f", in {error.tensor}"
    return what, error.worst <= max(1, peer.worst), figure


def embeddings_of(model: Any, tokenizer: Any, unit_length: bool) -> Tensors:
    with torch.no_grad():
        states = (model(torch.tensor([tokenizer(text).input_ids])).last_hidden_state for text in TEXTS)
        means = torch.cat([state.mean(dim=1) for state in states])
    return {"embeddings": torch.nn.functional.normalize(means) if unit_length else means}


def check_embeddings(subject: Subject) -> Iterator[Verdict]:
    """From the folder as it was published, through the command."""
    out = subject.scratch / "vectors.npy"
    subject.run("lockstep", "embed", "--model", subject.folder, "--threads=1", subject.table(), "--out", out)
    modules = subject.folder / "modules.json"
    unit_length = modules.exists() and "Normalize" in modules.read_text()
    tokenizer = transformers.AutoTokenizer.from_pretrained(subject.folder)
    model = transformers.AutoModel.from_pretrained(subject.folder, dtype=torch.float32).eval()
    single = embeddings_of(model, tokenizer, unit_length)
    exact = embeddings_of(model.double(), tokenizer, unit_length)
    yield compare("embeddings", {"embeddings": torch.from_numpy(np.load(out))}, single, exact)


def make_batch(tokenizer: Any, config: Any) -> Batch:
    generator = random.Random(0)
    rows = [tokenizer(*texts, return_token_type_ids=True) for texts in [PAIR, *zip(TEXTS)]]
    labels = range(max(config.num_labels, 2))
    return Batch(
        ids=[row.input_ids for row in rows],
        segments=[[kind * (segment_count(config) > 1) for kind in row.token_type_ids] for row in rows],
        tags=[generator.choices(labels, k=len(row.input_ids)) for row in rows],
        labels=generator.choices(labels, k=len(rows)),
    )


def check_head(subject: Subject, suffix: str) -> Iterator[Verdict]:
    """transformers adds the head, unless the model has one."""
    case, dump = subject.scratch / "case", subject.scratch / "dump.safetensors"
    tokenizer = transformers.AutoTokenizer.from_pretrained(subject.folder)
    model = HEADS[suffix].from_pretrained(subject.folder, dtype=torch.float32)
    batch = make_batch(tokenizer, model.config)
    model.save_pretrained(case)
    tokenizer.save_pretrained(case)
    (case / "batch.json").write_text(json.dumps(batch))
    subject.run("tests/dump_pass", case, dump)
    passes = [load_file(dump), reference_pass(model, batch), reference_pass(model.double(), batch)]
    outputs = [{name: values.pop(name) for name in ("logits", "loss")} for values in passes]
    yield compare(f"{suffix}, outputs", *outputs)
    yield compare(f"{suffix}, gradients", *passes)


def check_heads(subject: Subject) -> Iterator[Verdict]:
    classes = transformers.AutoConfig.from_pretrained(subject.folder).architectures or [""]
    for suffix in [suffix for suffix in HEADS if classes[0].endswith(suffix)] or list(HEADS):
        yield from check_head(subject, suffix)


def check_saved_folder(subject: Subject) -> Iterator[Verdict]:
    out = subject.scratch / "tuned"
    recipe = ["--task=classify", "--new-head", "--max-steps=1", "--optimizer=sgd", "--lr=0.01", "--threads=1"]
    subject.run(
        "lockstep", "train", "--model", subject.folder, "--train", subject.table(), "--out", out, *recipe
    )
    model, report = HEADS["ForSequenceClassification"].from_pretrained(out, output_loading_info=True)
    faults = [f"{kind}: {sorted(names)}" for kind, names in report.items() if names]
    if [type(model).__name__] != json.loads((out / "config.json").read_text())["architectures"]:
        faults.append("config.json names another class")
    before, after = (transformers.AutoTokenizer.from_pretrained(at)(TEXTS) for at in (subject.folder, out))
    if before.input_ids != after.input_ids:
        faults.append("the tokenizer has changed")
    yield "fine-tuned folder", not faults, "; ".join(faults) or f"loads as {type(model).__name__}"


def check_model(name: str, build: Path) -> bool:
    torch.manual_seed(0)
    passed = True
    with tempfile.TemporaryDirectory(prefix="lockstep-check-") as scratch:
        folder = save_random_model(name, Path(scratch) / "random") if name in RANDOM else download(name)
        print(f"{name}, {'random' if name in RANDOM else 'pretrained'} weights")
        for check in (check_embeddings, check_heads, check_saved_folder):
            try:
                verdicts = list(check(Subject(folder, build, Path(scratch))))
            except subprocess.CalledProcessError as error:
                verdicts = [(check.__name__, False, error.stderr.strip())]
            for what, ok, figure in verdicts:
                print(f"  {'ok  ' if ok else 'FAIL'}  {what:38} {figure}", flush=True)
                passed &= ok
            gc.collect()
    return passed


def main() -> None:
    names = PRETRAINED + RANDOM
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="WORD", help=f"selects from {', '.join(names)}")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="has lockstep and tests/dump_pass")
    args = parser.parse_args()
    chosen = [name for name in names if any(word in name for word in args.models or [""])]
    if not chosen:
        parser.error("no model has such a name")
    torch.set_num_threads(1)
    results = [check_model(name, args.build) for name in chosen]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

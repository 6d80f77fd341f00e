"""Fine-tuning."""

import dataclasses
import math
from collections.abc import Callable
from typing import Unpack

from lockstep._dataset import Columns, Table
from lockstep._interrupts import interruptibly
from lockstep._library import (
    CData,
    Path,
    c_options,
    c_path,
    check,
    create,
    decode,
    exception_for,
    ffi,
    lib,
    names,
    opening_no_file,
)
from lockstep._loading import find_folder, load, warn, warnings_of
from lockstep._settings import TrainSettings, c_settings

TASKS = ("classify", "multi-label", "regress", "embed", "lm", "seq2seq")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Progress:
    """Where a run stands. `metrics` is empty unless the current weights have been validated."""

    step: int
    total_steps: int
    loss: float
    learning_rate: float
    metrics: dict[str, float]


def _progress_of(trainer: CData) -> Progress:
    run, metrics = lib.ls_trainer_progress(trainer), lib.ls_trainer_metrics(trainer)
    figures = names(lib.ls_metrics_name, metrics) if metrics else []
    return Progress(
        step=run.step,
        total_steps=run.total_steps,
        loss=run.loss,
        learning_rate=run.learning_rate,
        metrics={name: lib.ls_metrics_value(metrics, name.encode()) for name in figures},
    )


class _Run:
    """The trainer's only lasting reference. One in a traceback's frame would keep the folder locked."""

    def __init__(self, trainer: CData) -> None:
        self.trainer = trainer
        self.callback_errors: list[BaseException] = []

    def report_to(self, callback: Callable[[Progress], object]) -> None:
        def on_event(_user: CData, trainer: CData, event: int) -> int:
            if event in (lib.LS_EVENT_BATCH_END, lib.LS_EVENT_VALIDATION_END):
                try:
                    callback(_progress_of(trainer))
                except BaseException as error:
                    self.callback_errors.append(error)
                    return int(lib.LS_ERR_CANCELLED)
            return int(lib.LS_OK)

        self.listener = ffi.callback("ls_status(void *, ls_trainer *, ls_event)", on_event)
        check(lib.ls_trainer_add_callback(self.trainer, c_options("ls_callback", on_event=self.listener)))

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        failures: list[Exception] = []

        def checked() -> None:
            status = function(self.trainer, *arguments)
            if status not in (lib.LS_OK, lib.LS_ERR_CANCELLED):
                failures.append(exception_for(status))
            if self.callback_errors:
                raise self.callback_errors.pop()
            if not failures:
                check(status)

        try:
            # However long a checkpoint takes, it is worth the wait. A second Ctrl-C ends that.
            interruptibly(checked, lambda: lib.ls_trainer_cancel(self.trainer), patience=math.inf)
        finally:
            if failures:  # even in place of an interruption, which promises a checkpoint
                raise failures.pop()


def train(
    model_name_or_path: Path,
    train_dataset: Columns,
    output_dir: Path,
    *,
    eval_dataset: Columns | None = None,
    task: str | None = None,
    callback: Callable[[Progress], object] | None = None,
    revision: str | None = None,
    local_files_only: bool = False,
    **settings: Unpack[TrainSettings],
) -> Progress:
    """Fine-tunes a model, and saves it in `output_dir` as a Hugging Face folder.

    A column named "label", "labels", "score" or "scores" is the target, and the others are texts, in order
    unless a name such as "text_pair" says which is second.
    `callback` hears of each step and validation, perhaps on another thread. An exception from it, or Ctrl-C,
    leaves a checkpoint, from which resume=True continues to the same bits.
    """
    for name in settings.keys() - TrainSettings.__annotations__.keys():
        raise TypeError(f"train() got an unexpected keyword argument {name!r}")
    if task is not None and task not in TASKS:
        raise ValueError(f"task must be one of {TASKS}, not {task!r}")
    layout, fit = c_settings("ls_layout", settings), c_settings("ls_fit_options", settings)
    out, folder = c_path(output_dir), c_settings("ls_folder_options", settings)
    table = Table(train_dataset, "train_dataset")

    model = load(find_folder(model_name_or_path, revision, local_files_only))
    warn(warnings_of(model))
    task = task or table.usual_task(decode(lib.ls_model_task(model)))
    held_out = None if eval_dataset is None else Table(eval_dataset, "eval_dataset").ordered_like(table)
    inputs = [
        table.to_dataset(task),
        held_out.to_dataset(task) if held_out else ffi.NULL,
        c_settings("ls_recipe", settings, task=task),
        layout,
    ]
    with opening_no_file():
        run = _Run(
            interruptibly(lambda: create("ls_trainer", lib.ls_trainer_create, model, *inputs, needs=model))
        )
    try:
        inputs.clear()  # the trainer has its own tokens
        if callback:
            run.report_to(callback)
        run.call(lib.ls_trainer_open, out, folder)
        early_warnings = names(lib.ls_trainer_warning, run.trainer)
        warn(table.warnings(task) + early_warnings)
        run.call(lib.ls_trainer_fit, fit)
        warn(names(lib.ls_trainer_warning, run.trainer)[len(early_warnings) :])
        if lib.ls_trainer_progress(run.trainer).eval_size and not lib.ls_trainer_metrics(run.trainer):
            run.call(lib.ls_trainer_validate)  # the best weights, or those of a run that had finished before
        return _progress_of(run.trainer)
    finally:
        del run.trainer

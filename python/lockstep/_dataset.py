"""From columns in memory to the library's data set."""

import math
import numbers
from collections.abc import Iterable, Set, Sized
from typing import Any, Protocol

import numpy as np

from lockstep._library import CData, c_string, c_texts, check, create, ffi, is_list, label_name, lib

TARGET_COLUMNS = ("label", "labels", "score", "scores")
PAIR_COLUMNS = ("text_pair", "pair")  # the command reads these beside "text"
WRITTEN_COLUMNS = ("target", "tgt", "output", "completion", "response", "answer", "summary", "translation")


class Columns(Protocol):
    """A dict of lists, a pandas DataFrame, or a Dataset of Hugging Face's."""

    def __getitem__(self, name: str, /) -> Iterable[Any]: ...


def _is_flag(value: object) -> bool:
    return isinstance(value, str | numbers.Real | np.bool_) and value in (0, 1, "0", "1")


def _are_flags(target: Any) -> bool:
    """Several of 0 and 1 and nothing else, which would be read as the two labels 0 and 1."""
    has_several = is_list(target) and isinstance(target, Sized) and len(target) > 1
    return has_several and all(map(_is_flag, target))


class Table:
    """As in sentence-transformers, one column may be the target, and the others are texts, in order."""

    def __init__(self, columns: Any, name: str) -> None:
        self.name = name
        if not hasattr(columns, "column_names") and not hasattr(columns, "keys"):
            example = '{"text": [...], "label": [...]}'
            raise TypeError(f"{name} must be columns, such as {example}, not a {type(columns).__name__}")
        names = list(columns.column_names if hasattr(columns, "column_names") else columns.keys())
        for each in names:
            if not is_list(columns[each]) or isinstance(columns[each], Set):  # a set has no rows
                raise TypeError(f"{name}[{each!r}] must be a list, not a {type(columns[each]).__name__}")
        self.columns = {each: list(columns[each]) for each in names}
        self.text_names = [each for each in names if each not in TARGET_COLUMNS]
        self.target_name = next((each for each in names if each in TARGET_COLUMNS), None)
        if not self.text_names or len(names) > len(self.text_names) + 1:
            raise ValueError(
                f"{name} needs a column of texts, and at most one of {TARGET_COLUMNS}; it has {names}"
            )
        sizes = {each: len(values) for each, values in self.columns.items()}
        if len(set(sizes.values())) > 1:
            raise ValueError(f"the columns of {name} differ in length: {sizes}")

    def ordered_like(self, other: "Table") -> "Table":
        """Columns with the same names have the same roles, whatever their order."""
        if set(self.text_names) == set(other.text_names):
            self.text_names = other.text_names
        return self

    def usual_task(self, models_task: str) -> str:
        """The command's choice, when it is given no --task."""
        if models_task == "seq2seq" or (models_task == "lm" and not self.target_name):
            return models_task
        if not self.target_name:
            raise ValueError(
                f'{self.name} has no column "label"; to tune embeddings without one, give task="embed"'
            )
        return "multi-label" if any(map(is_list, self.columns[self.target_name])) else "classify"

    def warnings(self, task: str) -> list[str]:
        """A stray column beside "text", such as the label's name, would be learnt from unnoticed."""
        others = [each for each in self.text_names if each not in ("text", *PAIR_COLUMNS)]
        if task not in ("classify", "multi-label", "regress") or "text" not in self.text_names:
            return []
        return [
            f'{self.name}[{each!r}] is read as a second text: leave it out, or name it "text_pair"'
            for each in others
        ]

    def _refuse(self, row: int, cause: str, kind: type[Exception] = TypeError) -> Exception:
        return kind(
            f"{self.name}[{self.target_name!r}][{row}] is {self.columns[self.target_name][row]!r}: {cause}"
        )

    def _refuse_flags(self) -> None:
        """One [0, 1] among other lists may be two labels."""
        targets = self.columns[self.target_name]
        rows = [row for row, target in enumerate(targets) if _are_flags(target)]
        for row in rows:
            if len(rows) == len(targets) or len(set(targets[row])) < len(targets[row]):
                raise self._refuse(
                    row, "it looks like a flag for each class; list the labels that apply instead", ValueError
                )

    def _labels(self, row: int, task: str) -> CData:
        target = self.columns[self.target_name][row]
        labels = list(target) if is_list(target) else [target]
        for label in labels:
            if not isinstance(label, str | numbers.Integral | np.bool_):
                is_score = isinstance(label, numbers.Real) and math.isfinite(label)
                advice = '; for scores, give task="regress" or "embed"' if is_score else ""
                raise self._refuse(row, f"the task {task} needs a str or an int{advice}")
        return c_texts(map(label_name, labels), "labels")

    def _score(self, row: int) -> float:
        score = self.columns[self.target_name][row]
        if not isinstance(score, numbers.Real):
            raise self._refuse(row, "a score must be a number")
        return float(score)

    def to_dataset(self, task: str) -> CData:
        dataset = create("ls_dataset", lib.ls_dataset_create, c_string(self.name))
        seconds = PAIR_COLUMNS + (WRITTEN_COLUMNS if task == "seq2seq" else ())
        texts, target = list(self.text_names), self.target_name
        if len(texts) == 2:  # a name outranks the order
            texts.sort(key=lambda each: each in seconds)
        if task == "seq2seq" and target:  # which is a second text
            texts, target = [*texts, target], None
        if task == "multi-label" and target:
            self._refuse_flags()
        # With these in run.json, the command finds the same columns in a file.
        roles = [(("text", "pair", "negative")[min(i, 2)], each) for i, each in enumerate(texts)]
        for role, each in roles + ([("label", target)] if target else []):
            check(lib.ls_dataset_note_column(dataset, c_string(role), c_string(str(each))))

        arrays = [c_texts(self.columns[each], f"{self.name}[{each!r}]") for each in texts]
        for row, fields in enumerate(zip(*arrays, strict=True)):
            sample = (dataset, ffi.new("ls_text[]", fields), len(fields))
            if target and task in ("regress", "embed"):
                check(lib.ls_dataset_add_scored(*sample, self._score(row), row + 1))
            else:
                labels = self._labels(row, task) if target else c_texts((), "labels")
                check(lib.ls_dataset_add_texts(*sample, labels, len(labels), row + 1))
        return dataset

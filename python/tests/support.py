"""The tiny models, and the command that results are compared with."""

import csv
import json
import subprocess
import tempfile
import unittest
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import lockstep
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
EMBEDDER = ROOT / "tests/fixtures/bert-embedder"
CLASSIFIER = ROOT / "tests/fixtures/bert-classifier"
REGRESSOR = ROOT / "tests/fixtures/tasks/regressor"
DECODER = ROOT / "tests/fixtures/architectures/gpt2"
T5 = ROOT / "tests/fixtures/seq2seq/t5"
COMMAND = Path(lockstep.__file__).with_name("lockstep")

TEXTS = ["I lost my card", "Zoë paid 5 €", "a\0b", "where is it?", "a new pin", "the fee"]
OTHERS = TEXTS[1:] + TEXTS[:1]

with open(ROOT / "examples/tickets/test.csv", encoding="utf-8") as file:
    _rows = list(csv.DictReader(file))
TICKETS = {"text": [row["text"][:20] for row in _rows], "label": [row["label"] for row in _rows]}


def run_command(*arguments: object) -> list[Any]:
    """The lines of JSON that it prints."""
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return [json.loads(line) for line in done.stdout.splitlines()]


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, **columns: Sequence[object]) -> Path:
        return self.write_table(columns, "input.jsonl")

    def write_table(self, columns: Mapping[str, Sequence[object]], name: str) -> Path:
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        path = self.scratch / name
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    def assert_same_bits(self, ours: Any, expected: Any) -> None:
        expected = np.asarray(expected, np.float32)
        self.assertEqual((ours.dtype, ours.shape), (expected.dtype, expected.shape))
        self.assertEqual(ours.tobytes(), expected.tobytes())

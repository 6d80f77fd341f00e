"""Loads a run's folder with TensorBoard's own reader, and compares every value with metrics.csv.

Exits with 1 if any differ.
"""

import argparse
import csv
import math
import struct
import sys
from collections import defaultdict
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import SCALARS, EventAccumulator

Series = dict[str, list[tuple[int, float]]]  # steps and values, by tag


def tag_of(column: str) -> str:
    if column.startswith("eval_"):
        return "eval/" + column.removeprefix("eval_")
    return "train/" + ("learning_rate" if column == "lr" else column)


def read_table(folder: Path) -> Series:
    series: Series = defaultdict(list)
    with (folder / "metrics.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            step = int(row.pop("step"))
            for column, text in row.items():
                if text:
                    series[tag_of(column)].append((step, float(text)))
    return series


def read_events(folder: Path) -> Series:
    reader = EventAccumulator(str(folder), size_guidance={SCALARS: 0}).Reload()  # 0: keep them all
    return {
        tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in reader.Tags()[SCALARS]
    }


def agrees(tag: str, got: float, wanted: float) -> bool:
    if tag == "train/epoch":  # the events count epochs done, the table numbers the one under way
        return wanted - 1 <= got <= wanted
    if math.isnan(wanted):
        return math.isnan(got)
    return struct.pack("f", got) == struct.pack("f", wanted)


def first_difference(tag: str, events: Series, table: Series) -> str | None:
    got, wanted = events.get(tag, []), table.get(tag, [])
    for (got_step, got_value), (step, value) in zip(got, wanted, strict=False):
        if got_step != step or not agrees(tag, got_value, value):
            return f"{tag}: TensorBoard has {got_value} at step {got_step}, the table {value} at step {step}"
    if len(got) != len(wanted):
        return f"{tag}: TensorBoard has {len(got)} values, the table {len(wanted)}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output folder of a training run")
    folder = parser.parse_args().folder
    if not (folder / "metrics.csv").is_file():
        parser.error(f"{folder} has no metrics.csv")
    table, events = read_table(folder), read_events(folder)
    differences = [
        text for tag in sorted({*table, *events}) if (text := first_difference(tag, events, table))
    ]
    if not table:
        differences.append("metrics.csv has no steps to compare")
    print("\n".join(differences) or f"{sum(map(len, table.values()))} values of {len(table)} tags agree")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())

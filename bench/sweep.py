"""Trains with each of several values of one flag, and prints the accuracies as a row of a Markdown table.

The default learning rate and warm-up were chosen with this; docs/training.md has the results.
"""

import argparse
import csv
import json
import random
import subprocess
import tempfile
from pathlib import Path

LOCKSTEP = Path(__file__).resolve().parents[1] / "build/lockstep"


def read_table(path: Path) -> list[list[str]]:
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".tsv":
            return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        return list(csv.reader(file))


def write_table(path: Path, rows: list[list[str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to lockstep train.")
    parser.add_argument("table", type=Path, help="text, then label; both splits are drawn from it")
    parser.add_argument("--rows", type=int, required=True, help="to train on")
    parser.add_argument("--held-out", type=int, default=1000, help="to evaluate on (default: 1000)")
    parser.add_argument("--vary", required=True, metavar="FLAG=A,B", help="such as lr=5e-5,1e-4")
    args, others = parser.parse_known_args()
    flag, values = args.vary.split("=")

    header, *rows = read_table(args.table)
    random.Random(0).shuffle(rows)
    labels = {row[1] for row in rows[: args.rows]}
    held_out = [row for row in rows[args.rows :] if row[1] in labels][: args.held_out]
    with tempfile.TemporaryDirectory() as scratch:
        command: list[str | Path] = [LOCKSTEP, "train", "--json", "--quiet", "--overwrite", *others]
        command += ["--train", write_table(Path(scratch, "train.csv"), [header, *rows[: args.rows]])]
        command += ["--eval", write_table(Path(scratch, "eval.csv"), [header, *held_out])]
        command += ["--out", Path(scratch, "model")]
        for value in values.split(","):
            report = json.loads(subprocess.check_output([*command, f"--{flag}={value}"]))
            print(f"| {flag} {value}: {100 * report['eval']['accuracy']:.1f} ", end="", flush=True)
    print("|")


if __name__ == "__main__":
    main()

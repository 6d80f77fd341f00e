"""Times inference and training with and without tuning, by `lockstep parity`, and prints a Markdown table.

The defaults should be within 5% of what the tuner finds. Each row tunes afresh, into a cache of its own.
It needs only Python's own library and `make everything`.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from parity import BUILD, recorded, resident, speed_up

MODELS = {"MiniLM": "sentence-transformers/all-MiniLM-L6-v2", "BERT-base": "google-bert/bert-base-uncased"}
ROWS = [
    "MiniLM:embed:1x16",
    "MiniLM:embed:1x128",
    "MiniLM:embed:8x128",
    "MiniLM:embed:8x512",
    "MiniLM:train:32x16",
    "MiniLM:train:32x128",
    "BERT-base:embed:1x16",
    "BERT-base:embed:1x128",
    "BERT-base:embed:8x128",
    "BERT-base:train:16x32",
]


def describe_changes(findings: list[Path]) -> list[str]:
    """A line for each finding that is not the defaults."""
    lines = []
    for finding in (json.loads(path.read_text()) for path in findings):
        if changed := [f"{knob} {value}" for knob, value in finding["blocking"].items() if value]:
            lines.append(f"{finding['subject']}: {', '.join(changed)}: {finding['speedup']:.2f}x")
    return sorted(lines)


def print_row(row: str, args: argparse.Namespace) -> list[str]:
    model, work, shape = row.split(":")
    command = [BUILD / "bench/tuning_worker", MODELS.get(model, model), work, *shape.split("x"), args.threads]
    with tempfile.TemporaryDirectory(prefix="lockstep-tuning-") as cache:
        with resident(*command, env={"LOCKSTEP_CACHE": cache}) as worker:
            report = recorded(f"{worker} tuned", f"{worker} untuned", args.pairs, "--vary=tune")
        findings = list(Path(cache).glob("tuning/*.json"))
        changes = describe_changes(findings)
    times = [f"{1e3 * report['time'][side]:.2f}" for side in "ba"]
    cells = [model, work, shape.replace("x", " x "), *times, speed_up(report)]
    print(f"| {' | '.join(cells)} | {len(changes)} of {len(findings)} |", flush=True)
    return changes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", default=ROWS, help=f"such as {ROWS[0]}")
    parser.add_argument("--pairs", type=int, default=8, help="for each row (default: 8)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--changes", action="store_true", help="also list what the tuner changed")
    args = parser.parse_args()
    print(f"f32; threads: {args.threads}; pairs: {args.pairs}. Medians, with 95% intervals.\n")
    print("| Model | Work | Shape | Untuned, ms | Tuned, ms | Speed-up | Launches changed |")
    print("|---|---|---|---|---|---|---|")
    changes = [line for row in args.rows for line in print_row(row, args)]
    if args.changes:
        print("", *changes, sep="\n")


if __name__ == "__main__":
    main()

"""Compares ls_trainer_fit() with a plain loop on four models, by `lockstep parity`, and prints a table.

Time comes from many short pieces of one resident trainer's run, each taken one way or the other. The bits,
the exact peak of memory and the time between steps come from whole runs in processes of their own.

It needs only Python's own library and `make everything`. Data is read from $LOCKSTEP_DATA.
"""

import argparse
import json
import os
import subprocess
from statistics import median

from parity import BUILD, parity, resident
from workloads import DATA

# In a piece, and in a whole run
STEPS = {"lstm": (4, 200), "mlp": (8, 400), "cnn": (1, 40), "minilm": (1, 4)}
WHOLE_RUNS = 3
MEMORY_MARGIN = 0.0002


def command(model: str, mode: str, steps: int, args: argparse.Namespace) -> list[str]:
    words = [BUILD / "bench/trainer_loop", model, mode, DATA, steps, args.threads]
    return [*map(str, words), *(["tune"] if args.tune else [])]


def time_cells(model: str, args: argparse.Namespace) -> list[str]:
    steps = STEPS[model][0]
    with resident(*command(model, "resident", steps, args)) as worker:
        flags = ["--recorded-time", "--margin=1%", "--vary=loop", "--max-time", args.max_time, "--quiet"]
        report = parity(f"{worker} plain", f"{worker} fit", *flags)
    time, pairs = report["time"], len(report["pairs"])
    if not time["interval"]:
        return ["", f"{pairs} pairs are too few"]
    ratio = "{:.4f} ({:.4f} to {:.4f})".format(report["time_ratio"], *time["interval"])
    return [f"{time['a'] / steps * 1e3:.2f}", f"{ratio}, {pairs} pairs: {time['verdict']}"]


def whole_run_cells(model: str, args: argparse.Namespace) -> list[str]:
    steps = STEPS[model][1]
    if args.tune:  # fills the cache, or the first side alone would pay for that
        subprocess.check_output(command(model, "plain", steps, args))
    sides = [
        [json.loads(subprocess.check_output(command(model, loop, steps, args))) for _ in range(WHOLE_RUNS)]
        for loop in ("plain", "fit")
    ]
    if len({run["bits"] for runs in sides for run in runs}) != 1:
        raise SystemExit(f"{model}: the two loops gave different bits")
    plain, fit = (median(run["seconds_between_steps"] for run in runs) for runs in sides)
    plain_peak, fit_peak = (max(run["peak_bytes"] for run in runs) for runs in sides)
    verdict = "same" if abs(fit_peak - plain_peak) <= MEMORY_MARGIN * plain_peak else "different"
    return [f"{(fit - plain) / steps * 1e6:.2f}", f"{fit_peak - plain_peak:+,} of {plain_peak:,}: {verdict}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=list(STEPS), help=", ".join(STEPS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--max-time", default="5m", help="for each model; it stops once it can decide (default: 5m)"
    )
    parser.add_argument("--tune", action="store_true", help="on both sides")
    args = parser.parse_args()
    # Pieces vary less when they stay on the same cores, and those never fall idle.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    print("| Model | ms a step | Time, fit over loop | Extra microseconds a step | Extra peak bytes |")
    print("|---|---|---|---|---|")
    for model in args.models:
        cells = [model, *time_cells(model, args), *whole_run_cells(model, args)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

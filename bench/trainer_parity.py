"""Compares ls_trainer_fit() with a plain loop on four models, by `lockstep parity`, and prints a table.

It needs only Python's own library and `make everything`. Data is read from $LOCKSTEP_DATA.
"""

import argparse
import json
import subprocess
from statistics import median

from parity import BUILD, parity, shell
from workloads import DATA

STEPS = {"lstm": 20, "mlp": 40, "cnn": 4, "minilm": 1}  # short runs, since drift cancels within a pair
LONG_RUN = 10  # times as many, for the time between steps


def command(model: str, loop: str, steps: int, threads: int) -> str:
    return shell(BUILD / "bench/trainer_loop", model, loop, DATA, steps, threads)


def between_steps(model: str, threads: int) -> tuple[float, float]:
    """The microseconds a step that each loop spends outside the steps, having checked their bits."""
    steps = STEPS[model] * LONG_RUN
    records = [
        json.loads(subprocess.check_output(command(model, loop, steps, threads), shell=True))
        for _ in range(3)
        for loop in ("loop", "fit")
    ]
    if len({record["recipe"]["bits"] for record in records}) != 1:
        raise SystemExit(f"{model}: the two loops gave different bits")
    outside = [(r["result"]["seconds"] - r["result"]["seconds_in_steps"]) / steps * 1e6 for r in records]
    return median(outside[::2]), median(outside[1::2])


def table_line(model: str, threads: int, budget: str) -> str:
    a, b = (command(model, loop, STEPS[model], threads) + ' >"$LOCKSTEP_RECORD"' for loop in ("loop", "fit"))
    flags = ["--recorded-time", "--recorded-memory", "--margin=1%", "--memory-margin=0.02%", "--vary=loop"]
    report = parity(a, b, *flags, "--max-time", budget, "--quiet")
    time, memory = report["time"], report["memory"]
    interval = "{:.4f} to {:.4f}".format(*time["interval"]) if time["interval"] else "no interval"
    plain, fit = between_steps(model, threads)
    cells = [
        model,
        f"{time['a'] / STEPS[model] * 1e3:.2f}",
        f"{report['time_ratio']:.4f} ({interval}), {len(report['pairs'])} pairs: {time['verdict']}",
        f"{fit - plain:.2f}",
        f"{memory['b'] - memory['a']:+,.0f} of {memory['a']:,.0f}: {memory['verdict']}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=list(STEPS), help=", ".join(STEPS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--max-time", default="2m", help="for each model")
    args = parser.parse_args()
    print("| Model | ms a step | Time, fit over loop | Extra microseconds a step | Extra peak bytes |")
    print("|---|---|---|---|---|")
    for model in args.models:
        print(table_line(model, args.threads, args.max_time), flush=True)


if __name__ == "__main__":
    main()

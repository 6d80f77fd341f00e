"""Counts how often `lockstep parity` is right on this machine, where the truth is known.

A short CPU-bound program is compared with itself, and with itself doing more work. Flags that are not listed
here go to parity.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from parity import BUILD, Report, parity, shell

VERDICTS = ("same", "slower", "faster", "inconclusive")
PROGRAM = """
#include <stdlib.h>

int main(int argc, char **argv) {
    volatile unsigned long long state = argc;
    for (long steps = atol(argv[1]); steps > 0; steps--)
        state = state * 6364136223846793005u + 1;
    return 0;
}
"""
TRIAL_STEPS = 10_000_000


def size_work(program: Path, seconds: float, slowdown: float, build: Path) -> tuple[int, int]:
    """Steps for a run of `seconds`, and for one that takes `slowdown` longer, start-up included."""
    report = parity(shell(program, 0), shell(program, TRIAL_STEPS), "--pairs", 15, "--quiet", build=build)
    start_up, trial = (min(pair[side]["seconds"] for pair in report["pairs"]) for side in "ab")
    per_step = (trial - start_up) / TRIAL_STEPS
    return round((seconds - start_up) / per_step), round((seconds * (1 + slowdown) - start_up) / per_step)


def table_line(title: str, reports: list[Report]) -> str:
    counts = Counter(report["verdict"] for report in reports)
    ratios = [report["time_ratio"] for report in reports if report["pairs"]]
    seconds = [report["seconds"] for report in reports]
    cells = [title, *(str(counts[verdict]) for verdict in VERDICTS)]
    cells.append(f"{median(ratios):.3f}" if ratios else "")
    cells.append(f"{median(len(report['pairs']) for report in reports):g}")
    cells.append(f"{median(seconds):.1f} ({max(seconds):.1f})")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--comparisons", type=int, default=100, help="of each kind (default: 100)")
    parser.add_argument("--milliseconds", type=float, default=30, help="of one run (default: 30)")
    parser.add_argument("--slowdown", type=float, default=0.1, help="default: 0.1")
    parser.add_argument("--build", type=Path, default=BUILD, help="lockstep's build folder")
    args, flags = parser.parse_known_args()
    if args.comparisons < 1:
        parser.error("--comparisons must be at least 1")

    with tempfile.TemporaryDirectory(prefix="lockstep-calibration-") as scratch:
        program = Path(scratch, "work")
        compiler = [os.environ.get("CC", "cc"), "-O2", "-x", "c", "-", "-o", str(program)]
        subprocess.run(compiler, input=PROGRAM, text=True, check=True)
        usual, longer = size_work(program, args.milliseconds / 1e3, args.slowdown, args.build)
        cases = {"Itself": usual, f"{args.slowdown:.0%} slower": longer}
        reports: dict[str, list[Report]] = {title: [] for title in cases}
        for at in range(1, args.comparisons + 1):
            for title, steps in cases.items():
                report = parity(shell(program, usual), shell(program, steps), *flags, build=args.build)
                reports[title].append(report)
                outcome = f"{report['verdict']} in {report['seconds']:.1f} s"
                print(f"[{at}/{args.comparisons}] {title}: {outcome}", file=sys.stderr)

    print(f"A run takes {args.milliseconds:g} ms. Ratios, pairs and seconds are medians.\n")
    print(f"| B | {' | '.join(VERDICTS)} | Ratio | Pairs | Seconds (longest) |\n{'|---' * 8}|")
    for title in cases:
        print(table_line(title, reports[title]))


if __name__ == "__main__":
    main()

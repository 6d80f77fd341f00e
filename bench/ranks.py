"""Compares two one-thread ranks with one, and with PyTorch's DDP on the same cores, by `lockstep parity`.

All fine-tune MiniLM on random batches of Banking77. The first step is a warm-up and is left out. It also
prints the terms of the cost model in docs/ranks.md. Data is read from $LOCKSTEP_DATA.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from compare import TUNED_MALLOC
from parity import BUILD, recorded, shell, speed_up
from workloads import DATA, LONG_LENGTH, MODEL

BENCH = Path(__file__).resolve().parent
BATCH_SIZE = 128
RANKS = 2
MPIRUN = ("mpirun", "--allow-run-as-root", "--bind-to", "core", "-n")


def print_costs(out: Path) -> None:
    record = json.loads((out / "run.json").read_text())
    result, steps = record["result"], record["result"]["steps"]
    step = (result["seconds"] - result["first_step_seconds"]) / (steps - 1)
    sent, waiting = result["bytes_sent"] / steps, result["seconds_waiting"] / steps
    costs = f"{step * 1e3:.0f} ms, {sent / 1e6:.1f} MB sent, {waiting * 1e3:.0f} ms in MPI"
    print(f"| A step on {record['layout']['ranks']} | {costs}; weights {result['weights_hash']} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=12, help="in each run (default: 12)")
    parser.add_argument("--pairs", type=int, default=8, help="of runs (default: 8)")
    parser.add_argument("--peer-steps", type=int, default=6, help="0 leaves PyTorch out (default: 6)")
    parser.add_argument("--peer-pairs", type=int, default=2, help="for each of its settings (default: 2)")
    parser.add_argument("--build", type=Path, default=BUILD)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        work = ["--model", MODEL, "--train", DATA / "banking77/train.csv"]
        work += ["--batch-size", BATCH_SIZE, "--max-length", LONG_LENGTH]

        def ours(ranks: int, steps: int) -> str:
            train = [args.build / "lockstep", "train", *work, "--max-steps", steps, "--threads=1"]
            run = shell(*MPIRUN, ranks, *train, "--overwrite", "--out", folder / str(ranks))
            return f"{run} && {shell(sys.executable, BENCH / 'warm_steps.py')}"

        print("| Two one-thread ranks against | Speed-up |\n|---|---|")
        report = recorded(ours(RANKS, args.steps), ours(1, args.steps), args.pairs, build=args.build)
        print(f"| One | {speed_up(report)} |")
        for ranks in (1, RANKS):
            print_costs(folder / str(ranks))
        settings = {"as installed": "", "with tuned malloc": TUNED_MALLOC} if args.peer_steps else {}
        for title, tunables in settings.items():
            python = ["env", f"GLIBC_TUNABLES={tunables}", sys.executable, BENCH / "torch_ddp.py"]
            peer = shell(*python, *work, "--max-steps", args.peer_steps, "--ranks", RANKS)
            report = recorded(ours(RANKS, args.peer_steps), peer, args.peer_pairs, build=args.build)
            print(f"| PyTorch DDP {title} | {speed_up(report)} |", flush=True)


if __name__ == "__main__":
    main()

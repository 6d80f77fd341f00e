"""Compares a language model's training step with PyTorch's, in time and peak memory, by `lockstep parity`.

Both sides use AdamW, clipping and the model's own dropout. lockstep's peak includes saving the model. Run it
with tools/peer-python.sh after `make everything`. Data is read from $LOCKSTEP_DATA.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from compare import TUNED_MALLOC
from parity import BUILD, record_of, recorded, resident, shell, speed_up
from workloads import DATA

ALLOCATORS = {"tuned": {"GLIBC_TUNABLES": TUNED_MALLOC}, "as-installed": {}}
TEXT_BYTES = 200_000  # enough for any step, and too few for tokenizing to set a peak


def table_line(args: argparse.Namespace, allocator: str, scratch: Path) -> str:
    work = [args.model, scratch / "text.txt", args.batch_size, args.max_length, args.threads]
    python = [sys.executable, Path(__file__).with_name("language_peer.py"), *work, args.attention]
    with (
        resident(BUILD / "bench/language_step", *work) as ours,
        resident(*python, env=ALLOCATORS[allocator]) as peer,
    ):
        peer_peak = record_of(peer)["result"]["peak_bytes"]  # its optimizer's state exists from this step on
        report = recorded(ours, peer, args.pairs, "--recorded-memory")
        our_peak = record_of(f"{ours} {shell(scratch / allocator)}")["result"]["peak_bytes"]
    peer_peak = max(peer_peak, report["memory"]["b"])
    tokens = args.batch_size * args.max_length
    cells = [
        allocator,
        *(f"{tokens / report['time'][side]:,.0f}" for side in "ab"),
        speed_up(report),
        *(f"{peak / 2**20:,.0f}" for peak in (our_peak, peer_peak)),
        f"{our_peak / peer_peak:.3f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--max-length", type=int, default=128)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--pairs", type=int, default=8)
    parser.add_argument("--attention", choices=["sdpa", "eager"], default="sdpa", help="PyTorch's")
    parser.add_argument("--malloc", nargs="+", choices=ALLOCATORS, default=list(ALLOCATORS), help="PyTorch's")
    args = parser.parse_args()
    print("| PyTorch's malloc | Tokens/s | PyTorch's | Speed-up | Peak MiB | PyTorch's | Memory ratio |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as scratch:
        text = (DATA / "wikitext2/valid.txt").read_text(encoding="utf-8")
        Path(scratch, "text.txt").write_text(text[:TEXT_BYTES], encoding="utf-8")
        for allocator in args.malloc:
            print(table_line(args, allocator, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()

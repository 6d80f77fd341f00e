"""Times greedy generation beside transformers' generate(), and prints a Markdown table.

Run it with tools/peer-python.sh, on an idle machine. The sides are resident workers of `lockstep parity`,
which refuses a pair unless both wrote the same tokens. transformers runs eagerly, in f32, with whichever
attention and cache win short heats.
"""

import argparse
import os
import sys
from importlib.metadata import version
from itertools import product
from pathlib import Path

from compare import BENCH, TUNED_MALLOC, disturbance_noted, number, positive
from parity import BUILD, fastest, record_of, recorded, resident, speed_up

PROMPT = "The first thing that the travellers saw, when they came down from the pass, was"
LONG_PROMPT = " ".join([f"{PROMPT} a lake."] * 12)
PIECES = ["decode", "first", "batch"]
HEAT_PAIRS = 3


def measure(piece: str, ours: str, peer: str, args: argparse.Namespace) -> list[str]:
    prompt_tokens = record_of(f"{ours} {piece}")["recipe"]["prompt_tokens"]
    attentions = record_of(f"{peer} {piece} eager dynamic")["attentions"]
    choices = map(" ".join, product(attentions, ["dynamic", "static"]))
    settings = fastest({words: f"{peer} {piece} {words}" for words in choices}, HEAT_PAIRS, args.build)
    report = recorded(f"{ours} {piece}", f"{peer} {piece} {settings}", args.pairs, build=args.build)
    seconds = [report["time"][side] for side in "ab"]
    if piece == "first":
        work, figures = f"First token after {prompt_tokens}, ms", [1e3 * each for each in seconds]
    elif piece == "decode":
        work, figures = "One text, tokens/s", [(args.new_tokens - 1) / each for each in seconds]
    else:
        work, figures = f"{args.batch} texts, tokens/s", [args.batch * args.new_tokens / s for s in seconds]
    return [work, *map(number, figures), settings, speed_up(report)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=["distilbert/distilgpt2"])
    parser.add_argument("--piece", action="append", choices=PIECES, help="may be repeated (default: all)")
    parser.add_argument("--new-tokens", type=positive, default=64, help="for each text (default: 64)")
    parser.add_argument("--batch", type=positive, default=16, help="texts at once (default: 16)")
    parser.add_argument("--pairs", type=positive, default=8, help="8 give an interval (default: 8)")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--build", type=Path, default=BUILD, help="has lockstep and bench/generation_worker")
    args = parser.parse_args()

    print(f"f32; threads: {args.threads}; pairs: {args.pairs}; transformers {version('transformers')}.")
    print("Medians, with 95% intervals. A ratio, taken in each pair, favours lockstep above 1.\n")
    print("| Model | Work | lockstep | transformers | Its attention and cache | Ratio |")
    print("|---|---|---|---|---|---|")
    with disturbance_noted():
        for name in args.models:
            words = [name, PROMPT, LONG_PROMPT, args.new_tokens, args.batch, args.threads]
            command = [sys.executable, BENCH / "torch_generation.py", *words]
            with (
                resident(args.build / "bench/generation_worker", *words, piece="first") as ours,
                resident(*command, env={"GLIBC_TUNABLES": TUNED_MALLOC}, piece="first eager dynamic") as peer,
            ):
                for piece in args.piece or PIECES:
                    print(f"| {' | '.join([name, *measure(piece, ours, peer, args)])} |", flush=True)


if __name__ == "__main__":
    main()

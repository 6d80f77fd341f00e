"""Times every encoder's inference beside TorchScript's, and prints a Markdown table.

Run it with tools/peer-python.sh, on an idle machine. The models have their published configurations and
random weights, so nothing is downloaded. Both sides give mean-pooled embeddings; only lockstep's time
includes tokenizing. The sides are resident workers of `lockstep parity`.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from compare import BENCH, TUNED_MALLOC, disturbance_noted, number, positive
from parity import BUILD, fastest, record_of, recorded, resident, shell, speed_up

PUBLISHED = BENCH.parent / "tests/fixtures/architectures/published.json"
DECODERS = {"gpt2", "llama", "qwen3"}  # which are in that file too
SHAPES = [(1, 128), (8, 32)]
WORDS = [f"w{at}" for at in range(1000)]
PIECE_SECONDS = 0.1  # or one call, if that takes longer
HEAT_PAIRS = 3


def write_texts(path: Path, batch: int, length: int) -> None:
    generator = random.Random(0)
    path.write_text("".join(" ".join(generator.choices(WORDS, k=length - 2)) + "\n" for _ in range(batch)))


def best_settings(peer: str, attentions: list[str], build: Path) -> str:
    """`peer` is the side's command for one model and shape."""

    def winner(*settings: str) -> str:
        return fastest({words: f"{peer} {words} 1" for words in settings}, HEAT_PAIRS, build)

    plain = winner(*(f"{attention} plain" for attention in attentions))
    return winner(plain, plain.replace("plain", "optimised"))


def print_rows(name: str, worker: str, folder: Path, args: argparse.Namespace) -> None:
    attentions = record_of(f"{worker} {shell(name)}")["attentions"]
    for batch, length in SHAPES:
        shape = f"{batch}x{length}"
        texts, vectors = folder / f"{shape}.txt", folder / f"{shape}.npy"
        write_texts(texts, batch, length)
        vectors.unlink(missing_ok=True)
        embed = shell(args.build / "lockstep", "embed", "--model", folder, texts, "--out", vectors)
        status, output = subprocess.getstatusoutput(embed)  # which warns of the small vocabulary
        if status:
            sys.exit(output)

        peer = f"{worker} {shell(name, shape)}"
        settings = best_settings(peer, attentions, args.build)
        calls = max(1, round(PIECE_SECONDS / record_of(f"{peer} {settings} 1")["result"]["seconds"]))
        with resident(args.build / "bench/embed_latency", folder, texts, calls, args.threads) as ours:
            report = recorded(ours, f"{peer} {settings} {calls}", args.pairs, build=args.build)
        times = [number(1e3 * report["time"][side]) for side in "ab"]
        print(
            f"| {' | '.join([name, f'{batch} x {length}', *times, settings, speed_up(report)])} |", flush=True
        )


def main() -> None:
    configs = json.loads(PUBLISHED.read_text())
    published = [name for name, config in configs.items() if config["model_type"] not in DECODERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"{', '.join(published)} (default: all)")
    parser.add_argument(
        "--pairs", type=positive, default=8, help="for each row; 8 give an interval (default: 8)"
    )
    parser.add_argument(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for both sides"
    )
    parser.add_argument("--build", type=Path, default=BUILD, help="has lockstep and bench/embed_latency")
    args = parser.parse_args()
    if unknown := [name for name in args.models if name not in published]:
        parser.error(f"there is no model named {unknown[0]}")

    print(f"f32; threads: {args.threads}; pairs: {args.pairs}; torch {version('torch')}.")
    print("Medians, with 95% intervals. A ratio, taken in each pair, favours lockstep above 1.\n")
    print("| Model | Shape | lockstep, ms | TorchScript, ms | Its settings | Ratio |")
    print("|---|---|---|---|---|---|")
    names = args.models or list(published)
    with disturbance_noted(), tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        command = [sys.executable, BENCH / "torch_encoder.py", folder, args.threads]
        with resident(*command, env={"GLIBC_TUNABLES": TUNED_MALLOC}, piece=names[0]) as worker:
            for name in names:
                print_rows(name, worker, Path(folder), args)


if __name__ == "__main__":
    main()

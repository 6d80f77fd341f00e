"""Times a language model's training step in two stages of one core each, by `lockstep parity`.

Each row is compared with no pipeline on the same two cores. A word is a token, as in FairScale's benchmark,
and the loss is the second step's. PyTorch draws its own dropout and fresh weights, so its loss is its own.
Run it with tools/peer-python.sh after `make everything`. Data is read from $LOCKSTEP_DATA.
"""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from compare import TUNED_MALLOC
from parity import BUILD, Report, record_of, recorded, resident, speed_up
from workloads import DATA

TEXT_BYTES = 400_000  # enough for 32 batches, and too few for tokenizing to set a peak
CHUNKS = (1, 2, 4, 8)
DISTILGPT2 = "distilbert/distilgpt2"

# FairScale's sizes. The blocks and the vocabulary are GPT-2's, where it had PyTorch's layer and whole words.
FAIRSCALE_CONFIG = {
    "model_type": "gpt2",
    "vocab_size": 50257,
    "n_positions": 35,
    "n_embd": 50,
    "n_inner": 50,
    "n_layer": 1,
    "n_head": 2,
    "tie_word_embeddings": False,
    **dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0),
}


@dataclass(frozen=True)
class Case:
    model: str | Path
    tokenizer: str  # empty for bytes
    batch_size: int
    length: int
    pairs: int
    peer_layers: int  # in PyTorch's first stage
    peer_chunks: tuple[int, ...]  # it needs them even


def cases_in(scratch: Path) -> dict[str, Case]:
    (scratch / "config.json").write_text(json.dumps(FAIRSCALE_CONFIG))
    return {
        "distilgpt2": Case(DISTILGPT2, DISTILGPT2, 16, 128, 3, 6, (8,)),
        "bytes": Case(BUILD.parent / "examples/byte-gpt2/config.json", "", 16, 128, 12, 2, CHUNKS),
        "fairscale": Case(scratch / "config.json", DISTILGPT2, 20, 35, 8, 1, (1, 4)),
    }


def print_row(title: str, side: str, words_a_second: float, *ratios: str) -> None:
    record = record_of(f"{side} record")
    peak, loss = f"{record['result']['peak_bytes'] / 2**20:,.0f}", f"{record['loss']:.9g}"
    cells = [title, record["balance"], f"{words_a_second:,.0f}", *ratios, peak, loss]
    print(f"| {' | '.join(cells)} |", flush=True)


def print_table(case: Case, text: Path, args: argparse.Namespace) -> None:
    work = [case.model, case.tokenizer, text, case.batch_size, case.length]
    ours = [BUILD / "bench/pipeline_step", *work]
    peer = [sys.executable, Path(__file__).with_name("pipeline_peer.py"), *work, case.peer_layers]
    ends = sorted({min(args.chunks), max(args.chunks)})
    rows = [
        *(("deferred", chunks, [*ours, "deferred"]) for chunks in args.chunks),
        *((order, chunks, [*ours, order]) for order in args.orders for chunks in ends),
        *(("PyTorch", chunks, peer) for chunks in case.peer_chunks if chunks in args.chunks),
    ]
    words = case.batch_size * case.length
    print("| Pipeline | Balance | Words/s | Against one chunk | Against none | Peak MiB | Loss |")
    print("|---|---|---|---|---|---|---|")
    reports: dict[tuple[str, int], Report] = {}
    with resident(*ours) as plain:
        for order, chunks, command in rows:
            env = {"GLIBC_TUNABLES": TUNED_MALLOC} if command is peer else {}
            with resident(*command, chunks, env=env) as side:
                report = reports[order, chunks] = recorded(side, plain, args.pairs or case.pairs)
                one = reports.get((order, 1))
                gain = f"{report['time_ratio'] / one['time_ratio']:.2f}x" if one else ""
                print_row(f"{order}, {chunks}", side, words / report["time"]["a"], gain, speed_up(report))
        seconds = sum(report["time"]["b"] for report in reports.values()) / len(reports)
        print_row("none", plain, words / seconds, "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["distilgpt2", "bytes", "fairscale"]
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--chunks", nargs="+", type=int, default=CHUNKS)
    parser.add_argument(
        "--orders", nargs="*", default=["1f1b"], help="beside deferred, at the fewest and most chunks"
    )
    parser.add_argument("--pairs", type=int, help="by default 3 for distilgpt2, and more for the others")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as scratch:
        text = Path(scratch, "text.txt")
        whole = (DATA / "wikitext2/valid.txt").read_text(encoding="utf-8")
        text.write_text(whole[:TEXT_BYTES], encoding="utf-8")
        for name in args.models:
            case = cases_in(Path(scratch))[name]
            print(f"\n{name}, {case.batch_size} x {case.length}\n")
            print_table(case, text, args)


if __name__ == "__main__":
    main()

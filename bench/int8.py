"""Measures int8 inference: its speed beside our f32, ONNX Runtime's int8 and sentence-transformers, and its
accuracy. It prints Markdown tables.

Run it with tools/peer-python.sh, on an idle machine. Data is read from $LOCKSTEP_DATA. ONNX Runtime runs its
fused graph, quantized dynamically, with whichever settings win short heats, and is not timed tokenizing.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
from compare import BENCH, ORT_PYTHON, TUNED_MALLOC, disturbance_noted, number, positive
from huggingface_hub import hf_hub_download
from onnx import TensorProto
from onnxruntime.quantization import quantize_dynamic
from ort_graph import write_fused_graph
from parity import BUILD, fastest, record_of, recorded, resident, speed_up
from tokenizers import Tokenizer
from workloads import ATTENTION_OPS, DATA, MODEL

SHAPES = {"1x16": 60, "1x128": 15, "8x128": 3, "32x128": 1}  # and the calls in a piece
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SCORES: list[tuple[str, str, str, list[object]]] = [
    ("STS-B test, Spearman", MODEL, "spearman", [DATA / "stsb/stsb-en-test.csv", "--no-header"]),
    ("SST-2 dev, accuracy", CLASSIFIER, "accuracy", [DATA / "sst2/dev.tsv"]),
]
PEER_BATCH_SIZES = ["32", "128"]
HEAT_PAIRS = 3


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def write_peer_files(folder: Path) -> Tokenizer:
    source = Path(hf_hub_download(MODEL, "model.safetensors")).parent
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / "tokenizer.json"))
    ids = np.array([tokenizer.encode("My card has not arrived yet.").ids], np.int32)
    for op in ATTENTION_OPS:
        wide, quantized = folder / f"{op}-f32.onnx", folder / f"{op}.onnx"
        write_fused_graph(source, op, wide)
        options = {"DefaultTensorType": TensorProto.FLOAT}  # its shape inference stops at fused operators
        quantize_dynamic(wide, quantized, ["MatMul", "Attention"], per_channel=True, extra_options=options)
        inputs = {"ids": ids, "types": np.zeros_like(ids)}
        a, b = (onnxruntime.InferenceSession(path).run(None, inputs)[0][0] for path in (wide, quantized))
        if a @ b < 0.8:
            sys.exit(f"the quantized graph with {op} has a cosine of only {a @ b:.3f} with its original")
    return tokenizer


def print_latency(shape: str, folder: Path, args: argparse.Namespace) -> None:
    work = [folder / f"{shape}.txt", SHAPES[shape], args.threads]
    with ExitStack() as workers:
        peers = {}
        for op, blocks in product(ATTENTION_OPS, ("static", "dynamic")):
            files = [folder / f"{op}.onnx", folder / "tokenizer.json"]
            peer = resident(*ORT_PYTHON, BENCH / "ort_latency.py", *files, *work, blocks)
            peers[f"{op}, {blocks}"] = workers.enter_context(peer)
        best = fastest(peers, HEAT_PAIRS, args.build)
        int8, f32 = (
            workers.enter_context(resident(args.build / "bench/embed_latency", MODEL, *work, precision))
            for precision in ("int8", "f32")
        )
        own, other = (recorded(int8, side, args.pairs, build=args.build) for side in (f32, peers[best]))
    times = [number(1e3 * each) for each in (own["time"]["a"], own["time"]["b"], other["time"]["b"])]
    print_row(shape.replace("x", " x "), *times, best, speed_up(own), speed_up(other))


def print_latencies(folder: Path, args: argparse.Namespace) -> None:
    tokenizer = write_peer_files(folder)
    words = sorted(word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha())
    generator = random.Random(0)
    print_header("MiniLM", "int8, ms", "f32, ms", "ORT int8, ms", "Its settings", "To f32", "To ORT")
    for shape in args.shape or SHAPES:
        batch, length = map(int, shape.split("x"))
        texts = (" ".join(generator.choices(words, k=length - 2)) + "\n" for _ in range(batch))
        (folder / f"{shape}.txt").write_text("".join(texts))
        print_latency(shape, folder, args)


def print_commands(folder: Path, args: argparse.Namespace) -> None:
    print_header("Banking77 test", "Whole command, s", "Warm sentence-transformers, s", "Its batch", "Ratio")
    worker = [sys.executable, BENCH / "embed_file_worker.py", args.table, args.threads]
    with resident(*worker, env={"GLIBC_TUNABLES": TUNED_MALLOC}, piece="warm") as peer:
        size = min(PEER_BATCH_SIZES, key=lambda size: record_of(f"{peer} {size}")["result"]["seconds"])
        with resident(*worker, args.build / "lockstep", folder / "vectors.npy", piece="int8") as ours:
            for precision in ("f32", "int8"):
                report = recorded(f"{ours} {precision}", f"{peer} {size}", args.file_pairs, build=args.build)
                print_row(precision, *(number(report["time"][side]) for side in "ab"), size, speed_up(report))


def print_accuracy(_folder: Path, args: argparse.Namespace) -> None:
    print_header("Points", "f32", "int8", "Change")
    for title, model, metric, words in SCORES:
        command = [args.build / "lockstep", "eval", "--json", "--model", model, *words]
        f32, int8 = (
            100 * json.loads(subprocess.check_output([*map(str, command), "--precision", name]))[metric]
            for name in ("f32", "int8")
        )
        print_row(title, f"{f32:.2f}", f"{int8:.2f}", f"{int8 - f32:+.2f}")


def main() -> None:
    parts = {"latency": print_latencies, "command": print_commands, "accuracy": print_accuracy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="may be repeated (default: all)")
    parser.add_argument("--shape", action="append", choices=SHAPES, help="likewise")
    parser.add_argument("--pairs", type=positive, default=12, help="for each shape (default: 12)")
    parser.add_argument("--file-pairs", type=positive, default=4, help="8 give an interval (default: 4)")
    parser.add_argument("--table", type=Path, default=DATA / "banking77/test.csv", help="has a column `text`")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--build", type=Path, default=BUILD, help="has lockstep and bench/embed_latency")
    args = parser.parse_args()

    print(f"Threads: {args.threads}; ONNX Runtime {onnxruntime.__version__}.")
    print("Medians, with 95% intervals. A ratio, taken in each pair, favours the first column above 1.")
    with disturbance_noted(), tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        for part in args.part or parts:
            parts[part](Path(folder), args)


if __name__ == "__main__":
    main()

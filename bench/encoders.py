"""Times every encoder's inference beside TorchScript's, and prints a Markdown table.

Run it with tools/peer-python.sh, on an idle machine. The models have their published configurations and
random weights, so nothing is downloaded. Both sides give mean-pooled embeddings; only lockstep's time
includes tokenizing. They take turns, and PyTorch stays in this process so that its traces are made once.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
import transformers
from compare import TUNED_MALLOC, foreign_cpu_seconds, positive, spread
from parity import BUILD

PUBLISHED = Path(__file__).resolve().parents[1] / "tests/fixtures/architectures/published.json"
SHAPES = [(1, 128), (8, 32)]
WORDS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *(f"w{number}" for number in range(1000))]
TURN_SECONDS = 0.4

Call = Callable[[], Any]


def save_model(settings: dict[str, Any], folder: Path) -> Any:
    auto: Any = transformers.AutoModel
    model = auto.from_config(transformers.AutoConfig.for_model(**settings)).eval().requires_grad_(False)
    model.save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)}).save_pretrained(folder)
    return model


def write_texts(path: Path, batch: int, length: int) -> torch.Tensor:
    """Returns their ids. No text is padded, so the peer needs no mask."""
    generator = random.Random(0)
    rows = [generator.choices(range(WORDS.index("w0"), len(WORDS)), k=length - 2) for _ in range(batch)]
    path.write_text("".join(" ".join(WORDS[at] for at in row) + "\n" for row in rows))
    return torch.tensor([[WORDS.index("[CLS]"), *row, WORDS.index("[SEP]")] for row in rows])


def median_seconds(call: Call, calls: int) -> float:
    call()
    seconds = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def fastest_script(model: Any, ids: torch.Tensor) -> tuple[float, str, Call]:
    """The time, the settings and the call of the frozen trace that wins short heats."""
    # torch.jit no longer exports these, though it still has them.
    tracer, passes = import_module("torch.jit._trace"), import_module("torch.jit._freeze")

    def heat(settings: str, script: Any) -> tuple[float, str, Call]:
        script(ids)  # with the next call, this is profiled and compiled
        return median_seconds(partial(script, ids), 2), settings, partial(script, ids)

    embedder: Any = torch.nn.Module()
    embedder.model = model
    embedder.forward = lambda ids: model(ids).last_hidden_state.mean(dim=1)
    traces = {}
    for attention in ["sdpa", "eager"] if model._supports_sdpa else ["eager"]:
        model.set_attn_implementation(attention)
        traces[attention] = tracer.trace(embedder.eval(), ids, check_trace=False)
    best = min(heat(attention, passes.freeze(trace)) for attention, trace in traces.items())
    optimised = passes.optimize_for_inference(passes.freeze(traces[best[1]]))
    return min(best, heat(f"{best[1]}, optimised", optimised))


def run_lockstep(*command: object) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "GLIBC_TUNABLES"}
    finished = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, check=False
    )
    if finished.returncode:
        sys.exit(finished.stderr)
    return finished.stdout


def measure(model: Any, folder: Path, shape: tuple[int, int], args: argparse.Namespace) -> list[str]:
    texts, vectors = folder / "texts.txt", folder / f"{shape[0]}.npy"
    estimate, settings, peer = fastest_script(model, write_texts(texts, *shape))
    run_lockstep(args.build / "lockstep", "embed", "--model", folder, texts, "--out", vectors)
    np.testing.assert_allclose(np.load(vectors), peer().numpy(), rtol=1e-3, atol=1e-4)  # the same work

    calls = max(2, round(TURN_SECONDS / estimate))
    ours, theirs = [], []
    for _ in range(args.rounds):
        record = run_lockstep(args.build / "bench/embed_latency", folder, texts, calls, args.threads)
        ours.append(1e3 * json.loads(record)["result"]["seconds"])
        theirs.append(1e3 * median_seconds(peer, calls))
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    return [f"{shape[0]} x {shape[1]}", spread(ours), spread(theirs), settings, spread(ratios, "x")]


def main() -> None:
    if os.environ.get("GLIBC_TUNABLES") != TUNED_MALLOC:  # which is read only when a process starts
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, "GLIBC_TUNABLES": TUNED_MALLOC})
    published = json.loads(PUBLISHED.read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"{', '.join(published)} (default: all)")
    parser.add_argument("--rounds", type=positive, default=3, help="turns for each side (default: 3)")
    parser.add_argument(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for both sides"
    )
    parser.add_argument("--build", type=Path, default=BUILD, help="has lockstep and bench/embed_latency")
    args = parser.parse_args()
    if unknown := [name for name in args.models if name not in published]:
        parser.error(f"there is no model named {unknown[0]}")

    warnings.simplefilter("ignore")  # of tracing, which holds for one shape only
    torch.set_num_threads(args.threads)
    torch.set_grad_enabled(False)
    start, foreign = os.times().elapsed, foreign_cpu_seconds()
    print(f"f32; threads: {args.threads}; rounds: {args.rounds}; torch {torch.__version__}.")
    print("Medians, with ranges. A ratio, taken in each round, favours lockstep above 1.\n")
    print("| Model | Shape | lockstep, ms | TorchScript, ms | Its settings | Ratio |")
    print("|---|---|---|---|---|---|")
    for name in args.models or published:
        with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
            model = save_model(published[name], Path(folder))
            for shape in SHAPES:
                print(f"| {' | '.join([name, *measure(model, Path(folder), shape, args)])} |", flush=True)
    if foreign_cpu_seconds() - foreign > 0.1 * (os.times().elapsed - start):
        print("\nOther work used the cores: repeat when idle.")


if __name__ == "__main__":
    main()

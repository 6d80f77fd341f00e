"""Times lockstep's AdamW beside PyTorch's fused one and a plain streaming loop, and prints a Markdown table.

Run it with tools/peer-python.sh, on an idle machine. Each round runs every side once, one process at a time.
lockstep's step includes its check that every gradient is finite; PyTorch's step makes none.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from compare import TUNED_MALLOC, foreign_cpu_seconds, positive, spread
from parity import BUILD

WARM_UP = 2
BYTES = 32  # for each weight: the check reads 4, and the update reads 16 and writes 12

WIDTH, HIDDEN = 768, 3072
NORM, PROJECTION = [WIDTH, WIDTH], [WIDTH * WIDTH, WIDTH]
LAYER = [*4 * PROJECTION, *NORM, WIDTH * HIDDEN, HIDDEN, HIDDEN * WIDTH, WIDTH, *NORM]
DISTILBERT = [30522 * WIDTH, 512 * WIDTH, *NORM, *6 * LAYER]
WORKLOADS = {"small": (200 * [1024], 500), "distilbert": (DISTILBERT, 15)}  # lengths, and steps to time


def time_pytorch(workload: str, threads: int) -> None:
    """Times optimizer.step(), the private operator inside it, and the step after GradScaler's check."""
    import torch

    torch.set_num_threads(threads)
    lengths, steps = WORKLOADS[workload]
    weights = [torch.randn(length) for length in lengths]
    gradients = [0.1 * torch.randn(length) for length in lengths]
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient
    optimizer = torch.optim.AdamW(weights, lr=1e-3, weight_decay=0.01, fused=True)
    optimizer.step()
    means, variances, counts = (
        [optimizer.state[weight][name] for weight in weights] for name in ("exp_avg", "exp_avg_sq", "step")
    )
    settings: dict[str, Any] = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}
    settings |= {"amsgrad": False, "maximize": False}

    def operator() -> None:
        torch._fused_adamw_(weights, gradients, means, variances, [], counts, **settings)

    found, unit = torch.zeros(1), torch.ones(1)

    def checked_step() -> None:
        torch._amp_foreach_non_finite_check_and_unscale_(gradients, found, unit)
        optimizer.step()

    report = {}
    for name, call in (("step", optimizer.step), ("operator", operator), ("checked", checked_step)):
        seconds = []
        for _ in range(WARM_UP + steps):
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        report[name] = median(seconds[WARM_UP:])
    print(json.dumps(report))


def run_rounds(commands: dict[str, list[object]], rounds: int) -> dict[str, list[dict[str, float]]]:
    """Every other round runs in reverse. All sides' arrays come from the same tuned allocator."""
    reports: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    environment = {**os.environ, "GLIBC_TUNABLES": TUNED_MALLOC}
    for at in range(rounds):
        for name in reversed(commands) if at % 2 else commands:
            command = list(map(str, commands[name]))
            line = subprocess.check_output(command, env=environment, text=True).strip()
            print(f"[{at + 1}/{rounds}] {name}: {line}", file=sys.stderr)
            reports[name].append(json.loads(line))
    return reports


def compare(program: Path, threads: int, rounds: int) -> None:
    def native(mode: str, workload: str) -> list[object]:
        lengths, steps = WORKLOADS[workload]
        return [program, mode, threads, steps, *lengths]

    def pytorch(workload: str, count: int) -> list[object]:
        return [sys.executable, __file__, "--pytorch", workload, "--threads", count]

    small_peers = {f"small, PyTorch, threads: {n}": pytorch("small", n) for n in sorted({1, threads})}
    commands = {
        "small": native("adamw", "small"),
        **small_peers,
        "large, PyTorch": pytorch("distilbert", threads),
        "large": native("adamw", "distilbert"),
        "loop": native("stream", "distilbert"),
    }
    start, foreign = time.perf_counter(), foreign_cpu_seconds()
    reports = run_rounds(commands, rounds)
    disturbed = foreign_cpu_seconds() - foreign > 0.1 + 0.1 * (time.perf_counter() - start)

    def seconds(name: str, field: str = "seconds") -> list[float]:
        return [report[field] for report in reports[name]]

    def best_small(field: str) -> list[float]:
        return min((seconds(name, field) for name in small_peers), key=median)

    rows = [
        ("small", "torch.optim.AdamW(fused=True).step()", best_small("step"), 10),
        ("small", "Its private operator alone", best_small("operator"), None),
        ("large", "torch.optim.AdamW(fused=True).step()", seconds("large, PyTorch", "step"), 1),
        ("large", "The same after GradScaler's check", seconds("large, PyTorch", "checked"), None),
        ("large", f"A streaming loop, {BYTES} bytes a weight", seconds("loop"), 0.85),
        ("large", "That loop without the check's 4 bytes", seconds("loop", "second_pass"), None),
    ]
    print(f"One AdamW step in f32; threads: {threads}; rounds: {rounds}; torch {version('torch')}.")
    print("Medians, with ranges. A ratio, taken in each round, favours lockstep above 1.\n")
    print("| Work | Unit | lockstep | Peer | Which peer | Ratio | Target |\n|---|---|---|---|---|---|---|")
    for name, peer, theirs, target in rows:
        title, unit, scale = (
            ("200 tensors of 1,024", "us", 1e6) if name == "small" else ("DistilBERT", "ms", 1e3)
        )
        ratios = [other / own for own, other in zip(seconds(name), theirs, strict=True)]
        times = [spread([scale * value for value in side]) for side in (seconds(name), theirs)]
        verdict = f"{target:g}x: {'met' if median(ratios) >= target else 'missed'}" if target else ""
        print(f"| {' | '.join([title, unit, *times, peer, spread(ratios, 'x'), verdict])} |")
    ours, loop = (
        spread([1e-9 * BYTES * sum(DISTILBERT) / value for value in seconds(name)])
        for name in ("large", "loop")
    )
    print(f"\nIn GB/s, lockstep moves {ours} and the loop {loop}.")
    if disturbed:
        print("\nOther work used the cores: repeat when idle.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=5, help="default: 5")
    parser.add_argument(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for all sides"
    )
    parser.add_argument("--build", type=Path, default=BUILD, help="lockstep's build folder")
    parser.add_argument("--pytorch", choices=WORKLOADS, help=argparse.SUPPRESS)  # the peer's own process
    args = parser.parse_args()
    program = args.build.resolve() / "bench/optimizer_step"
    if args.pytorch:
        time_pytorch(args.pytorch, args.threads)
    elif not program.is_file():
        parser.error(f"{program} does not exist; make test builds it")
    else:
        compare(program, args.threads, args.rounds)


if __name__ == "__main__":
    main()

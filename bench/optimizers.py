"""Times lockstep's AdamW beside PyTorch's fused one and a plain streaming loop, and prints a Markdown table.

Run it with tools/peer-python.sh, on an idle machine. Each round runs every side once, one process at a time.
lockstep's step includes its check that every gradient is finite; PyTorch's makes none.
"""

import argparse
import json
import os
import sys
import time
from importlib.metadata import version
from pathlib import Path
from statistics import median

from compare import BENCH, TORCH_ENV, Figures, Row, Side, positive, run, run_rounds, spread, table_line

TIME, BANDWIDTH, SECOND_PASS = "us", "GB/s", "us for the second pass"
OPERATOR = "us for the operator"
WARM_UP = 2
BYTES = 32  # for each weight: the check reads 4, and the update reads 16 and writes 12

WIDTH, HIDDEN = 768, 3072
NORM, PROJECTION = [WIDTH, WIDTH], [WIDTH * WIDTH, WIDTH]
LAYER = [*4 * PROJECTION, *NORM, WIDTH * HIDDEN, HIDDEN, HIDDEN * WIDTH, WIDTH, *NORM]
DISTILBERT = [30522 * WIDTH, 512 * WIDTH, *NORM, *6 * LAYER]
WORKLOADS = {"small": (200 * [1024], 1000), "distilbert": (DISTILBERT, 15)}  # lengths, and steps to time


def time_pytorch(workload: str, threads: int) -> None:
    """Times optimizer.step(), and the private operator inside it with none of its Python around it."""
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
    settings = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}

    def operator() -> None:
        lists = weights, gradients, means, variances, [], counts
        torch._fused_adamw_(*lists, **settings, amsgrad=False, maximize=False)

    report = {}
    for name, call in (("step", optimizer.step), ("operator", operator)):
        seconds = []
        for _ in range(WARM_UP + steps):
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        report[name] = median(seconds[WARM_UP:])
    print(json.dumps(report))


def native(name: str, program: Path, mode: str, workload: str, threads: int) -> Side:
    lengths, steps = WORKLOADS[workload]

    def measure() -> Figures:
        # Both sides' arrays come from the same tuned allocator.
        report = json.loads(run([program, mode, threads, steps, *lengths], TORCH_ENV).first_line)
        figures = {TIME: 1e6 * report["seconds"], BANDWIDTH: 1e-9 * BYTES * sum(lengths) / report["seconds"]}
        return figures | ({SECOND_PASS: 1e6 * report["second_pass"]} if mode == "stream" else {})

    return Side(name, measure)


def pytorch(workload: str, threads: int) -> Side:
    def measure() -> Figures:
        command: list[object] = [sys.executable, __file__, "--pytorch", workload, "--threads", threads]
        report = json.loads(run(command, TORCH_ENV).first_line)
        return {TIME: 1e6 * report["step"], OPERATOR: 1e6 * report["operator"]}

    return Side(f"PyTorch on {threads} thread{'s' * (threads > 1)}", measure)


def compare(program: Path, threads: int, rounds: int) -> None:
    small, large = (native("lockstep", program, "adamw", workload, threads) for workload in WORKLOADS)
    stream = native("Streaming loop", program, "stream", "distilbert", threads)
    small_peers = [pytorch("small", count) for count in sorted({1, threads})]
    rows = [
        Row("small", "200 tensors of 1,024", TIME, 10, small, small_peers),
        Row("large", "DistilBERT's parameters", TIME, 1, large, [pytorch("distilbert", threads)]),
        Row("stream", "The same, against memory", TIME, 0.85, large, [stream]),
    ]
    results, disturbed = run_rounds(rows, rounds)

    def column(side: Side, unit: str) -> list[float]:
        return [figures[unit] for figures in results[side]]

    def against(ours: Side, peers: list[Side], unit: str) -> str:
        best = min((column(peer, unit) for peer in peers), key=median)
        return spread([theirs / own for theirs, own in zip(best, column(ours, TIME), strict=True)], "x")

    print(f"One AdamW step in f32; threads: {threads}; rounds: {rounds}; torch {version('torch')}.")
    print("Medians, with ranges. A ratio above 1 favours lockstep, and is taken within each round.\n")
    print("| Work | Unit | lockstep | Peer | Which peer | Ratio | Target |\n|---|---|---|---|---|---|---|")
    for row in rows:
        print(table_line(row, results))
    print(
        f"\nAt {BYTES} bytes a weight, lockstep moves {spread(column(large, BANDWIDTH))} GB/s",
        f"and the loop {spread(column(stream, BANDWIDTH))}.",
        f"Against the loop without the check's pass, the ratio is {against(large, [stream], SECOND_PASS)}.",
    )
    for row in rows[:2]:
        print(f"{row.title}, against torch._fused_adamw_ alone: {against(row.ours, row.peers, OPERATOR)}.")
    if disturbed:
        runs = len(results) * rounds
        print(f"\nOther work used the cores during {disturbed} of {runs} runs: repeat when idle.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=5, help="default: 5")
    parser.add_argument(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for all sides"
    )
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build", help="lockstep's build folder")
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

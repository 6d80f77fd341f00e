"""Times lockstep's AdamW beside PyTorch's fused one and a plain streaming loop, and prints a Markdown table.

Run it with tools/peer-python.sh, on an idle machine. The sides are resident workers of `lockstep parity`.
lockstep's step includes its check that every gradient is finite; PyTorch's step makes none.
"""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from compare import TUNED_MALLOC, disturbance_noted, number, positive
from parity import (
    BUILD,
    Report,
    fastest,
    record_of,
    recorded,
    resident,
    serve_records,
    shell,
    speed_up,
    timed,
)

BYTES = 32  # for each weight: the check reads 4, and the update reads 16 and writes 12

WIDTH, HIDDEN = 768, 3072
NORM, PROJECTION = [WIDTH, WIDTH], [WIDTH * WIDTH, WIDTH]
LAYER = [*4 * PROJECTION, *NORM, WIDTH * HIDDEN, HIDDEN, HIDDEN * WIDTH, WIDTH, *NORM]
DISTILBERT = [30522 * WIDTH, 512 * WIDTH, *NORM, *6 * LAYER]
WORKLOADS = {"small": (200 * [1024], 50), "large": (DISTILBERT, 1)}  # lengths, and the steps in a piece
HEAT_PAIRS = 9


@cache
def pytorch_steps(workload: str) -> dict[str, Callable[[], object]]:
    """optimizer.step(), the private operator inside it, and the step after GradScaler's check."""
    import torch

    lengths = WORKLOADS[workload][0]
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

    return {"step": optimizer.step, "operator": operator, "checked": checked_step}


def time_pytorch(request: str) -> dict[str, Any]:
    import torch

    workload, call, threads = request.split()
    torch.set_num_threads(int(threads))
    steps = WORKLOADS[workload][1]
    return {"recipe": {"steps": steps}, "result": {"seconds": timed(pytorch_steps(workload)[call], steps)()}}


def print_row(workload: str, peer: str, report: Report, target: float | None) -> None:
    title, unit, scale = (
        ("200 tensors of 1,024", "us", 1e6) if workload == "small" else ("DistilBERT", "ms", 1e3)
    )
    times = [number(scale * report["time"][side]) for side in "ab"]
    verdict = f"{target:g}x: {'met' if report['time_ratio'] >= target else 'missed'}" if target else ""
    print(f"| {' | '.join([title, unit, *times, peer, speed_up(report), verdict])} |", flush=True)


def compare(build: Path, threads: int, pairs: int) -> None:
    tuned = {"GLIBC_TUNABLES": TUNED_MALLOC}  # All sides' arrays come from the same allocator.

    def native(mode: str, workload: str) -> AbstractContextManager[str]:
        lengths, steps = WORKLOADS[workload]
        return resident(build / "bench/optimizer_step", mode, threads, steps, *lengths, env=tuned)

    with ExitStack() as workers:
        ours = {workload: workers.enter_context(native("adamw", workload)) for workload in WORKLOADS}
        loop = workers.enter_context(native("stream", "large"))
        peer = workers.enter_context(
            resident(sys.executable, __file__, "--pytorch", env=tuned, piece=f"large step {threads}")
        )

        def pytorch(workload: str, call: str) -> str:
            """With whichever of one thread and all is faster."""
            sides = {str(count): f"{peer} {shell(workload, call, count)}" for count in sorted({1, threads})}
            for side in sides.values():
                record_of(side)
            return sides[fastest(sides, HEAT_PAIRS, build)]

        rows = [
            ("small", "torch.optim.AdamW(fused=True).step()", pytorch("small", "step"), 10),
            ("small", "Its private operator alone", pytorch("small", "operator"), None),
            ("large", "torch.optim.AdamW(fused=True).step()", pytorch("large", "step"), 1),
            ("large", "The same after GradScaler's check", pytorch("large", "checked"), None),
            ("large", f"A streaming loop, {BYTES} bytes a weight", loop, 0.85),
            ("large", "That loop without the check's 4 bytes", f"{loop} unchecked", None),
        ]
        print(f"One AdamW step in f32; threads: {threads}; pairs: {pairs}; torch {version('torch')}.")
        print("Medians, with 95% intervals. A ratio, taken in each pair, favours lockstep above 1.\n")
        print(
            "| Work | Unit | lockstep | Peer | Which peer | Ratio | Target |\n|---|---|---|---|---|---|---|"
        )
        reports = {}
        for workload, name, side, target in rows:
            reports[side] = recorded(ours[workload], side, pairs, build=build)
            print_row(workload, name, reports[side], target)
    speeds = [number(1e-9 * BYTES * sum(DISTILBERT) / reports[loop]["time"][side]) for side in "ab"]
    print("\nIn GB/s, lockstep moves {} and the loop {}.".format(*speeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=positive, default=60, help="for each row (default: 60)")
    parser.add_argument(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for all sides"
    )
    parser.add_argument("--build", type=Path, default=BUILD, help="lockstep's build folder")
    parser.add_argument("--pytorch", action="store_true", help=argparse.SUPPRESS)  # the peer's own process
    args = parser.parse_args()
    program = args.build.resolve() / "bench/optimizer_step"
    if args.pytorch:
        serve_records(time_pytorch)
    elif not program.is_file():
        parser.error(f"{program} does not exist; make test builds it")
    else:
        with disturbance_noted():
            compare(args.build.resolve(), args.threads, args.pairs)


if __name__ == "__main__":
    main()

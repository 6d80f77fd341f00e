"""Times lockstep's matrix product beside MKL's and OpenBLAS's, and prints a Markdown table.

Run it with tools/peer-python.sh, on an idle x86-64 machine. The libraries are those inside PyTorch and NumPy,
called from C. MKL has the faster of its plain and packed forms, and nobody's packing of the weight ahead of a
call is timed. Every side repeats one product on the same operands, which lie in huge pages.
"""

import argparse
import os
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path

from compare import disturbance_noted, number, positive
from parity import BUILD, fastest, recorded, resident, speed_up

BASE = [(768, 2304), (768, 768), (768, 3072), (3072, 768)]
LAYERS = {  # each product's k and n
    "MiniLM": [(384, 1152), (384, 384), (384, 1536), (1536, 384)],
    "BERT, ALBERT, distilgpt2": BASE,
    "ALBERT": [(128, 768)],
    "MobileBERT": [(384, 512), (512, 128), (128, 256), (128, 128), (128, 512)],
}
ROWS = [16, 128, 1024, 4096]
SHAPES = {f"{m}x{k}x{n}": models for models, layers in LAYERS.items() for k, n in layers for m in ROWS} | {
    f"1x{k}x{n}": "distilgpt2, decoding" for k, n in [*BASE, (768, 50257)]
}
HEAT_PAIRS = 3


def library(pattern: str) -> Path:
    packages = Path(sysconfig.get_path("platlib"))
    return next(packages.glob(pattern), None) or sys.exit(f"{packages} has no {pattern}")


def print_row(shape: str, workers: dict[str, str], args: argparse.Namespace) -> None:
    sides = {name: f"{worker} {shape}" for name, worker in workers.items()}
    mkl = fastest({name: sides[name] for name in ("mkl", "mkl-packed")}, HEAT_PAIRS, args.build)
    reports = [
        recorded(sides["lockstep"], sides[peer], args.pairs, build=args.build) for peer in (mkl, "openblas")
    ]
    m, k, n = map(int, shape.split("x"))
    rate = number(2e-9 * m * k * n / reports[0]["time"]["a"])
    form = "packed" if mkl == "mkl-packed" else "plain"
    cells = [SHAPES[shape], f"{m} x {k} x {n}", rate, speed_up(reports[0]), form, speed_up(reports[1])]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="MxKxN", help="of the table (default: all)")
    parser.add_argument("--pairs", type=positive, default=8, help="8 give an interval (default: 8)")
    parser.add_argument(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for every side"
    )
    parser.add_argument("--build", type=Path, default=BUILD, help="has lockstep and bench/product_worker")
    args = parser.parse_args()
    if unknown := [shape for shape in args.shapes if shape not in SHAPES]:
        parser.error(f"the table has no shape {unknown[0]}")

    mkl, openblas = library("torch/lib/libtorch_cpu.so"), library("numpy.libs/libscipy_openblas64_*.so")
    arguments = {"lockstep": args.threads, "mkl": mkl, "mkl-packed": mkl, "openblas": openblas}
    environment = {f"{name}_NUM_THREADS": str(args.threads) for name in ("OMP", "MKL", "OPENBLAS")}
    if "avx512f" in Path("/proc/cpuinfo").read_text():  # on a CPU that it does not know, it would use AVX2
        environment["OPENBLAS_CORETYPE"] = "SkylakeX"
    print(f"f32; threads: {args.threads}; pairs: {args.pairs}.")
    print("Medians, with 95% intervals. A ratio, taken in each pair, favours lockstep above 1.\n")
    print("| Models | m x k x n | lockstep, GFLOP/s | Against MKL | Its form | Against OpenBLAS |")
    print("|---|---|---|---|---|---|")
    with disturbance_noted(), ExitStack() as stack:
        program = args.build / "bench/product_worker"
        workers = {
            name: stack.enter_context(resident(program, name, argument, env=environment, piece="16x16x16"))
            for name, argument in arguments.items()
        }
        for shape in args.shapes or SHAPES:
            print_row(shape, workers, args)


if __name__ == "__main__":
    main()

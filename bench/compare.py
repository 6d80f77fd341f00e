"""Times lockstep side by side with PyTorch and ONNX Runtime, and prints a Markdown table.

Run it through bench/run.sh, on an idle machine. Each comparison is a few pairs of runs by `lockstep parity`.
Banking77 is read from $LOCKSTEP_DATA (default ../shared/data).
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import median

from parity import BUILD, Report, fastest, parity, recorded, resident, shell
from workloads import ATTENTION_OPS, BATCH_SIZE, DATA, LONG_LENGTH, MODEL, SHAPES

BENCH = Path(__file__).resolve().parent
BANKING77 = DATA / "banking77/train.csv"

# PyTorch frees its activations at every step. This keeps them in the heap, on huge pages, which is as fast as
# tcmalloc or jemalloc and needs nothing installed.
TUNED_MALLOC = f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**34}:glibc.malloc.hugetlb=1"
ORT_PYTHON = ("env", "OPENBLAS_NUM_THREADS=1", sys.executable)  # NumPy's threads would only spin
PIECES = 5  # into which a round of inference calls is cut

# Each unit, from one of parity's runs. The training scripts record seconds per sample.
UNITS: dict[str, Callable[[dict[str, float]], float]] = {
    "samples/s": lambda run: 1 / run["seconds"],
    "MiB": lambda run: run["peak_bytes"] / 2**20,
    "ms": lambda run: run["seconds"] * 1e3,
}
SPEED, MEMORY, TIME = UNITS


@dataclass(frozen=True)
class Bench:
    """Each comparison returns the peer's name and a report, in which lockstep is A and the peer is B."""

    build: Path
    inputs: Path
    threads: int
    rounds: int

    def training(self, table: str, peer_table: str, steps: int, tuned: bool) -> tuple[str, Report]:
        work = ["--model", MODEL, "--max-steps", steps, "--batch-size", BATCH_SIZE]
        work += ["--max-length", LONG_LENGTH, "--threads", self.threads]
        out = self.inputs / "trained"
        ours = shell(self.build / "lockstep", "train", "--sampler=sequential", "--out", out, *work)
        ours += (
            f" {shell('--train', self.inputs / table)} && {shell(sys.executable, BENCH / 'warm_steps.py')}"
        )
        python = ["env", *([f"GLIBC_TUNABLES={TUNED_MALLOC}"] if tuned else []), sys.executable]
        peer = shell(*python, BENCH / "torch_train.py", *work, "--train", self.inputs / peer_table)
        report = recorded(ours, peer, self.rounds, "--prepare", shell("rm", "-rf", out), build=self.build)
        return "PyTorch, tuned malloc" if tuned else "PyTorch as installed", report

    def latency(self, shape: tuple[int, int]) -> tuple[str, Report]:
        texts = self.inputs / f"{shape[0]}x{shape[1]}.txt"
        work = [texts, SHAPES[shape] // PIECES, self.threads]
        with ExitStack() as workers:
            peers = {}
            for op, blocks in product(ATTENTION_OPS, ("static", "dynamic")):
                files = [self.inputs / f"{op}.onnx", self.inputs / "tokenizer.json"]
                peer = resident(*ORT_PYTHON, BENCH / "ort_latency.py", *files, *work, blocks)
                peers[f"ONNX Runtime, {op}, {blocks} blocks"] = workers.enter_context(peer)
            best = fastest(peers, PIECES, self.build)
            ours = workers.enter_context(resident(self.build / "bench/embed_latency", MODEL, *work))
            return best, recorded(ours, peers[best], PIECES * self.rounds, build=self.build)

    def start_up(self) -> tuple[str, Report]:
        line = self.inputs / "1x16.txt"
        ours = shell(self.build / "lockstep", "embed", "--model", MODEL, "--threads", self.threads, line)
        files = [self.inputs / "Attention.onnx", self.inputs / "tokenizer.json", line]
        peer = shell(*ORT_PYTHON, BENCH / "ort_first_embedding.py", *files, self.threads)
        return "ONNX Runtime", parity(ours, peer, "--pairs", 5 * self.rounds, "--quiet", build=self.build)


@dataclass(frozen=True)
class Row:
    name: str  # selects it on the command line; rows of one name share their runs
    title: str
    unit: str
    target: float  # how many times better lockstep should be
    compare: Callable[[Bench], tuple[str, Report]]
    needs_banking77: bool = False


def all_rows(steps: int) -> list[Row]:
    random = partial(Bench.training, table="random.csv", peer_table="random.csv", steps=steps, tuned=True)
    usual, bucketed = partial(random, tuned=False), partial(random, peer_table="bucketed.csv")
    long = partial(random, table="long.csv", peer_table="long.csv", steps=max(2, steps // 6))
    rows = [
        Row("train", "Fine-tuning on Banking77, random batches", SPEED, 5, usual, True),
        Row("train", "The same, peak memory", MEMORY, 2, usual, True),
        Row("train-tuned", "Banking77, random batches, PyTorch tuned", SPEED, 5, random, True),
        Row("train-bucketed", "Banking77, bucketed by length for PyTorch alone", SPEED, 1.6, bucketed, True),
        Row("train-long", f"Fine-tuning at {BATCH_SIZE} x {LONG_LENGTH}", SPEED, 2, long),
    ]
    for batch, length in SHAPES:
        latency = partial(Bench.latency, shape=(batch, length))
        rows.append(Row(f"embed-{batch}x{length}", f"Inference at {batch} x {length}", TIME, 1, latency))
    return [*rows, Row("start", "Process start to first embedding", TIME, 5, Bench.start_up)]


def foreign_cpu_seconds() -> float:
    """A running total of the time that our cores have spent on anything but this benchmark."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    ticks = 0
    for name, *fields in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in cores:
            user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, fields[:8])
            ticks += user + nice + system + irq + softirq + steal
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


@contextmanager
def disturbance_noted() -> Iterator[None]:
    """Workers must end inside it, since a child's time counts as ours only then."""
    start, foreign = os.times().elapsed, foreign_cpu_seconds()
    yield
    if foreign_cpu_seconds() - foreign > 0.1 + 0.1 * (os.times().elapsed - start):
        print("\nOther work used the cores: repeat when idle.")


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def spread(values: list[float], suffix: str = "") -> str:
    return f"{number(median(values))}{suffix} ({number(min(values))} to {number(max(values))})"


def table_line(row: Row, peer: str, report: Report) -> str:
    ours, theirs = ([UNITS[row.unit](pair[side]) for pair in report["pairs"]] for side in "ab")
    quantity, field = ("memory", "peak_bytes") if row.unit == MEMORY else ("time", "seconds")
    ratio, interval = report[f"{quantity}_ratio"], report[quantity]["interval"]
    ratios = [pair["b"][field] / pair["a"][field] for pair in report["pairs"]]
    low, high = interval or (min(ratios), max(ratios))
    shown = f"{number(ratio)}x ({number(low)} to {number(high)}{', 95%' if interval else ''})"
    verdict = f"{row.target:g}x: {'met' if ratio >= row.target else 'missed'}"
    return f"| {' | '.join([row.title, row.unit, spread(ours), spread(theirs), peer, shown, verdict])} |"


def print_table(rows: list[Row], bench: Bench) -> None:
    """Prints each row as it is measured."""
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in cpuinfo if line.startswith("model name")), os.uname().machine)
    peers = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "onnxruntime"))
    print(f"{MODEL} in f32 on {cpu}; threads: {bench.threads}; rounds: {bench.rounds}; {peers}.")
    print("Medians, with ranges or 95% intervals. A ratio, taken in each pair, favours lockstep above 1.\n")
    print("| Work | Unit | lockstep | Peer | Which peer | Ratio | Target |\n|---|---|---|---|---|---|---|")
    results: dict[str, tuple[str, Report]] = {}
    disturbed = []  # Other work slows the peers' spinning threads the most.
    for row in rows:
        if row.name not in results:
            start, foreign = os.times().elapsed, foreign_cpu_seconds()
            results[row.name] = row.compare(bench)
            if foreign_cpu_seconds() - foreign > 0.1 + 0.1 * (os.times().elapsed - start):
                disturbed.append(row.name)
        print(table_line(row, *results[row.name]), flush=True)
    if disturbed:
        print(f"\nOther work used the cores during {', '.join(disturbed)}: repeat when idle.")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    names = list(dict.fromkeys(row.name for row in all_rows(1)))
    parser = argparse.ArgumentParser(prog="bench/run.sh", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", default=names, help=f"{', '.join(names)} (default: all)"
    )
    parser.add_argument(
        "--rounds",
        type=positive,
        default=3,
        help="pairs of training runs (8 give intervals); other rows take 5 times as many (default: 3)",
    )
    parser.add_argument("--steps", type=positive, default=30, help="default: 30; train-long takes a sixth")
    parser.add_argument(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for both sides"
    )
    parser.add_argument("--build", type=Path, default=BUILD, help="lockstep's build folder")
    args = parser.parse_args()
    if args.steps < 2:
        parser.error("--steps must be at least 2, since the first is a warm-up")
    if unknown := [name for name in args.rows if name not in names]:
        parser.error(f"there is no row named {unknown[0]}; choose from {', '.join(names)}")
    embeds = any(name.startswith("embed") for name in args.rows)
    for program in ["lockstep", *(["bench/embed_latency"] if embeds else [])]:
        if not (args.build / program).is_file():
            parser.error(f"{args.build / program} does not exist; make bench builds it")
    return args


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as scratch:
        rows = [row for row in all_rows(args.steps) if row.name in args.rows]
        skipped = [row for row in rows if row.needs_banking77 and not BANKING77.exists()]
        if rows := [row for row in rows if row not in skipped]:
            print("Fetching the model and writing the inputs", file=sys.stderr)
            data = ["--banking77", BANKING77] if BANKING77.exists() else []
            prepare = [sys.executable, BENCH / "prepare.py", "--out", scratch, "--steps", args.steps, *data]
            if status := subprocess.call(list(map(str, prepare)), stdout=subprocess.DEVNULL):
                sys.exit(status)
            print_table(rows, Bench(args.build.resolve(), Path(scratch), args.threads, args.rounds))
    if skipped:
        names = " and ".join(dict.fromkeys(row.name for row in skipped))
        print(f"\nSkipped {names}: {BANKING77} is absent; set LOCKSTEP_DATA.")


if __name__ == "__main__":
    main()

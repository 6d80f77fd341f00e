"""Times lockstep side by side with PyTorch and ONNX Runtime, and prints a Markdown table.

Run it through bench/run.sh, on an idle machine. Each round runs every side once, one process at a time, and
every other round runs them in reverse. Banking77 is read from $LOCKSTEP_DATA (default ../shared/data).
"""

# Only the standard library is imported here: a child's peak memory is never reported below its parent's.
import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median

from workloads import ATTENTION_OPS, BATCH_SIZE, LONG_LENGTH, MODEL, SHAPES

BENCH = Path(__file__).resolve().parent
BANKING77 = Path(os.environ.get("LOCKSTEP_DATA", BENCH.parents[1] / "shared/data")) / "banking77/train.csv"

# PyTorch frees its activations at every step. This keeps them in the heap, on huge pages, which is as fast as
# tcmalloc or jemalloc and needs nothing installed.
TORCH_ENV = {
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**34}:glibc.malloc.hugetlb=1"
}
ORT_ENV = {"OPENBLAS_NUM_THREADS": "1"}  # NumPy's threads would only spin

SPEED, MEMORY, TIME = "samples/s", "MiB", "ms"
Figures = dict[str, float]  # by unit


@dataclass(frozen=True, eq=False)
class Side:
    """One program on one workload. Rows that share a side share its runs."""

    name: str
    measure: Callable[[], Figures]


@dataclass(frozen=True)
class Row:
    name: str  # selects it on the command line
    title: str
    unit: str
    target: float  # how many times better lockstep should be
    ours: Side
    peers: list[Side]  # the best of them is reported
    needs_banking77: bool = False


@dataclass(frozen=True)
class Finished:
    first_line: str
    seconds_to_first_line: float
    peak_mib: float


def run(arguments: list[object], env: dict[str, str]) -> Finished:
    command, environment = [str(argument) for argument in arguments], {**os.environ, **env}
    with tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=messages, text=True
        ) as child:
            assert child.stdout
            line = child.stdout.readline()
            seconds = time.perf_counter() - start
            child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            messages.seek(0)
            sys.exit(f"{shlex.join(command)} exited with {child.returncode}:\n{messages.read()}")
    return Finished(line, seconds, usage.ru_maxrss / 1024)


def training(name: str, command: list[object], env: dict[str, str], out: Path | None = None) -> Side:
    def measure() -> Figures:
        finished = run(command, env)
        report = json.loads(finished.first_line)
        if out:  # lockstep's first step is its warm-up, and like PyTorch's is not timed
            report["seconds"] -= json.loads((out / "run.json").read_text())["result"]["first_step_seconds"]
            report["samples"] -= BATCH_SIZE
            shutil.rmtree(out)
        return {SPEED: report["samples"] / report["seconds"], MEMORY: finished.peak_mib}

    return Side(name, measure)


def latency(name: str, command: list[object], env: dict[str, str]) -> Side:
    return Side(name, lambda: {TIME: 1e3 * json.loads(run(command, env).first_line)["seconds"]})


def start_up(name: str, command: list[object], env: dict[str, str]) -> Side:
    def measure() -> Figures:
        run(command, env)  # brings the files into the page cache
        return {TIME: 1e3 * median(run(command, env).seconds_to_first_line for _ in range(5))}

    return Side(name, measure)


def training_rows(build: Path, inputs: Path, threads: int, steps: int) -> list[Row]:
    def settings(table: str, steps: int) -> list[object]:
        flags = (
            f"--max-steps {steps} --batch-size {BATCH_SIZE} --max-length {LONG_LENGTH} --threads {threads}"
        )
        return ["--model", MODEL, "--train", inputs / table, *flags.split()]

    def lockstep(table: str, steps: int) -> Side:
        out = inputs / "trained"
        command = [build / "lockstep", "train", "--json", "--sampler", "sequential", "--out", out]
        return training("lockstep", [*command, *settings(table, steps)], {}, out)

    def pytorch(table: str, steps: int, tuned: bool = True) -> list[Side]:
        command = [sys.executable, BENCH / "torch_train.py", *settings(table, steps)]
        name = "PyTorch, tuned malloc" if tuned else "PyTorch as installed"
        return [training(name, command, TORCH_ENV if tuned else {})]

    ours, usual = lockstep("random.csv", steps), pytorch("random.csv", steps, tuned=False)
    padded, bucketed = pytorch("random.csv", steps), pytorch("bucketed.csv", steps)
    long_steps = max(2, steps // 6)
    ours_long, long = lockstep("long.csv", long_steps), pytorch("long.csv", long_steps)
    return [
        Row("train", "Fine-tuning on Banking77, random batches", SPEED, 4, ours, usual, True),
        Row("train", "The same, peak memory", MEMORY, 2, ours, usual, True),
        Row("train-tuned", "Banking77, random batches, PyTorch tuned", SPEED, 4, ours, padded, True),
        Row(
            "train-bucketed",
            "Banking77, bucketed by length for PyTorch alone",
            SPEED,
            1.3,
            ours,
            bucketed,
            True,
        ),
        Row("train-long", f"Fine-tuning at {BATCH_SIZE} x {LONG_LENGTH}", SPEED, 1.7, ours_long, long),
    ]


def inference_rows(build: Path, inputs: Path, threads: int) -> list[Row]:
    rows = []
    tokenizer = inputs / "tokenizer.json"
    for (batch, length), calls in SHAPES.items():
        work = [inputs / f"{batch}x{length}.txt", calls, threads]
        ours = latency("lockstep", [build / "bench/embed_latency", MODEL, *work], {})
        script = [sys.executable, BENCH / "ort_latency.py"]
        peers = [
            latency(
                f"ONNX Runtime, {op}, {blocks} blocks",
                [*script, inputs / f"{op}.onnx", tokenizer, *work, blocks],
                ORT_ENV,
            )
            for op in ATTENTION_OPS
            for blocks in ("static", "dynamic")
        ]
        rows.append(Row(f"embed-{batch}x{length}", f"Inference at {batch} x {length}", TIME, 1, ours, peers))

    line = inputs / "1x16.txt"
    ours = start_up(
        "lockstep", [build / "lockstep", "embed", "--model", MODEL, "--threads", threads, line], {}
    )
    script = [sys.executable, BENCH / "ort_first_embedding.py"]
    peer = start_up("ONNX Runtime", [*script, inputs / "Attention.onnx", tokenizer, line, threads], ORT_ENV)
    return [*rows, Row("start", "Process start to first embedding", TIME, 5, ours, [peer])]


def foreign_cpu_seconds() -> float:
    """A running total of the time that our cores have spent on anything but this benchmark."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    ticks = 0
    for name, *fields in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in cores:
            user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, fields[:8])
            ticks += user + nice + system + irq + softirq + steal
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def run_rounds(rows: list[Row], rounds: int) -> tuple[dict[Side, list[Figures]], int]:
    """Also counts the runs that other work disturbed: that slows the peers' spinning threads the most."""
    disturbed = 0
    titles: dict[Side, str] = {}
    for row in rows:
        for side in (row.ours, *row.peers):
            titles.setdefault(side, row.title)
    results: dict[Side, list[Figures]] = {side: [] for side in titles}
    for at in range(rounds):
        for side in reversed(titles) if at % 2 else titles:
            start, foreign = time.perf_counter(), foreign_cpu_seconds()
            figures = side.measure()
            busy = foreign_cpu_seconds() - foreign > 0.1 + 0.1 * (time.perf_counter() - start)
            disturbed += busy
            results[side].append(figures)
            shown = ", ".join(f"{number(value)} {unit}" for unit, value in figures.items())
            shown += " (disturbed)" if busy else ""
            print(f"[{at + 1}/{rounds}] {titles[side]}: {side.name}: {shown}", file=sys.stderr)
    return results, disturbed


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def spread(values: list[float], suffix: str = "") -> str:
    return f"{number(median(values))}{suffix} ({number(min(values))} to {number(max(values))})"


def table_line(row: Row, results: dict[Side, list[Figures]]) -> str:
    figures = {side: [figures[row.unit] for figures in results[side]] for side in (row.ours, *row.peers)}
    more_is_better = row.unit == SPEED
    peer = (max if more_is_better else min)(row.peers, key=lambda side: median(figures[side]))
    pairs = zip(figures[row.ours], figures[peer], strict=True)
    ratios = [ours / theirs if more_is_better else theirs / ours for ours, theirs in pairs]
    verdict = f"{row.target:g}x: {'met' if median(ratios) >= row.target else 'missed'}"
    cells = [row.title, row.unit, spread(figures[row.ours]), spread(figures[peer]), peer.name]
    return f"| {' | '.join([*cells, spread(ratios, 'x'), verdict])} |"


def print_report(rows: list[Row], results: dict[Side, list[Figures]], threads: int, rounds: int) -> None:
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in cpuinfo if line.startswith("model name")), os.uname().machine)
    peers = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "onnxruntime"))
    print(f"{MODEL} in f32 on {cpu}; threads: {threads}; rounds: {rounds}; {peers}.")
    print("Medians, with ranges. A ratio above 1 favours lockstep, and is taken within each round.\n")
    print("| Work | Unit | lockstep | Peer | Which peer | Ratio | Target |\n|---|---|---|---|---|---|---|")
    for row in rows:
        print(table_line(row, results))


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def all_rows(build: Path, inputs: Path, threads: int, steps: int) -> list[Row]:
    return training_rows(build, inputs, threads, steps) + inference_rows(build, inputs, threads)


def parse_arguments() -> argparse.Namespace:
    names = list(dict.fromkeys(row.name for row in all_rows(Path(), Path(), 1, 1)))
    parser = argparse.ArgumentParser(prog="bench/run.sh", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", default=names, help=f"{', '.join(names)} (default: all)"
    )
    parser.add_argument("--rounds", type=positive, default=3, help="default: 3")
    parser.add_argument("--steps", type=positive, default=30, help="default: 30; train-long takes a sixth")
    parser.add_argument(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for both sides"
    )
    parser.add_argument("--build", type=Path, default=BENCH.parent / "build", help="lockstep's build folder")
    args = parser.parse_args()
    if args.steps < 2:
        parser.error("--steps must be at least 2, since the first is a warm-up")
    if unknown := [name for name in args.rows if name not in names]:
        parser.error(f"there is no row named {unknown[0]}; choose from {', '.join(names)}")
    for program in ("lockstep", "bench/embed_latency"):
        if not (args.build / program).is_file():
            parser.error(f"{args.build / program} does not exist; make bench builds it")
    return args


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as scratch:
        rows = all_rows(args.build.resolve(), Path(scratch), args.threads, args.steps)
        rows = [row for row in rows if row.name in args.rows]
        skipped = [row for row in rows if row.needs_banking77 and not BANKING77.exists()]
        if rows := [row for row in rows if row not in skipped]:
            print("Fetching the model and writing the inputs", file=sys.stderr)
            data = ["--banking77", BANKING77] if BANKING77.exists() else []
            run([sys.executable, BENCH / "prepare.py", "--out", scratch, "--steps", args.steps, *data], {})
            results, disturbed = run_rounds(rows, args.rounds)
            print_report(rows, results, args.threads, args.rounds)
            if disturbed:
                runs = len(results) * args.rounds
                print(f"\nOther work used the cores during {disturbed} of {runs} runs: repeat when idle.")
    if skipped:
        names = " and ".join(dict.fromkeys(row.name for row in skipped))
        print(f"\nSkipped {names}: {BANKING77} is absent; set LOCKSTEP_DATA.")


if __name__ == "__main__":
    main()

"""Times f32 inference beside PyTorch, TorchScript, torch.compile, fused ONNX Runtime and OpenVINO.

Run it with tools/peer-python.sh, on an idle machine. Every side gives mean-pooled embeddings, which must
agree; only lockstep's time includes tokenizing. Peers get length-sorted batches, a tuned allocator, and the
setting that wins a heat. The sides are resident workers of `lockstep parity`. Banking77's texts are read from
$LOCKSTEP_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

from compare import BENCH, TUNED_MALLOC, disturbance_noted, number, positive
from inference_work import FEW_REAL_TEXTS, OTHER_MODELS, REAL_TEXT, TABLE_MODELS, Work
from parity import BUILD, record_of, recorded, resident, shell

PEERS = ["PyTorch", "TorchScript", "torch.compile", "ORT", "OpenVINO"]
ROWS = ["1x16", "1x128", "8x128", "8x512", REAL_TEXT]
PEER_ENVIRONMENT = {
    "GLIBC_TUNABLES": TUNED_MALLOC,
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's threads would only spin
    "OPENVINO_TELEMETRY_OPTOUT": "1",
}
REAL_BATCHES = (8, 16, 32)
PIECE_SECONDS = 0.1  # or one call, if that takes longer
SLOW_SECONDS = 0.6  # a row that takes longer has its heats on fewer texts
MOST_PAIRS = 15


@dataclass
class Result:
    model: str
    row: str
    seconds: float
    peak_share: float
    ratios: dict[str, list[float]]  # of each pair: the peer's time over lockstep's
    settings: dict[str, str]

    def ratio(self, peer: str) -> float:
        return median(self.ratios[peer])

    def best(self) -> str:
        return min(self.ratios, key=self.ratio)


def seconds_of(side: str) -> float:
    seconds: float = record_of(side)["result"]["seconds"]
    return seconds


def calls_for(seconds: float) -> int:
    return max(1, round(PIECE_SECONDS / seconds))


def write_row(work: Work, row: str) -> float:
    """Adds lockstep's embeddings to the row's files."""
    flops = work.write(row)
    texts, vectors = (work.folder / f"{row}.{kind}" for kind in ("txt", "npy"))
    vectors.unlink(missing_ok=True)
    embed = shell(
        BUILD / "lockstep", "embed", "--model", work.folder, "--format=text", texts, "--out", vectors
    )
    status, output = subprocess.getstatusoutput(embed)
    if status:
        sys.exit(output)
    return flops


def heat_row(work: Work, row: str, seconds: float) -> tuple[str, float]:
    """The row to choose settings on, and about how long it takes."""
    if seconds < SLOW_SECONDS:
        return row, seconds
    batch, _, length = row.partition("x")
    smaller = f"{max(1, int(int(batch) * SLOW_SECONDS / seconds))}x{length}" if length else FEW_REAL_TEXTS
    return smaller, seconds * write_row(work, smaller) / work.write(row)


def best_setting(peer: str, row: str, heat: str, calls: int) -> str:
    """The words of the peer's request, from the batch size on. A heat's time is the better of two."""

    def time_of(words: str) -> float:
        return min(seconds_of(f"{peer} {words} {calls}") for _ in range(2))

    settings = record_of(peer)["settings"]
    size = row.partition("x")[0] if row != REAL_TEXT else REAL_BATCHES[0]
    setting = (
        min(settings, key=lambda name: time_of(f"{heat} {size} {name}")) if settings[1:] else settings[0]
    )
    if row == REAL_TEXT:
        size = min(REAL_BATCHES, key=lambda size: seconds_of(f"{peer} {row} {size} {setting} {calls}"))
    return f"{size} {setting}"


def measure(name: str, work: Work, row: str, peers: dict[str, str], args: argparse.Namespace) -> Result:
    """Every peer gets a share of the pairs. TorchScript, and whoever is then best, get all of them."""
    flops = write_row(work, row)
    with resident(
        BUILD / "bench/embed_latency", work.folder, work.folder / f"{row}.txt", 1, args.threads
    ) as ours:
        seconds = seconds_of(ours)
        heat, heat_seconds = heat_row(work, row, seconds)
        settings = {
            peer: best_setting(side, row, heat, calls_for(heat_seconds)) for peer, side in peers.items()
        }
        calls = calls_for(seconds)
        pairs = min(max(args.pairs, round(args.seconds / (2 * calls * seconds))), MOST_PAIRS)
        result = Result(name, row, 0, 0, {peer: [] for peer in peers}, settings)
        times: list[float] = []
        shares: list[float] = []

        def compare(peer: str, count: int) -> None:
            report = recorded(f"{ours} {calls}", f"{peers[peer]} {row} {settings[peer]} {calls}", count)
            own = [pair["a"]["seconds"] for pair in report["pairs"]]
            result.ratios[peer] += [pair["b"]["seconds"] / pair["a"]["seconds"] for pair in report["pairs"]]
            times.extend(own)
            shares.append(flops / median(own) / record_of(f"{ours} peak")["flops"])

        for peer in peers:
            compare(peer, pairs if peer == "TorchScript" else max(1, pairs // 3))
        while missing := pairs - len(result.ratios[result.best()]):
            compare(result.best(), missing)
    result.seconds, result.peak_share = median(times), median(shares)
    return result


def print_row(result: Result) -> None:
    best = result.best()
    ratios = [f"{result.ratio(peer):.2f}" for peer in result.ratios]
    spread = f"{min(result.ratios[best]):.2f} to {max(result.ratios[best]):.2f}, {len(result.ratios[best])}"
    cells = [
        result.model,
        result.row.replace("x", " x "),
        number(1e3 * result.seconds),
        f"{result.peak_share:.0%}",
    ]
    print(f"| {' | '.join([*cells, *ratios, f'**{result.ratio(best):.2f}** ({spread})'])} |", flush=True)


def measure_model(name: str, args: argparse.Namespace) -> list[Result]:
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder, ExitStack() as workers:
        work = Work(name, Path(folder))
        command = [sys.executable, BENCH / "inference_peer.py"]
        peers = {
            peer: workers.enter_context(
                resident(*command, peer, folder, args.threads, args.compile, env=PEER_ENVIRONMENT)
            )
            for peer in args.peers
        }
        results = []
        for row in args.rows:
            results.append(measure(name, work, row, peers, args))
            print_row(results[-1])
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", choices=TABLE_MODELS | OTHER_MODELS, default=list(TABLE_MODELS)
    )
    parser.add_argument("--rows", nargs="+", default=ROWS, help="TEXTSxTOKENS, or real")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--pairs", type=positive, default=3, help="at least, in a row (default: 3)")
    parser.add_argument("--seconds", type=float, default=3, help="quick rows get pairs to fill so many")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--compile", choices=["layers", "whole"], default="layers", help="for torch.compile")
    parser.add_argument("--json", type=Path, help="gets every pair's ratio, for inference_chart.py")
    args = parser.parse_args()
    if "ORT" in args.peers and set(args.models) - set(TABLE_MODELS):
        parser.error(f"ORT has fused graphs only for {', '.join(TABLE_MODELS)}; leave it out with --peers")

    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "onnxruntime", "openvino"))
    print(
        f"f32; threads: {args.threads}; {packages}. A peer's time over lockstep's, the median of its pairs.\n"
    )
    print(f"| Model | Texts | lockstep, ms | Of peak | {' | '.join(args.peers)} | Best peer (range, pairs) |")
    print("|---" * (len(args.peers) + 5) + "|")
    results: list[Result] = []
    with disturbance_noted():
        for name in args.models:
            results += measure_model(name, args)
            if args.json:
                args.json.write_text(json.dumps([asdict(result) for result in results]))
    mean = geometric_mean(result.ratio(result.best()) for result in results)
    print(f"\nGeometric mean against each row's best peer: {mean:.2f}x")


if __name__ == "__main__":
    main()

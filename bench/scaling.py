"""Time and peak memory at ten times the data, by `lockstep parity`.

It needs only Python's own library and `make`. The data is Banking77's training set, from $LOCKSTEP_DATA. The
default model is tiny, so that whatever grows with the data is not hidden behind the model's own cost.
"""

import argparse
import csv
import gzip
import json
import subprocess
import tempfile
from pathlib import Path

from parity import BUILD, parity, shell
from workloads import DATA

FIXTURES = Path(__file__).resolve().parents[1] / "tests/fixtures"
FACTOR = 10


def write_data(stem: Path, copies: int) -> None:
    """Each copy's texts end with its digit, so that none repeats and all copies have the same length."""
    with (DATA / "banking77/train.csv").open(newline="") as file:
        originals = [(" ".join(row["text"].split()), row["category"]) for row in csv.DictReader(file)]
    rows = [{"text": f"{text} {copy}", "label": label} for copy in range(copies) for text, label in originals]
    with stem.with_suffix(".csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["text", "label"])
        writer.writeheader()
        writer.writerows(rows)
    stem.with_suffix(".json").write_text(json.dumps(rows))
    stem.with_suffix(".txt").write_text("".join(row["text"] + "\n" for row in rows))
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    stem.with_suffix(".jsonl.gz").write_bytes(gzip.compress(lines.encode(), compresslevel=1))


def all_cases(model: Path, scratch: Path) -> dict[str, tuple[str, list[object]]]:
    """The input's extension, and the arguments that go before it."""
    reranker = FIXTURES / "tasks/regressor"
    return {
        "embed": (".txt", ["--model", model, "--out", scratch / "out.npy"]),
        "predict": (".csv", ["--model", model, "--keep-columns=all", "--out", scratch / "out.csv"]),
        "rerank": (".json", ["--model", reranker, "--query=my card", "--top-k=10"]),
        "eval": (".jsonl.gz", ["--model", model]),
        "train": (
            ".csv",
            ["--model", model, "--epochs=1", "--overwrite", "--out", scratch / "out", "--train"],
        ),
    }


def table_line(command: str, extension: str, arguments: list[object], scratch: Path, pairs: int) -> str:
    start = ["env", "-u", "LOCKSTEP_RECORD", BUILD / "lockstep", command, "--quiet", *arguments]
    usual, large = (shell(*start, scratch / (size + extension)) for size in ("usual", "large"))
    report = parity(usual, large, "--warmup=0", "--pairs", pairs, "--quiet")
    seconds, peak = report["time"], report["memory"]
    cells = [
        f"`{command}`",
        extension,
        f"{seconds['a']:.2f} to {seconds['b']:.2f}",
        f"{report['time_ratio']:.1f}",
        f"{peak['a'] / 2**20:.1f} to {peak['b'] / 2**20:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", help="embed, predict, rerank, eval, train (default: all)")
    parser.add_argument("--model", default=FIXTURES / "bert-embedder", help="an encoder; it is given a head")
    parser.add_argument("--pairs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        scratch = Path(folder)
        cases = all_cases(scratch / "model", scratch)
        if unknown := set(args.commands) - set(cases):
            parser.error(f"there is no case {unknown.pop()}")
        write_data(scratch / "usual", 1)
        write_data(scratch / "large", FACTOR)
        files = ["--model", args.model, "--train", scratch / "usual.csv", "--out", scratch / "model"]
        subprocess.run([BUILD / "lockstep", "train", *files, "--max-steps=1", "--quiet"], check=True)
        print("| Command | Input | Seconds | Time ratio | Peak MiB |\n|---|---|---|---|---|")
        for command in args.commands or cases:
            print(table_line(command, *cases[command], scratch, args.pairs), flush=True)


if __name__ == "__main__":
    main()

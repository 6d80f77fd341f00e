"""What recomputation and reduced precision save in activations and cost in time, by `lockstep parity`.

It needs only Python's own library and `make`. Data is read from $LOCKSTEP_DATA.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from parity import BUILD, parity, shell
from workloads import DATA, MODEL


@dataclass(frozen=True)
class Case:
    work: list[object]  # both sides' flags
    change: str
    pairs: int


def all_cases(scratch: Path) -> dict[str, Case]:
    long_texts = scratch / "long.csv"
    long_texts.write_text("text,label\n" + "".join(f"{'word ' * 510},{row % 2}\n" for row in range(8)))
    bert: list[object] = ["--model=google-bert/bert-base-uncased", "--train", long_texts, "--max-steps=2"]
    banking77: list[object] = ["--model", MODEL, "--train", DATA / "banking77/train.csv", "--max-steps=6"]
    return {
        "recompute": Case([*bert, "--batch-size=8", "--micro-batch=8"], "--recompute", 2),
        "bf16": Case(banking77, "--precision=bf16", 15),
        "f16": Case(banking77, "--precision=f16", 15),
    }


def table_line(name: str, case: Case, scratch: Path) -> str:
    def side(out: str, *flags: str) -> str:
        train = shell(BUILD / "lockstep", "train", *case.work, *flags, "--overwrite", "--out", scratch / out)
        return f"{train} && {shell(sys.executable, Path(__file__).with_name('warm_steps.py'))}"

    flags = ["--recorded-time", "--warmup=0", "--pairs", case.pairs, "--quiet"]
    report = parity(side("a"), side("b", case.change), *flags)
    a, b = (json.loads((scratch / out / "run.json").read_text())["result"] for out in "ab")
    ratios = [pair["b"]["seconds"] / pair["a"]["seconds"] for pair in report["pairs"]]
    low, high = report["time"]["interval"] or (min(ratios), max(ratios))
    cells = [
        name,
        f"{a['activation_bytes'] / 2**20:,.1f} to {b['activation_bytes'] / 2**20:,.1f}",
        f"{report['memory']['a'] / 2**20:,.0f} to {report['memory']['b'] / 2**20:,.0f}",
        f"{report['time_ratio']:.3f} ({low:.3f} to {high:.3f})",
        "the same" if a["weights_hash"] == b["weights_hash"] else "differ",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="recompute, bf16, f16 (default: all)")
    chosen = parser.parse_args().cases
    print("| Change | Activations, MiB | Process, MiB | Time ratio | Weights |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as scratch:
        cases = all_cases(Path(scratch))
        for name in chosen or cases:
            print(table_line(name, cases[name], Path(scratch)), flush=True)


if __name__ == "__main__":
    main()

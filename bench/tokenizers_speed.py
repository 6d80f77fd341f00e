"""Times lockstep's tokenizers beside `tokenizers`, on one thread and by `lockstep parity`.

Both give ids alone, with special tokens. `tokenizers` gets each set as one batch, through its call that skips
offsets and with its cache warm, and its ids are never made Python lists. lockstep is called once a text.
"""

import argparse
import sys
from pathlib import Path

from compare import BENCH, positive
from parity import BUILD, record_of, recorded, resident, shell, speed_up


def table_line(worker: str, model: str, work: str, arguments: argparse.Namespace) -> str:
    ours, theirs = (f"{worker} {shell(side, work, model)}" for side in ("lockstep", "tokenizers"))
    report = recorded(ours, theirs, arguments.pairs, build=arguments.build)
    times = [f"{1e3 * report['time'][side]:.1f} ms" for side in "ab"]
    return f"| {' | '.join([Path(model).name, work, *times, speed_up(report)])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="folders or hub names (default: twelve of all kinds)")
    parser.add_argument("--texts", type=Path, required=True, help="a folder of .txt files")
    parser.add_argument("--build", type=Path, default=BUILD, help="has lockstep and liblockstep.so")
    parser.add_argument(
        "--pairs", type=positive, default=8, help="for each row (default: 8, the fewest for an interval)"
    )
    parser.add_argument(
        "--runs", action="store_true", help="also time a megabyte word and a megabyte of spaces"
    )
    arguments = parser.parse_args()
    if not any(arguments.texts.rglob("*.txt")):
        parser.error(f"{arguments.texts} holds no .txt file")

    works = ["files", "lines", *(["word", "spaces"] if arguments.runs else []), "load"]
    command = [
        sys.executable,
        BENCH / "tokenizers_worker.py",
        arguments.build / "liblockstep.so",
        arguments.texts,
    ]
    with resident(*command, env={"TOKENIZERS_PARALLELISM": "false"}) as worker:
        print(
            "| Model | Work | lockstep | `tokenizers` | Ratio, with its 95% interval |\n|---|---|---|---|---|"
        )
        for model in arguments.models or record_of(worker)["models"]:
            for work in works:
                if record_of(f"{worker} {shell('has', work, model)}")["has"]:
                    print(table_line(worker, model, work, arguments), flush=True)


if __name__ == "__main__":
    main()

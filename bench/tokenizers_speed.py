"""Times lockstep's tokenizers beside `tokenizers`, on one thread and in alternating rounds.

Both give ids alone, with special tokens. `tokenizers` gets each set as one batch, through its call that skips
offsets and with its cache warm, and its ids are never made Python lists. lockstep is called once a text.
"""

import argparse
import ctypes
import functools
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tokenizers import Tokenizer

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))
from check_tokens import MODELS, ROOT, Lockstep, Reference, find_folder, text_of


def median_times(rounds: int, *sides: Callable[[], object]) -> list[float]:
    """CPU milliseconds for each side. The first round only warms up."""
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds + 1):
        for side, taken in zip(sides, times, strict=True):
            began = time.process_time()
            result = side()
            taken.append(1000 * (time.process_time() - began))
            del result
    return [statistics.median(taken[1:]) for taken in times]


def encoder(ours: Lockstep, texts: list[str]) -> Callable[[], None]:
    given = [text_of(text) for text in texts]
    ids = (ctypes.c_int32 * (4 * max(text.size for text in given) + 8))()
    room = ids, ctypes.c_size_t(len(ids)), ctypes.byref(ctypes.c_size_t())

    def encode_all() -> None:
        for text in given:
            ours.check(ours.library.ls_tokenizer_encode(ours.handle, text, *room))

    return encode_all


def load_and_free(library: ctypes.CDLL, folder: Path) -> None:
    library.ls_tokenizer_free(Lockstep(library, folder).handle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="folders or hub names")
    parser.add_argument("--texts", type=Path, required=True, help="a folder of .txt files")
    parser.add_argument("--library", type=Path, default=ROOT / "build/liblockstep.so")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--runs", action="store_true", help="also time a megabyte word and a megabyte of spaces"
    )
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    files = [path.read_bytes().decode() for path in sorted(arguments.texts.rglob("*.txt"))]
    if not files:
        parser.error(f"{arguments.texts} holds no .txt file")
    sets = {"files": files, "lines": [line for text in files for line in text.split("\n")]}
    if arguments.runs:
        sets |= {"word": ["A" * 2**20], "spaces": [" " * 2**20 + "a"]}

    library = ctypes.CDLL(str(arguments.library))
    print("| Model | Work | lockstep | `tokenizers` | Ratio |\n|---|---|---|---|---|")
    for model in arguments.models:
        folder = find_folder(model)
        ours, reference = Lockstep(library, folder), Reference(folder).backend
        jobs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
            name: (encoder(ours, texts), functools.partial(reference.encode_batch_fast, texts))
            for name, texts in sets.items()
        }
        if (file := folder / "tokenizer.json").exists():
            jobs["load"] = (
                functools.partial(load_and_free, library, folder),
                functools.partial(Tokenizer.from_file, str(file)),
            )
        for name, sides in jobs.items():
            mine, theirs = median_times(arguments.rounds, *sides)
            print(
                f"| {Path(model).name} | {name} | {mine:.1f} ms | {theirs:.1f} ms | {theirs / mine:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

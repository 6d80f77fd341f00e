"""Both sides of tokenizers_speed.py, as a resident worker. Usage: tokenizers_worker.py LIBRARY TEXTS_FOLDER

The request "lockstep|tokenizers WORK MODEL" is timed. "has WORK MODEL" asks whether that work exists,
and an empty request asks for the usual models.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from parity import serve_records, timed
from tokenizers import Tokenizer

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))
from check_tokens import MODELS, Lockstep, Reference, find_folder, text_of

Call = Callable[[], object]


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


def main(library_file: str, texts_folder: str) -> None:
    library = ctypes.CDLL(library_file)
    files = [path.read_bytes().decode() for path in sorted(Path(texts_folder).rglob("*.txt"))]
    sets = {"files": files, "lines": [line for text in files for line in text.split("\n")]}
    sets |= {"word": ["A" * 2**20], "spaces": [" " * 2**20 + "a"]}

    @lru_cache(maxsize=1)
    def calls_of(model: str) -> dict[str, dict[str, Call]]:
        """By work, and then by side."""
        folder = find_folder(model)
        ours, reference = Lockstep(library, folder), Reference(folder).backend
        calls: dict[str, dict[str, Call]] = {
            name: {
                "lockstep": encoder(ours, texts),
                "tokenizers": partial(reference.encode_batch_fast, texts),
            }
            for name, texts in sets.items()
        }
        for warm_up in calls["files"].values():
            warm_up()
        if (file := folder / "tokenizer.json").exists():
            calls["load"] = {
                "lockstep": partial(load_and_free, library, folder),
                "tokenizers": partial(Tokenizer.from_file, str(file)),
            }
        return calls

    def answer(request: str) -> dict[str, Any]:
        if not request:
            return {"models": MODELS}
        side, work, model = request.split(" ", 2)
        if side == "has":
            return {"has": work in calls_of(model)}
        return {"result": {"seconds": timed(calls_of(model)[work][side])()}}

    serve_records(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])

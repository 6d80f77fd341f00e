"""A resident worker that embeds a table's column `text`.

Usage: embed_file_worker.py TABLE THREADS [LOCKSTEP OUT]

With LOCKSTEP, a piece is a precision, and the whole command is timed. Without, it is a batch size for
sentence-transformers, which has loaded its model and read the texts already.
"""

import csv
import subprocess
import sys
from functools import partial
from pathlib import Path

from parity import Piece, serve, timed
from workloads import MODEL


def command_pieces(table: str, threads: str, lockstep: str, out: str) -> dict[str, Piece]:
    command = [lockstep, "embed", "--model", MODEL, "--offline", "--threads", threads, "--text-column=text"]

    def embed(precision: str) -> float:
        Path(out).unlink(missing_ok=True)
        words = [*command, "--precision", precision, table, "--out", out]
        return timed(partial(subprocess.run, words, check=True, capture_output=True))()

    return {precision: partial(embed, precision) for precision in ("f32", "int8")}


def peer_pieces(table: str, threads: str) -> dict[str, Piece]:
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(int(threads))
    model = SentenceTransformer(MODEL, device="cpu")
    with Path(table).open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    pieces = {str(size): timed(partial(model.encode, texts, batch_size=size)) for size in (32, 128)}
    return {**pieces, "warm": timed(partial(model.encode, texts[:256]))}


if __name__ == "__main__":
    arguments = sys.argv[1:]
    chosen = command_pieces(*arguments) if len(arguments) > 2 else peer_pieces(*arguments)
    serve(chosen, layout={"threads": int(arguments[1])})

"""Writes the inputs that both sides of each comparison read, and checks the ONNX graphs against PyTorch."""

import argparse
import csv
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from ort_graph import write_fused_graph
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer
from workloads import ATTENTION_OPS, BATCH_SIZE, LONG_LENGTH, MODEL, SHAPES

Row = tuple[str, str]  # text, label


def random_texts(tokenizer: Tokenizer, count: int, tokens: int) -> list[str]:
    """Texts of whole words of the vocabulary, which come to `tokens` with [CLS] and [SEP]."""
    words = sorted(word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha())
    return [" ".join(random.choices(words, k=tokens - 2)) for _ in range(count)]


def write_rows(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def typical_batches_first(rows: list[Row], length: Callable[[Row], int], count: int) -> list[Row]:
    """Moves `count` of the batches of `rows` to the front, so that a short run costs what an epoch would.

    They lie at evenly spaced quantiles of the padded length.
    """
    whole = len(rows) - len(rows) % BATCH_SIZE
    batches = [rows[at : at + BATCH_SIZE] for at in range(0, whole, BATCH_SIZE)]
    if count > len(batches):
        raise SystemExit(f"--steps is {count}, but the data has only {len(batches)} batches")
    batches.sort(key=lambda batch: max(map(length, batch)))
    chosen = [(2 * at + 1) * len(batches) // (2 * count) for at in range(count)]
    random.shuffle(chosen)
    order = chosen + [at for at in range(len(batches)) if at not in chosen]
    return [row for at in order for row in batches[at]] + rows[whole:]


def write_banking77(source: Path, tokenizer: Tokenizer, steps: int, out: Path) -> None:
    with source.open(newline="", encoding="utf-8") as file:
        rows = [(row["text"], row["category"]) for row in csv.DictReader(file)]
    random.shuffle(rows)
    length = {row: len(tokenizer.encode(row[0])) for row in rows}.__getitem__
    write_rows(out / "random.csv", typical_batches_first(rows, length, steps))
    write_rows(out / "bucketed.csv", typical_batches_first(sorted(rows, key=length), length, steps))


def write_inference(folder: Path, tokenizer: Tokenizer, reference: SentenceTransformer, out: Path) -> None:
    sessions = []
    for op in ATTENTION_OPS:
        write_fused_graph(folder, op, out / f"{op}.onnx")
        sessions.append(onnxruntime.InferenceSession(out / f"{op}.onnx"))
    for batch, length in SHAPES:
        texts = random_texts(tokenizer, batch, length)
        (out / f"{batch}x{length}.txt").write_text("\n".join(texts) + "\n")
        ids = np.array([encoding.ids for encoding in tokenizer.encode_batch(texts)], dtype=np.int32)
        assert ids.shape == (batch, length)
        expected = reference.encode(texts)
        for session in sessions:
            (embeddings,) = session.run(None, {"ids": ids, "types": np.zeros_like(ids)})
            np.testing.assert_allclose(embeddings, expected, rtol=0, atol=1e-5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--banking77", type=Path, help="its train.csv")
    args = parser.parse_args()
    random.seed(0)

    reference = SentenceTransformer(MODEL, device="cpu")
    folder = Path(hf_hub_download(MODEL, "model.safetensors")).parent
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(args.out / "tokenizer.json"), pretty=False)

    write_inference(folder, tokenizer, reference, args.out)
    texts = random_texts(tokenizer, args.steps * BATCH_SIZE, LONG_LENGTH)
    write_rows(args.out / "long.csv", [(text, f"class{at % 77}") for at, text in enumerate(texts)])
    if args.banking77:
        write_banking77(args.banking77, tokenizer, args.steps, args.out)


if __name__ == "__main__":
    main()

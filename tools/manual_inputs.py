"""Tiny stand-ins for the models and data that the manual's examples name."""

import csv
import gzip
import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests/fixtures"

HUB_MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": "bert-embedder",
    "intfloat/e5-small-v2": "bert-embedder",
    "distilbert/distilbert-base-uncased": "architectures/distilbert",
    "google-bert/bert-base-cased": "architectures/bert",
    "FacebookAI/xlm-roberta-base": "architectures/xlm-roberta",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "tasks/regressor",
    "distilbert/distilgpt2": "architectures/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "architectures/llama",
    "google-t5/t5-small": "seq2seq/t5",
    "microsoft/resnet-50": "vision/resnet-basic",
    "google/vit-base-patch16-224": "vision/vit",
}


def fill_hub_cache(cache: Path) -> None:
    commit = "0" * 40
    for name, fixture in HUB_MODELS.items():
        entry = cache / f"models--{name.replace('/', '--')}"
        snapshot = shutil.copytree(FIXTURES / fixture, entry / "snapshots" / commit)
        for weights in snapshot.glob("ForCausalLM/model.safetensors"):
            shutil.copy(weights, snapshot)
        (entry / "refs").mkdir()
        (entry / "refs/main").write_text(commit)


def write_csv(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *rows])


def write_tables(folder: Path, texts: list[str], labels: list[str]) -> None:
    numbers, others = range(len(texts)), texts[1:] + texts[:1]
    scores = [number % 5 + 1 for number in numbers]
    tables: list[tuple[str, str, list[Sequence[object]]]] = [
        ("train test", "text label", [texts, labels]),
        ("new passages sentences", "id text", [numbers, texts]),
        ("rows", "text label share", [texts, labels, scores]),
        ("claims", "evidence claim", [texts, others]),
        ("news", "text labels", [texts, [f"{label};news" for label in labels]]),
        ("sts-train sts-dev pairs", "sentence1 sentence2 score", [texts, others, scores]),
        ("faq", "question answer wrong", [texts, [text[3:] for text in texts], others]),
        ("articles articles-test", "body summary", [texts, labels]),
        ("articles-new", "body", [texts[:2]]),
    ]
    for names, header, columns in tables:
        for name in names.split():
            write_csv(folder / f"{name}.csv", header, zip(*columns, strict=True))

    pairs = [
        {"premise": a, "hypothesis": b, "label": c} for a, b, c in zip(texts, others, labels, strict=True)
    ]
    (folder / "nli.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    passages = "\n".join(json.dumps({"text": text}) for text in texts)
    (folder / "passages.jsonl").write_text(passages)
    (folder / "passages.jsonl.gz").write_bytes(gzip.compress(passages.encode()))


def write_images(folder: Path) -> None:
    photos = sorted(FIXTURES.glob("images/kinds/orientation*.jpg"))
    for subfolder in "pets/train/cat pets/train/dog pets/test/cat pets/test/dog photos".split():
        (folder / subfolder).mkdir(parents=True)
        for photo in photos[:2] if subfolder.endswith("cat") else photos[2:4]:
            shutil.copy(photo, folder / subfolder)
    shutil.copy(photos[0], folder / "cat.jpg")


def write_inputs(folder: Path) -> None:
    with open(ROOT / "examples/tickets/test.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:20]
    texts = [row["text"][:24] for row in rows]
    write_tables(folder, texts, [row["label"] for row in rows])
    write_images(folder)
    for name, lines in {
        "texts questions prompts held-out": texts,
        "plays": texts[:6],
        "corpus": texts * 3,
    }.items():
        for each in name.split():
            (folder / f"{each}.txt").write_text("\n".join(lines) + "\n")
    for name in "train", "dev", "test":
        (folder / f"{name}.conll").write_text("Ann B-PER\nleft O\n\nin O\nLima B-LOC\n\n" * 2)
    for name in "build", "examples":
        (folder / name).symlink_to(ROOT / name)

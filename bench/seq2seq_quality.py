"""Fine-tunes T5 with lockstep and with PyTorch, by one recipe, and prints their metrics.

The set is derived from Banking77: a short question is the source, and its intent's name, in words, is the
target. Each side draws its own order and dropout from a seed. lockstep's saved folders are scored by
transformers, and `lockstep eval` must agree, or the exit status is 1. Run it with tools/peer-python.sh.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from task_data import MAX_LENGTH, Recipe, Row, Task, questions_and_names, questions_by_intent, some
from task_peer import IGNORED, fit
from task_quality import ROOT, Comparison, recipe_flags, write_rows

MODEL = "google-t5/t5-small"
INTENTS = 12
METRICS = ["loss", "exact_match"]


def derive_task(data: Path, steps: int, test_size: int) -> Task:
    """Of the intents that have the most short questions."""
    train, test = (questions_by_intent(data / f"banking77/{split}.csv") for split in ("train", "test"))
    intents = sorted(train, key=lambda intent: -len(train[intent]))[:INTENTS]
    train_rows, test_rows = (
        questions_and_names({intent: split[intent] for intent in intents}, hard_negatives=False)
        for split in (train, test)
    )
    return Task(
        "intents", "seq2seq", "exact_match", Recipe(steps, 8, 1e-3), train_rows, some(test_rows, test_size)
    )


def load(source: str | Path) -> tuple[Any, Any]:
    auto: Any = transformers.AutoModelForSeq2SeqLM
    return auto.from_pretrained(source), transformers.AutoTokenizer.from_pretrained(source)


def tokenize(tokenizer: Any, rows: list[Row]) -> Any:
    sources, targets = ([row[column] for row in rows] for column in ("text", "pair"))
    batch = tokenizer(
        sources,
        text_target=targets,
        padding=True,
        truncation=True,
        max_length=MAX_LENGTH,
        return_tensors="pt",
    )
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = IGNORED
    return batch


def score(task: Task, model: Any, tokenizer: Any) -> dict[str, float]:
    """Exact match is of the tokens that generate() writes."""
    batch = tokenize(tokenizer, task.test)
    with torch.no_grad():
        loss = float(model(**batch).loss)
    labels = batch.pop("labels")
    written = model.generate(**batch, max_new_tokens=labels.shape[1], num_beams=1, do_sample=False)[:, 1:]
    targets = [row[row != IGNORED].tolist() for row in labels]
    matches = [row[: len(target)] == target for row, target in zip(written.tolist(), targets, strict=True)]
    return {"loss": loss, "exact_match": sum(matches) / len(matches)}


def by_pytorch(task: Task, seed: int) -> dict[str, float]:
    torch.manual_seed(seed)
    model, tokenizer = load(MODEL)
    fit(model, lambda rows: model(**tokenize(tokenizer, rows)).loss, task, seed)
    return score(task, model, tokenizer)


def by_lockstep(comparison: Comparison, task: Task, seed: int) -> dict[str, float]:
    train = write_rows(comparison.folder / "train", task.train)
    test = write_rows(comparison.folder / "test", task.test)
    recipe = recipe_flags(task, comparison.args.default_rates)
    with tempfile.TemporaryDirectory(dir=comparison.folder) as run:
        out = Path(run) / "model"
        comparison.lockstep(
            "train", "--model", MODEL, "--train", *train, *recipe, "--seed", seed, "--out", out
        )
        got = json.loads(comparison.lockstep("eval", "--model", out, *test, "--json"))
        wanted = score(task, *load(out))
    for name in METRICS:
        if not abs(got[name] - wanted[name]) <= 1e-4:
            comparison.disagreements.append(
                f"{name}: lockstep eval gives {got[name]}, and its peer {wanted[name]}"
            )
    return wanted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", type=Path, default=ROOT / "build/lockstep")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--test-size", type=int, default=200)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--default-rates", action="store_true", help="let lockstep choose its learning rate")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    task = derive_task(args.data, args.steps, args.test_size)
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(args, Path(folder))
        theirs = [by_pytorch(task, seed) for seed in args.seeds]
        ours = [by_lockstep(comparison, task, seed) for seed in args.seeds]
    print("| Metric | PyTorch, by seed | lockstep, by seed |\n|---|---|---|")
    for name in METRICS:
        sides = [", ".join(f"{run[name]:.4f}" for run in side) for side in (theirs, ours)]
        print("|", " | ".join([name, *sides]), "|")
    if comparison.disagreements:
        sys.exit("\n".join(comparison.disagreements))


if __name__ == "__main__":
    main()

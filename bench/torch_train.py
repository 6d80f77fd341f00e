"""The fine-tuning peer: a plain PyTorch loop over the first batches of a CSV. Records seconds per sample.

Each batch is padded to its longest text. Dropout is on. Loading, tokenizing and warming up are not timed.
"""

import argparse
import csv
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from parity import write_record


def training_seconds(
    model: Any, batches: list[dict[str, Any]], wait_for_others: Callable[[], object] = lambda: None
) -> float:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def train_on(batch: dict[str, Any]) -> None:
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    # Twice on the largest batch, which gives the optimizer its state, DDP its buckets and the heap its size.
    for _ in range(2):
        train_on(max(batches, key=lambda batch: batch["input_ids"].numel()))
    wait_for_others()
    start = time.perf_counter()
    for batch in batches:
        train_on(batch)
    wait_for_others()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--train", required=True, help="a CSV with the columns text and label")
    for name in ("--max-steps", "--batch-size", "--max-length", "--threads"):
        parser.add_argument(name, type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    with open(args.train, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    label_ids = {label: at for at, label in enumerate(sorted({row["label"] for row in rows}))}
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    batches = []
    for step in range(args.max_steps):
        chosen = rows[step * args.batch_size : (step + 1) * args.batch_size]
        texts = [row["text"] for row in chosen]
        batch = tokenizer(
            texts, padding=True, truncation=True, max_length=args.max_length, return_tensors="pt"
        )
        batches.append({**batch, "labels": torch.tensor([label_ids[row["label"]] for row in chosen])})

    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        args.model, num_labels=len(label_ids), attn_implementation="sdpa"
    ).train()
    seconds = training_seconds(model, batches)
    samples = sum(len(batch["labels"]) for batch in batches)
    recipe = {"steps": len(batches), "batch_size": args.batch_size, "max_length": args.max_length}
    layout = {"threads": torch.get_num_threads()}
    write_record({"recipe": recipe, "layout": layout, "result": {"seconds": seconds / samples}})


if __name__ == "__main__":
    main()

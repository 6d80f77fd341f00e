"""PyTorch's side of gpu.py: a resident worker that trains a fresh BERT for one epoch at each request.

It needs only torch. The model has transformers' layers, but with Q, K and V as one product, which is faster.
Each batch is padded to its longest text and is on the GPU already. A request names its precision: f32,
without TF32, or bf16 by autocast.
"""

import argparse
import csv
import json
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from parity import serve
from torch import nn
from torch.nn import functional

DROPOUT = 0.1


def make_model(config: dict[str, Any], labels: int) -> Any:
    width, inner = config["hidden_size"], config["intermediate_size"]

    def layer() -> Any:
        sizes = {
            "qkv": (width, 3 * width),
            "mix": (width, width),
            "up": (width, inner),
            "down": (inner, width),
        }
        norms = {name: nn.LayerNorm(width, eps=1e-12) for name in ("first_norm", "second_norm")}
        return nn.ModuleDict({**{name: nn.Linear(*size) for name, size in sizes.items()}, **norms})

    return nn.ModuleDict(
        {
            "words": nn.Embedding(config["vocab_size"], width, padding_idx=0),
            "positions": nn.Embedding(config["max_position_embeddings"], width),
            "segments": nn.Embedding(2, width),
            "norm": nn.LayerNorm(width, eps=1e-12),
            "layers": nn.ModuleList(layer() for _ in range(config["num_hidden_layers"])),
            "pooler": nn.Linear(width, width),
            "head": nn.Linear(width, labels),
        }
    )


def logits_of(model: Any, heads: int, ids: Any) -> Any:
    samples, length = ids.shape
    x = model.words(ids) + model.positions.weight[:length] + model.segments.weight[0]
    x = functional.dropout(model.norm(x), DROPOUT)
    seen = (ids != 0)[:, None, None, :]
    for layer in model.layers:
        q, k, v = layer.qkv(x).view(samples, length, 3, heads, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, seen, DROPOUT).transpose(1, 2).flatten(2)
        x = layer.first_norm(x + functional.dropout(layer.mix(mixed), DROPOUT))
        x = layer.second_norm(x + functional.dropout(layer.down(functional.gelu(layer.up(x))), DROPOUT))
    return model.head(functional.dropout(torch.tanh(model.pooler(x[:, 0])), DROPOUT))


def read_batches(folder: Path, size: int, device: str) -> list[tuple[Any, Any]]:
    ids = {word: at for at, word in enumerate((folder / "vocab.txt").read_text().split())}
    with (folder / "train.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    texts = [torch.tensor([ids[word] for word in f"[CLS] {row['text']} [SEP]".split()]) for row in rows]
    labels = torch.tensor([int(row["label"]) for row in rows])
    return [
        (
            nn.utils.rnn.pad_sequence(texts[at : at + size], batch_first=True).to(device),
            labels[at : at + size].to(device),
        )
        for at in range(0, len(rows), size)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("batch_size", type=int)
    parser.add_argument("device")
    args = parser.parse_args()
    torch.set_float32_matmul_precision("highest")
    config = json.loads((args.folder / "config.json").read_text())
    batches = read_batches(args.folder, args.batch_size, args.device)
    model = make_model(config, 1 + max(int(labels.max()) for _, labels in batches)).to(args.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)

    def epoch(in_bf16: bool) -> float:
        started = time.perf_counter()
        for ids, labels in batches:
            with torch.autocast(args.device, torch.bfloat16, enabled=in_bf16):
                loss = functional.cross_entropy(logits_of(model, config["num_attention_heads"], ids), labels)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # waits for the GPU
        return (time.perf_counter() - started) / len(batches)

    epoch(True)
    recipe = {"batch_size": args.batch_size, "steps": len(batches)}
    serve({"f32": partial(epoch, False), "bf16": partial(epoch, True)}, recipe=recipe)


if __name__ == "__main__":
    main()

"""Causal language modelling in PyTorch. As a program, it is the peer's worker for language_training.py."""

import argparse
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
import transformers
from parity import serve, timed

IGNORED = -100  # the target of a short last block's padding
MAX_GRAD_NORM = 1.0


def blocks_of(ids: list[int], end_of_text: int, length: int) -> torch.Tensor:
    """One document, cut as lockstep cuts it: [blocks, 2, length], the inputs and then the targets."""
    stream = [end_of_text, *ids, end_of_text]
    padding = -(len(stream) - 1) % length
    both = torch.tensor([stream[:-1] + [end_of_text] * padding, stream[1:] + [IGNORED] * padding])
    return both.view(2, -1, length).transpose(0, 1)


def loss_of(model: Any, blocks: torch.Tensor, reduction: str = "mean") -> Any:
    logits = model(input_ids=blocks[:, 0].contiguous(), use_cache=False).logits
    return torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), blocks[:, 1].flatten(), reduction=reduction
    )


def take_step(model: Any, optimizer: torch.optim.Optimizer, blocks: torch.Tensor) -> None:
    loss_of(model, blocks).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRAD_NORM, foreach=True)
    optimizer.step()
    optimizer.zero_grad()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    for name in ("batch_size", "length", "threads"):
        parser.add_argument(name, type=int)
    parser.add_argument("attention", choices=["sdpa", "eager"])
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    ids = tokenizer(args.text.read_text(encoding="utf-8"))["input_ids"]
    batches = cycle(torch.split(blocks_of(ids, tokenizer.eos_token_id, args.length), args.batch_size)[:-1])
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        args.model, attn_implementation=args.attention, dtype=torch.float32
    )
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, weight_decay=0, fused=True)
    serve(
        timed(lambda: take_step(model, optimizer, next(batches))),
        recipe={"batch_size": args.batch_size, "max_length": args.length},
        layout={"threads": torch.get_num_threads()},
    )


if __name__ == "__main__":
    main()

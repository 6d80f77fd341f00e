"""Trains language models with lockstep and with PyTorch, by one recipe, and prints held-out perplexities.

Each side draws its own order, dropout and fresh weights from a seed. lockstep's saved folders are loaded by
transformers and scored there, and `lockstep eval` must agree, or the exit status is 1. Run it with
tools/peer-python.sh.
"""

import argparse
import json
import math
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers
from language_peer import IGNORED, MAX_GRAD_NORM, blocks_of, loss_of, take_step
from task_data import WARM_UP
from task_quality import ROOT, Comparison

BLOCK_LENGTH = 128
LOSS_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Case:
    model: str  # a name, or a bare config.json whose tokens are bytes
    train: str
    test: str
    steps: int
    batch_size: int
    learning_rate: float

    @property
    def is_bare(self) -> bool:
        return self.model.endswith(".json")


def all_cases(data: Path) -> dict[str, Case]:
    """WikiText-2's validation split stands in for its training split. The plays' last 5% are held out."""
    wiki_train, wiki_test, plays = (
        (data / name).read_text(encoding="utf-8")
        for name in ("wikitext2/valid.txt", "wikitext2/test.txt", "tinyshakespeare/input.txt")
    )
    cut = len(plays) * 19 // 20
    bare = str(ROOT / "examples/byte-gpt2/config.json")
    return {
        "wikitext2": Case("distilbert/distilgpt2", wiki_train, wiki_test[:16_000], 16, 4, 1e-4),
        "shakespeare": Case(bare, plays[:cut], plays[cut:], 250, 16, 1e-3),
    }


def blocks_for(text: str, model: Any, tokenizer_source: str | Path | None) -> torch.Tensor:
    ids = list(text.encode())
    if tokenizer_source:
        ids = transformers.AutoTokenizer.from_pretrained(tokenizer_source)(text)["input_ids"]
    return blocks_of(ids, model.config.eos_token_id, BLOCK_LENGTH)


def mean_loss(model: Any, blocks: torch.Tensor) -> float:
    with torch.no_grad():
        total = sum(loss_of(model.eval(), batch, "sum").item() for batch in torch.split(blocks, 4))
    return float(total / (blocks[:, 1] != IGNORED).sum())


def by_pytorch(case: Case, seed: int) -> float:
    torch.manual_seed(seed)
    models: Any = transformers.AutoModelForCausalLM
    if case.is_bare:
        model = models.from_config(transformers.AutoConfig.from_pretrained(case.model))
    else:
        model = models.from_pretrained(case.model)
    train, test = (
        blocks_for(text, model, None if case.is_bare else case.model) for text in (case.train, case.test)
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=case.learning_rate, weight_decay=0, fused=True)
    schedule = transformers.get_scheduler("linear", optimizer, math.ceil(WARM_UP * case.steps), case.steps)
    batches: list[torch.Tensor] = []
    while len(batches) < case.steps:
        batches += torch.split(torch.randperm(len(train)), case.batch_size)
    model.train()
    for batch in batches[: case.steps]:
        take_step(model, optimizer, train[batch])
        schedule.step()
    return mean_loss(model, test)


def checked_loss(comparison: Comparison, case: Case, source: str | Path) -> float:
    """By transformers, with the folder's own tokenizer."""
    model = transformers.AutoModelForCausalLM.from_pretrained(source)
    wanted = mean_loss(model, blocks_for(case.test, model, source))
    test = comparison.folder / "test.txt"
    test.write_text(case.test, encoding="utf-8")
    report = comparison.lockstep("eval", "--model", source, test, "--max-length", BLOCK_LENGTH, "--json")
    got = json.loads(report)["loss"]
    if not abs(got - wanted) <= LOSS_TOLERANCE:
        comparison.disagreements.append(f"{source}: lockstep eval gives {got}, and transformers {wanted}")
    return wanted


def by_lockstep(comparison: Comparison, case: Case, seed: int) -> float:
    train, out = comparison.folder / "train.txt", comparison.folder / "model"
    train.write_text(case.train, encoding="utf-8")
    flags = {
        "task": "lm",
        "model": case.model,
        "train": train,
        "out": out,
        "seed": seed,
        "max-steps": case.steps,
        "batch-size": case.batch_size,
        "max-length": BLOCK_LENGTH,
        "lr": case.learning_rate,
        "warmup-steps": WARM_UP,
        "max-grad-norm": MAX_GRAD_NORM,
    }
    comparison.lockstep("train", "--overwrite", *(f"--{name}={value}" for name, value in flags.items()))
    return checked_loss(comparison, case, out)


def table_line(comparison: Comparison, name: str, case: Case) -> str:
    seeds = comparison.args.seeds
    losses = [
        [] if case.is_bare else [checked_loss(comparison, case, case.model)],
        [by_pytorch(case, seed) for seed in seeds],
        [by_lockstep(comparison, case, seed) for seed in seeds],
    ]
    cells = [", ".join(f"{math.exp(loss):.2f}" for loss in side) for side in losses]
    return f"| {' | '.join([name, *cells])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="CASE", help="wikitext2, shakespeare (default: both)")
    parser.add_argument("--lockstep", type=Path, default=ROOT / "build/lockstep")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--max-steps", type=int, help="instead of each case's own")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    cases = all_cases(args.data)
    if set(args.only) - set(cases):
        parser.error(f"the cases are {', '.join(cases)}")

    print("| Text | Untuned | PyTorch, by seed | lockstep, by seed |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(args, Path(folder))
        for name in args.only or cases:
            case = replace(cases[name], steps=args.max_steps or cases[name].steps)
            print(table_line(comparison, name, case), flush=True)
    if comparison.disagreements:
        sys.exit("\n".join(comparison.disagreements))


if __name__ == "__main__":
    main()

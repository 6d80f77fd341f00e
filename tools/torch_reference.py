"""A classifier in PyTorch, run and trained as transformers' Trainer would: the oracle for lockstep's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_scheduler


@dataclass(frozen=True)
class Recipe:
    batch_size: int
    steps: int
    learning_rate: float
    warmup_steps: int
    weight_decay: float
    max_grad_norm: float


class Classifier:
    """A saved classifier, with every dropout off."""

    def __init__(self, folder: Path | str, dtype: torch.dtype = torch.float32) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        self.model: Any = AutoModelForSequenceClassification.from_pretrained(folder, dtype=dtype).eval()
        self.max_length = min(self.tokenizer.model_max_length, self.model.config.max_position_embeddings)

    def label_ids(self, labels: Sequence[str]) -> torch.Tensor:
        ids = {name: index for index, name in self.model.config.id2label.items()}
        return torch.tensor([ids[label] for label in labels])

    def logits(self, texts: Sequence[str]) -> torch.Tensor:
        batch = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=self.max_length, return_tensors="pt"
        )
        logits: torch.Tensor = self.model(**batch).logits
        return logits

    def probabilities(self, texts: Sequence[str], batch_size: int = 32) -> torch.Tensor:
        with torch.no_grad():
            starts = range(0, len(texts), batch_size)
            return torch.cat([self.logits(texts[at : at + batch_size]) for at in starts]).softmax(dim=1)

    def train(
        self, texts: Sequence[str], labels: Sequence[str], recipe: Recipe
    ) -> tuple[list[float], list[float]]:
        """Trains on batches in file order. Returns each step's loss and its gradient norm before clipping."""
        targets = self.label_ids(labels)
        optimizer = torch.optim.AdamW(decay_groups(self.model, recipe.weight_decay), lr=recipe.learning_rate)
        schedule = get_scheduler("linear", optimizer, recipe.warmup_steps, recipe.steps)
        batches = math.ceil(len(texts) / recipe.batch_size)
        losses, norms = [], []
        for step in range(recipe.steps):
            start = step % batches * recipe.batch_size
            rows = slice(start, start + recipe.batch_size)
            loss: Any = torch.nn.functional.cross_entropy(self.logits(texts[rows]), targets[rows])
            loss.backward()
            norms.append(torch.nn.utils.clip_grad_norm_(self.model.parameters(), recipe.max_grad_norm).item())
            losses.append(loss.item())
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        return losses, norms


def decay_groups(model: torch.nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    """The optimizer's parameter groups: as in Trainer, biases and norms are not decayed."""
    decayed, exempt = [], []
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if name == "bias" or isinstance(module, torch.nn.LayerNorm):
                exempt.append(parameter)
            else:
                decayed.append(parameter)
    return [{"params": decayed, "weight_decay": weight_decay}, {"params": exempt, "weight_decay": 0.0}]

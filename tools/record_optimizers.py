"""Writes tests/fixtures/optimizers.json: what PyTorch's optimizers and transformers' schedules do.

The weights after 100 steps are computed in float64. The tests make the same inputs, which are exact in f32.
Run it with tools/peer-python.sh.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

LENGTH, STEPS = 19, 100
TOTAL_STEPS, DECAY_EVERY, DECAY_FACTOR = 20, 6, 0.3

CASES: list[dict[str, Any]] = [
    {"optimizer": "sgd"},
    {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.1},
    {"optimizer": "sgd", "momentum": 0.8, "nesterov": True, "weight_decay": 0.05},
    {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.1, "rescale": 0.75, "max_grad_value": 0.5},
    {"optimizer": "adam"},
    {"optimizer": "adam", "weight_decay": 0.1, "beta1": 0.8, "beta2": 0.95, "epsilon": 1e-3},
    {"optimizer": "adamw", "weight_decay": 0.1},
    {"optimizer": "adamw", "weight_decay": 0.3, "beta1": 0.4, "rescale": 1.5, "max_grad_value": 0.9},
]


def pattern(step: int) -> torch.Tensor:
    """The first weights for step 0, and then each step's gradient."""
    values = [((i + 3) * (step + 5) * (i + step + 7) % 257 - 128) / 128 for i in range(LENGTH)]
    return torch.tensor(values, dtype=torch.float64)


def trained(case: dict[str, Any]) -> list[float]:
    weights, decay = pattern(0), case.get("weight_decay", 0)
    optimizer: torch.optim.Optimizer
    if case["optimizer"] == "sgd":
        momentum, nesterov = case.get("momentum", 0), case.get("nesterov", False)
        optimizer = torch.optim.SGD([weights], momentum=momentum, nesterov=nesterov, weight_decay=decay)
    else:
        kind = torch.optim.Adam if case["optimizer"] == "adam" else torch.optim.AdamW
        betas = case.get("beta1", 0.9), case.get("beta2", 0.999)
        optimizer = kind([weights], betas=betas, eps=case.get("epsilon", 1e-8), weight_decay=decay)
    for step in range(1, STEPS + 1):
        optimizer.param_groups[0]["lr"] = 0.2 / (10 + step)
        weights.grad = pattern(step) * case.get("rescale", 1)
        if "max_grad_value" in case:
            torch.nn.utils.clip_grad_value_([weights], case["max_grad_value"])
        optimizer.step()
    return [float(f"{weight:.9g}") for weight in weights.tolist()]


def factors(make: Callable[[torch.optim.Optimizer], Any]) -> list[float]:
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    scheduler, rates = make(optimizer), []
    for _ in range(TOTAL_STEPS):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return rates


def schedule(name: str, warmup: int) -> dict[str, Any]:
    def make(optimizer: torch.optim.Optimizer) -> Any:
        if name != "step":
            known_as = "constant_with_warmup" if name == "constant" else name
            return transformers.get_scheduler(known_as, optimizer, warmup, TOTAL_STEPS)
        decay = torch.optim.lr_scheduler.StepLR(optimizer, DECAY_EVERY, DECAY_FACTOR)
        if not warmup:
            return decay
        rise = transformers.get_scheduler("constant_with_warmup", optimizer, warmup)
        return torch.optim.lr_scheduler.SequentialLR(optimizer, [rise, decay], [warmup])

    decays = {"decay_every": DECAY_EVERY, "decay_factor": DECAY_FACTOR} if name == "step" else {}
    return {"name": name, "warmup_steps": warmup, **decays, "factors": factors(make)}


def main() -> None:
    names = "constant linear cosine step inverse_sqrt".split()
    sections = {
        "optimizers": [case | {"weights": trained(case)} for case in CASES],
        "schedules": [schedule(name, warmup) for name in names for warmup in (0, 4)],
    }
    lists = [
        f'"{name}": [\n' + ",\n".join(map(json.dumps, items)) + "\n]" for name, items in sections.items()
    ]
    path = Path(__file__).resolve().parents[1] / "tests/fixtures/optimizers.json"
    path.write_text("{" + ",\n".join(lists) + "}\n")


if __name__ == "__main__":
    main()

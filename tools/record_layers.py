"""Writes tests/fixtures/layers.json: what PyTorch makes of the three tiny models in tests/test_layers.c.

Weights and data come from a formula that both sides know, so only results are recorded. They are computed in
float64. Run it with tools/peer-python.sh.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

SAMPLES, LENGTH, CLASSES = 13, 6, 4
FEATURES, TARGETS = 100, 101  # streams of the formula; a parameter's is its place in the model


def pattern(stream: int, *shape: int) -> Tensor:
    index = torch.arange(math.prod(shape), dtype=torch.float64)
    return (0.5 * torch.sin(stream + 0.37 * index * index)).float().double().reshape(shape)


def record(model: nn.Module, x: Tensor, loss: Callable[[Tensor], Tensor]) -> dict[str, object]:
    """One training pass, which moves the running statistics and no weight, and then inference."""
    model.double()
    tensors = {name: value for name, value in model.state_dict().items() if value.is_floating_point()}
    for stream, (name, value) in enumerate(tensors.items()):
        if "running" not in name:
            value.copy_(pattern(stream, *value.shape))
    training_loss = loss(model(x)).item()
    return {
        "shapes": [list(value.shape) for value in tensors.values()],
        "training_loss": training_loss,
        "statistics": [v for name, value in tensors.items() if "running" in name for v in value.tolist()],
        "inference_loss": loss(model.eval()(x)).item(),
    }


def cross_entropy(logits: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits, torch.arange(SAMPLES) % CLASSES)


def squared_error(y: Tensor) -> Tensor:
    return nn.functional.mse_loss(y, pattern(TARGETS, SAMPLES, LENGTH, 2))


def main() -> None:
    mlp = nn.Sequential(nn.Linear(9, 21), nn.Tanh(), nn.BatchNorm1d(21), nn.Linear(21, CLASSES))
    cnn = nn.Sequential(
        nn.Conv2d(3, 5, (3, 2), padding=1, bias=False),
        nn.BatchNorm2d(5),
        nn.ReLU(),
        nn.MaxPool2d(3, stride=2, padding=1),
        nn.Conv2d(5, 18, 3, stride=2, padding=1),
        nn.Tanh(),
        nn.AvgPool2d(2, stride=1, padding=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(18, CLASSES),
    )
    lstm = nn.Sequential(nn.LSTM(3, 19, batch_first=True), nn.Linear(19, 2))
    lstm[0].register_forward_hook(lambda _module, _inputs, outputs: outputs[0])  # drops the final state
    results = {
        "lstm": record(lstm, pattern(FEATURES, SAMPLES, LENGTH, 3), squared_error),
        "mlp": record(mlp, pattern(FEATURES, SAMPLES, 9), cross_entropy),
        "cnn": record(cnn, pattern(FEATURES, SAMPLES, 7, 9, 3).permute(0, 3, 1, 2), cross_entropy),
    }
    path = Path(__file__).parent.parent / "tests/fixtures/layers.json"
    path.write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()

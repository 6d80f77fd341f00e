"""One pass of a transformers image classifier: the oracle for lockstep's image models."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

GROUP_SIZE = 2  # as in tests/support/whole_pass.h

Tensors = dict[str, torch.Tensor]


def batch_record(pixels: torch.Tensor, labels: list[int]) -> dict[str, Any]:
    """As tests/support/whole_pass.h reads it. An image is one token, and has its channels last."""
    tokens = dict.fromkeys(["ids", "segments", "tags"], [[0]] * len(labels))
    return {**tokens, "labels": labels, "features": pixels.permute(0, 2, 3, 1).flatten(1).tolist()}


def saved_gradients(model: Any) -> Tensors:
    """Under the names that checkpoints use, which are not always those of the modules."""
    twin = copy.deepcopy(model)
    for own, other in zip(twin.parameters(), model.parameters(), strict=True):
        own.data = other.grad
    with tempfile.TemporaryDirectory() as folder:
        twin.save_pretrained(folder)
        saved = load_file(Path(folder, "model.safetensors"))
        buffers = dict(model.named_buffers())
        return {name: value.clone() for name, value in saved.items() if name not in buffers}


def reference_pass(model: Any, pixels: torch.Tensor, labels: list[int]) -> Tensors:
    """The logits at inference; then the mean loss and the gradients, with each group's own BatchNorm."""
    pixels = pixels.to(model.dtype)
    with torch.no_grad():
        logits = model.eval()(pixels).logits
    model = copy.deepcopy(model).train()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout) or hasattr(module, "attention_dropout"):
            module.eval()
    outputs = torch.cat([model(group).logits for group in torch.split(pixels, GROUP_SIZE)])
    loss: Any = torch.nn.functional.cross_entropy(outputs, torch.tensor(labels))
    loss.backward()
    return {"logits": logits, "loss": loss.detach(), **saved_gradients(model)}

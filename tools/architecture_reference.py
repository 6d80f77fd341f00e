"""What transformers makes of a batch or a prompt: the oracle for lockstep's architectures."""

from typing import Any, TypedDict

import torch
import transformers

HEADS: dict[str, Any] = {
    "ForSequenceClassification": transformers.AutoModelForSequenceClassification,
    "ForTokenClassification": transformers.AutoModelForTokenClassification,
}
DECODER_HEADS: dict[str, Any] = {
    "ForCausalLM": transformers.AutoModelForCausalLM,
    "ForSequenceClassification": transformers.AutoModelForSequenceClassification,
}
DECODERS = {"gpt2", "llama", "qwen3"}


def heads_of(config: Any) -> dict[str, Any]:
    return DECODER_HEADS if config.model_type in DECODERS else HEADS


class Batch(TypedDict):
    """Each field has an item for each sample. A language model's tags are its targets."""

    ids: list[list[int]]
    segments: list[list[int]]
    tags: list[list[int]]
    labels: list[int]


def segment_count(config: Any) -> int:
    return int(getattr(config, "type_vocab_size", 0))


def logits_of(model: Any, ids: list[int], segments: list[int]) -> torch.Tensor:
    """[rows, labels]. It takes one sample, because padding would change MobileBERT's trigrams."""
    inputs = {"input_ids": torch.tensor([ids]), "attention_mask": torch.ones(1, len(ids), dtype=torch.long)}
    if segment_count(model.config):
        inputs["token_type_ids"] = torch.tensor([segments])
    with KeepFloat64():
        logits: torch.Tensor = model(**inputs).logits
    return logits.reshape(-1, logits.shape[-1])


class KeepFloat64(torch.overrides.TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """transformers' RMSNorm casts to float32 to widen half precision, which would narrow a float64 model."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.to and args[0].dtype == torch.float64 and args[1:] == (torch.float32,):
            return args[0]
        return func(*args, **(kwargs or {}))


def reference_pass(model: Any, batch: Batch) -> dict[str, torch.Tensor]:
    """The logits, the mean loss and every parameter's gradient, without dropout."""
    model.eval().zero_grad()
    logits = torch.cat([logits_of(model, *row) for row in zip(batch["ids"], batch["segments"], strict=True)])
    by_sample = type(model).__name__.endswith("ForSequenceClassification")
    targets = batch["labels"] if by_sample else [tag for tags in batch["tags"] for tag in tags]
    loss: Any
    if logits.shape[1] == 1:
        loss = torch.nn.functional.mse_loss(logits[:, 0], torch.tensor(targets, dtype=logits.dtype))
    else:
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(targets))
    loss.backward()
    gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
    model.zero_grad()
    return {"logits": logits.detach(), "loss": loss.detach(), **gradients}


def greedy_tokens(model: Any, prompt: list[int], count: int = 40) -> list[int]:
    """The likeliest token each time, whatever the folder says of sampling, penalties and ends."""
    ids = list(prompt)
    with torch.no_grad():
        for _ in range(count):
            ids.append(int(model.eval()(torch.tensor([ids])).logits[0, -1].argmax()))
    return ids[len(prompt) :]

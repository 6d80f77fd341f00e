"""One pass of a transformers encoder-decoder, and its greedy tokens: the oracle for lockstep's."""

from typing import Any, TypedDict

import torch


class Batch(TypedDict):
    """Each field has an item for each sample. The decoder reads the ids, and its targets are the tags."""

    sources: list[list[int]]
    ids: list[list[int]]
    tags: list[list[int]]


def batch_of(model: Any, sources: list[list[int]], targets: list[list[int]]) -> Batch:
    shift = model.prepare_decoder_input_ids_from_labels
    return Batch(
        sources=sources, ids=[shift(torch.tensor([row]))[0].tolist() for row in targets], tags=targets
    )


def logits_of(model: Any, source: list[int], ids: list[int]) -> torch.Tensor:
    logits: torch.Tensor = model(torch.tensor([source]), decoder_input_ids=torch.tensor([ids])).logits[0]
    return logits


def reference_pass(model: Any, batch: Batch) -> dict[str, torch.Tensor]:
    """The logits, the mean loss and every parameter's gradient, without dropout."""
    model.eval().zero_grad()
    logits = torch.cat([logits_of(model, *row) for row in zip(batch["sources"], batch["ids"], strict=True)])
    targets = torch.tensor([tag for tags in batch["tags"] for tag in tags])
    loss: Any = torch.nn.functional.cross_entropy(logits, targets)
    loss.backward()
    gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
    model.zero_grad()
    return {"logits": logits.detach(), "loss": loss.detach(), **gradients}


def greedy_tokens(model: Any, source: list[int], count: int = 40) -> list[int]:
    """The likeliest token each time, whatever the folder says of beams, penalties and ends.

    A first token that it forces is kept.
    """
    forced = model.generation_config.forced_bos_token_id
    ids = [model.config.decoder_start_token_id, *([] if forced is None else [forced])]
    with torch.no_grad():
        while len(ids) <= count:
            ids.append(int(logits_of(model.eval(), source, ids)[-1].argmax()))
    return ids[1:]

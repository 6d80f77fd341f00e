"""Writes tests/fixtures/language.json: how PyTorch scores and trains the tiny decoders on packed documents.

Values are computed in float64. Run it with tools/peer-python.sh.
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from record_models import TRAINING_TEXTS, rounded

FIXTURES = Path(__file__).resolve().parents[1] / "tests/fixtures"
BLOCK_LENGTH, BATCH_SIZE, STEPS = 48, 4, 12
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.1
DOCUMENTS = TRAINING_TEXTS[:12]


def token_losses(model: Any, ids: list[int]) -> torch.Tensor:
    logits = model(input_ids=torch.tensor([ids[:-1]])).logits[0]
    return torch.nn.functional.cross_entropy(logits, torch.tensor(ids[1:]), reduction="none")


def mean_loss(model: Any, blocks: list[list[int]]) -> torch.Tensor:
    return torch.cat([token_losses(model, block) for block in blocks]).mean()


def record(folder: Path) -> dict[str, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64)  # no dropout
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    end = model.config.eos_token_id
    start = [] if tokenizer("")["input_ids"] else [end]
    documents = tokenizer(DOCUMENTS)["input_ids"]
    stream = start + [token for ids in documents for token in (*ids, end)]
    blocks = [stream[at : at + BLOCK_LENGTH + 1] for at in range(0, len(stream) - 1, BLOCK_LENGTH)]
    texts = [token_losses(model, (start + ids)[: BLOCK_LENGTH + 1]) for ids in documents]
    result = {
        "blocks": len(blocks),
        "loss_before": mean_loss(model, blocks).item(),
        "text_losses": rounded([losses.mean().item() for losses in texts]),
        "text_tokens": [len(losses) for losses in texts],
    }

    groups = [{"params": [p], "weight_decay": WEIGHT_DECAY if p.ndim > 1 else 0} for p in model.parameters()]
    optimizer = torch.optim.AdamW(groups, lr=LEARNING_RATE)
    batches = [blocks[at : at + BATCH_SIZE] for at in range(0, len(blocks), BATCH_SIZE)]
    losses, norms = [], []
    for step in range(STEPS):
        loss: Any = mean_loss(model, batches[step % len(batches)])
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item())
        optimizer.step()
        optimizer.zero_grad()
    after = mean_loss(model, blocks).item()
    return {**result, "losses": rounded(losses), "grad_norms": rounded(norms), "loss_after": after}


def main() -> None:
    recorded = {
        "documents": DOCUMENTS,
        "max_length": BLOCK_LENGTH,
        "batch_size": BATCH_SIZE,
        "learning_rate": LEARNING_RATE,
        "weight_decay": WEIGHT_DECAY,
        **{name: record(FIXTURES / "architectures" / name) for name in ("gpt2", "llama", "qwen3")},
    }
    (FIXTURES / "language.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()

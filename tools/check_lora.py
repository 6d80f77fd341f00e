"""Trains each tiny text model with LoRA, and checks the adapter under PEFT against the merged model.

Run it with tools/peer-python.sh, after `make`.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import PeftModel

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests/fixtures"
TOLERANCE = 1e-4

TEXTS = ["the sun is on our road", "can I find it from here", "we like this one", "it is not good at all"]
ROWS: dict[str, list[dict[str, Any]]] = {
    "classify": [{"text": text, "label": "abc"[at % 3]} for at, text in enumerate(TEXTS)],
    "tag": [{"tokens": text.split()[:3], "tags": ["O", "B-x", "O"]} for text in TEXTS],
    "embed": [{"query": text, "positive": text[::-1]} for text in TEXTS],
    "lm": [{"text": text} for text in TEXTS],
    "seq2seq": [{"source": text, "target": text[::-1]} for text in TEXTS],
}
CLASSES = {
    "classify": "AutoModelForSequenceClassification",
    "tag": "AutoModelForTokenClassification",
    "embed": "AutoModel",
    "lm": "AutoModelForCausalLM",
    "seq2seq": "AutoModelForSeq2SeqLM",
}


def train(model: Path, task: str, rows: list[dict[str, Any]], scratch: Path, learning_rate: float) -> Path:
    data, out = scratch / "train.jsonl", scratch / "out"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    command = [
        ROOT / "build/lockstep",
        "train",
        "--model",
        model,
        "--task",
        task,
        "--train",
        data,
        "--out",
        out,
    ]
    flags = f"--lr {learning_rate} --max-steps 6 --lora-rank 3 --lora-alpha 5 --new-head --quiet".split()
    subprocess.run([*map(str, command), *flags], check=True)
    return out


def tasks_of(config: Any) -> list[str]:
    if config.is_encoder_decoder:
        return ["seq2seq"]
    return (
        ["lm", "classify", "embed"]
        if config.model_type in ("gpt2", "llama", "qwen3")
        else ["classify", "tag", "embed"]
    )


def compare(model: Path, task: str, out: Path) -> tuple[float, float]:
    """How far the outputs with the adapter are from the merged model's, and from those without it."""
    loader = getattr(transformers, CLASSES[task])
    merged = loader.from_pretrained(out).eval()
    base = loader.from_pretrained(model, config=merged.config, ignore_mismatched_sizes=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*(missing|fan_in_fan_out).*")
        adapted = PeftModel.from_pretrained(base, out / "adapter").eval()
    ids = torch.tensor([[5, 9, 7, 11, 6]])
    inputs = {"input_ids": ids, **({"decoder_input_ids": ids} if task == "seq2seq" else {})}
    with torch.no_grad():
        got, wanted = adapted(**inputs)[0], merged(**inputs)[0]
        with adapted.disable_adapter():
            untrained = adapted(**inputs)[0]
    return (got - wanted).abs().max().item(), (got - untrained).abs().max().item()


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    failed = False
    for file in sorted(
        [*FIXTURES.glob("architectures/*/tokenizer.json"), *FIXTURES.glob("seq2seq/*/tokenizer.json")]
    ):
        model = file.parent
        for task in tasks_of(transformers.AutoConfig.from_pretrained(model)):
            with tempfile.TemporaryDirectory() as scratch:
                error, effect = compare(model, task, train(model, task, ROWS[task], Path(scratch), 1e-2))
            passed = error <= TOLERANCE < effect / 10
            failed |= not passed
            figures = f"within {error:.1e}; the adapter moves it {effect:.1e}"
            print("ok  " if passed else "FAIL", f"{model.name} {task}: {figures}")
    sys.exit(failed)


if __name__ == "__main__":
    main()

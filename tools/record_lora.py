"""Writes tests/fixtures/lora.json: how PEFT trains bert-classifier from lockstep's first A and B, in float64.

Run it with tools/peer-python.sh, after `make`.
"""

import json
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import torch
from check_lora import FIXTURES, train
from peft import PeftModel
from record_models import RECIPE, rounded, write_record
from torch_reference import Classifier


def main() -> None:
    folder = FIXTURES / "bert-classifier"
    data = json.loads((folder / "training.json").read_text())
    recipe = replace(RECIPE, steps=15, learning_rate=1e-2)
    classifier = Classifier(folder, torch.float64)
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            {"text": text, "label": label} for text, label in zip(data["texts"], data["labels"], strict=True)
        ]
        untrained = train(folder, "classify", rows, Path(scratch), learning_rate=0)
        classifier.model = PeftModel.from_pretrained(
            classifier.model, untrained / "adapter", is_trainable=True
        ).eval()
    losses, _ = classifier.train(data["texts"], data["labels"], recipe)
    probabilities = classifier.probabilities(data["texts"])
    record = {
        "texts": data["texts"],
        **asdict(recipe),
        "losses": rounded(losses),
        "probabilities": rounded(probabilities),
    }
    write_record(FIXTURES / "lora.json", record)


if __name__ == "__main__":
    main()

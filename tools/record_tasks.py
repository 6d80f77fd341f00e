"""Writes tests/fixtures/tasks: how transformers trains pairs, multi-label and regression on tiny models.

Values are computed in float64, and metrics by scikit-learn and scipy. Run it with tools/peer-python.sh.
"""

import argparse
import math
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from record_models import (
    RECIPE,
    TRAINING_TEXTS,
    VOCABULARY,
    randomized,
    rounded,
    save_tokenizer,
    write_record,
)
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support
from torch_reference import Classifier, decay_groups

SHORT_RECIPE = replace(RECIPE, steps=15)
LABELS = ["praise", "complaint", "question"]  # bert-classifier's
# The last two pairs repeat the first two, so that a model's values tie as well as the scores.
FIRSTS = TRAINING_TEXTS[:20] + TRAINING_TEXTS[:2]
SECONDS = [TRAINING_TEXTS[(5 * at + 3) % 22] for at in [*range(20), 0, 1]]


def make_regressor(folder: Path) -> None:
    """One output and no problem_type, as cross-encoders are published."""
    settings: dict[str, Any] = {
        "vocab_size": len(VOCABULARY),
        "hidden_size": 24,
        "num_attention_heads": 2,
        "intermediate_size": 28,
        "num_hidden_layers": 1,
        "max_position_embeddings": 48,
        "num_labels": 1,
    }
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**settings))
    randomized(model).save_pretrained(folder)
    save_tokenizer(folder, model_max_length=45)


def run(classifier: Classifier, columns: list[list[str]], targets: torch.Tensor, rows: slice) -> Any:
    texts = (column[rows] for column in columns)
    batch = classifier.tokenizer(
        *texts, padding=True, truncation=True, max_length=classifier.max_length, return_tensors="pt"
    )
    return classifier.model(**batch, labels=targets[rows])


def train(classifier: Classifier, columns: list[list[str]], targets: torch.Tensor) -> dict[str, Any]:
    model, recipe = classifier.model, SHORT_RECIPE
    optimizer = torch.optim.AdamW(decay_groups(model, recipe.weight_decay), lr=recipe.learning_rate)
    schedule = transformers.get_scheduler("linear", optimizer, recipe.warmup_steps, recipe.steps)
    losses, norms = [], []
    for step in range(recipe.steps):
        start = step % math.ceil(len(targets) / recipe.batch_size) * recipe.batch_size
        loss = run(classifier, columns, targets, slice(start, start + recipe.batch_size)).loss
        loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.max_grad_norm).item())
        losses.append(loss.item())
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return {**asdict(recipe), "losses": rounded(losses), "grad_norms": rounded(norms)}


def label_figures(targets: Any, given: Any) -> dict[str, Any]:
    metrics = {
        "accuracy": accuracy_score(targets, given),
        "f1": f1_score(targets, given, average="macro", zero_division=0),
    }
    if targets.ndim == 2:
        metrics["micro_f1"] = f1_score(targets, given, average="micro", zero_division=0)
    classes = np.transpose(precision_recall_fscore_support(targets, given, zero_division=0))
    return {"metrics": metrics, "classes": classes.tolist()}


def figures(task: str, logits: torch.Tensor, targets: Any) -> dict[str, Any]:
    if task == "classify":
        return {"outputs": rounded(logits.softmax(dim=1)), **label_figures(targets, logits.argmax(dim=1))}
    if task == "multi-label":
        return {"outputs": rounded(logits.sigmoid()), **label_figures(targets, logits > 0)}
    values = np.ravel(rounded(logits))
    assert len(set(values)) == len(values) - 2 and len(set(targets)) < len(targets)
    metrics = {
        "spearman": spearmanr(values, targets).statistic,
        "pearson": pearsonr(values, targets).statistic,
    }
    return {"outputs": rounded(logits), "metrics": metrics}


def record(path: Path, task: str, folder: Path, samples: dict[str, Any], targets: torch.Tensor) -> None:
    classifier = Classifier(folder, torch.float64)
    if task == "multi-label":
        classifier.model.config.problem_type = "multi_label_classification"
    columns = [samples[name] for name in ("texts", "seconds") if name in samples]
    training = train(classifier, columns, targets)
    with torch.no_grad():
        trained = run(classifier, columns, targets, slice(None))
    after = figures(task, trained.logits, targets.numpy())
    after["metrics"] = {"loss": trained.loss.item(), **after["metrics"]}
    write_record(path, {"task": task, **samples, **training, **after})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--fixtures", type=Path, default=Path(__file__).resolve().parents[1] / "tests/fixtures"
    )
    fixtures = parser.parse_args().fixtures
    out, classifier = fixtures / "tasks", fixtures / "bert-classifier"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    shutil.rmtree(out, ignore_errors=True)
    make_regressor(out / "regressor")
    pairs, count = {"texts": FIRSTS, "seconds": SECONDS}, len(FIRSTS)

    ids = [at % 3 for at in range(count)]
    samples: dict[str, Any] = {**pairs, "labels": [[LABELS[at]] for at in ids]}
    record(out / "pairs.json", "classify", classifier, samples, torch.tensor(ids))

    bits = [[at >> bit & 1 for bit in range(3)] for at in range(count)]  # every subset, the empty one too
    labels = [[label for label, bit in zip(LABELS, row, strict=True) if bit] for row in bits]
    samples = {"texts": TRAINING_TEXTS, "labels": labels}
    record(out / "multi-label.json", "multi-label", classifier, samples, torch.tensor(bits).double())

    scores = [3 * at % 7 / 2 - 1 for at in range(count)]
    samples = {**pairs, "scores": scores}
    record(out / "regress.json", "regress", out / "regressor", samples, torch.tensor(scores).double())


if __name__ == "__main__":
    main()

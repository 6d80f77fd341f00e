"""The data and the recipe of each task that task_quality.py compares.

The sets are small, and keep to short texts, so that a laptop's core trains each in about a minute.
"""

import csv
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer

Row = dict[str, Any]
WARM_UP = 0.1  # of the steps; the rate then falls linearly to zero
MAX_GRAD_NORM = 1.0
MAX_LENGTH = 128
MAX_SCORE = 5.0  # STS-B's


@dataclass(frozen=True)
class Recipe:
    """AdamW without weight decay, and the model's own dropout."""

    steps: int
    batch_size: int
    learning_rate: float
    head_learning_rate: float | None = None


@dataclass(frozen=True)
class Task:
    name: str
    kind: str  # lockstep's --task
    metric: str
    recipe: Recipe
    train: list[Row]
    test: list[Row]


def some(rows: list[Row], count: int) -> list[Row]:
    return random.Random(0).sample(rows, min(count, len(rows)))


def scored_pairs(path: Path) -> list[Row]:
    """STS-B's pairs of at most 18 words in all."""
    with path.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.reader(file) if len(f"{row[0]} {row[1]}".split()) <= 18]
    return [{"text": text, "pair": pair, "score": float(score)} for text, pair, score in rows]


def similar_or_not(pairs: list[Row]) -> list[Row]:
    return [
        {"text": row["text"], "pair": row["pair"], "label": "similar" if row["score"] >= 3 else "different"}
        for row in pairs
    ]


def questions_by_intent(path: Path) -> dict[str, list[str]]:
    """Banking77's questions of at most 10 words."""
    questions = defaultdict(list)
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if len(row["text"].split()) <= 10:
                questions[row["category"]].append(" ".join(row["text"].split()))
    return dict(sorted(questions.items()))


def joined_questions(questions: dict[str, list[str]], intents: list[str], count: int) -> list[Row]:
    """Each text is one to three questions of different intents, which are its labels."""
    draw = random.Random(0)
    chosen = [draw.sample(intents, draw.choice([1, 2, 2, 3])) for _ in range(count)]
    return [
        {"text": " ".join(draw.choice(questions[label]) for label in labels), "labels": labels}
        for labels in chosen
    ]


def questions_and_names(questions: dict[str, list[str]], hard_negatives: bool) -> list[Row]:
    """A question is answered by its intent's name. Its hard negative is the other name most like it."""
    names = [intent.replace("_", " ") for intent in questions]
    rows: list[Row] = [
        {"text": text, "pair": name}
        for name, texts in zip(names, questions.values(), strict=True)
        for text in texts
    ]
    if hard_negatives:
        vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit(names)
        likeness = vectors.transform([row["text"] for row in rows]) @ vectors.transform(names).T
        for row, scores in zip(rows, likeness.toarray(), strict=True):
            scores[names.index(row["pair"])] = -1
            row["negative"] = names[scores.argmax()]
    return rows


def posts_with_entities(path: Path) -> list[Row]:
    """WNUT-17's posts of at most 110 characters that name an entity."""
    posts: list[Row] = [{"words": [], "tags": []}]
    for line in path.read_text(encoding="utf-8").split("\n"):
        if line.strip():
            word, tag = line.strip().split("\t")
            posts[-1]["words"].append(word)
            posts[-1]["tags"].append(tag)
        else:
            posts.append({"words": [], "tags": []})
    return [post for post in posts if set(post["tags"]) - {"O"} and len(" ".join(post["words"])) <= 110]


def derive_tasks(data: Path) -> list[Task]:
    pairs = scored_pairs(data / "stsb/stsb-en-train.csv")
    test_pairs = some(scored_pairs(data / "stsb/stsb-en-test.csv"), 400)
    questions = questions_by_intent(data / "banking77/train.csv")
    test_questions = questions_by_intent(data / "banking77/test.csv")
    intents = sorted(questions, key=lambda intent: -len(questions[intent]))[:12]
    return [
        Task(
            "pairs",
            "classify",
            "accuracy",
            Recipe(50, 16, 2e-4),
            similar_or_not(pairs),
            similar_or_not(test_pairs),
        ),
        Task(
            "multi-label",
            "multi-label",
            "f1",
            Recipe(80, 8, 2e-4, 1e-2),
            joined_questions(questions, intents, 640),
            joined_questions(test_questions, intents, 300),
        ),
        Task("regression", "regress", "spearman", Recipe(50, 16, 2e-4), pairs, test_pairs),
        Task(
            "tagging",
            "tag",
            "f1",
            Recipe(70, 8, 3e-4, 3e-3),
            posts_with_entities(data / "wnut17/wnut17train.conll"),
            some(posts_with_entities(data / "wnut17/emerging.dev.conll"), 350),
        ),
        Task("cosine", "embed", "spearman", Recipe(40, 16, 5e-5), pairs, test_pairs),
        Task(
            "negatives",
            "embed",
            "ndcg@10",
            Recipe(40, 16, 1e-4),
            questions_and_names(questions, hard_negatives=True),
            some(questions_and_names(test_questions, hard_negatives=False), 600),
        ),
    ]

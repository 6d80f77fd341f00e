"""Fine-tunes each task of task_data.py in PyTorch, and scores any saved folder without lockstep."""

import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses
from seqeval.metrics import f1_score as entity_f1_score
from sklearn.metrics import accuracy_score, f1_score, ndcg_score
from task_data import MAX_GRAD_NORM, MAX_LENGTH, MAX_SCORE, WARM_UP, Row, Task

IGNORED = -100  # transformers' label for a token that the loss leaves out
PROBLEM_TYPES = {
    "classify": "single_label_classification",
    "multi-label": "multi_label_classification",
    "regress": "regression",
}


def texts_of(row: Row) -> list[str]:
    return [row[column] for column in ("text", "pair", "negative") if column in row]


def labels_of(row: Row) -> list[str]:
    labels: list[str] = row.get("labels") or row.get("tags") or [row.get("label", "LABEL_0")]
    return labels


def shuffled_batches(task: Task, seed: int) -> Iterator[list[Row]]:
    """Endless. With in-batch negatives, a row that repeats one of its batch's texts waits for a later one."""
    draw = random.Random(seed)
    while True:
        waiting = draw.sample(task.train, len(task.train))
        while waiting:
            batch: list[Row] = []
            later, seen = [], set[str]()
            for row in waiting:
                if len(batch) == task.recipe.batch_size or ("negative" in row and seen & set(texts_of(row))):
                    later.append(row)
                else:
                    batch.append(row)
                    seen.update(texts_of(row))
            waiting = later
            yield batch


def fit(model: Any, loss_of: Callable[[list[Row]], Any], task: Task, seed: int) -> None:
    recipe = task.recipe
    named = dict(model.named_parameters())
    head = [named.pop(name) for name in list(named) if name.startswith("classifier.")]
    groups: list[dict[str, Any]] = [
        {"params": list(named.values())},
        {"params": head, "lr": recipe.head_learning_rate or recipe.learning_rate},
    ]
    optimizer = torch.optim.AdamW(groups, lr=recipe.learning_rate, weight_decay=0, fused=True)
    warm_up = math.ceil(WARM_UP * recipe.steps)
    schedule = transformers.get_scheduler("linear", optimizer, warm_up, recipe.steps)
    batches = shuffled_batches(task, seed)
    model.train()
    for _ in range(recipe.steps):
        loss_of(next(batches)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRAD_NORM, foreach=True)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.eval()


def tokenize(tokenizer: Any, rows: list[Row]) -> Any:
    settings = {"padding": True, "truncation": True, "max_length": MAX_LENGTH, "return_tensors": "pt"}
    if "words" in rows[0]:
        return tokenizer([row["words"] for row in rows], is_split_into_words=True, **settings)
    return tokenizer(*map(list, zip(*map(texts_of, rows), strict=True)), **settings)


def first_tokens(batch: Any, sample: int) -> dict[int, int]:
    """The position of each word's first token, which carries its tag."""
    words = list(enumerate(batch.word_ids(sample)))
    return {word: position for position, word in reversed(words) if word is not None}


def targets_of(task: Task, rows: list[Row], batch: Any, ids: dict[str, int]) -> torch.Tensor:
    if task.kind == "classify":
        return torch.tensor([ids[row["label"]] for row in rows])
    if task.kind == "multi-label":
        return torch.tensor([[float(label in row["labels"]) for label in ids] for row in rows])
    if task.kind == "regress":
        return torch.tensor([row["score"] for row in rows])
    targets = torch.full_like(batch["input_ids"], IGNORED)
    for sample, row in enumerate(rows):
        for word, position in first_tokens(batch, sample).items():
            targets[sample, position] = ids[row["tags"][word]]
    return targets


def load_with_head(task: Task, source: str | Path, **settings: Any) -> tuple[Any, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    if task.kind == "tag":
        return transformers.AutoModelForTokenClassification.from_pretrained(source, **settings), tokenizer
    return transformers.AutoModelForSequenceClassification.from_pretrained(source, **settings), tokenizer


def train_head(task: Task, source: str, seed: int) -> tuple[Any, Any]:
    labels = sorted({label for row in task.train for label in labels_of(row)})
    ids = {label: at for at, label in enumerate(labels)}
    model, tokenizer = load_with_head(
        task, source, id2label=dict(enumerate(labels)), problem_type=PROBLEM_TYPES.get(task.kind)
    )

    def loss_of(rows: list[Row]) -> Any:
        batch = tokenize(tokenizer, rows)
        return model(**batch, labels=targets_of(task, rows, batch, ids)).loss

    fit(model, loss_of, task, seed)
    return model, tokenizer


def logits_of(model: Any, batch: Any) -> Any:
    with torch.no_grad():
        return model(**batch).logits.numpy()


def score_head(task: Task, model: Any, tokenizer: Any) -> float:
    rows = sorted(task.test, key=lambda row: tokenize(tokenizer, [row])["input_ids"].numel())
    names = model.config.id2label
    given: list[Any] = []
    for start in range(0, len(rows), 32):
        batch = tokenize(tokenizer, rows[start : start + 32])
        for sample, logits in enumerate(logits_of(model, batch)):
            if task.kind == "tag":
                tags = ["O"] * len(rows[start + sample]["words"])
                for word, position in first_tokens(batch, sample).items():
                    tags[word] = names[logits[position].argmax()]
                given.append(tags)
            else:
                given.append(logits)
    if task.kind == "classify":
        return float(accuracy_score([row["label"] for row in rows], [names[x.argmax()] for x in given]))
    if task.kind == "multi-label":
        wanted = [[names[at] in row["labels"] for at in range(len(names))] for row in rows]
        return float(f1_score(wanted, np.array(given) > 0, average="macro", zero_division=0))
    if task.kind == "regress":
        return float(spearmanr([row["score"] for row in rows], np.ravel(given)).statistic)
    return float(entity_f1_score([row["tags"] for row in rows], given, zero_division=0))


def load_embedder(source: str | Path) -> Any:
    model = SentenceTransformer(str(source), device="cpu")
    model.max_seq_length = MAX_LENGTH
    return model


def train_embedder(task: Task, source: str, seed: int) -> Any:
    model = load_embedder(source)
    scored = "score" in task.train[0]
    loss: Any = (losses.CosineSimilarityLoss if scored else losses.MultipleNegativesRankingLoss)(model)

    def loss_of(rows: list[Row]) -> Any:
        columns = [model.preprocess(list(texts)) for texts in zip(*map(texts_of, rows), strict=True)]
        return loss(columns, torch.tensor([row["score"] / MAX_SCORE for row in rows]) if scored else None)

    fit(model, loss_of, task, seed)
    return model


def score_embedder(task: Task, model: Any) -> float:
    queries = model.encode([row["text"] for row in task.test], normalize_embeddings=True)
    corpus = sorted({row["pair"] for row in task.test})
    cosines = queries @ model.encode(corpus, normalize_embeddings=True).T
    answers = np.array([[text == row["pair"] for text in corpus] for row in task.test])
    if task.metric == "spearman":
        return float(spearmanr([row["score"] for row in task.test], cosines[answers]).statistic)
    return float(ndcg_score(answers, cosines, k=10))


def train_and_score(task: Task, source: str, seed: int) -> float:
    torch.manual_seed(seed)
    if task.kind == "embed":
        return score_embedder(task, train_embedder(task, source, seed))
    return score_head(task, *train_head(task, source, seed))


def score_saved(task: Task, source: str | Path) -> float:
    if task.kind == "embed":
        return score_embedder(task, load_embedder(source))
    return score_head(task, *load_with_head(task, source))


def rerank_logits(source: str, query: str, passages: list[str]) -> list[float]:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    rows = [{"text": query, "pair": passage} for passage in passages]
    logits: list[float] = logits_of(model, tokenize(tokenizer, rows)).ravel().tolist()
    return logits

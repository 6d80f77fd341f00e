"""Writes tests/fixtures/embedding.json: how sentence-transformers trains and scores the tiny embedders.

Run it with tools/peer-python.sh. Given folders that lockstep saved, it instead loads each one and prints its
embeddings of the texts on standard input, as a line of JSON.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

import torch
from scipy.stats import pearsonr, spearmanr
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator
from sentence_transformers.sentence_transformer.losses import (
    CosineSimilarityLoss,
    MultipleNegativesRankingLoss,
)
from transformers import AutoModel

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "fixtures"
SAMPLES, BATCH, STEPS, RATE, MAX_SCORE = 30, 8, 20, 1e-3, 5

CASES: list[dict[str, Any]] = [
    {"model": "bert-embedder", "texts": 2, "scored": True, "prompts": ["", ""]},
    {"model": "bert-embedder", "texts": 2, "scored": False, "prompts": ["", ""]},
    {"model": "bert-embedder", "texts": 4, "scored": False, "prompts": ["query: ", "find this passage: "]},
    {"model": "bert-pooling", "texts": 3, "scored": False, "prompts": ["Query: ", "The passage is "]},
]


def make_rows() -> list[list[str]]:
    """Some queries come twice, with different positives, and so do some positives."""
    tokenizer = json.loads((FIXTURES / "bert-embedder" / "tokenizer.json").read_text())
    words = sorted(word for word in tokenizer["model"]["vocab"] if word.isascii() and word.isalpha())
    draw = random.Random(0)
    rows = [[" ".join(draw.choices(words, k=draw.randint(2, 6))) for _ in range(4)] for _ in range(SAMPLES)]
    for row in rows:
        row[1] = f"{row[0]} {row[1]}"
    for i in range(0, 9, 3):
        rows[i + 10][0], rows[i + 20][1] = rows[i][0], rows[i + 1][1]
    return rows


def evaluate(
    model: Any, case: dict[str, Any], rows: list[list[str]], scores: list[float]
) -> dict[str, float]:
    query, document = case["prompts"]
    if case["scored"]:
        first, second = (model.encode([row[i] for row in rows], prompt=case["prompts"][i]) for i in (0, 1))
        cosines = model.similarity_pairwise(first, second)
        loss = ((cosines - torch.tensor(scores) / MAX_SCORE) ** 2).mean().item()
        return {
            "loss": loss,
            "spearman": spearmanr(cosines, scores)[0],
            "pearson": pearsonr(cosines, scores)[0],
        }
    corpus: dict[str, Any] = {text: text for row in rows for text in row[1:]}
    relevant = {row[0]: {other[1] for other in rows if other[0] == row[0]} for row in rows}
    found = InformationRetrievalEvaluator(
        {text: text for text in relevant},
        corpus,
        relevant,
        mrr_at_k=[len(corpus)],
        precision_recall_at_k=[1, 5, 10],
        query_prompt=query,
        corpus_prompt=document,
    )(model)
    cosines = model.similarity(
        model.encode(list(relevant), prompt=query), model.encode(list(corpus), prompt=document)
    )
    wanted = torch.tensor([[text in texts for text in corpus] for texts in relevant.values()])
    return {
        "loss": -((20 * cosines.double()).softmax(1) * wanted).sum(1).log().mean().item(),
        "mrr": found[f"cosine_mrr@{len(corpus)}"],
        **{name: found[f"cosine_{name}"] for name in ("recall@1", "recall@5", "recall@10", "ndcg@10")},
    }


def record(case: dict[str, Any], rows: list[list[str]], scores: list[float]) -> dict[str, Any]:
    rows = [row[: case["texts"]] for row in rows]
    model = SentenceTransformer(
        str(FIXTURES / case["model"]), device="cpu", model_kwargs={"dtype": torch.float32}
    ).eval()
    before = evaluate(model, case, rows, scores)
    objective = CosineSimilarityLoss(model) if case["scored"] else MultipleNegativesRankingLoss(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, weight_decay=0)
    losses, norms = [], []
    for step in range(STEPS):
        first = step % -(-SAMPLES // BATCH) * BATCH
        columns = zip(*rows[first : first + BATCH], strict=True)
        features = [
            model.preprocess(list(texts), prompt=case["prompts"][i > 0]) for i, texts in enumerate(columns)
        ]
        loss = objective(features, torch.tensor(scores[first : first + BATCH]) / MAX_SCORE)
        optimizer.zero_grad()
        loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item())
        optimizer.step()
        losses.append(loss.item())
    after = evaluate(model, case, rows, scores)
    return {**case, "losses": losses, "norms": norms, "before": before, "after": after}


def show_saved(folders: list[str]) -> None:
    """One text at a time, since padding reaches MobileBERT's last token through its trigrams."""
    texts = sys.stdin.read().splitlines()
    for folder in folders:
        _, loading = AutoModel.from_pretrained(folder, output_loading_info=True)
        if any(loading.values()):
            sys.exit(f"{folder}: {loading}")
        print(json.dumps(SentenceTransformer(folder, device="cpu").encode(texts, batch_size=1).tolist()))


def main() -> None:
    torch.set_num_threads(1)
    if sys.argv[1:]:
        show_saved(sys.argv[1:])
        return
    rows = make_rows()
    scores = [i * 7 % 21 / 4 + i % 4 / 2 for i in range(SAMPLES)]
    recorded = {"rows": rows, "scores": scores, "cases": [record(case, rows, scores) for case in CASES]}
    (FIXTURES / "embedding.json").write_text(json.dumps(recorded, default=float) + "\n")


if __name__ == "__main__":
    main()

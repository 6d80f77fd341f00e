"""Fine-tunes every task on real data with lockstep and with PyTorch, by one recipe, and prints their metrics.

Each side draws its own order, dropout and new weights from a seed. lockstep's saved folders are loaded by
transformers or sentence-transformers and scored there, and `lockstep eval` must agree, or the exit status is
1. So it is if `lockstep rerank` differs from transformers. Run it with tools/peer-python.sh.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import task_peer
import torch
from task_data import MAX_GRAD_NORM, MAX_LENGTH, WARM_UP, Row, Task, derive_tasks
from workloads import MODEL

ROOT = Path(__file__).resolve().parents[1]
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
METRIC_TOLERANCE = 1e-4  # rounding can swap two nearly equal ranks
COLUMN_FLAGS = {
    "text": "--text-column",
    "pair": "--pair-column",
    "negative": "--negative-column",
    "label": "--label-column",
    "labels": "--label-column",
    "score": "--label-column",
}


def write_rows(stem: Path, rows: list[Row]) -> list[str]:
    """Returns the file's name, and then the flags that name its columns."""
    if "words" in rows[0]:
        path = stem.with_suffix(".conll")
        posts = ("\n".join(map("\t".join, zip(row["words"], row["tags"], strict=True))) for row in rows)
        path.write_text("\n\n".join(posts) + "\n", encoding="utf-8")
        return [str(path)]
    path = stem.with_suffix(".jsonl")
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return [str(path), *(word for column in rows[0] for word in (COLUMN_FLAGS[column], column))]


def recipe_flags(task: Task, default_rates: bool) -> list[str]:
    recipe = task.recipe
    flags = {
        "--task": task.kind,
        "--max-steps": recipe.steps,
        "--batch-size": recipe.batch_size,
        "--warmup-steps": WARM_UP,
        "--schedule": "linear",
        "--max-grad-norm": MAX_GRAD_NORM,
        "--weight-decay": 0,
        "--max-length": MAX_LENGTH,
        "--lr": None if default_rates else recipe.learning_rate,
        "--head-lr": None if default_rates else recipe.head_learning_rate,
    }
    return [word for flag, value in flags.items() if value is not None for word in (flag, str(value))]


class Comparison:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        self.disagreements: list[str] = []

    def lockstep(self, *arguments: Any) -> str:
        command = [str(word) for word in (self.args.lockstep, *arguments, "--threads", self.args.threads)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{' '.join(command)}\n{done.stderr}")
        return done.stdout

    def remembered(self, task: Task, seed: int | None, compute: Callable[[], float]) -> float:
        key = repr((task, MODEL, seed, str(torch.__version__)))
        path = self.args.cache / hashlib.sha256(key.encode()).hexdigest()
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(repr(compute()))
        return float(path.read_text())

    def check_eval(self, task: Task, model: Path | str, wanted: float) -> float:
        test = write_rows(self.folder / "test", task.test)
        got = json.loads(self.lockstep("eval", "--model", model, *test, "--json"))[task.metric]
        if not abs(got - wanted) <= METRIC_TOLERANCE:
            self.disagreements.append(f"{task.name}: lockstep eval gives {got}, and its peer {wanted}")
        return wanted

    def untuned(self, task: Task) -> float:
        wanted = self.remembered(task, None, partial(task_peer.score_saved, task, MODEL))
        return self.check_eval(task, MODEL, wanted)

    def by_pytorch(self, task: Task, seed: int) -> float:
        return self.remembered(task, seed, partial(task_peer.train_and_score, task, MODEL, seed))

    def by_lockstep(self, task: Task, seed: int) -> float:
        train = write_rows(self.folder / "train", task.train)
        recipe = recipe_flags(task, self.args.default_rates)
        with tempfile.TemporaryDirectory(dir=self.folder) as run:
            out = Path(run) / "model"
            self.lockstep("train", "--model", MODEL, "--train", *train, *recipe, "--seed", seed, "--out", out)
            return self.check_eval(task, out, task_peer.score_saved(task, out))

    def compare(self, task: Task) -> None:
        untuned = f"{self.untuned(task):.4f}" if task.kind == "embed" else ""
        sides = [
            ", ".join(f"{side(task, seed):.4f}" for seed in self.args.seeds)
            for side in (self.by_pytorch, self.by_lockstep)
        ]
        print("|", " | ".join([task.name, task.metric, untuned, *sides]), "|", flush=True)

    def check_rerank(self, pairs: list[Row]) -> None:
        query, passages = pairs[0]["text"], [row["pair"] for row in pairs[:100]]
        file = write_rows(self.folder / "passages", [{"text": passage} for passage in passages])
        lines = self.lockstep("rerank", "--model", RERANKER, "--query", query, *file).splitlines()
        got = [row["logit"] for row in sorted(map(json.loads, lines), key=lambda row: row["index"])]
        wanted = task_peer.rerank_logits(RERANKER, query, passages)
        gap = np.abs(np.subtract(got, wanted)).max()
        print(f"\nrerank: {len(got)} logits from {min(got):.1f} to {max(got):.1f} differ by up to {gap:.1e}")
        if not np.allclose(got, wanted, rtol=1e-4, atol=1e-5):
            self.disagreements.append("rerank: the logits are not transformers'")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="names of tasks, or rerank; by default all")
    parser.add_argument("--lockstep", type=Path, default=ROOT / "build/lockstep")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--default-rates", action="store_true", help="let lockstep choose its learning rates")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path.home() / ".cache/lockstep/task-quality",
        help="keeps PyTorch's metrics by data, recipe and seed; empty it after changing task_peer.py",
    )
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    tasks = {task.name: task for task in derive_tasks(args.data)}
    known = [*tasks, "rerank"]
    if set(args.only) - set(known):
        parser.error(f"the tasks are {', '.join(known)}")

    print("| Task | Metric | Untuned | PyTorch, by seed | lockstep, by seed |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(args, Path(folder))
        for name in args.only or known:
            if name == "rerank":
                comparison.check_rerank(tasks["regression"].test)
            else:
                comparison.compare(tasks[name])
    if comparison.disagreements:
        sys.exit("\n".join(comparison.disagreements))


if __name__ == "__main__":
    main()

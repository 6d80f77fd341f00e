"""Checks the lockstep command against transformers and sentence-transformers, on real models and data.

Run it through tools/check-peers.sh. Data sets are read from $LOCKSTEP_DATA (default ../shared/data); a check
whose data is absent is skipped. Exits with 1 if a check fails.
"""

import argparse
import csv
import hashlib
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from torch_reference import Classifier, Recipe

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("LOCKSTEP_DATA", ROOT.parent / "shared/data"))

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased"
DISTILBERT_SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

Row = tuple[str, str]  # text, label
Verdict = tuple[bool, str]  # whether the check passed, and its figure


class MissingData(Exception):
    pass


@dataclass(frozen=True)
class Lockstep:
    """The command under test, and an empty folder for one check's files."""

    program: Path
    scratch: Path
    trained: Path | None

    def run(self, *arguments: object, env: dict[str, str] | None = None) -> str:
        command = [str(self.program), *map(str, arguments)]
        environment = {**os.environ, **(env or {})}
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        source, out = self.scratch / "texts.jsonl", self.scratch / "vectors.npy"
        source.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        self.run("embed", "--model", MINILM, source, "--out", out)
        vectors: NDArray[np.float32] = np.load(out)
        out.unlink()
        return vectors

    def write_table(self, rows: Sequence[Row]) -> Path:
        path = self.scratch / "train.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
        return path


def data_path(name: str) -> Path:
    if not (DATA / name).exists():
        raise MissingData(f"{DATA / name} is absent; set LOCKSTEP_DATA")
    return DATA / name


def read_table(path: Path) -> list[list[str]]:
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".tsv":
            return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        return list(csv.reader(file))


def labelled_rows(name: str) -> list[Row]:
    return [(text, label) for text, label in read_table(data_path(name))[1:]]


def sample_rows(name: str, count: int) -> list[Row]:
    return random.Random(0).sample(labelled_rows(name), count)


def stsb_texts() -> list[str]:
    """The test set's sentences, then some runs of them that exceed the maximum length."""
    texts = [text for row in read_table(data_path("stsb/stsb-en-test.csv")) for text in row[:2]]
    return texts + [" ".join(texts[at : at + 60]) for at in range(0, len(texts), 400)]


def check_tokens(lockstep: Lockstep) -> Verdict:
    script, library = ROOT / "tools/check_tokens.py", lockstep.program.with_name("liblockstep.so")
    command = [sys.executable, str(script), "--library", str(library), "--texts", str(data_path("udhr"))]
    status = subprocess.run(command).returncode
    return status == 0, "the ids above equal those of tokenizers" if status == 0 else "see above"


def check_embeddings(lockstep: Lockstep) -> Verdict:
    texts = stsb_texts()
    error = np.abs(lockstep.embed(texts) - SentenceTransformer(MINILM, device="cpu").encode(texts)).max()
    return error <= 1e-5, f"{len(texts)} texts, at most {error:.1e} from sentence-transformers (limit 1e-5)"


def check_stsb(lockstep: Lockstep) -> Verdict:
    first, second, scores = zip(*read_table(data_path("stsb/stsb-en-test.csv")), strict=True)
    cosines = (lockstep.embed(first).astype(np.float64) * lockstep.embed(second)).sum(axis=1)
    spearman = spearmanr(cosines, [float(score) for score in scores]).statistic
    return f"{spearman:.3f}" == "0.820", f"Spearman {spearman:.5f} on {len(scores)} pairs (published: 0.820)"


def check_sst2(lockstep: Lockstep) -> Verdict:
    metrics = json.loads(
        lockstep.run("eval", "--json", "--model", DISTILBERT_SST2, data_path("sst2/dev.tsv"))
    )
    right, samples = round(metrics["accuracy"] * metrics["samples"]), metrics["samples"]
    return (right, samples) == (794, 872), f"{right} of {samples} right (published: 794 of 872)"


def compare_losses(
    lockstep: Lockstep, encoder: str, data: str, batch_size: int, learning_rate: float
) -> Verdict:
    """Both sides start from one saved classifier, and see the same batches with dropout off."""
    recipe = Recipe(batch_size, 30, learning_rate, warmup_steps=3, weight_decay=0.01, max_grad_norm=1.0)
    rows = sample_rows(data, recipe.steps * batch_size)
    texts, labels = zip(*rows, strict=True)
    start, out = lockstep.scratch / "start", lockstep.scratch / "out"
    names = dict(enumerate(sorted(set(labels))))
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(encoder, id2label=names)
    model.save_pretrained(start)
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(start)

    settings = (
        f"--sampler sequential --dropout 0 --schedule linear --max-steps {recipe.steps} "
        f"--lr {learning_rate} --warmup-steps {recipe.warmup_steps} --weight-decay {recipe.weight_decay} "
        f"--max-grad-norm {recipe.max_grad_norm} --batch-size {batch_size}"
    )
    lockstep.run(
        "train", "--model", start, "--train", lockstep.write_table(rows), "--out", out, *settings.split()
    )
    with (out / "metrics.csv").open(newline="") as file:
        ours = [float(row["loss"]) for row in csv.DictReader(file)]
    if len(ours) != recipe.steps:
        return False, f"metrics.csv has {len(ours)} steps, not {recipe.steps}"
    theirs, _ = Classifier(start).train(texts, labels, recipe)
    error = np.abs(np.subtract(ours, theirs)).max()
    figure = f"{len(ours)} losses, from {ours[0]:.3f} to {ours[-1]:.3f}, at most {error:.1e} from PyTorch"
    return error <= 1e-3, f"{figure} (limit 1e-3)"


def check_minilm_losses(lockstep: Lockstep) -> Verdict:
    return compare_losses(lockstep, MINILM, "banking77/train.csv", batch_size=32, learning_rate=2e-4)


def check_distilbert_losses(lockstep: Lockstep) -> Verdict:
    return compare_losses(lockstep, DISTILBERT, "sst2/train.tsv", batch_size=16, learning_rate=5e-5)


def check_layouts(lockstep: Lockstep) -> Verdict:
    """50 steps with dropout on, in batches of three groups, so that a micro-batch of two is uneven."""
    table, out = lockstep.write_table(sample_rows("banking77/train.csv", 400)), lockstep.scratch / "out"

    def weights_hash(layout: str) -> str:
        words = layout.split()
        env = dict(word.split("=") for word in words if "=" in word)
        flags = ["--max-steps", "50", "--batch-size", "12", *(word for word in words if "=" not in word)]
        lockstep.run("train", "--model", MINILM, "--train", table, "--out", out, *flags, env=env)
        digest = hashlib.sha256((out / "model.safetensors").read_bytes()).hexdigest()
        shutil.rmtree(out)
        return digest

    layouts = ["--threads 2", "--threads 3", "--micro-batch 4", "--micro-batch 8", "--no-fuse"]
    layouts.append("LOCKSTEP_ISA=portable")
    expected = weights_hash("--threads 1")
    if different := [layout for layout in layouts if weights_hash(layout) != expected]:
        return False, f"model.safetensors differs from that of --threads 1 with: {', '.join(different)}"
    return True, f"model.safetensors has SHA-256 {expected[:16]}... with --threads 1, {', '.join(layouts)}"


def check_batches(lockstep: Lockstep) -> Verdict:
    texts = stsb_texts()[-300:]
    together = lockstep.embed(texts).view(np.uint32)
    backwards = lockstep.embed(texts[::-1])[::-1].view(np.uint32)
    alone = np.concatenate([lockstep.embed([text]) for text in texts[::5]]).view(np.uint32)
    different = np.count_nonzero(together != backwards) + np.count_nonzero(together[::5] != alone)
    return different == 0, (
        f"{different} values differ between {len(texts)} texts, their reverse, and {len(alone)} of them alone"
    )


def check_banking77(lockstep: Lockstep) -> Verdict:
    test, folder = data_path("banking77/test.csv"), lockstep.trained or lockstep.scratch / "model"
    if not lockstep.trained:
        train = data_path("banking77/train.csv")
        lockstep.run("train", "--model", MINILM, "--train", train, "--epochs", 5, "--out", folder)
    texts, labels = zip(*labelled_rows("banking77/test.csv"), strict=True)
    output = lockstep.run("predict", "--model", folder, "--text-column", "text", test)
    ours: list[Any] = [json.loads(line) for line in output.splitlines()]
    accuracy = np.mean([row["label"] == label for row, label in zip(ours, labels, strict=True)])

    classifier = Classifier(folder)
    scores, ids = classifier.probabilities(texts).max(dim=1)
    same = int((classifier.label_ids([row["label"] for row in ours]) == ids).sum())
    error = np.abs(scores.numpy() - [row["score"] for row in ours]).max()
    return accuracy >= 0.91 and same == len(texts) and error <= 1e-4, (
        f"accuracy {accuracy:.2%} (at least 91%); transformers gives {same} of {len(texts)} labels alike, "
        f"with scores at most {error:.1e} apart (limit 1e-4)"
    )


CHECKS: dict[str, Callable[[Lockstep], Verdict]] = {
    "tokens": check_tokens,
    "embeddings": check_embeddings,
    "stsb": check_stsb,
    "sst2": check_sst2,
    "batches": check_batches,
    "minilm-losses": check_minilm_losses,
    "distilbert-losses": check_distilbert_losses,
    "layouts": check_layouts,
    "banking77": check_banking77,
}


def run_check(name: str, program: Path, trained: Path | None) -> tuple[str, str]:
    """Returns the outcome and its figure or reason."""
    with tempfile.TemporaryDirectory(prefix="lockstep-check-") as scratch:
        try:
            passed, figure = CHECKS[name](Lockstep(program, Path(scratch), trained))
        except MissingData as reason:
            return "skipped", str(reason)
        except subprocess.CalledProcessError as error:
            return "FAILED", f"{shlex.join(error.cmd)} exited with {error.returncode}:\n{error.stderr}"
    return "ok" if passed else "FAILED", figure


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/check-peers.sh", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"{', '.join(CHECKS)} (default: all)")
    parser.add_argument("--lockstep", type=Path, default=ROOT / "build/lockstep", help="the command to check")
    parser.add_argument("--trained", type=Path, metavar="DIR", help="for banking77: a model already trained")
    args = parser.parse_args()
    if unknown := [name for name in args.checks if name not in CHECKS]:
        parser.error(f"there is no check named {unknown[0]}; choose from {', '.join(CHECKS)}")
    if not args.lockstep.is_file():
        parser.error(f"{args.lockstep} does not exist; run make first")

    failed = False
    for name in args.checks or CHECKS:
        outcome, figure = run_check(name, args.lockstep.resolve(), args.trained)
        print(f"{outcome:8}{name}: {figure}", flush=True)
        failed |= outcome == "FAILED"
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

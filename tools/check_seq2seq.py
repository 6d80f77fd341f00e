"""Checks the encoder-decoders against transformers, at full size. Run it with tools/peer-python.sh.

The figures and the rule are those of check_architectures.py. Exits with 1 if a check fails.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from check_architectures import ROOT, Subject, Verdict, compare, download, run_checks
from safetensors.torch import load_file
from seq2seq_reference import batch_of, greedy_tokens, reference_pass

PRETRAINED = ["google-t5/t5-small", "google/flan-t5-small", "facebook/bart-base"]
PAIRS = [
    ("translate English to German: The ferry is late.", "Die Fähre hat Verspätung."),
    (
        "summarize: The harbour froze early that year, and the ferries stayed in port until late March. "
        "People walked over the ice to the islands, pulling sledges of flour, lamp oil and letters.",
        "The harbour froze, so people walked to the islands over the ice until the ferries sailed in March.",
    ),
]
AUTO: Any = transformers.AutoModelForSeq2SeqLM


def table_of_pairs(subject: Subject) -> Path:
    path = subject.scratch / "pairs.jsonl"
    path.write_text("".join(json.dumps({"source": a, "target": b}) + "\n" for a, b in PAIRS))
    return path


def check_pass(subject: Subject) -> Iterator[Verdict]:
    """On the files as they were published."""
    case, dump = subject.scratch / "case", subject.scratch / "dump.safetensors"
    case.mkdir()
    for file in subject.folder.iterdir():
        (case / file.name).symlink_to(file)
    tokenizer = transformers.AutoTokenizer.from_pretrained(subject.folder)
    model = AUTO.from_pretrained(subject.folder, dtype=torch.float32)
    batch = batch_of(model, *(tokenizer(list(texts)).input_ids for texts in zip(*PAIRS, strict=True)))
    segments = [[0] * len(ids) for ids in batch["ids"]]
    (case / "batch.json").write_text(json.dumps({**batch, "segments": segments}))
    subject.run("tests/dump_pass", case, dump)
    passes = [load_file(dump), reference_pass(model, batch), reference_pass(model.double(), batch)]
    outputs = [{name: values.pop(name) for name in ("logits", "loss")} for values in passes]
    yield compare("outputs", *outputs)
    yield compare("gradients", *passes)


def check_greedy_tokens(subject: Subject) -> Iterator[Verdict]:
    out = subject.scratch / "written.jsonl"
    flags = ["--text-column=source", "--max-new-tokens=40", "--ignore-eos", "--threads=1", "--out", out]
    subject.run("lockstep", "generate", "--model", subject.folder, table_of_pairs(subject), *flags)
    ours = [json.loads(line)["ids"] for line in out.read_text().splitlines()]
    tokenizer = transformers.AutoTokenizer.from_pretrained(subject.folder)
    model = AUTO.from_pretrained(subject.folder, dtype=torch.float32)
    theirs = [greedy_tokens(model, tokenizer(source).input_ids) for source, _ in PAIRS]
    equal = [sum(a == b for a, b in zip(*rows, strict=False)) for rows in zip(ours, theirs, strict=True)]
    yield "greedy tokens", ours == theirs, f"{' and '.join(map(str, equal))} of 40 equal"


def check_saved_folder(subject: Subject) -> Iterator[Verdict]:
    """transformers must find the loss there that lockstep does."""
    out, data = subject.scratch / "tuned", table_of_pairs(subject)
    recipe = ["--task=seq2seq", "--max-steps=1", "--optimizer=sgd", "--lr=0.01", "--threads=1"]
    subject.run("lockstep", "train", "--model", subject.folder, "--train", data, "--out", out, *recipe)
    command: list[str | Path] = [subject.build / "lockstep", "eval", "--model", out, data, "--json"]
    ours = json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)["loss"]
    model, report = AUTO.from_pretrained(out, output_loading_info=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(out)
    batch = batch_of(model, *(tokenizer(list(texts)).input_ids for texts in zip(*PAIRS, strict=True)))
    theirs = float(reference_pass(model, batch)["loss"])
    faults = [f"{kind}: {sorted(names)}" for kind, names in report.items() if names]
    if abs(ours - theirs) > 1e-5 + 1e-4 * theirs:
        faults.append(f"its loss is {theirs} in transformers, and {ours} in lockstep")
    yield "fine-tuned folder", not faults, "; ".join(faults) or f"loads as {type(model).__name__}"


def check_model(name: str, build: Path) -> bool:
    print(name)
    with tempfile.TemporaryDirectory(prefix="lockstep-check-") as scratch:
        subject = Subject(download(name), build, Path(scratch))
        return run_checks(subject, [check_pass, check_greedy_tokens, check_saved_folder])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=PRETRAINED, metavar="NAME", help="default: %(default)s")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="has lockstep and tests/dump_pass")
    args = parser.parse_args()
    torch.set_num_threads(1)
    results = [check_model(name, args.build) for name in args.models]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

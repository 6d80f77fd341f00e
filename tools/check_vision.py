"""Checks the image models against transformers, at full size. Run it with tools/peer-python.sh.

The figures and the verdicts are those of check_architectures.py. Exits with 1 if a check fails.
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
from check_architectures import ROOT, Subject, Verdict, compare, download
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images
from vision_reference import batch_record, reference_pass

PRETRAINED = ["microsoft/resnet-50", "google/vit-base-patch16-224"]
CLASSIFIER: Any = transformers.AutoModelForImageClassification
LABELS = [663, 985]  # ImageNet's monastery and daisy, for scikit-learn's two photographs


def photographs() -> list[Image.Image]:
    return [Image.fromarray(pixels) for pixels in load_sample_images().images]


def check_pass(subject: Subject) -> Iterator[Verdict]:
    """On the folder as it was published."""
    case, dump = subject.scratch / "case", subject.scratch / "dump.safetensors"
    case.mkdir()
    for file in subject.folder.iterdir():
        (case / file.name).symlink_to(file)
    processor: Any = transformers.AutoImageProcessor
    pixels = processor.from_pretrained(subject.folder)(photographs(), return_tensors="pt").pixel_values
    (case / "batch.json").write_text(json.dumps(batch_record(pixels, LABELS)))
    subject.run("tests/dump_pass", case, dump)
    model = CLASSIFIER.from_pretrained(subject.folder, dtype=torch.float32)
    single = reference_pass(model, pixels, LABELS)
    passes = [load_file(dump), single, reference_pass(model.double(), pixels, LABELS)]
    yield compare("outputs", *({name: values.pop(name) for name in ("logits", "loss")} for values in passes))
    yield compare("gradients", *passes)


def check_saved_folder(subject: Subject) -> Iterator[Verdict]:
    images, out = subject.scratch / "images", subject.scratch / "tuned"
    for label, photograph in enumerate(photographs()):
        (images / f"class {label}").mkdir(parents=True)
        photograph.save(images / f"class {label}/photograph.png")
    recipe = ["--new-head", "--max-steps=1", "--threads=1"]
    subject.run("lockstep", "train", "--model", subject.folder, "--train", images, "--out", out, *recipe)
    model, report = CLASSIFIER.from_pretrained(out, output_loading_info=True)
    faults = [f"{kind}: {sorted(names)}" for kind, names in report.items() if names]
    yield "fine-tuned folder", not faults, "; ".join(faults) or f"loads as {type(model).__name__}"


def check_model(name: str, build: Path) -> bool:
    print(name)
    passed = True
    with tempfile.TemporaryDirectory(prefix="lockstep-check-") as scratch:
        for check in (check_pass, check_saved_folder):
            try:
                verdicts = list(check(Subject(download(name), build, Path(scratch))))
            except subprocess.CalledProcessError as error:
                verdicts = [(check.__name__, False, error.stderr.strip())]
            for what, ok, figure in verdicts:
                print(f"  {'ok  ' if ok else 'FAIL'}  {what:18} {figure}", flush=True)
                passed &= ok
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="WORD", help=f"selects from {', '.join(PRETRAINED)}")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="has lockstep and tests/dump_pass")
    args = parser.parse_args()
    chosen = [name for name in PRETRAINED if any(word in name for word in args.models or [""])]
    if not chosen:
        parser.error("no model has such a name")
    torch.set_num_threads(1)
    results = [check_model(name, args.build) for name in chosen]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

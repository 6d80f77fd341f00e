"""Checks the image models against transformers, at full size. Run it with tools/peer-python.sh.

The figures and the verdicts are those of check_architectures.py. Exits with 1 if a check fails.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from check_architectures import Subject, Verdict, compare, download, main, run_checks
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


def check_model(name: str, build: Path, scratch: Path) -> bool:
    print(name)
    return run_checks(Subject(download(name), build, scratch), [check_pass, check_saved_folder])


if __name__ == "__main__":
    main(__doc__, PRETRAINED, check_model)

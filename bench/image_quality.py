"""Fine-tunes a ResNet on CIFAR-10 images with lockstep and with PyTorch, by one recipe, and prints accuracy.

The images are 1,000 of CIFAR-10's test set: the first 70 of each class train, and the other 30 are scored.
Each side draws its own order, crops, flips and new weights from a seed. lockstep's saved folder is scored by
transformers, and `lockstep eval` must agree, or the exit status is 1. Run it with tools/peer-python.sh.
"""

import argparse
import json
import math
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import task_peer
import torch
import transformers
from PIL import Image
from task_data import Recipe, Row, Task
from task_quality import ROOT, Comparison, recipe_flags
from transformers.image_utils import load_image

TRAINED_PER_CLASS = 70
GROUP_SIZE = 16  # lockstep's BatchNorm takes its statistics over so many


def split(source: Path, folder: Path) -> tuple[list[Row], list[Row]]:
    """Also links the files into folder/train and folder/test."""
    rows: dict[str, list[Row]] = {"train": [], "test": []}
    for label in sorted(path.name for path in source.iterdir()):
        for number, path in enumerate(sorted((source / label).iterdir())):
            part = "train" if number < TRAINED_PER_CLASS else "test"
            (folder / part / label).mkdir(parents=True, exist_ok=True)
            (folder / part / label / path.name).symlink_to(path.resolve())
            rows[part].append({"file": str(path), "label": label})
    return rows["train"], rows["test"]


def augment(image: Image.Image, side: int, draw: random.Random) -> Image.Image:
    area = image.width * image.height * draw.uniform(0.5, 1)
    shape = (4 / 3) ** draw.uniform(-1, 1)
    width = min(round(math.sqrt(area * shape)), image.width)
    height = min(round(math.sqrt(area / shape)), image.height)
    left, top = draw.randint(0, image.width - width), draw.randint(0, image.height - height)
    image = image.crop((left, top, left + width, top + height)).resize((side, side), Image.Resampling.BICUBIC)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if draw.random() < 0.5 else image


def accuracy(model: Any, processor: Any, rows: list[Row]) -> float:
    batch = processor([load_image(row["file"]) for row in rows], return_tensors="pt")
    given = [model.config.id2label[logits.argmax()] for logits in task_peer.logits_of(model, batch)]
    return sum(bool(label == row["label"]) for label, row in zip(given, rows, strict=True)) / len(rows)


def by_pytorch(args: argparse.Namespace, task: Task, seed: int) -> float:
    torch.manual_seed(seed)
    draw = random.Random(seed)
    labels = sorted({row["label"] for row in task.train})
    size = {"shortest_edge": args.image_size}
    processor = transformers.ConvNextImageProcessorPil.from_pretrained(args.model, size=size)
    model = transformers.AutoModelForImageClassification.from_pretrained(
        args.model, id2label=dict(enumerate(labels)), ignore_mismatched_sizes=True
    )

    def loss_of(rows: list[Row]) -> Any:
        images = [augment(load_image(row["file"]), args.image_size, draw) for row in rows]
        pixels = processor(images, do_resize=False, return_tensors="pt")["pixel_values"]
        logits = torch.cat([model(group).logits for group in pixels.split(args.peer_group_size)])
        targets = torch.tensor([labels.index(row["label"]) for row in rows])
        return torch.nn.functional.cross_entropy(logits, targets)

    task_peer.fit(model, loss_of, task, seed)
    return accuracy(model, processor, task.test)


def by_lockstep(comparison: Comparison, task: Task, seed: int) -> float:
    args, folder = comparison.args, comparison.folder
    flags = recipe_flags(task, default_rates=False)
    length = flags.index("--max-length")
    flags[length : length + 2] = ["--image-size", str(args.image_size)]
    out = folder / f"model-{seed}"
    train = ("train", "--model", args.model, "--train", folder / "train")
    comparison.lockstep(*train, *flags, "--seed", seed, "--out", out)
    model = transformers.AutoModelForImageClassification.from_pretrained(out)
    wanted = accuracy(model, transformers.ConvNextImageProcessorPil.from_pretrained(out), task.test)
    got = json.loads(comparison.lockstep("eval", "--model", out, folder / "test", "--json"))["accuracy"]
    if not math.isclose(got, wanted):
        comparison.disagreements.append(f"seed {seed}: lockstep eval gives {got}, and transformers {wanted}")
    return wanted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lockstep", type=Path, default=ROOT / "build/lockstep")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--model", default="microsoft/resnet-18")
    parser.add_argument("--image-size", type=int, default=64)
    parser.add_argument("--steps", type=int, default=66)
    parser.add_argument("--peer-group-size", type=int, default=GROUP_SIZE, help="32 is plain BatchNorm")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    with tempfile.TemporaryDirectory() as folder:
        train, test = split(args.data / "cifar10/jpeg", Path(folder))
        task = Task("images", "image", "accuracy", Recipe(args.steps, 32, 5e-4, 1e-2), train, test)
        comparison = Comparison(args, Path(folder))
        theirs = ", ".join(f"{by_pytorch(args, task, seed):.4f}" for seed in args.seeds)
        ours = ", ".join(f"{by_lockstep(comparison, task, seed):.4f}" for seed in args.seeds)
    print("| Task | Metric | PyTorch, by seed | lockstep, by seed |\n|---|---|---|---|")
    print(f"| {task.name} | {task.metric} | {theirs} | {ours} |")
    if comparison.disagreements:
        sys.exit("\n".join(comparison.disagreements))


if __name__ == "__main__":
    main()

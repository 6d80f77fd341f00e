"""Fine-tunes a fresh BERT-base on a GPU: checks five steps against the CPU, then times it against PyTorch.

It makes the model and the data itself. The texts are random words, with the lengths of Banking77's.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from parity import BUILD, record_of, recorded, resident, speed_up

# Every second percentile of Banking77's training texts, in BERT's tokens without [CLS] and [SEP].
LENGTHS = [6] * 2 + [7] * 4 + [8] * 4 + [9] * 5 + [10] * 5 + [11] * 5 + [12] * 4 + [13] * 3 + [14] * 3
LENGTHS += [15, 15, 16, 16, 17, 18, 19, 21, 23, 26, 29, 32, 37, 44]
LABELS = 77
SPECIAL_WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
SIZES = ("hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers", "vocab_size")
BERT_BASE = dict(zip(SIZES, (768, 3072, 12, 12, 30522), strict=True))
TINY = dict(zip(SIZES, (16, 32, 2, 2, 100), strict=True))


def make_job(folder: Path, sizes: dict[str, int], samples: int) -> None:
    words = [f"w{at}" for at in range(sizes["vocab_size"] - len(SPECIAL_WORDS))]
    config = {"model_type": "bert", "max_position_embeddings": 512, **sizes}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text("\n".join(SPECIAL_WORDS + words) + "\n")
    draws = random.Random(0)
    texts = (" ".join(draws.choices(words, k=draws.choice(LENGTHS))) for _ in range(samples))
    rows = (f"{text},{at % LABELS}\n" for at, text in enumerate(texts))
    (folder / "train.csv").write_text("text,label\n" + "".join(rows))


def trained_weights(build: Path, folder: Path, device: str) -> bytes:
    job = [
        "--model",
        folder / "config.json",
        "--train",
        folder / "train.csv",
        "--task",
        "classify",
        "--max-steps",
        5,
    ]
    command = [build / "lockstep", "train", *job, "--device", device, "--out", folder / device, "--quiet"]
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
    return (folder / device / "model.safetensors").read_bytes()


def time_steps(build: Path, folder: Path, batch_size: int, torch_device: str) -> None:
    with resident(build / "bench/gpu_step", folder / "config.json", folder / "train.csv", batch_size) as ours:
        print(
            f"lockstep f32: {1000 * record_of(ours)['result']['seconds']:.2f} ms a step of {batch_size} texts"
        )
        if not find_spec("torch"):
            print(f"{sys.executable} has no torch, so there is no comparison")
            return
        peer = Path(__file__).with_name("torch_gpu.py")
        with resident(sys.executable, peer, folder, batch_size, torch_device, piece="f32") as theirs:
            for precision in ("f32", "bf16"):
                seconds = record_of(f"{theirs} {precision}")["result"]["seconds"]
                ratio = speed_up(recorded(ours, f"{theirs} {precision}", 8, build=build))
                print(f"PyTorch {precision}: {1000 * seconds:.2f} ms; lockstep's f32 is {ratio} as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--rehearse", action="store_true", help="a tiny model, with PyTorch on the CPU")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="lockstep-gpu-") as name:
        folder = Path(name)
        make_job(folder, TINY if args.rehearse else BERT_BASE, args.batch_size * (1 if args.rehearse else 40))
        if trained_weights(args.build, folder, "cuda") != trained_weights(args.build, folder, "cpu"):
            sys.exit("After five steps the GPU's weights differ from the CPU's")
        print("After five steps the GPU's weights are the CPU's", flush=True)
        time_steps(args.build, folder, args.batch_size, "cpu" if args.rehearse else "cuda")


if __name__ == "__main__":
    main()

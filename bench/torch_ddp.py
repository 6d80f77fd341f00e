"""The peer for ranks: PyTorch's DistributedDataParallel over gloo, on this host. Records seconds per sample.

Each rank has one thread on a core of its own. Batches are random, and each rank's share is padded to its
longest text. Dropout is on. Loading, tokenizing and warming up are not timed.
"""

import argparse
import csv
import os
import tempfile
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing
import transformers
from parity import write_record
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler
from torch_train import training_seconds


def own_batches(args: argparse.Namespace) -> tuple[list[dict[str, Any]], int]:
    """This rank's share of each step, and the number of classes."""
    with open(args.train, newline="", encoding="utf-8") as file:
        rows: Any = list(csv.DictReader(file))
    label_ids = {label: at for at, label in enumerate(sorted({row["category"] for row in rows}))}
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    order: list[int] = list(DistributedSampler(rows))
    share = args.batch_size // args.ranks
    batches = []
    for step in range(args.max_steps):
        chosen = [rows[index] for index in order[step * share : (step + 1) * share]]
        texts = [row["text"] for row in chosen]
        batch = tokenizer(
            texts, padding=True, truncation=True, max_length=args.max_length, return_tensors="pt"
        )
        batches.append({**batch, "labels": torch.tensor([label_ids[row["category"]] for row in chosen])})
    return batches, len(label_ids)


def run_rank(rank: int, args: argparse.Namespace, rendezvous: str) -> None:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=args.ranks)
    batches, classes = own_batches(args)
    module = transformers.AutoModelForSequenceClassification.from_pretrained(
        args.model, num_labels=classes, attn_implementation="sdpa"
    ).train()
    model = DistributedDataParallel(module, gradient_as_bucket_view=True, forward_sync_buffers=False)
    seconds = training_seconds(model, batches, dist.barrier) / (args.max_steps * args.batch_size)
    if rank == 0:
        recipe = {"steps": args.max_steps, "batch_size": args.batch_size, "max_length": args.max_length}
        write_record({"recipe": recipe, "layout": {"threads": 1}, "result": {"seconds": seconds}})
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--train", required=True, help="a CSV with the columns text and category")
    for name in ("--max-steps", "--batch-size", "--max-length", "--ranks"):
        parser.add_argument(name, type=int, required=True)
    args = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (args, f"{folder}/rendezvous"), args.ranks)


if __name__ == "__main__":
    main()

"""pipeline.py's peer: GPT-2 in two stages of torch.distributed.pipelining, a process of one thread each."""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
from language_peer import MAX_GRAD_NORM, blocks_of
from parity import serve_records
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe

END_OF_BYTES = 256
REPORTED_STEP = 2


def half_of(model: Any, first: bool, layers: int) -> Any:
    """The embeddings and so many layers, or the other layers and the head."""
    body = model.transformer

    def forward(x: Any) -> Any:
        if first:
            x = body.drop(body.wte(x) + body.wpe(torch.arange(x.shape[1])))
        for layer in own_layers:
            x = layer(x)
            x = x[0] if isinstance(x, tuple) else x
        return x if first else model.lm_head(body.ln_f(x))

    own_layers = body.h[:layers] if first else body.h[layers:]
    half = torch.nn.ModuleList([own_layers, *([body.wte, body.wpe] if first else [body.ln_f, model.lm_head])])
    half.forward = forward
    if first:
        del body.h, model.lm_head
    else:
        del body.h, body.wte, body.wpe
    return half


def load_model(name: str) -> Any:
    torch.manual_seed(0)  # so that both processes draw the same table
    if Path(name).is_file():
        return transformers.GPT2LMHeadModel(transformers.GPT2Config.from_json_file(name)).train()
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).train()


def batches_of(args: argparse.Namespace) -> Iterator[torch.Tensor]:
    ids, end = list(args.text.read_bytes()), END_OF_BYTES
    if args.tokenizer:
        tokenizer = transformers.AutoTokenizer.from_pretrained(args.tokenizer)
        ids, end = tokenizer(args.text.read_text(encoding="utf-8"))["input_ids"], tokenizer.eos_token_id
    return cycle(torch.split(blocks_of(ids, end, args.length), args.batch_size)[:-1])


def token_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


class Stage:
    def __init__(self, rank: int, args: argparse.Namespace, store: str) -> None:
        torch.set_num_threads(1)
        dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
        model = load_model(args.model)
        self.first = rank == 0
        self.tied_table = model.lm_head.weight if model.config.tie_word_embeddings else None
        self.half = half_of(model, self.first, args.layers)
        self.optimizer = torch.optim.AdamW(self.half.parameters(), lr=5e-5, weight_decay=0, fused=True)
        order = Schedule1F1B if args.chunks > 1 else ScheduleGPipe  # the first needs a chunk for each stage
        self.schedule = order(PipelineStage(self.half, rank, 2, torch.device("cpu")), args.chunks, token_loss)
        self.batches = batches_of(args)

    def clip(self) -> None:
        """By the whole model's norm, in which a tied table counts once."""
        if self.tied_table is not None:
            dist.all_reduce(self.tied_table.grad)
        counted = [p.grad for p in self.half.parameters() if self.first or p is not self.tied_table]
        squares = torch.nn.utils.get_total_norm(counted, foreach=True).square()
        dist.all_reduce(squares)
        torch.nn.utils.clip_grads_with_norm_(self.half.parameters(), MAX_GRAD_NORM, squares.sqrt(), True)

    def step(self) -> list[float]:
        """Returns the loss, and both processes' peaks of memory added up."""
        dist.barrier()
        inputs, targets = (part.contiguous() for part in next(self.batches).unbind(1))
        losses: list[torch.Tensor] = []
        if self.first:
            self.schedule.step(inputs)
        else:
            self.schedule.step(target=targets, losses=losses, return_outputs=False)
        self.clip()
        self.optimizer.step()
        self.optimizer.zero_grad()
        peak_kib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
        figures = torch.tensor([sum(loss.item() for loss in losses) / max(len(losses), 1), 1024 * peak_kib])
        dist.all_reduce(figures)
        return [float(figure) for figure in figures]


def follow(args: argparse.Namespace, store: str) -> None:
    stage = Stage(1, args, store)
    while True:
        stage.step()


def lead(args: argparse.Namespace, store: str) -> None:
    stage = Stage(0, args, store)
    steps: list[list[float]] = []

    def answer(words: str) -> dict[str, Any]:
        start = time.perf_counter()
        if not words:
            steps.append(stage.step())
        result = {"seconds": time.perf_counter() - start, "peak_bytes": int(steps[-1][1])}
        balance = f"{args.layers} layers first"
        return {"loss": steps[:REPORTED_STEP][-1][0], "balance": balance, "result": result}

    serve_records(answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tokenizer", help="empty for bytes")
    parser.add_argument("text", type=Path)
    for name in ("batch_size", "length", "layers", "chunks"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory(dir=args.text.parent) as folder:
        store = f"{folder}/store"
        torch.multiprocessing.get_context("spawn").Process(
            target=follow, args=(args, store), daemon=True
        ).start()
        lead(args, store)


if __name__ == "__main__":
    main()

"""An image classifier against PyTorch: inference at batches of 1 and 16, and AdamW steps at 16.

Both sides get pixels that are already decoded. PyTorch is timed with channels first and with channels last,
and the faster of the two is the one to beat. Run it with tools/peer-python.sh.
"""

import argparse
import sys
from typing import Any

from parity import BUILD, Report, parity, resident, serve, speed_up, timed

CASES = {"infer-1": ("infer", 1), "infer-16": ("infer", 16), "train-16": ("train", 16)}
FORMATS = ["contiguous_format", "channels_last"]


def serve_pytorch(name: str, work: str, images: int, threads: int, memory_format: str) -> None:
    import torch
    import transformers

    torch.set_num_threads(threads)
    arrangement = getattr(torch, memory_format)
    model: Any = transformers.AutoModelForImageClassification.from_pretrained(name, dtype=torch.float32)
    model.to(memory_format=arrangement).train(work == "train")
    side = getattr(model.config, "image_size", 224)
    pixels = (2 * torch.rand(images, 3, side, side) - 1).to(memory_format=arrangement)
    labels = torch.arange(images) % model.config.num_labels
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def infer() -> object:
        with torch.inference_mode():
            return model(pixels).logits

    def train() -> None:
        model(pixels, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    step = train if work == "train" else infer
    step()  # oneDNN compiles its kernels
    serve(timed(step), layout={"threads": threads})


def figures(report: Report) -> str:
    time, memory = report["time"], report["memory"]
    return (
        f"{time['a'] * 1e3:.0f} ms against {time['b'] * 1e3:.0f}, "
        f"{memory['a'] / 2**20:.0f} MiB against {memory['b'] / 2**20:.0f}"
    )


def compare(case: str, args: argparse.Namespace) -> None:
    work, images = CASES[case]
    pairs = args.pairs or (40 if images == 1 else 8)
    # glibc would otherwise hand large tensors back to the kernel, and fault them in again at every call.
    allocator = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
    with resident(BUILD / "bench/vision_step", args.model, work, images, args.threads) as ours:
        for memory_format in FORMATS:
            own_flags = [f"--model={args.model}", f"--threads={args.threads}", f"--serve={memory_format}"]
            with resident(sys.executable, __file__, case, *own_flags, env=allocator) as peer:
                report = parity(
                    ours, peer, "--recorded-time", "--recorded-memory", f"--pairs={pairs}", "--quiet"
                )
            print(f"{case:9} {memory_format:18} {speed_up(report)}  {figures(report)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--model", default="microsoft/resnet-50")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--pairs", type=int, help="by default 40 for one image, and 8 for more")
    parser.add_argument("--serve", choices=FORMATS, help="be PyTorch's side of one case")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case called {unknown.pop()}")
    if args.serve:
        serve_pytorch(args.model, *CASES[args.cases[0]], args.threads, args.serve)
        return
    for case in args.cases or CASES:
        compare(case, args)


if __name__ == "__main__":
    main()

"""Times the decoding of one text beside llama.cpp at the same precision, and prints a Markdown table.

Run it with tools/peer-python.sh, on an idle machine. It needs llama.cpp, built for this CPU; the flags are
those of its commit f5e6915. The weights are converted here, int8 to Q8_0, and in f32 both sides must write
the same text. llama.cpp gets whichever attention and way of loading are fastest in a trial.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import transformers
from compare import BENCH, disturbance_noted, number, positive
from generation import PROMPT
from huggingface_hub import hf_hub_download
from parity import BUILD, record_of, recorded, resident, speed_up
from to_gguf import TYPES, write_gguf

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"]
SETTINGS = [f"-fa {flash} -lm {loading}" for flash in ("off", "on") for loading in ("none", "mmap")]
CHECKED_TOKENS = 16
NEAR_TIE = 0.01  # between two logits; llama.cpp's cache and GELU are f16, so it may choose either


def output_of(*words: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True)


def clear_tokens(name: str) -> int:
    """How many greedy tokens come before the first near tie, by transformers."""
    auto: Any = transformers.AutoModelForCausalLM
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    steps = auto.from_pretrained(name, dtype="float32").generate(
        **tokenizer(PROMPT, return_tensors="pt"),
        max_new_tokens=CHECKED_TOKENS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    pairs = (logits[0].topk(2).values for logits in steps.logits)
    return next((i for i, (best, second) in enumerate(pairs) if best - second < NEAR_TIE), CHECKED_TOKENS)


def difference(name: str, weights: Path, count: int, args: argparse.Namespace) -> str:
    theirs = output_of(args.llama / "llama-simple", "-m", weights, "-n", count, "-ngl", 0, PROMPT)
    ours = output_of(
        args.build / "lockstep", "generate", "--model", name, "--max-new-tokens", count, "--prompt", PROMPT
    )
    if ours.stdout.removeprefix(PROMPT).strip() == theirs.stdout.removeprefix(PROMPT).strip():
        return ""
    return f"{name}: lockstep wrote {ours.stdout!r}, but llama.cpp {theirs.stdout!r}"


def check_same_text(name: str, weights: Path, args: argparse.Namespace) -> None:
    """The texts may part only at a near tie, and not in their first half."""
    if problem := difference(name, weights, CHECKED_TOKENS, args):
        count = clear_tokens(name)
        if count < CHECKED_TOKENS // 2 or difference(name, weights, count, args):
            sys.exit(problem)


def check_vectorised(weights: Path, args: argparse.Namespace) -> None:
    """Packaged builds are often for the baseline x86-64, and several times slower."""
    command = [args.llama / "llama-completion", "-m", weights, "-p", "a", "-n", 1, "-c", 256, "-no-cnv"]
    if platform.machine() == "x86_64" and "AVX2 = 1" not in output_of(*command).stderr:
        sys.exit(f"llama.cpp in {args.llama} does not use AVX2; build it with -DGGML_NATIVE=ON")


def measure(name: str, precision: str, weights: Path, args: argparse.Namespace) -> list[str]:
    work = [name, PROMPT, PROMPT, args.new_tokens + 1, 1, args.threads, precision]
    with resident(args.build / "bench/generation_worker", *work, piece="decode") as ours:
        prompt_tokens = record_of(f"{ours} decode")["recipe"]["prompt_tokens"]
        words = [args.llama / "llama-bench", weights, prompt_tokens, args.new_tokens, args.threads]
        with resident(sys.executable, BENCH / "llama_worker.py", *words) as peer:
            best = min(SETTINGS, key=lambda flags: record_of(f"{peer} {flags}")["result"]["seconds"])
            sides = f"{ours} decode", f"{peer} {best}"  # llama-bench has no text to record
            report = recorded(*sides, args.pairs, "--vary=recipe", build=args.build)
    return [*(number(args.new_tokens / report["time"][side]) for side in "ab"), best, speed_up(report)]


def main() -> None:
    on_path = shutil.which("llama-bench")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=MODELS)
    parser.add_argument("--precision", action="append", choices=TYPES, help="may be repeated (default: all)")
    parser.add_argument("--new-tokens", type=positive, default=48, help="(default: 48)")
    parser.add_argument("--pairs", type=positive, default=8, help="8 give an interval (default: 8)")
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--llama", type=Path, default=on_path and Path(on_path).parent, help="its programs")
    parser.add_argument("--build", type=Path, default=BUILD, help="has lockstep and bench/generation_worker")
    args = parser.parse_args()
    if not args.llama:
        parser.error("llama-bench is not on PATH; give its folder with --llama")

    print(f"Threads: {args.threads}; pairs: {args.pairs}; {args.new_tokens} tokens.")
    print("Medians, with 95% intervals. A ratio, taken in each pair, favours lockstep above 1.\n")
    print("| Model | Precision | lockstep, tokens/s | llama.cpp, tokens/s | Its settings | Ratio |")
    print("|---|---|---|---|---|---|")
    with disturbance_noted(), tempfile.TemporaryDirectory(prefix="lockstep-bench-") as folder:
        weights = Path(folder, "model.gguf")
        for name in args.models:
            files = [
                hf_hub_download(name, file) for file in ("config.json", "tokenizer.json", "model.safetensors")
            ]
            for precision in args.precision or TYPES:
                write_gguf(Path(files[0]).parent, precision, weights)
                check_vectorised(weights, args)
                if precision == "f32":
                    check_same_text(name, weights, args)
                print(
                    f"| {' | '.join([name, precision, *measure(name, precision, weights, args)])} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()

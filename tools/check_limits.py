"""Runs the command at each limit of docs/limits.md and one past it, under caps on memory and CPU time.

python3 tools/check_limits.py [WORD]: only the limits whose name has that word. It needs build/lockstep, and
1 GiB of temporary space.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests/fixtures"
BERT = str(FIXTURES / "stored/base")
MIB = 1 << 20
ADDRESS_SPACE = 4096 * MIB
CPU_SECONDS = 30
BAD_INPUT = 2
TROUBLE = 3

Arguments = list[str]


@dataclass
class Limit:
    name: str
    most: int
    refusal: str  # words of the message
    prepare: Callable[[int], Arguments]  # writes an input of that size in the current folder


def table(name: str, content: str, *flags: str) -> Arguments:
    Path(name).write_text(content)
    return ["tokenize", "--model", BERT, name, *flags]


def words(size: int) -> str:
    return ("the cat " * (size // 8 + 1))[: size - 1] + "s"


def changed(fixture: str, file: str, changes: dict[str, Any]) -> str:
    shutil.copytree(FIXTURES / fixture, "model")
    path = Path("model", file)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return "model"


def tokenize(model: str) -> Arguments:
    Path("a.txt").write_text("the cat\n")
    return ["tokenize", "--model", model, "a.txt"]


def tokenizer(changes: dict[str, Any]) -> Arguments:
    return tokenize(changed("tokenizers/bare", "tokenizer.json", changes))


def vocabulary(extra: list[str]) -> Arguments:
    Path("model").mkdir()
    Path("model/vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *extra]))
    return tokenize("model")


def split_by(pattern: str) -> dict[str, Any]:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def padded_config(size: int) -> Arguments:
    path = Path(changed("stored/base", "config.json", {}), "config.json")
    path.write_text(path.read_text().ljust(size))
    return ["info", "--model=model"]


def nested_config(depth: int) -> Arguments:
    path = Path(changed("stored/base", "config.json", {"deep": "HERE"}), "config.json")
    path.write_text(path.read_text().replace('"HERE"', "[" * (depth - 1) + "]" * (depth - 1)))
    return ["info", "--model=model"]


def fresh_model(changes: dict[str, Any]) -> Arguments:
    Path("config.json").write_text(
        json.dumps(
            {"model_type": "gpt2", "n_embd": 4, "n_head": 1, "n_layer": 1, "vocab_size": 257} | changes
        )
    )
    Path("a.txt").write_text(words(100))
    return ["train", "--model=config.json", "--train=a.txt", "--out=out", "--max-steps=1", "--max-length=8"]


def train(label: str, *flags: str) -> Arguments:
    Path("a.csv").write_text(f"text,label\nthe cat,{label}\nthe hat,b\n")
    return ["train", "--model", BERT, "--train=a.csv", "--out=out", "--max-steps=1", *flags]


def safetensors(path: str, name: str = "a", rank: int = 1, header_size: int = 0) -> Arguments:
    header = json.dumps({name: {"dtype": "F32", "shape": [1] * rank, "data_offsets": [0, 4]}}).ljust(
        header_size
    )
    Path(path).write_bytes(struct.pack("<Q", len(header)) + header.encode() + bytes(4))
    return ["diff", path, path]


def shards(count: int) -> Arguments:
    files = {f"t{i}": f"{i}.safetensors" for i in range(count)}
    for name, file in files.items():
        safetensors(file, name)
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return ["diff", ".", "."]


def npy(axes: int = 1, header_size: int = 0) -> Arguments:
    header = repr({"descr": "<f4", "fortran_order": False, "shape": (1,) * axes}).ljust(header_size)
    Path("a.npy").write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode() + bytes(4))
    return ["diff", "a.npy", "a.npy"]


def png(width: int, height: int, file_size: int = 0) -> Arguments:
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(bytes((1 + (width + 7) // 8) * height)),
        b"IEND",
    ]
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    if file_size:
        os.truncate("a.png", file_size)
    return ["embed", "--model", str(FIXTURES / "vision/vit"), "a.png"]


def generate(stops: list[str]) -> Arguments:
    model = str(FIXTURES / "architectures/gpt2")
    return ["generate", "--model", model, "--prompt=a", "--max-new-tokens=2", *(f"--stop={s}" for s in stops)]


LIMITS = [
    Limit("text: bytes of a line", 16 * MIB, "16 MiB", lambda n: table("a.txt", words(n) + "\n")),
    Limit(
        "CSV: bytes of a record", 16 * MIB, "16 MiB", lambda n: table("a.csv", f"text,n\n{words(n - 2)},1\n")
    ),
    Limit(
        "JSON: bytes of a record",
        16 * MIB,
        "16 MiB",
        lambda n: table("a.jsonl", f'{{"text":"{words(n - 11)}"}}\n'),
    ),
    Limit(
        "CSV: columns",
        16384,
        "16384",
        lambda n: table(
            "a.csv", ",".join(["text", *(f"c{i}" for i in range(1, n))]) + "\na" + ",1" * (n - 1) + "\n"
        ),
    ),
    Limit(
        "JSON: nesting", 128, "128", lambda n: table("a.jsonl", f'{{"text": "a", "b": {"[" * n}{"]" * n}}}\n')
    ),
    Limit("CoNLL: words of a sentence", 1 << 20, "1048576", lambda n: table("a.conll", "a O\n" * n)),
    Limit("train: bytes of a label", 1024, "1024", lambda n: train("a" * n)),
    Limit("train: LoRA rank", 1024, "1024", lambda n: train("a", f"--lora-rank={n}")),
    Limit("tokenizer: tokens", 4_000_000, "4000000", lambda n: vocabulary([f"t{i}" for i in range(n - 5)])),
    Limit("tokenizer: bytes of a token", 1024, "1024", lambda n: vocabulary(["a" * n])),
    Limit(
        "tokenizer: normalizer steps",
        32,
        "32",
        lambda n: tokenizer({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Lowercase"}] * n}}),
    ),
    Limit(
        "tokenizer: pre-tokenizer steps",
        8,
        "8",
        lambda n: tokenizer({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [split_by("a")] * n}}),
    ),
    Limit(
        "tokenizer: bytes of a pattern",
        4096,
        "4096",
        lambda n: tokenizer({"pre_tokenizer": split_by("a" * n)}),
    ),
    Limit("model: bytes of a JSON file", 256 * MIB, "256 MiB", padded_config),
    Limit("model: nesting of a JSON file", 2048, "depth", nested_config),
    Limit("model: layers", 256, "256", lambda n: fresh_model({"n_layer": n})),
    Limit("model: width", 1 << 17, "131072", lambda n: fresh_model({"n_inner": n})),
    Limit("model: positions", 1 << 24, "16777216", lambda n: fresh_model({"n_positions": n, "n_embd": 1})),
    Limit(
        "safetensors: bytes of a header",
        10**8,
        "100000000",
        lambda n: safetensors("a.safetensors", header_size=n),
    ),
    Limit("safetensors: axes", 8, "limit is 8", lambda n: safetensors("a.safetensors", rank=n)),
    Limit("safetensors: shards", 512, "512", shards),
    Limit("npy: bytes of a header", MIB, "1048576", lambda n: npy(header_size=n)),
    Limit("npy: axes", 64, "shape", lambda n: npy(axes=n)),
    Limit("image: side", 65500, "65500", lambda n: png(n, 1)),
    Limit("image: rows of 16,000 pixels", 8000, "128", lambda n: png(16000, n)),
    Limit("image: bytes", 512 * MIB, "512 MiB", lambda n: png(1, 1, n)),
    Limit("generate: stop strings", 256, "256", lambda n: generate([f"s{i}" for i in range(n)])),
    Limit("generate: bytes of a stop string", 1024, "1024", lambda n: generate(["s" * n])),
]


def run_capped(arguments: Arguments, address_space: int) -> subprocess.CompletedProcess[str]:
    command = [
        "prlimit",
        f"--as={address_space}",
        f"--cpu={CPU_SECONDS}",
        str(ROOT / "build/lockstep"),
        *arguments,
    ]
    return subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)


def long_string_runs_out_of_memory_cleanly() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        model = changed("stored/base", "config.json", {"note": "a" * 4 * MIB})
        statuses = {run_capped(["info", "--model", model], cap * MIB).returncode for cap in range(16, 48, 2)}
        os.chdir(ROOT)
    print(f"a string of 4 MiB, in 16 to 46 MiB of address space: statuses {sorted(statuses)}")
    return statuses == {0, TROUBLE}


def attempt(limit: Limit, size: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        arguments = limit.prepare(size)
        if arguments[0] not in ("diff", "info", "tokenize"):
            arguments.append("--threads=2")  # each reserves address space
        done = run_capped(arguments, ADDRESS_SPACE)
        os.chdir(ROOT)
    refused = done.returncode == BAD_INPUT and limit.refusal in done.stderr.replace(folder, "")
    good = refused if size > limit.most else done.returncode == 0
    if not good:
        print(f"FAILED at {size}, with status {done.returncode}: {done.stderr[-400:]}")
    return good


def main() -> int:
    failures = 0 if long_string_runs_out_of_memory_cleanly() else 1
    for limit in LIMITS:
        if len(sys.argv) > 1 and sys.argv[1] not in limit.name:
            continue
        seconds = []
        for size in (limit.most, limit.most + 1):
            before = os.times()
            failures += not attempt(limit, size)
            after = os.times()
            seconds.append(sum(after[2:4]) - sum(before[2:4]))
        print(
            f"{limit.name:36}{limit.most:>12,}  at it {seconds[0]:5.2f} s  past it {seconds[1]:5.2f} s",
            flush=True,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

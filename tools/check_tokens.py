"""Compares lockstep's token ids with the reference's, on real models. Exits with 1 if any differ."""

import argparse
import ctypes
import os
import random
import time
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

ROOT = Path(__file__).resolve().parent.parent
MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
]
FILES = ["config.json", "tokenizer*.json", "vocab.txt", "special_tokens_map.json", "added_tokens.json"]
CODES = [code for code in range(0x110000) if not 0xD800 <= code < 0xE000]

# Texts that other tokenizers have got wrong, and their kin.
HARD_CASES = [
    "",
    "Kantō lǜshi Müller",
    "note\nbook note\r\nbook note\tbook note\x0bbook note\x85book note\u2028book",
    "5 $ + 3 ° © 😀 👩\u200d👩\u200d👧",
    "a[SEP]b [SEP] [sep] [SEP [[MASK]] <s> </s>",
    "İstanbul ΟΔΟΣ ǅ ẞ ﬁ Ａ ½",
    "a\x00b a\ufffdb a\u200bb a\xadb \ufeffa a\xa0b",
    "中文abc日本語のテキスト한국어 \U0002b820\U0002b920\uf900",
    "e\x00\u0301 a\u0301\u0323\u0302 a\u0305\u0301 \uac00\u11a7 \uac00\u11a8 \U00011935\U00011930 \u0958",
    "a" * 100 + " " + "a" * 101 + " " + "я" * 100 + " " + "я" * 101,
    "A" * 43_000,
]


class Text(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


class Lockstep:
    """A tokenizer of the shared library."""

    def __init__(self, library: ctypes.CDLL, folder: Path) -> None:
        self.library = library
        self.library.ls_last_error.restype = ctypes.c_char_p
        self.handle = ctypes.c_void_p()
        self.check(self.library.ls_tokenizer_load(ctypes.byref(self.handle), os.fsencode(folder)))

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.library.ls_last_error().decode(errors="replace"))

    def encode(self, text: str) -> list[int]:
        data = text.encode()
        count = ctypes.c_size_t(len(data) + 2)
        while True:
            ids = (ctypes.c_int32 * count.value)()
            arguments = Text(data, len(data)), ids, ctypes.c_size_t(len(ids)), ctypes.byref(count)
            self.check(self.library.ls_tokenizer_encode(self.handle, *arguments))
            if count.value <= len(ids):
                return memoryview(ids).cast("B").cast("i")[: count.value].tolist()


def load_reference(folder: Path) -> Any:
    """The `tokenizers` object that transformers builds for a folder, without padding or truncation."""
    reference = AutoTokenizer.from_pretrained(folder).backend_tokenizer
    reference.no_padding()
    reference.no_truncation()
    return reference


def random_texts(seed: int, count: int, words: list[str]) -> Iterator[str]:
    """Mixes `words` with the kinds of character that some stage treats specially."""
    rng = random.Random(seed)
    chars = [chr(code) for code in CODES if code < 0x20000 and unicodedata.category(chr(code)) != "Cn"]
    pools = [
        words,
        words,
        list("  \t\n\r\x00\x0b\x85\xa0\u200b\u3000\ufffd"),
        [chr(code) for code in range(0x250)],
        [char for char in chars if unicodedata.combining(char)],
        [unicodedata.normalize("NFD", char) for char in chars if unicodedata.decomposition(char)],
        [char for char in chars if unicodedata.decomposition(char)],
        [chr(code) for code in (*range(0x1100, 0x1200), *range(0xAC00, 0xAC40), *range(0x3131, 0x3164))],
        chars,
        [chr(code) for code in rng.sample(CODES, 5000)],
    ]
    for index in range(count):
        chosen = rng.sample(pools, rng.randint(1, len(pools)))
        length = rng.randint(1, 2000 if index % 50 == 49 else 24)
        yield "".join(rng.choice(rng.choice(chosen)) for _ in range(length))


def every_code_point() -> Iterator[str]:
    """Each one alone and inside a word, which tells a dropped character from a space or an unknown one."""
    for start in range(0, len(CODES), 64):
        yield " ".join(f"{chr(code)} a{chr(code)}b" for code in CODES[start : start + 64])


def compare(name: str, texts: list[str], ours: Lockstep, reference: Any) -> bool:
    differing = tokens = 0
    our_seconds = reference_seconds = 0.0
    for start in range(0, len(texts), 256):
        batch = texts[start : start + 256]
        began = time.process_time()
        wanted = [encoding.ids for encoding in reference.encode_batch_fast(batch)]
        middle = time.process_time()
        got = [ours.encode(text) for text in batch]
        our_seconds += time.process_time() - middle
        reference_seconds += middle - began
        tokens += sum(map(len, wanted))
        for text, our_ids, ids in zip(batch, got, wanted, strict=True):
            differing += our_ids != ids
            if our_ids != ids and differing <= 3:
                print(f"  {text[:200]!a}\n    lockstep   {our_ids[:40]}\n    tokenizers {ids[:40]}")
    print(
        f"  {name:12} {len(texts):6} texts {tokens:8} tokens {differing:4} differ"
        f"   lockstep {our_seconds:6.3f} s   tokenizers {reference_seconds:6.3f} s"
    )
    return differing == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="folders or hub names")
    parser.add_argument("--library", type=Path, default=ROOT / "build/liblockstep.so")
    parser.add_argument(
        "--texts", type=Path, help="a folder of .txt and .xml files, compared by line and whole"
    )
    parser.add_argument("--random", type=int, default=20_000, help="how many random texts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sweep", action="store_true", help="also try every code point")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    sets = {"hard cases": HARD_CASES}
    if arguments.texts:
        paths = sorted(path for path in arguments.texts.rglob("*") if path.suffix in (".txt", ".xml"))
        sets["files"] = [path.read_bytes().decode() for path in paths]
        if not sets["files"]:
            parser.error(f"{arguments.texts} holds no .txt or .xml file")
        sets["lines"] = [line for text in sets["files"] for line in text.split("\n")]
    if arguments.sweep:
        sets["code points"] = list(every_code_point())

    library = ctypes.CDLL(str(arguments.library))
    equal = True
    for model in arguments.models:
        print(model)
        folder = Path(model if os.path.isdir(model) else snapshot_download(model, allow_patterns=FILES))
        began = time.process_time()
        ours = Lockstep(library, folder)
        print(f"  loaded in {1000 * (time.process_time() - began):.1f} ms")
        reference = load_reference(folder)
        added = [token.content for _, token in sorted(reference.get_added_tokens_decoder().items())]
        words = sorted(reference.get_vocab()) + added * (reference.get_vocab_size() // 50)
        sets["random"] = list(random_texts(arguments.seed, arguments.random, words))
        for name, texts in sets.items():
            equal &= compare(name, texts, ours, reference)
    raise SystemExit(0 if equal else 1)


if __name__ == "__main__":
    main()

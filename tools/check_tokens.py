"""Compares ids, offsets and decoded text with the reference's, on real models. Exits with 1 if any differ."""

import argparse
import ctypes
import functools
import itertools
import os
import random
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

ROOT = Path(__file__).resolve().parent.parent
MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "albert/albert-base-v2",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "google-t5/t5-small",
]
FILES = [
    "config.json",
    "tokenizer*.json",
    "vocab.*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
]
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
    "I'm don't WE'LL 'sir' ''a'' ``b`` it'\u017f 1234567 x2 \u0663\xbd",
    "  two   three \n\n four\t\u3000 \xa0\u180e x  ",
    "\x01\x02lag \u2581a\u2581\u2581b \u0120 a <mask> b<mask>  <unk><unk> <|endoftext|> <extra_id_0>",
    "\xaa\u0301 \u2122\u0301 \xa9\u200d\u2122\u0301 \u0600\xb2\u0301 \u0915\u094d\u0958\u0301"
    " \r\n \uff76\uff9e",
    "a\U00011f04b \U0001e5d0\U00010d40 1\ua7cb \U000323b0 \U00011de0",
]


class Text(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("max_length", ctypes.c_size_t),
        ("no_special_tokens", ctypes.c_bool),
        ("add_prefix_space", ctypes.c_bool),
    )


class Tokens(NamedTuple):
    ids: list[int]
    type_ids: list[int]
    text_indices: list[int]
    word_indices: list[int]
    char_offsets: list[int]  # each token's start, then its end


class Input(NamedTuple):
    kind: str  # "text", "pair" or "words"
    texts: list[str]
    max_length: int = 0


def text_of(text: str) -> Text:
    data = text.encode()
    return Text(data, len(data))


class Lockstep:
    """A tokenizer of the shared library."""

    def __init__(self, library: ctypes.CDLL, folder: Path) -> None:
        self.library = library
        library.ls_last_error.restype = ctypes.c_char_p
        library.ls_encoding_length.restype = ctypes.c_size_t
        for name in Tokens._fields:
            item = ctypes.c_size_t if name == "char_offsets" else ctypes.c_int32
            getattr(library, f"ls_encoding_{name}").restype = ctypes.POINTER(item)
        self.handle = ctypes.c_void_p()
        self.check(self.library.ls_tokenizer_load(ctypes.byref(self.handle), os.fsencode(folder)))

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.library.ls_last_error().decode(errors="replace"))

    def encode(self, text: str) -> list[int]:
        given = text_of(text)
        count = ctypes.c_size_t(given.size + 3)
        while True:
            ids = (ctypes.c_int32 * count.value)()
            arguments = given, ids, ctypes.c_size_t(len(ids)), ctypes.byref(count)
            self.check(self.library.ls_tokenizer_encode(self.handle, *arguments))
            if count.value <= len(ids):
                return memoryview(ids).cast("B").cast("i")[: count.value].tolist()

    def tokens(self, given: Input) -> Tokens:
        encoding = ctypes.c_void_p()
        options = Options(ctypes.sizeof(Options), given.max_length)
        self.check(
            self.library.ls_encoding_create(ctypes.byref(encoding), self.handle, ctypes.byref(options))
        )
        texts = [text_of(text) for text in given.texts]
        words = (Text * len(texts))(*texts), ctypes.c_size_t(len(texts))
        arguments = words if given.kind == "words" else texts
        self.check(getattr(self.library, f"ls_encoding_set_{given.kind}")(encoding, *arguments))
        length = self.library.ls_encoding_length(encoding)
        columns = [getattr(self.library, f"ls_encoding_{name}")(encoding) for name in Tokens._fields]
        tokens = Tokens._make([*(column[:length] for column in columns[:-1]), columns[-1][: 2 * length]])
        self.library.ls_encoding_free(encoding)
        return tokens

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        given = (ctypes.c_int32 * len(ids))(*ids), ctypes.c_size_t(len(ids)), skip_special_tokens
        size = ctypes.c_size_t(8 * len(ids))
        while True:
            text = ctypes.create_string_buffer(size.value)
            room = text, ctypes.c_size_t(len(text)), ctypes.byref(size)
            self.check(self.library.ls_tokenizer_decode(self.handle, *given, *room))
            if size.value <= len(text):
                return text.raw[: size.value].decode()


def find_folder(model: str) -> Path:
    return Path(model if os.path.isdir(model) else snapshot_download(model, allow_patterns=FILES))


class Reference:
    """The `tokenizers` object that transformers builds for a folder, without padding or truncation."""

    def __init__(self, folder: Path) -> None:
        tokenizer = AutoTokenizer.from_pretrained(folder)
        self.side = tokenizer.truncation_side
        self.backend = tokenizer.backend_tokenizer
        self.backend.no_padding()
        self.backend.no_truncation()

    def tokens(self, given: Input) -> Tokens:
        if given.max_length:
            self.backend.enable_truncation(given.max_length, direction=self.side)
        if given.kind == "words":
            encoding = self.backend.encode(given.texts, is_pretokenized=True)
        else:
            encoding = self.backend.encode(*given.texts)
        self.backend.no_truncation()
        return Tokens(
            encoding.ids,
            encoding.type_ids,
            [-1 if index is None else index for index in encoding.sequence_ids],
            [-1 if index is None else index for index in encoding.word_ids],
            list(itertools.chain.from_iterable(encoding.offsets)),
        )

    def words(self) -> list[str]:
        """The text of every token, with the added ones many times over."""
        added = [token.content for _, token in sorted(self.backend.get_added_tokens_decoder().items())]
        size = self.backend.get_vocab_size()
        spelled = self.backend.decode_batch([[0, index] for index in range(0, size, 1 + size // 20_000)])
        words: list[str] = sorted({*spelled, *self.backend.get_vocab()} - {""})
        repeats: int = 1 + size // (20 * len(added) + 1)
        return words + added * repeats


@functools.cache
def special_characters() -> list[list[str]]:
    """The kinds of character that some stage treats specially."""
    chars = [chr(code) for code in CODES if code < 0x20000 and unicodedata.category(chr(code)) != "Cn"]
    return [
        list("   '`aAsStTlLdD019.\n"),
        list("\u200d\u0301\xa9\u2122\xaa\u0600\u0915\u094d\u0958\u093e\u0e33\u2581\U0001f1e6\ufe0f\x01"),
        list("  \t\n\r\x00\x0b\x85\xa0\u200b\u3000\ufffd"),
        [chr(code) for code in range(0x250)],
        [char for char in chars if unicodedata.combining(char)],
        [unicodedata.normalize("NFD", char) for char in chars if unicodedata.decomposition(char)],
        [char for char in chars if unicodedata.decomposition(char)],
        [chr(code) for code in (*range(0x1100, 0x1200), *range(0xAC00, 0xAC40), *range(0x3131, 0x3164))],
        chars,
    ]


def random_texts(seed: int, count: int, words: list[str]) -> Iterator[str]:
    """Mixes `words` with special characters and with any others."""
    rng = random.Random(seed)
    pools = [
        words,
        words,
        *special_characters(),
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


def inputs_of(texts: list[str], seed: int) -> Iterator[Input]:
    """Every text whole, and the short ones also as pairs, as words, and cut."""
    rng = random.Random(seed)
    short = [text for text in texts if len(text) < 200]
    yield from (Input("text", [text]) for text in texts)
    for first, second in zip(short[::2], short[1::2], strict=False):
        max_length = rng.choice([0, rng.randint(8, 48)])
        yield Input("pair", [first, second], max_length)
        yield rng.choice(
            [Input("text", [first], max_length), Input("words", [*first.split(" "), second], max_length)]
        )


def answers(
    texts: list[str], ours: Lockstep, reference: Reference, seed: int
) -> Iterator[tuple[str, Any, Any, Any]]:
    """What is compared, the input, lockstep's answer and the reference's."""
    rng = random.Random(seed)
    for given in inputs_of(texts, seed):
        wanted = reference.tokens(given)
        for name, got, column in zip(Tokens._fields, ours.tokens(given), wanted, strict=True):
            yield name, given, got, column
        if given.kind == "text" and not given.max_length:
            yield "ids alone", given, ours.encode(given.texts[0]), wanted.ids
        # Shuffled tokens make broken characters.
        ids = wanted.ids if given.kind == "text" else rng.sample(wanted.ids, len(wanted.ids))
        skips = rng.random() < 0.5
        yield "decoded", ids, ours.decode(ids, skips), reference.backend.decode(ids, skips)


def report(name: str, results: Iterable[tuple[str, Any, Any, Any]]) -> bool:
    compared = differing = 0
    for what, given, got, wanted in results:
        compared += 1
        differing += got != wanted
        if got != wanted and differing <= 3:
            at = next((i for i, (a, b) in enumerate(zip(got, wanted, strict=False)) if a != b), 0)
            print(f"  {what} of {given!a:.300}, from {at}")
            print(f"    lockstep   {got[at : at + 20]!a}\n    tokenizers {wanted[at : at + 20]!a}")
    print(f"  {name:12} {compared:7} comparisons {differing:5} differ", flush=True)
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
        folder = find_folder(model)
        ours, reference = Lockstep(library, folder), Reference(folder)
        sets["random"] = list(random_texts(arguments.seed, arguments.random, reference.words()))
        for name, texts in sets.items():
            equal &= report(name, answers(texts, ours, reference, arguments.seed))
    raise SystemExit(0 if equal else 1)


if __name__ == "__main__":
    main()

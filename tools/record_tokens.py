"""Writes tests/fixtures/tokenizers: small tokenizers, and what the reference gives with them."""

import base64
import json
import random
import shutil
import string
import struct
import zlib
from pathlib import Path
from typing import Any

from check_tokens import CODES, HARD_CASES, Input, Reference, inputs_of, random_texts
from record_unicode import charsmap
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

OUTPUT = Path(__file__).resolve().parent.parent / "tests/fixtures/tokenizers"
Json = dict[str, Any]

CUT_LENGTH = 6
LONG_RUNS = [("A", 43_000), (" ", 43_000), ("\u0301\u0323", 5_000)]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
MARKERS = ["<s>", "<pad>", "</s>", "<unk>"]
LETTERS = [*string.ascii_lowercase, *"AKMNSEP125üōяοδσς\u1112\u1161\u11ab한\u0307\u0308"]
WORDS = ["kanto", "Kant", "lu", "muller", "müller", "Müller", "note", "book", "notebook", "new", "york", "un"]
ENDINGS = ["shi", "book", "aff", "able", "affable", "aaaa", "文"]
SYMBOLS = list('.,[]<>/#$+"\\°©😀中文')
ADDED_TEXTS = [
    "unaffable unaffables Unaffable, notebooks",
    "New York new  york NEW\tYORK new york city new yorker",
    "cat cats scat _cat cat_ (cat) catя CAT",
    "a <left> b  <right>\u3000 c <both>  <both> <left><right>",
    "abc abcd ab abab bcd a\u2003 \u2003b <right> \u2003",
    "Café cafe\u0301 CAFE 中文 中",
    "<extra>[E1] [e1] <new> <NEW> <s>a</s> <image>",
]


def vocabulary(prefix: str = "##") -> list[str]:
    return SPECIAL + LETTERS + WORDS + SYMBOLS + [prefix + piece for piece in LETTERS + ENDINGS]


def token(content: str, **flags: bool) -> Json:
    unset = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"content": content, **unset, **flags}


def bert_normalizer(**options: bool) -> Json:
    defaults = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    return {"type": "BertNormalizer", **defaults, **options}


def sequence(*types: str) -> Json:
    return {"type": "Sequence", "normalizers": [{"type": name} for name in types]}


def template(*pieces: str) -> Json:
    """A piece is "A" for the text, or the special tokens that it stands for, with spaces between."""
    single = [{"Sequence" if name == "A" else "SpecialToken": {"id": name, "type_id": 0}} for name in pieces]
    special = {
        name: {"id": name, "ids": [SPECIAL.index(part) for part in name.split()], "tokens": name.split()}
        for name in pieces
        if name != "A"
    }
    pair = [*single, {"Sequence": {"id": "B", "type_id": 1}}]
    return {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special}


def tokenizer_json(
    added: tuple[Json, ...] = (), prefix: str = "##", longest: int = 100, **stages: Any
) -> Json:
    ids = {content: index for index, content in enumerate(vocabulary(prefix))}
    listed = [{"id": ids[content], **token(content, special=True)} for content in SPECIAL]
    listed += [{"id": ids.get(item["content"], len(ids) + index), **item} for index, item in enumerate(added)]
    model = {"unk_token": "[UNK]", "continuing_subword_prefix": prefix, "max_input_chars_per_word": longest}
    return {
        "added_tokens": listed,
        "normalizer": bert_normalizer(),
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": template("[CLS]", "A", "[SEP]"),
        **stages,
        "model": {"type": "WordPiece", **model, "vocab": ids},
    }


def as_written(file: Json, **config: Any) -> Json:
    """A folder whose class takes tokenizer.json at its word."""
    return {
        "tokenizer.json": file,
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", **config},
    }


def folders() -> dict[str, Json]:
    added = (
        token("New York", normalized=True),
        token("new york city", normalized=True, lstrip=True, rstrip=True),
        token("cat", normalized=True, single_word=True),
        token("CAT", single_word=True),
        token("<left>", lstrip=True, special=True),
        token("<right>", rstrip=True, special=True),
        token("<both>", lstrip=True, rstrip=True),
        token(" b", normalized=True),
        token(" c", normalized=True),
        token("ab"),
        token("abcd"),
        token("bc"),
        token("Café", normalized=True),
        token("中文", normalized=True),
        token("book"),
        token("\u2003", lstrip=True, rstrip=True),
    )
    lines = "\n".join(vocabulary()) + "\n"
    size = len(vocabulary())
    return {
        "uncased": as_written(
            tokenizer_json(truncation={"max_length": 4, "strategy": "LongestFirst", "stride": 0})
        ),
        "added-tokens": as_written(tokenizer_json(added)),
        "composed": as_written(
            tokenizer_json(
                prefix="xx",
                longest=8,
                normalizer=sequence("NFKC", "Lowercase"),
                post_processor={"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
            ),
            truncation_side="left",
        ),
        "bare": as_written(
            tokenizer_json(added, prefix="", normalizer=None, post_processor=template("A", "[SEP] [CLS]")),
            split_special_tokens=True,
            additional_special_tokens=["<extra>"],
        ),
        "config-overrides": {
            "tokenizer.json": tokenizer_json(added, longest=3, post_processor=template("A")),
            "tokenizer_config.json": {
                "tokenizer_class": "BertTokenizerFast",
                "do_lower_case": False,
                "tokenize_chinese_chars": False,
                "added_tokens_decoder": {
                    str(size + 10): token("<new>", normalized=True),
                    str(size): token("[E1]", special=True),
                },
                "extra_special_tokens": {"image_token": "<image>"},
            },
        },
        "class-from-model": {
            "tokenizer.json": tokenizer_json(added[:3], normalizer=bert_normalizer(lowercase=False)),
            "config.json": {"model_type": "distilbert"},
        },
        "vocab-crlf": {
            "vocab.txt": (lines + "\nbook \nyork").replace("\n", "\r\n"),
            "config.json": {"model_type": "bert"},
            "tokenizer_config.json": {"strip_accents": False, "max_len": 40},
        },
        "vocab-added": {
            "vocab.txt": lines,
            "tokenizer_config.json": {
                "tokenizer_class": "BertTokenizer",
                "cls_token": "[MASK]",
                "sep_token": {"__type": "AddedToken", "content": "</s>", "lstrip": True},
                "model_max_length": 10**30,
            },
            "special_tokens_map.json": {
                "cls_token": {"content": "<s>", "single_word": True},
                "additional_special_tokens": ["<extra>", "[E1]"],
            },
            "added_tokens.json": {"[E1]": size + 1, "<new>": size, "<s>": size + 2},
        },
    }


def byte_pairs(missing: str = "") -> Json:
    """A byte-level model trained on the texts above, without the `missing` characters."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = [char for char in pre_tokenizers.ByteLevel.alphabet() if char not in missing]
    trainer = trainers.BpeTrainer(
        vocab_size=330, special_tokens=MARKERS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([*ADDED_TEXTS, *HARD_CASES[1:5], "AAAA|" * 9, "     |" * 9], trainer)
    model: Json = json.loads(tokenizer.to_str())["model"]
    return model


def unigrams(first: list[str]) -> Json:
    """Scores are floats written as doubles, as SentencePiece's are."""
    rng = random.Random(0)
    words = ["▁" + word for word in " ".join([*ADDED_TEXTS[:3], *WORDS]).split()]
    parts = {word[start : start + size] for word in words for start in (0, 2) for size in (2, 5)}
    pieces = sorted({"▁", '"', "AA", "AAA", "TM", "中文", *LETTERS, *parts} - {""})
    scores = [struct.unpack("f", struct.pack("f", rng.uniform(-14, -9)))[0] for _ in pieces]
    return {
        "type": "Unigram",
        "unk_id": first.index("<unk>"),
        "vocab": [*([name, 0.0] for name in first), *zip(pieces, scores, strict=True)],
    }


def described(model: Json, *added: Json, **stages: Any) -> Json:
    listed = [{"id": 1000 + index, **item} for index, item in enumerate(added)]
    return {"added_tokens": listed, **stages, "model": model}


def of_type(model_type: str, file: Json, **config: Any) -> Json:
    return {
        "tokenizer.json": file,
        "config.json": {"model_type": model_type},
        "tokenizer_config.json": config,
    }


def byte_level(**options: bool) -> Json:
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, **options}


def split(pattern: Json, behavior: str, invert: bool = False) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def chain(*steps: Json) -> Json:
    return {"type": "Sequence", "pretokenizers": steps}


def byte_level_folders() -> dict[str, Json]:
    pairs = byte_pairs()
    lines = [" ".join(merge) for merge in pairs["merges"]]
    added = (
        token("<mask>", special=True, lstrip=True),
        token("   ", normalized=True),
        token("<right>", rstrip=True),
    )
    two_files = {"vocab.json": pairs["vocab"], "merges.txt": "\n".join(["#version: 0.2", *lines, ""])}
    roberta = {
        "type": "RobertaProcessing",
        "cls": ["<s>", 0],
        "sep": ["</s>", 2],
        "trim_offsets": True,
        "add_prefix_space": True,
    }
    return {
        "roberta": of_type("roberta", described({**pairs, "merges": lines}, *added)),
        "gpt2-merges": {
            **two_files,
            "config.json": {"model_type": "gpt2"},
            "tokenizer_config.json": {"add_bos_token": True, "add_prefix_space": True},
        },
        "qwen": of_type("qwen3", described(pairs, post_processor=byte_level(trim_offsets=False))),
        "bytes": as_written(
            described(
                byte_pairs(missing="ā\u0122"),
                *added,
                normalizer={"type": "NFC"},
                pre_tokenizer=chain(
                    {"type": "Digits", "individual_digits": True}, byte_level(add_prefix_space=True)
                ),
                post_processor=roberta,
                decoder=byte_level(),
            ),
            truncation_side="left",
        ),
        "splits": as_written(
            described(
                {
                    **pairs,
                    "unk_token": "<unk>",
                    "fuse_unk": True,
                    "ignore_merges": True,
                    "merges": lines[:30],
                },
                pre_tokenizer=chain(
                    split({"Regex": r"\S+"}, "Removed", invert=True),
                    split({"String": "."}, "MergedWithPrevious"),
                    split({"Regex": r"\p{Lu}|\p{Mn}"}, "MergedWithNext"),
                    split({"Regex": r"[\p{P}\p{S}]"}, "Contiguous"),
                    {"type": "Digits", "individual_digits": False},
                ),
                post_processor={"type": "Sequence", "processors": [byte_level(), template("[CLS]", "A")]},
            )
        ),
    }


def sentencepiece_folders() -> dict[str, Json]:
    replacements = {
        "\x01": "",
        "\x02": "",
        "\n": " ",
        "\xa0": " ",
        "\u2122": "TM",
        "\xaa": "a",
        "\xa9": "(c)",
        "\xb2": "2",
        "e\u0301": "\xe9",
        "\u0958": "\u0915\u093c",
    }
    precompiled = {
        "type": "Precompiled",
        "precompiled_charsmap": base64.b64encode(charsmap(replacements)).decode(),
    }
    old = {"type": "Metaspace", "replacement": "▁", "str_rep": "▁", "add_prefix_space": True}
    new = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    tidy = [
        {"type": "Strip", "strip_left": True, "strip_right": True},
        {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " _ "},
        {"type": "NFKC"},
    ]
    model, mask = unigrams(MARKERS), token("<mask>", special=True, lstrip=True)
    return {
        "albert": of_type(
            "albert", described(unigrams(["<pad>", "<unk>", "[CLS]", "[SEP]"]), normalizer=precompiled)
        ),
        "xlm-roberta": of_type("xlm-roberta", described(model, mask, normalizer=precompiled)),
        "t5": of_type("t5", described(unigrams(["<pad>", "</s>", "<unk>"])), extra_ids=0),
        "metaspace-old": as_written(
            described(model, mask, normalizer=precompiled, pre_tokenizer=old, decoder=old)
        ),
        "metaspace-new": as_written(
            described(
                model,
                mask,
                normalizer={"type": "Sequence", "normalizers": tidy},
                pre_tokenizer=new,
                decoder=new,
            )
        ),
    }


def llama_folders() -> dict[str, Json]:
    """Byte-pair encoding as SentencePiece does it, where a character without a token is spelled in bytes."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special = [*MARKERS, *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=340, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator([*ADDED_TEXTS[:3], "AAAA " * 9], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    opened = {
        "type": "TemplateProcessing",
        "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
    }
    pieces = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    pair = [*pieces, {"Sequence": {"id": "B", "type_id": 1}}]
    file = described(model, post_processor={**opened, "single": pieces, "pair": pair})
    return {
        "llama": of_type("llama", file, tokenizer_class="LlamaTokenizer"),
        "llama-legacy": of_type("llama", file, tokenizer_class="LlamaTokenizerFast", legacy=True),
    }


def dumps(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def write_rows(path: Path, rows: list[Any]) -> None:
    """Escapes everything but ASCII, since the rows hold invisible and right-to-left characters."""
    path.write_text("[\n" + ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) + "\n]\n")


def write_folder(folder: Path, files: Json) -> None:
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes((content if isinstance(content, str) else dumps(content) + "\n").encode())


def record_ids(folder: Path, texts: list[str]) -> None:
    reference = Reference(folder).backend
    expected = {
        "id_limit": max(reference.get_vocab().values()) + 1,
        "ids": [reference.encode(text).ids for text in texts],
        "cut_length": CUT_LENGTH,
        "cut_ids": AutoTokenizer.from_pretrained(folder)(
            texts, truncation=True, max_length=CUT_LENGTH
        ).input_ids,
    }
    (folder / "expected.json").write_text(dumps(expected) + "\n")


def checksum(reference: Reference, given: Input) -> int:
    """A CRC-32 of each token's numbers, then of the decoded text with special tokens and without."""
    tokens = reference.tokens(given)
    rows = zip(*tokens[:-1], tokens.char_offsets[::2], tokens.char_offsets[1::2], strict=True)
    numbers = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    decoded = reference.backend.decode(tokens.ids, False) + reference.backend.decode(tokens.ids[::-1], True)
    return zlib.crc32((numbers + decoded).encode())


def record_encodings(names: list[str], texts: list[str]) -> None:
    """inputs.json gives words in full, and other texts by their place in texts.json."""
    inputs = [*inputs_of(texts, seed=1)]
    rows = [
        [kind, given if kind == "words" else [texts.index(text) for text in given], length]
        for kind, given, length in inputs
    ]
    write_rows(OUTPUT / "inputs.json", rows)
    for name in names:
        reference = Reference(OUTPUT / name)
        recorded: Json = {"checksums": [checksum(reference, given) for given in inputs]}
        long_ids = [reference.backend.encode("a" + unit * times + "b").ids for unit, times in LONG_RUNS]
        recorded["long_runs"] = [
            zlib.crc32("".join(f"{index}\n" for index in ids).encode()) for ids in long_ids
        ]
        (OUTPUT / name / "encodings.json").write_text(dumps(recorded) + "\n")


def record_normalizer(description: Json, texts: list[str]) -> Json:
    """CRC-32s of the normal form of every code point in turn, and of every text in turn."""
    normalize = Tokenizer.from_str(dumps(tokenizer_json(normalizer=description))).normalizer.normalize_str
    return {
        "normalizer": description,
        "code_points": zlib.crc32("".join(normalize(chr(code)) + "|" for code in CODES).encode()),
        "texts": zlib.crc32("".join(normalize(text) + "|" for text in texts).encode()),
    }


def main() -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir(parents=True)
    words = vocabulary() + " ".join(ADDED_TEXTS).split()
    texts = [text for text in HARD_CASES if len(text) < 1000] + ADDED_TEXTS
    texts += [text[:40] for text in random_texts(1, 80, words)]
    write_rows(OUTPUT / "texts.json", texts)
    mpnet = {"vocab.txt": "\n".join([*MARKERS, *vocabulary(), "Ġ"]), "config.json": {"model_type": "mpnet"}}
    every = {
        **folders(),
        "mpnet": mpnet,
        **byte_level_folders(),
        **sentencepiece_folders(),
        **llama_folders(),
    }
    for name, files in every.items():
        write_folder(OUTPUT / name, files)
    for name in folders():
        record_ids(OUTPUT / name, texts)
    record_encodings([*every], texts)
    normalizers = [
        bert_normalizer(),
        bert_normalizer(clean_text=False, strip_accents=False),
        sequence("NFD", "StripAccents"),
        *({"type": form} for form in ("NFC", "NFD", "NFKC", "NFKD")),
    ]
    write_rows(OUTPUT / "normalizers.json", [record_normalizer(item, texts) for item in normalizers])


if __name__ == "__main__":
    main()

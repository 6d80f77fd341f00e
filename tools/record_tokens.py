"""Writes tests/fixtures/tokenizers: small tokenizers, and the ids that the reference gives with them."""

import json
import shutil
import string
import zlib
from pathlib import Path
from typing import Any

from check_tokens import CODES, HARD_CASES, load_reference, random_texts
from tokenizers import Tokenizer
from transformers import AutoTokenizer

OUTPUT = Path(__file__).resolve().parent.parent / "tests/fixtures/tokenizers"
Json = dict[str, Any]

CUT_LENGTH = 6
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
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


def dumps(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def write_rows(path: Path, rows: list[Any]) -> None:
    """Escapes everything but ASCII, since the rows hold invisible and right-to-left characters."""
    path.write_text("[\n" + ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows) + "\n]\n")


def record_folder(folder: Path, files: Json, texts: list[str]) -> None:
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes((content if isinstance(content, str) else dumps(content) + "\n").encode())
    reference = load_reference(folder)
    expected = {
        "id_limit": max(reference.get_vocab().values()) + 1,
        "ids": [reference.encode(text).ids for text in texts],
        "cut_length": CUT_LENGTH,
        "cut_ids": AutoTokenizer.from_pretrained(folder)(
            texts, truncation=True, max_length=CUT_LENGTH
        ).input_ids,
    }
    (folder / "expected.json").write_text(dumps(expected) + "\n")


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
    for name, files in folders().items():
        record_folder(OUTPUT / name, files, texts)
    normalizers = [
        bert_normalizer(),
        bert_normalizer(clean_text=False, strip_accents=False),
        sequence("NFD", "StripAccents"),
        *({"type": form} for form in ("NFC", "NFD", "NFKC", "NFKD")),
    ]
    write_rows(OUTPUT / "normalizers.json", [record_normalizer(item, texts) for item in normalizers])


if __name__ == "__main__":
    main()

"""Writes src/text/unicode_tables.h by asking `tokenizers` about every code point.

Its crates follow four different versions of Unicode, so no one copy of the standard gives its ids.
"""

from dataclasses import dataclass
from pathlib import Path

import tokenizers
from tokenizers import normalizers, pre_tokenizers

OUTPUT = Path(__file__).resolve().parent.parent / "src/text/unicode_tables.h"
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]

# As in src/text/unicode.h.
CLASS_BITS = 10
CONTROL, SPACE, PUNCTUATION, WORD, IDEOGRAPH, MARK, NONSPACING, COMBINES, DECOMPOSES, CASED = (
    1 << bit for bit in range(CLASS_BITS)
)

CLEAN = normalizers.BertNormalizer(True, False, False, False).normalize_str
PAD = normalizers.BertNormalizer(False, True, False, False).normalize_str
DROP_NONSPACING = normalizers.BertNormalizer(False, False, True, False).normalize_str
DROP_MARKS = normalizers.StripAccents().normalize_str
LOWERCASE = normalizers.Lowercase().normalize_str
NFD = normalizers.NFD().normalize_str
NFKD = normalizers.NFKD().normalize_str
SPLIT_BERT = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
SPLIT_WORDS = pre_tokenizers.Whitespace().pre_tokenize_str


@dataclass
class CaseRange:
    first: int
    last: int
    stride: int
    shift: int


def combines(char: str) -> bool:
    """Whether canonical ordering moves `char` past a mark of the lowest class or of the highest."""
    return any(NFD(text) != text for text in (char + "\u0334", "\u0345" + char))


def classes_of(char: str) -> int:
    pieces = len(SPLIT_BERT(f"a{char}a"))
    whole = NFD(char) == char
    answers = {
        CONTROL: CLEAN(char) == "",
        SPACE: pieces == 2,
        PUNCTUATION: pieces == 3,
        WORD: len(SPLIT_WORDS(f"a{char}a")) == 1,
        IDEOGRAPH: PAD(char) != char,
        MARK: DROP_MARKS(char) == "",
        NONSPACING: whole and DROP_NONSPACING(char) == "",
        COMBINES: whole and combines(char),
        DECOMPOSES: NFKD(char) != char,
    }
    return sum(bit for bit, holds in answers.items() if holds)


def case_ranges() -> list[CaseRange]:
    ranges: list[CaseRange] = []
    for char in CHARACTERS:
        lower = LOWERCASE(char)
        if lower == char:
            continue
        if len(lower) > 1 and (char, lower) != ("\u0130", "i\u0307"):
            raise SystemExit(f"U+{ord(char):04X} now lowers to several characters: teach normalizer.c")
        code, shift = ord(char), ord(lower[0]) - ord(char)
        if ranges and ranges[-1].shift == shift:
            latest = ranges[-1]
            gap = code - latest.last
            if gap == latest.stride or (gap == 2 and latest.first == latest.last):
                latest.last, latest.stride = code, gap
                continue
        ranges.append(CaseRange(code, code, 1, shift))
    return ranges


def array(declaration: str, items: list[str], per_line: int) -> str:
    rows = (", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line))
    return f"static const {declaration} = {{\n" + "".join(f"    {row},\n" for row in rows) + "};\n"


def main() -> None:
    cases = case_ranges()
    classes = {ord(char): classes_of(char) for char in CHARACTERS}
    for case in cases:
        for code in range(case.first, case.last + 1):
            classes[code] |= CASED
    starts = [code for code in classes if classes[code] != classes.get(code - 1)]
    runs = [f"0x{code << CLASS_BITS | classes[code]:08X}" for code in starts]
    case_items = [f"{{0x{case.first:X}, 0x{case.last:X}, {case.stride}, {case.shift}}}" for case in cases]
    parts = [
        f"/* Written by tools/record_unicode.py from tokenizers {tokenizers.__version__}. Do not edit. */",
        "/* clang-format off */\n",
        array("uint16_t ascii_classes[128]", [f"0x{classes[code]:03X}" for code in range(128)], 15),
        "/* The first character of each run of code points that share their classes. */",
        array("ls_char class_runs[]", runs, 8),
        array("case_range case_ranges[]", case_items, 4),
    ]
    OUTPUT.write_text("\n".join(parts))


if __name__ == "__main__":
    main()

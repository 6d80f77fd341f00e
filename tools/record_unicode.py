"""Writes src/text/unicode_tables.h and trait_tables.h by asking `tokenizers` about every code point.

Its crates follow four different versions of Unicode, so no one copy of the standard gives its ids.
"""

import struct
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

OUTPUT = Path(__file__).resolve().parent.parent / "src/text"
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]

# As in src/text/unicode.h.
CLASS_BITS = 10
CONTROL, SPACE, PUNCTUATION, WORD, IDEOGRAPH, MARK, NONSPACING, COMBINES, DECOMPOSES, CASED = (
    1 << bit for bit in range(CLASS_BITS)
)

# As in src/text/traits.h.
TRAIT_BITS = 11
LETTER, NUMBER, DIGIT, ALONE, PREPENDS, JOINS, EXTENDS, PICTURE, CONSONANT, LINKS, KEEPS_LINK = (
    1 << bit for bit in range(TRAIT_BITS)
)
OLDEST_PCRE2_UNICODE = "14.0.0"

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


def charsmap(replacements: dict[str, str]) -> bytes:
    """SentencePiece's precompiled form: a double-array trie of the keys, then the values."""
    values = b""
    starts = {}
    for key, value in replacements.items():
        starts[key.encode()] = len(values)
        values += value.encode() + b"\0"
    units = {0: 0}
    bases: set[int] = set()
    waiting = [(b"", 0)]
    for prefix, place in waiting:
        labels = sorted({(key + b"\0")[len(prefix)] for key in starts if key.startswith(prefix)})
        base = 1
        while base in bases or any(base ^ label in units for label in labels):
            base += 1
        bases.add(base)
        units[place] |= (place ^ base) << 10 | (prefix in starts) << 8
        for label in labels:
            units[base ^ label] = label or 1 << 31 | starts[prefix]
            if label:
                waiting.append((prefix + bytes([label]), base ^ label))
    array = [units.get(place, 1 << 31) for place in range((max(units) | 255) + 1)]
    return struct.pack(f"<I{len(array)}I", 4 * len(array), *array) + values


def matching(pattern: str) -> str:
    return str(normalizers.Replace(Regex(f"[^{pattern}]+"), "").normalize_str("".join(CHARACTERS)))


def splitting_as_digits() -> list[str]:
    split = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str
    return [piece for piece, _ in split("".join(f"{char}aa" for char in CHARACTERS)) if len(piece) == 1]


def grapheme_traits() -> dict[str, int]:
    """A precompiled normalizer replaces a short grapheme whole, and so shows where graphemes end."""
    keys = "a\u0301\xa9\xae\u0915"
    normalize = normalizers.Precompiled(charsmap(dict.fromkeys(keys, "x"))).normalize_str
    chars = [char for char in CHARACTERS if ord(char) >> 16 in (0, 1, 14) and char != "\n"]

    def keeping_their_end(text: str, among: list[str]) -> set[str]:
        texts = [text.format(char) for char in among]
        results = normalize("|\n".join([*texts, ""])).split("|\n")[:-1]
        return {char for char, a, b in zip(among, texts, results, strict=True) if len(a) == len(b)}

    joins = set(chars) - keeping_their_end("a{}", chars)
    marks, others = sorted(joins), [char for char in chars if char not in joins]
    holders = {
        JOINS: joins,
        ALONE: {"\n", *others} - keeping_their_end("{}\u0301\u0302", others) - set(keys),
        PREPENDS: keeping_their_end("{}a\u0302", others),
        EXTENDS: keeping_their_end("\xa9{}\u200d\xae\u0302", marks),
        PICTURE: keeping_their_end("\xa9\u200d{}", others),
        CONSONANT: keeping_their_end("{}\u094d\u0915\u0302", others),
        LINKS: keeping_their_end("\u0916{}\u0915\u0302", marks),
        KEEPS_LINK: keeping_their_end("\u0916\u094d{}\u0915\u0302", marks),
    }
    return {char: sum(bit for bit, held in holders.items() if char in held) for char in ["\n", *chars]}


def stand_ins() -> dict[int, int]:
    """For each character whose category depends on PCRE2's version, one as long whose category does not."""
    if unicodedata.unidata_version != OLDEST_PCRE2_UNICODE:
        raise SystemExit(f"this needs a Python with Unicode {OLDEST_PCRE2_UNICODE}, such as 3.11")
    old = {char: unicodedata.category(char) for char in CHARACTERS}
    new = {char: name for name in set(old.values()) for char in matching(f"\\p{{{name}}}")}
    # PCRE2 alone takes U+180E for a space.
    unsettled = {char for char in CHARACTERS if old[char] == "Cn" or old[char] != new[char]} | {"\u180e"}
    settled = {(old[char], len(char.encode())): char for char in CHARACTERS if char not in unsettled}
    settled |= {("Cn", 2): "\u03a2", ("Cn", 3): "\ufdd0", ("Cn", 4): "\U0010fffe"}
    return {
        ord(char): ord(settled[new[char], len(char.encode())]) if char in unsettled else 0
        for char in CHARACTERS
    }


def run_starts(values: dict[int, int]) -> list[int]:
    return [code for code in values if values[code] != values.get(code - 1)]


def write(name: str, *parts: str) -> None:
    source = (
        f"/* Written by tools/record_unicode.py from tokenizers {tokenizers.__version__}. Do not edit. */"
    )
    (OUTPUT / name).write_text("\n".join([source, "/* clang-format off */\n", *parts]))


def write_traits() -> None:
    graphemes = grapheme_traits()
    traits = {ord(char): graphemes.get(char, 0) for char in CHARACTERS}
    for bit, chars in (
        (LETTER, matching(r"\p{L}")),
        (NUMBER, matching(r"\p{N}")),
        (DIGIT, splitting_as_digits()),
    ):
        for char in chars:
            traits[ord(char)] |= bit
    others = stand_ins()
    write(
        "trait_tables.h",
        array("uint16_t ascii_traits[128]", [f"0x{traits[code]:03X}" for code in range(128)], 15),
        "/* The first code point of each run that shares its traits, above those traits. */",
        array(
            "uint32_t trait_runs[]",
            [f"0x{code << TRAIT_BITS | traits[code]:08X}" for code in run_starts(traits)],
            8,
        ),
        array(
            "stand_in_run stand_in_runs[]",
            [f"{{0x{code:X}, 0x{others[code]:X}}}" for code in run_starts(others)],
            5,
        ),
    )


def write_classes() -> None:
    cases = case_ranges()
    classes = {ord(char): classes_of(char) for char in CHARACTERS}
    for case in cases:
        for code in range(case.first, case.last + 1):
            classes[code] |= CASED
    runs = [f"0x{code << CLASS_BITS | classes[code]:08X}" for code in run_starts(classes)]
    case_items = [f"{{0x{case.first:X}, 0x{case.last:X}, {case.stride}, {case.shift}}}" for case in cases]
    write(
        "unicode_tables.h",
        array("uint16_t ascii_classes[128]", [f"0x{classes[code]:03X}" for code in range(128)], 15),
        "/* The first character of each run of code points that share their classes. */",
        array("ls_char class_runs[]", runs, 8),
        array("case_range case_ranges[]", case_items, 4),
    )


if __name__ == "__main__":
    write_classes()
    write_traits()

"""Checks that programs built against the recorded ABI still work with these headers and this library.

    python3 tools/check_abi.py [--record]

The record has a line for each function, typedef, struct, field, constant and macro. Lines may be added, but
none may change or go, except that a struct which can grow may gain fields past its old size.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
VALUE_MACRO = re.compile(r"^#define (LS_\w+)\b ?(?!__attribute__)(\S.*)", re.MULTILINE)
Node = dict[str, Any]
Abi = dict[str, str]  # "KIND NAME" to what is promised of it


def output_of(*command: str | Path, source: str = "") -> str:
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def children(node: Node, kind: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child.get("kind") == kind]


def comment_of(node: Node) -> str:
    return str(node.get("text", "")) + "".join(comment_of(child) for child in node.get("inner", []))


def growable_structs(declarations: list[Node]) -> set[str]:
    """Option structs, whose _init takes the caller's size, and those that only the library makes."""
    names = set()
    for node in declarations:
        if re.fullmatch(r"void \(ls_\w+ \*, size_t\)", node.get("type", {}).get("qualType", "")):
            names |= set(re.findall(r"^(\w+)_init$", node["name"]))
        comment = " ".join(comment_of(part) for part in children(node, "FullComment"))
        if re.search(r"fields\s+at\s+the\s+end|Only\s+the\s+library\s+makes", comment):
            names.add(node["name"])
    return names


def facts(declarations: list[Node]) -> Iterator[tuple[str, str]]:
    """Each line of the record, with a C expression for its number if it has one."""
    growable = growable_structs(declarations)
    for node in declarations:
        name = node.get("name", "")
        for constant in children(node, "EnumConstantDecl"):
            if constant["name"].startswith("LS_"):
                yield f"constant {constant['name']}: ", constant["name"]
        if not name.startswith("ls_"):
            continue
        if node["kind"] == "FunctionDecl":
            yield f"function {name}: {node['type']['qualType']}", ""
        elif node["kind"] == "TypedefDecl":
            yield f"typedef {name}: {node['type']['qualType']}", ""
        elif node["kind"] == "RecordDecl" and node.get("completeDefinition"):
            yield f"struct {name}: {'grows from' if name in growable else 'has'} size ", f"sizeof({name})"
            for field in children(node, "FieldDecl"):
                where = f"offsetof({name}, {field['name']})"
                yield f"field {name}.{field['name']}: {field['type']['qualType']} at ", where


def describe(include: Path, library: Path) -> str:
    headers = "".join(f"#include <lockstep/{path.name}>\n" for path in sorted(include.glob("lockstep/*.h")))

    def clang(*flags: str, source: str = headers) -> str:
        return output_of("clang", f"-I{include}", *flags, "-x", "c", "-", source=source)

    tree = json.loads(clang("-fsyntax-only", "-fparse-all-comments", "-Xclang", "-ast-dump=json"))
    macros = sorted(VALUE_MACRO.findall(clang("-E", "-dM")))
    program = "".join(
        f'printf("{words}%lld\\n", (long long){number});' if number else f'puts("{words}");'
        for words, number in facts(tree["inner"])
    )
    with tempfile.TemporaryDirectory() as folder:
        clang("-o", f"{folder}/abi", source=f"{headers}#include <stdio.h>\nint main(void) {{{program}}}")
        lines = output_of(f"{folder}/abi")
    (soname,) = re.findall(r"\(SONAME\).*\[(.*)\]", output_of("readelf", "--dynamic", library))
    return f"library soname: {soname}\n{lines}" + "".join(f"macro {name}: {text}\n" for name, text in macros)


def parse(record: str) -> Abi:
    return dict(line.split(": ", 1) for line in record.splitlines())


def number_in(promise: str) -> int:
    return int(promise.split()[-1])


def breaks(old: Abi, new: Abi) -> Iterator[str]:
    for name, promise in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif promise.startswith("grows") and new[name].startswith("grows"):
            continue  # the fields show whether it only grew
        elif promise.startswith("has") and number_in(promise) == number_in(new[name]):
            continue  # it may gain the right to grow
        elif new[name] != promise:
            yield f"{name} was `{promise}`, and is `{new[name]}`"
    for name in sorted(new.keys() - old.keys()):
        struct = (
            old.get(name.replace("field ", "struct ").split(".")[0]) if name.startswith("field ") else None
        )
        # Older programs leave anything at all in a struct's padding.
        if struct and number_in(new[name]) < number_in(struct):
            yield f"{name} is new, and lies within the struct's old {number_in(struct)} bytes"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--record", action="store_true", help="add what is new to the record, or begin one")
    parser.add_argument("--baseline", type=Path, default=ROOT / "packaging/abi.txt", help="the record")
    parser.add_argument("--include", type=Path, default=ROOT / "include")
    parser.add_argument("--library", type=Path, default=ROOT / "build/liblockstep.so")
    arguments = parser.parse_args()

    record = describe(arguments.include, arguments.library)
    begins = arguments.record and not arguments.baseline.exists()
    old, new = parse("" if begins else arguments.baseline.read_text()), parse(record)
    if broken := list(breaks(old, new)):
        print("These changes would break existing programs:", *broken, sep="\n  ", file=sys.stderr)
        return 1
    if arguments.record:
        arguments.baseline.write_text(record)
        old = new
    print(f"The ABI keeps all {len(old)} promises, and has {len(new) - len(old)} that are not yet recorded")
    return 0


if __name__ == "__main__":
    sys.exit(main())

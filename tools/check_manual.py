"""Runs the examples of README.md and docs/, or of the pages given, and checks their links.

A page's sh, c and python blocks run in order in one folder, as a reader would run them, on the stand-ins of
manual_inputs.py. One that cannot run there is marked, as in "```sh not-run". It needs build/, and the Python
that tools/check-python.sh sets up.
"""

import ast
import functools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from manual_inputs import ROOT, fill_hub_cache, write_inputs

BUILD = ROOT / "build"
BLOCK = re.compile(r"^```(?P<language>\w*)(?P<mark>.*)\n(?P<code>(?s:.*?))^```$", re.MULTILINE)
C_DEFINITION = re.compile(r"^#include .*\n|^static .*\{\n(?s:.*?)^\}\n", re.MULTILINE)
INVOCATION = re.compile(r"(?:^|[ /'(])lockstep ((?:verify )?[a-z]+)\b(.*?)(?= -- |[|#]|$)", re.MULTILINE)
SOURCE_PATH = re.compile(
    r"(?<![\w/.-])(?:bench|cli|cmake|examples|include|python|src|tests|tools)/[\w./-]+\.\w+"
)
FLAG = re.compile(r"(?<=\s)--[a-z][a-z0-9-]*")

# The model that a page's C examples take for granted, if it is not an embedder.
C_MODELS = {"generation.md": "distilbert/distilgpt2", "tagging.md": "ner"}
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


class Fault(Exception):
    pass


def run(folder: Path, *command: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise Fault(f"exit status {done.returncode}\n{done.stderr[-2000:]}")
    return done


def run_c(folder: Path, code: str, model: str) -> None:
    (folder / "example_definitions.h").write_text("".join(C_DEFINITION.findall(code)))
    (folder / "example_statements.h").write_text(C_DEFINITION.sub("", code))
    compiler = "mpicc" if "<mpi.h>" in code else "cc"
    flags = ["-std=c11", "-Werror", "-I.", f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}"]
    run(folder, compiler, *flags, ROOT / "tests/manual_example.c", "-llockstep", "-o", "example")
    if message := run(folder, "./example", model).stderr:
        raise Fault(message)


@functools.cache
def flags_of(command: str) -> set[str]:
    helps = (run(ROOT, "lockstep", "help", word).stdout for word in command.split())
    return set(FLAG.findall("".join(helps)))


def check_shell(code: str) -> None:
    """Its syntax, and each lockstep command's flags. Those of `help` are not in a table."""
    run(ROOT, "bash", "-n", "-c", code)
    for command, arguments in INVOCATION.findall(code.replace("\\\n", " ")):
        if command != "help" and (unknown := set(FLAG.findall(arguments)) - flags_of(command)):
            raise Fault(f"lockstep {command} has no flag {', '.join(sorted(unknown))}")


def example_faults(page: Path, folder: Path) -> Iterator[tuple[int, str]]:
    session = ""  # a Python block may use the names of those before it, so they run as one
    blocks = list(BLOCK.finditer(page.read_text()))
    last_python = [block for block in blocks if block.group("language", "mark") == ("python", "")][-1:]
    for block in blocks:
        try:
            match block["language"], block["mark"].strip():
                case "sh", "":
                    run(folder, "bash", "-euo", "pipefail", "-c", block["code"])
                case "sh", "not-run":
                    check_shell(block["code"])
                case "c", "":
                    run_c(folder, block["code"], C_MODELS.get(page.name, EMBEDDER))
                case "python", "":
                    session += block["code"]
                    if block in last_python:
                        run(folder, sys.executable, "-c", session)
                case "python", "not-run":
                    ast.parse(block["code"])
                case language, mark if mark:
                    raise Fault(f"a {language} block cannot be marked {mark}")
        except (Fault, SyntaxError) as fault:
            yield block.start(), str(fault)


def prose(page: Path) -> str:
    """The page with its blocks blanked, so that positions hold."""
    return BLOCK.sub(lambda block: " " * len(block[0]), page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def link_faults(page: Path) -> Iterator[tuple[int, str]]:
    for link in re.finditer(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / link[1] if link[1] else page
        if not target.exists():
            yield link.start(), f"there is no {link[1]}"
        elif link[2] and link[2] not in anchors(target):
            yield link.start(), f"{target.name} has no heading #{link[2]}"
    for path in SOURCE_PATH.finditer(page.read_text()):
        if "NAME" not in path[0] and not (ROOT / path[0]).exists():
            yield path.start(), f"there is no {path[0]}"


def check_page(page: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        faults = [*link_faults(page), *example_faults(page, Path(folder))]
    text = page.read_text()
    lines = [text.count("\n", 0, position) + 1 for position, _ in faults]
    return [
        f"{os.path.relpath(page)}:{line}: {fault}" for line, (_, fault) in zip(lines, faults, strict=True)
    ]


def main() -> int:
    pages = [Path(name).resolve() for name in sys.argv[1:]] or [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    with tempfile.TemporaryDirectory() as home, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        fill_hub_cache(Path(home, "hub"))
        os.environ.update(
            PATH=f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            HF_HUB_CACHE=f"{home}/hub",
            HF_HUB_OFFLINE="1",
            LOCKSTEP_CACHE=home,
            OMPI_ALLOW_RUN_AS_ROOT="1",
            OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
            OMPI_MCA_rmaps_base_oversubscribe="1",
        )
        faults = [fault for found in pool.map(check_page, pages) for fault in found]
    marks = [
        block["mark"]
        for page in pages
        for block in BLOCK.finditer(page.read_text())
        if block["language"] in ("sh", "c", "python")
    ]
    summary = f"{len(pages)} pages: {marks.count('')} examples run of {len(marks)}, {len(faults)} faults"
    print(*faults, summary, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

"""Calls `lockstep parity` for the scripts of this folder. docs/parity.md describes its flags and report."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parents[1] / "build"

Report = dict[str, Any]


def shell(*words: object) -> str:
    """A shell command in which each word stays one word."""
    return shlex.join(map(str, words))


def parity(a: str, b: str, *flags: object, build: Path = BUILD) -> Report:
    """Compares two shell commands, B against A. Exits if that ends without a report."""
    command = [build / "lockstep", "parity", "--json", "--a", a, "--b", b, *flags]
    finished = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=False)
    if finished.returncode not in (0, 1):  # 1 is the verdict "slower"; otherwise it has said what is wrong
        sys.exit(finished.returncode)
    report: Report = json.loads(finished.stdout)
    return report


def write_record(record: dict[str, Any]) -> None:
    """For a script that is one side of a comparison. Run on its own, it prints the record."""
    if path := os.environ.get("LOCKSTEP_RECORD"):
        Path(path).write_text(json.dumps(record))
    else:
        print(json.dumps(record))

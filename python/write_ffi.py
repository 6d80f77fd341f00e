"""Writes the package's view of the C API from the public headers, so that the two cannot differ.

Usage: write_ffi.py COMPILER INCLUDE_FOLDER SONAME OUTPUT.py
"""

import re
import subprocess
import sys

import cffi

LINE_MARKER = re.compile(r'^# \d+ "(.*)".*$', re.MULTILINE)


def declarations(compiler: str, include: str) -> str:
    """The preprocessed headers, without the system's, whose types cffi knows."""
    command = [compiler, "-E", "-D__attribute__(x)=", f"-I{include}", f"{include}/lockstep/lockstep.h"]
    parts = LINE_MARKER.split(subprocess.check_output(command, encoding="utf-8"))
    return "".join(
        text for file, text in zip(parts[1::2], parts[2::2], strict=True) if file.startswith(include)
    )


def main(compiler: str, include: str, soname: str, output: str) -> None:
    builder = cffi.FFI()
    builder.cdef(declarations(compiler, include))
    builder.set_source("lockstep._ffi", None)
    builder.emit_python_code(output)
    with open(output, "a") as module:
        print(f"SONAME = {soname!r}", file=module)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""From a model's name to its handle."""

import os
import warnings

from lockstep._interrupts import interruptibly
from lockstep._library import CData, Path, c_options, c_path, check, create, ffi, lib, names

PATH_MAX = 4096


def find_folder(model: Path, revision: str | None, local_files_only: bool) -> str:
    cancelled = False

    def cancel() -> None:
        nonlocal cancelled
        cancelled = True

    go_on = ffi.callback("ls_download_listener", lambda *_: not cancelled)
    options = c_options("ls_hub_options", revision=revision, offline=local_files_only, progress=go_on)
    name, folder = c_path(model), ffi.new("char[]", PATH_MAX)
    interruptibly(lambda: check(lib.ls_hub_resolve(name, options, folder, len(folder))), cancel)
    return os.path.realpath(os.fsdecode(bytes(ffi.string(folder))))  # it may be opened again, after a chdir


def load(folder: str) -> CData:
    return interruptibly(lambda: create("ls_model", lib.ls_model_load, c_path(folder)))


def warn(messages: list[str]) -> None:
    """For a public function to call: the warnings name its caller's line."""
    for message in messages:
        warnings.warn(message, stacklevel=3)


def warnings_of(model: CData) -> list[str]:
    return names(lib.ls_model_warning, model)

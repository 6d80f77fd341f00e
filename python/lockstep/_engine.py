"""A model and its context, kept usable across threads, interruptions and forks."""

import glob
import os
import threading
import weakref
from collections.abc import Callable

from lockstep._interrupts import interruptibly
from lockstep._library import CData, c_options, check, create, lib, names, opening_no_file
from lockstep._loading import load


def _stamps(folder: str) -> list[tuple[str, int, int]]:
    """Saving a model again changes these."""
    patterns = (os.path.join(glob.escape(folder), part, "*.safetensors") for part in ("", "*_Dense"))
    files = {path: os.stat(path) for each in patterns for path in glob.glob(each) if os.path.exists(path)}
    return sorted((path, info.st_size, info.st_mtime_ns) for path, info in files.items())


def _outputs(model: CData) -> tuple[list[str], int]:
    """What sizes the arrays that the library fills."""
    return names(lib.ls_model_label, model), lib.ls_model_embedding_size(model)


class Engine:
    def __init__(self, folder: str, threads: int | None, device: str | None) -> None:
        self.folder, self.threads, self.device = folder, threads, device
        check(lib.ls_layout_resolve(self._layout(None)))
        self.model: CData = load(folder)
        self._identity = _stamps(folder), _outputs(self.model)
        self._context: CData = None
        self._micro_batch: int | None = None
        self._turn = threading.RLock()
        self._in_turn = False
        self._callers: set[int] = set()  # threads that are in the library
        _engines.add(self)

    def _layout(self, micro_batch: int | None) -> CData:
        return c_options("ls_layout", threads=self.threads, device=self.device, micro_batch=micro_batch)

    def after_fork(self) -> None:
        """The child has one thread: the context's workers are gone, and so is whoever held a lock."""
        if self._callers:  # who may have been preparing the weights, with the model locked
            self.model = None
        self._context, self._turn, self._in_turn, self._callers = None, threading.RLock(), False, set()

    def _load_again(self) -> CData:
        model = load(self.folder)
        if (_stamps(self.folder), _outputs(model)) != self._identity:
            raise ValueError(f"the model in {self.folder} has changed since it was loaded; make a new Model")
        return model

    def run(self, function: Callable[..., int], *arguments: object, micro_batch: int | None) -> bool:
        """Calls function(context, *arguments), and returns whether that cut any text."""
        with self._turn:
            if self._in_turn:
                raise RuntimeError("a signal handler cannot use a Model during the call that it interrupts")
            try:
                self._in_turn = True
                return self._run_in_turn(function, arguments, micro_batch)
            finally:
                self._in_turn = False

    def _run_in_turn(
        self, function: Callable[..., int], arguments: tuple[object, ...], micro_batch: int | None
    ) -> bool:
        if self.model is None:
            self.model = self._load_again()
        if self._context is None or micro_batch != self._micro_batch:
            self._context, self._micro_batch = None, micro_batch
            layout = self._layout(micro_batch)
            self._context = create("ls_context", lib.ls_context_create, self.model, layout, needs=self.model)
        context = self._context

        def call() -> bool:
            cut_before: int = lib.ls_context_truncated_count(context)
            self._callers.add(threading.get_ident())
            try:
                with opening_no_file():
                    check(function(context, *arguments))
            finally:
                self._callers.discard(threading.get_ident())
            return bool(lib.ls_context_truncated_count(context) > cut_before)

        self._context = None  # an interrupted one may still be running, or hold a late cancellation
        cut = interruptibly(call, lambda: lib.ls_context_cancel(context))
        self._context = context
        return cut


_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def _after_fork() -> None:
    for engine in _engines:
        engine.after_fork()


os.register_at_fork(after_in_child=_after_fork)

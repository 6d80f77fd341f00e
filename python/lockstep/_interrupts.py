"""Ctrl-C during a long call.

Python handles signals only on its main thread, between bytecodes. So that thread hands the call to another,
and waits. Whatever the call uses must be referred to by it, since it may outlive its caller.
"""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.05  # a signal that another thread receives does not end a wait


class _Call(Generic[T]):
    """Bare locks, because a KeyboardInterrupt can leave a Future's or an Event's condition locked."""

    def __init__(self, function: Callable[[], T]) -> None:
        self.function = function
        self.claim = threading.Lock()  # taken by the thread that runs it, or by a caller that gives up first
        self.running = threading.Lock()
        self.running.acquire()
        self.results: list[T] = []
        self.errors: list[BaseException] = []

    def run(self) -> None:
        if not self.claim.acquire(blocking=False):
            return
        try:
            self.results.append(self.function())
        except BaseException as error:
            self.errors.append(error)
        del self.function  # or what it refers to would live as long as a traceback
        self.running.release()

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not (self.results or self.errors) and time.monotonic() < deadline:
            self.running.acquire(timeout=POLL_SECONDS)


def interruptibly(
    function: Callable[[], T], cancel: Callable[[], None] | None = None, patience: float = 1
) -> T:
    """If a signal handler raises, this cancels `function` and gives it `patience` seconds to end."""
    if threading.current_thread() is not threading.main_thread():
        return function()
    call = _Call(function)
    try:
        try:
            threading.Thread(target=call.run, name="lockstep", daemon=True).start()
        except RuntimeError:  # there are no new threads in an exit handler, or at the system's limit
            call.run()
        call.wait(float("inf"))
    except BaseException:
        if not call.claim.acquire(blocking=False) and cancel:
            cancel()
            call.wait(patience)
        raise
    if call.errors:
        raise call.errors.pop()
    return call.results.pop()

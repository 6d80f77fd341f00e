"""The C library, and how values, errors and ownership cross to it."""

import contextlib
import itertools
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from lockstep._ffi import SONAME
from lockstep._ffi import ffi as ffi

CData: TypeAlias = Any  # cffi checks these at run time, against the headers
Path: TypeAlias = str | os.PathLike[str]

# It is never unloaded, because its workers may still be asleep in it when Python exits.
lib = ffi.dlopen(os.path.join(os.path.dirname(__file__), SONAME), ffi.RTLD_NOW | ffi.RTLD_NODELETE)

EXCEPTIONS: dict[int, type[Exception]] = {
    lib.LS_ERR_ARGUMENT: ValueError,
    lib.LS_ERR_FORMAT: ValueError,
    lib.LS_ERR_BAD_ROW: ValueError,
    lib.LS_ERR_NOT_FOUND: FileNotFoundError,
    lib.LS_ERR_UNSUPPORTED: NotImplementedError,
    lib.LS_ERR_EXISTS: FileExistsError,
    lib.LS_ERR_BUSY: BlockingIOError,
    lib.LS_ERR_IO: OSError,
    lib.LS_ERR_NETWORK: ConnectionError,
    lib.LS_ERR_NOMEM: MemoryError,
    lib.LS_ERR_NUMERIC: FloatingPointError,
}


def decode(string: CData) -> str:
    raw: bytes = ffi.string(string)
    return raw.decode(errors="backslashreplace")


def exception_for(status: int) -> Exception:
    """The message belongs to a thread, so call this, or check(), on the one that got the status."""
    return EXCEPTIONS.get(status, RuntimeError)(decode(lib.ls_last_error()))


def check(status: int) -> None:
    if status != lib.LS_OK:
        raise exception_for(status)


@contextlib.contextmanager
def opening_no_file() -> Iterator[None]:
    """Here, what the library does not find is a name among the arguments, such as a prompt's."""
    try:
        yield
    except FileNotFoundError as error:
        raise ValueError(*error.args) from None


def names(getter: Callable[[CData, int], CData], handle: CData) -> list[str]:
    """The strings of a function that gives NULL past the last."""
    return [
        decode(name) for name in itertools.takewhile(bool, (getter(handle, i) for i in itertools.count()))
    ]


def keeping(pointer: CData, targets: object) -> CData:
    """The same pointer, with `targets` alive for as long as it is.

    ffi.gc() would lose an array's length.
    """
    weakref.finalize(pointer, lambda _: None, targets).atexit = False
    return pointer


def _free(free: Callable[[CData], None], address: CData, process: int, _needs: object) -> None:
    if os.getpid() == process:  # a forked child has none of the threads that freeing would join
        free(address)


def create(kind: str, constructor: Callable[..., int], *arguments: object, needs: object = None) -> CData:
    """A handle that is freed with its last reference, and before the handle that it `needs`."""
    out = ffi.new(f"{kind} **")
    check(constructor(out, *arguments))
    handle = out[0]
    finalizer = weakref.finalize(handle, _free, getattr(lib, f"{kind}_free"), out[0], os.getpid(), needs)
    finalizer.atexit = False  # a daemon thread may be using it then
    return handle


def _terminated(raw: bytes) -> CData:
    if b"\0" in raw:
        raise ValueError(f"{raw!r} contains a NUL character")
    return ffi.new("char[]", raw)


def c_string(value: str) -> CData:
    """UTF-8, whatever the locale."""
    return _terminated(str.encode(value))


def c_path(path: Path) -> CData:
    return _terminated(os.fsencode(path))


def is_list(value: object) -> bool:
    """Whether iterating gives its items, and not characters, bytes, keys or the names of columns."""
    is_table = hasattr(type(value), "columns")
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) and not is_table


def label_name(label: object) -> str:
    """An Enum of strings goes by its value, which str() would not give."""
    return label if isinstance(label, str) else str(label)


def c_texts(texts: Iterable[object], name: str) -> CData:
    """An array of ls_text. `name` is what a message calls the texts."""
    encoded = []
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"{name}[{index}] must be a str, not {type(text).__name__}")
        encoded.append(text.encode(errors="surrogatepass"))  # for the library to refuse, with its place
    data = ffi.from_buffer(b"".join(encoded))
    array = ffi.new("ls_text[]", len(encoded))
    start = 0
    for item, raw in zip(array, encoded, strict=True):
        item.data, item.size = data + start, len(raw)
        start += len(raw)
    return keeping(array, data)


def c_options(kind: str, **fields: object) -> CData:
    """An option struct. A field that is None keeps the library's default."""
    struct = ffi.new(f"{kind} *")
    getattr(lib, f"{kind}_init")(struct, ffi.sizeof(kind))
    values = []
    for name, given in fields.items():
        if given is None:
            continue
        values.append(c_string(given) if isinstance(given, str) else given)
        try:
            setattr(struct, name, values[-1])
        except OverflowError:
            raise ValueError(f"{name} is out of range: {given!r}") from None
        except TypeError:
            raise TypeError(f"{name} cannot be the {type(given).__name__} {given!r}") from None
    return keeping(struct, values)

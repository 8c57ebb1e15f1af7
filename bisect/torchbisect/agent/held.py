"""Writing down what the script's variables hold, and the values that it prints.

Only data counts: numbers, text, arrays, frames, and containers and the script's own classes made
of those. Of any other object, such as a model, only the fact that it is one is kept.
"""

# pathlib is slow to import.
# ruff: noqa: PTH118

from __future__ import annotations

import contextlib
import os
import zlib
from array import array
from collections import Counter, deque

from . import elements

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any, Iterable, Iterator

_open = open  # the workload may replace the built-in one

_WHOLE_ELEMENTS = 30_000_000
"""Arrays that come after so many elements are kept as sums of blocks."""
_MOST_LEAVES = 2_000_000
_MOST_PRINTS = 2000
_MOST_FLOATS = 5_000_000
_MANY = 16
_DEEPEST = 20
_MOST_VISITS = 10
"""A container is read only so often, since a graph has countless paths to each of its nodes."""
_COLLECTIONS = (list, tuple, deque, array, set, frozenset)


class Variables:
    """Each gets a file of text and one of arrays, which `run/artifacts.py` collects."""

    def __init__(self, folder: str) -> None:
        self.cut = False
        """Some variable was too large to be kept whole."""
        self._folder, self._pid = folder, os.getpid()
        self._numbers: dict[str, int] = {}
        self._prints: dict[str, int] = {}
        self._floats = array("d")
        self._room = _WHOLE_ELEMENTS

    def keep(self, name: str, value: Any) -> None:
        if os.getpid() != self._pid:
            return
        with contextlib.suppress(Exception), contextlib.ExitStack() as files:
            text = files.enter_context(_open(self._file(name, "txt"), "wb"))
            numbers = None
            for count, (path, leaf) in enumerate(_leaves(value, name, Counter())):
                if count == _MOST_LEAVES:
                    self.cut = True
                    break
                if type(leaf) is not _Spelled:
                    numbers = numbers or files.enter_context(_open(self._file(name, "bin"), "wb"))
                    self._write(path, leaf, numbers)
                    leaf = "<array>"
                text.write(f"{path} = {leaf}\n".encode("utf-8", "replace"))

    def keep_displayed(self, name: str, value: Any) -> None:
        """An object that is no data counts by its repr, as a prompt shows it."""
        with contextlib.suppress(Exception):
            leaves = (leaf for _, leaf in _leaves(value, name, Counter()))
            if any(type(leaf) is _Spelled and leaf in ("<object>", "{}") for leaf in leaves):
                value = _Spelled(repr(value).partition(" at 0x")[0])
            self.keep(name, value)

    def printed(self, name: str, value: Any) -> None:
        """Keep all the digits and elements of which the output shows only some."""
        if isinstance(value, float):
            if len(self._floats) < _MOST_FLOATS:
                self._floats.append(value)
        elif type(value) not in (str, int, bool) and os.getpid() == self._pid:
            with contextlib.suppress(Exception):
                for path, leaf in elements.leaves(value):
                    if isinstance(leaf, float):
                        self.printed(name, leaf)
                    elif _is_array(leaf):
                        self._printed_array(name, path, leaf)
                    elif isinstance(leaf, _COLLECTIONS):
                        for number in leaf:
                            self.printed(name, float(number))

    def finish(self) -> None:
        if self._floats:
            with contextlib.suppress(OSError), _open(self._path("floats"), "wb") as file:
                self._floats.tofile(file)

    def _printed_array(self, name: str, path: str, leaf: Any) -> None:
        count = self._prints[name] = self._prints.get(name, 0) + 1
        if count <= _MOST_PRINTS:
            with _open(self._file(name, "bin"), "wb" if count == 1 else "r+b") as file:
                file.seek(0, os.SEEK_END)
                self._write(name + (f", no. {count}" if count > 1 else "") + path, leaf, file)

    def _write(self, name: str, leaf: Any, file: IO[bytes]) -> None:
        size = elements.size(leaf)
        summed = size > max(self._room, 1000)
        self._room -= 0 if summed else size
        self.cut |= not elements.write(leaf, file, name, summed=summed)

    def _file(self, name: str, suffix: str) -> str:
        """The name is spelled in hexadecimal, because some file systems ignore case."""
        number = self._numbers.setdefault(name, len(self._numbers))
        return self._path(f"variable-{number:05}-{name.encode()[:100].hex()}.{suffix}")

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)


class _Spelled(str):
    """This is a leaf that is compared as text."""

    __slots__ = ()


def _leaves(
    value: Any, path: str, visits: Counter[int], within: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    if type(value) is _Spelled:
        yield path, value
    elif elements.is_scalar(value):
        yield path, _spelled(value)
    elif _is_array(value):
        yield path, value
    elif id(value) in within or len(within) > _DEEPEST or visits[id(value)] == _MOST_VISITS:
        yield path, _Spelled("<object>")
    elif isinstance(value, _COLLECTIONS) and len(value) >= _MANY and elements.all_numbers(value):
        yield path, value
    elif isinstance(value, _COLLECTIONS) and all(map(elements.is_scalar, value)):
        items = [*map(_spelled, value)]
        ordered = sorted(items) if isinstance(value, (set, frozenset)) else items
        yield path, _Spelled(f"[{', '.join(ordered)}]")
    else:
        members = list(_members(value))
        visits[id(value)] += bool(members)
        for step, member in members:
            yield from _leaves(member, path + step, visits, (*within, id(value)))
        if not members:
            yield path, _Spelled("{}" if isinstance(value, dict) else "<object>")


def _members(value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, dict):
        keyed = [(f"[{_key(key)}]", item) for key, item in dict.items(value)]
        kind = type(value)
        if kind.__module__ not in ("builtins", "collections") and not elements.is_own_class(kind):
            keyed = [pair for pair in keyed if _is_array(pair[1])]  # the rest may be internals
        return sorted(keyed, key=lambda pair: pair[0])
    if isinstance(value, (set, frozenset)):
        return [(f"[{key}]", True) for key in sorted(map(_key, value))]
    if isinstance(value, _COLLECTIONS):
        return [(f"[{place}]", item) for place, item in enumerate(value)]
    if all(map(elements.is_own_class, type(value).__mro__[:-1])):
        return [(f".{name}", item) for name, item in getattr(value, "__dict__", {}).items()]
    return ()


def _key(key: object) -> str:
    if isinstance(key, tuple):
        return f"({', '.join(map(_key, key))})"
    return _spelled(key) if elements.is_scalar(key) else "<object>"


def _spelled(value: Any) -> _Spelled:
    if isinstance(value, (bytes, bytearray)) and len(value) > 1000:
        return _Spelled(f"<{len(value)} bytes, crc {zlib.crc32(value):08x}>")
    return _Spelled(elements.spelled(value))


def _is_array(value: Any) -> bool:
    """Reading a lazy array or one on disk would start work that the script never asked for."""
    kind = type(value)
    if hasattr(kind, "compute") or kind.__module__.startswith(("h5py", "zarr")):
        return False
    readable = any(hasattr(kind, name) for name in ("__array__", "detach", "tocsr", "schema"))
    if kind.__name__ == "memmap" or not (readable or elements.is_image(value)):
        return False
    return elements.holds_arrays(value)

"""Writing down what the script's variables hold, and the values that it prints.

Only data counts: numbers, text, arrays, frames, and containers and the script's own classes made
of those. Of any other object, such as a model, only the fact that it is one is kept.
"""

from __future__ import annotations

import contextlib
import os
import re
from array import array
from collections import UserDict

from ..model.messages import TEXT
from . import reader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_open = open  # the workload may replace the built-in one

_WHOLE_ELEMENTS = 30_000_000
"""Arrays that come after so many elements are kept as sums of blocks."""
_MOST_PRINTS, _MOST_NUMBERS = 2000, 5_000_000
_CONSTANTS = ("True", "False", "None", "nan", "inf")
_MANY = 16
"""A list of so many numbers counts as an array."""


class Variables:
    """Each gets a file of text and one of arrays, which `run/artifacts.py` collects."""

    def __init__(self, folder: str) -> None:
        self.cut = False
        """Some value was too large to be kept whole."""
        self._folder, self._pid = folder, os.getpid()
        self._order: dict[str, int] = {}
        self._prints: dict[str, int] = {}
        self._numbers = array("d")
        self._room = _WHOLE_ELEMENTS

    def keep(self, name: str, value: Any, *, is_displayed: bool = False) -> None:
        """A displayed value that is no data counts by its repr, as a prompt shows it."""
        if os.getpid() != self._pid:
            return
        with contextlib.suppress(OSError):
            os.unlink(self._file(name, "bin"))
        variable = _Variable(self._file(name, "bin"), self._room)
        self._write(variable, name, value)
        with contextlib.suppress(Exception), _open(self._file(name, "txt"), "wb") as file:
            # Python's default repr has only the class, which packages move and rename.
            if is_displayed and variable.has_objects and " at 0x" not in repr(value):
                variable.lines = [f"{name} = {_quoted_unless_code(repr(value))}\n"]
            file.writelines(line.encode("utf-8", "replace") for line in variable.lines)

    def printed(self, name: str, value: Any, *, is_elided: bool = False) -> None:
        """Keep all the digits and elements of which the output shows only some."""
        if type(value) in (str, int, bool) or os.getpid() != self._pid:
            return
        count = self._prints[name] = self._prints.get(name, 0) + 1
        self.cut |= is_elided and count > _MOST_PRINTS
        printed = _Printed(self._file(name, "bin"), self._room)
        printed.numbers, printed.keeps_arrays = self._numbers, count <= _MOST_PRINTS
        self._write(printed, f"{name}, no. {count}" if count > 1 else name, value)

    def finish(self) -> None:
        if self._numbers:
            path = os.path.join(self._folder, "floats")
            with contextlib.suppress(OSError), _open(path, "wb") as file:
                self._numbers.tofile(file)

    def _write(self, writer: reader.Writer, name: str, value: Any) -> None:
        self.cut |= not writer.write(name, value)
        self._room = writer.room

    def _file(self, name: str, suffix: str) -> str:
        """The name is spelled in hexadecimal, because some file systems ignore case."""
        number, spelled = self._order.setdefault(name, len(self._order)), name.encode()[:100].hex()
        return os.path.join(self._folder, f"variable-{number:05}-{spelled}.{suffix}")


def _quoted_unless_code(text: str) -> str:
    """A repr may be the user's own text, as a parsed document's is. A report hides only strings."""
    unquoted = re.sub(r"""'[^'\n]*'|"[^"\n]*\"""", "", text)
    words = re.findall(r"(?<![\w.=])[^\W\d][\w.]*[(=]?", unquoted)
    is_code = all(word.endswith(("(", "=")) or word in _CONSTANTS for word in words)
    return text if is_code else repr(text)


class _Variable(reader.Writer):
    """All but its arrays is text, so that noise in one word of it need not hide the others."""

    def __init__(self, path: str, room: int) -> None:
        super().__init__(path, room)
        self.lines: list[str] = []
        self.has_objects = False

    def scalar(self, name: str, value: Any) -> None:
        if type(value).__name__ == "float16":  # text would lose its dtype
            self.array(name, value)
        else:
            self.lines.append(f"{name} = {reader.spelled(value)}\n")

    def flat(self, name: str, collection: Any, scalars: list[Any]) -> None:
        is_half = "float16" in {kind.__name__ for kind in set(map(type, scalars))}
        if (is_half or len(scalars) >= _MANY) and reader.encoding_of(scalars) != TEXT:
            self.lines.append(f"{name} = <array>\n")
            self.items(name, scalars, [len(scalars)], "float16" if is_half else "")
        else:
            self.lines.append(f"{name} = [{', '.join(map(reader.spelled, scalars))}]\n")

    def members(self, name: str, value: Any) -> list[tuple[str, Any]] | None:
        kind, found = type(value), super().members(name, value)
        if not issubclass(kind, (dict, UserDict)):
            is_own = all(map(reader.is_own_class, kind.__mro__[:-1]))
            return found if is_own or issubclass(kind, reader.COLLECTIONS) else None
        if kind.__module__ not in ("builtins", "collections") and not reader.is_own_class(kind):
            found = [it for it in found or () if reader.is_array(it[1])]  # the rest are internals
        if not found:
            self.lines.append(f"{name} = {{}}\n")
            self.has_objects = True
        return found

    def opaque(self, name: str, value: Any) -> None:
        self.lines.append(f"{name} = <object>\n")
        self.has_objects = True

    def array(self, name: str, value: Any) -> None:
        self.lines.append(f"{name} = <array>\n")
        super().array(name, value)


class _Printed(reader.Writer):
    numbers: array[float]
    keeps_arrays = True

    def scalar(self, name: str, value: Any) -> None:
        if isinstance(value, float):
            self.flat(name, None, [value])
        elif reader.is_numpy_number(value):
            self.array(name, value)

    def flat(self, name: str, collection: Any, scalars: list[Any]) -> None:
        if len(self.numbers) < _MOST_NUMBERS:
            self.numbers.extend(it for it in scalars if "float" in type(it).__name__)

    def array(self, name: str, value: Any) -> None:
        if self.keeps_arrays:
            super().array(name, value)

"""Making the small descriptions of values by which two releases are compared."""

from __future__ import annotations

import enum
import sys
import types
import zlib
from itertools import islice
from typing import Any, Iterable

from ..model.study_messages import Summary
from . import reader, torch_study

NUMBERS = 32
"""This many of an array's numbers are kept as they are."""
_ITEMS, _COLUMNS = 12, 40
_TEXT = 200
_PLAIN = (type(None), int, str, bytes, complex, range, enum.Enum)
_NAMED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)


class Summaries:
    """This fills a table of summaries without repeats, and keeps no value alive."""

    def __init__(self, table: list[Summary], *, numbers: bool) -> None:
        self.size = 0
        self._table, self._numbers = table, numbers
        self._indices: dict[str, int] = {}

    def add(self, value: Any, *, tables: bool = True) -> int:
        """Inside a package a data frame may be half built, so there `tables` is false."""
        try:
            summary = self._whole(value) if tables else self._of(value, 3)
        except Exception:
            summary = Summary()
        text = repr(summary)
        if text not in self._indices:
            self._indices[text] = len(self._table)
            self._table.append(summary)
            self.size += len(text)
        return self._indices[text]

    def _whole(self, value: Any) -> Summary:
        if _is_table(value):
            return self._table_of(value)
        # An image that is not yet loaded has to stay so, and has its file open until then.
        if has_pixels(value) and not getattr(value, "tile", None):
            checksum = zlib.crc32(value.tobytes())
            return Summary("object", f"{type(value).__name__} with checksum {checksum:x}")
        return self._of(value, 3)

    def _of(self, value: Any, depth: int) -> Summary:
        # Only the type is asked, because a proxy or a mock answers to every attribute.
        kind = type(value)
        if issubclass(kind, float):
            return Summary("float", numbers=[float(value)])
        if issubclass(kind, _PLAIN) or kind.__name__ in ("dtype", "device", "memory_format"):
            return Summary("plain", _short(repr(value)))
        if issubclass(kind, _NAMED):
            return Summary("plain", value.__name__)
        if depth and issubclass(kind, dict):
            return self._container("dict", dict.items(value), len(value), depth)
        if depth and issubclass(kind, (tuple, list)):
            name = "tuple" if issubclass(kind, tuple) else "list"
            return self._container(name, enumerate(value), len(value), depth)
        if is_array(value):
            return self._array(value)
        if kind.__module__.startswith("numpy") and hasattr(kind, "kind"):
            return Summary("plain", str(value))  # each dtype has a class of its own
        if torch_study.is_optimizer(value):
            return self._of([it for group in value.param_groups for it in group["params"]], 1)
        return Summary("object", kind.__name__)

    def _container(self, name: str, items: Iterable[Any], size: int, depth: int) -> Summary:
        first = [(key, item) for key, item in islice(items, _ITEMS) if isinstance(key, (int, str))]
        inner = {_short(repr(key)): self._of(item, depth - 1) for key, item in first}
        return Summary(name, items=inner, size=size)

    def _table_of(self, value: Any) -> Summary:
        names = enumerate(value.columns[:_COLUMNS])
        columns = {_short(repr(name)): self._array(value.iloc[:, i]) for i, name in names}
        return Summary("table", items=columns, size=len(value.columns))

    def _array(self, value: Any) -> Summary:
        layout = reader.layout(value) if torch_study.readable(value) else None
        if not layout:
            return Summary()
        numbers = _thinned(reader.sample(value) or []) if self._numbers else None
        text = ""
        if self._numbers and not numbers and getattr(value.dtype, "kind", "") in ("O", "U", "S"):
            first = sys.modules["numpy"].asarray(value).ravel()[:NUMBERS].tolist()
            text = _short(", ".join(self._of(item, 0).text for item in first))
        return Summary("array", text, numbers, layout.shape, layout.dtype, layout.strides)


def is_array(value: Any) -> bool:
    kind = type(value)
    if hasattr(kind, "shape"):
        return hasattr(kind, "dtype")
    if not kind.__dictoffset__ or issubclass(kind, _NAMED):
        return False
    try:
        own = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return False
    return "shape" in own and ("dtype" in own or hasattr(kind, "dtype"))


def has_pixels(value: Any) -> bool:
    """Tell whether it is no array and yet gives its data as bytes, as an image does."""
    return hasattr(type(value), "tobytes") and not is_array(value)


def _is_table(value: Any) -> bool:
    return hasattr(type(value), "iloc") and hasattr(type(value), "iterrows")


def _short(text: str) -> str:
    if len(text) <= _TEXT:
        return text
    return f"{text[:_TEXT]}… #{zlib.crc32(text.encode('utf-8', 'replace')):x}"


def _thinned(numbers: list[float]) -> list[float]:
    """Keep the first few numbers, and add sums in which each of the others counts."""
    if len(numbers) <= NUMBERS:
        return numbers
    sums = [sum(map(abs, numbers[start::8])) for start in range(NUMBERS, NUMBERS + 8)]
    return numbers[:NUMBERS] + sums

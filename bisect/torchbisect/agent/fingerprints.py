"""Reading the whole of a traced value, without running code that the value could notice.

Text is text whether its dtype is ``object`` or ``str``, and a gap in it is a gap whether it holds
None or NaN. An object that can't be read gets a *handle*, by which its uses are followed.
"""

from __future__ import annotations

import datetime
import enum
import functools
import hashlib
import io
import json
import math
import os
import random
import re
import sys
import types
import weakref
from array import array
from collections import deque
from pathlib import PurePath
from typing import Any, Iterable, Tuple, cast

from ..model.study_messages import FILES, MODEL, OWN, TEXT
from . import origins, torch_study

Part = Tuple[str, Tuple[int, ...], str, str, bytes]
"""This is one array or column: its name within the value, shape, dtype, encoding and bytes."""

_DEEPEST, _MOST_PARTS, _MOST_CONSTANTS = 8, 200_000, 5000
_SPELLED = (datetime.date, datetime.time, datetime.timedelta, enum.Enum, range)
_SPELLED_NAMES = ("Decimal", "Fraction", "UUID", "Period", "Interval", "NAType", "NaTType")
_STATELESS = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)
_GENERATORS = ("Generator", "RandomState")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Fingerprint:
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.handles: list[int] = []
        self.is_random = False
        """The value holds a generator of random numbers."""
        self.digest = ""
        """This stays empty if the value could not be read."""
        self.size = 0
        self.is_mutable = False


class Reader:
    def __init__(self, run_folder: str) -> None:
        self._temporary = os.environ.get("TMPDIR") or run_folder
        self._places = {self._temporary: "<tmp>", run_folder: "<run>", sys.prefix: "<venv>"}
        self._handles: dict[object, tuple[object, int]] = {}
        self._constants: dict[tuple[type, object], Fingerprint] = {}
        self._last_handle = 0
        self._found = Fingerprint()

    def read(self, value: Any) -> Fingerprint:
        """Most operands are names, small constants and modules, which are read only once."""
        kind = type(value)
        is_small = kind in (int, bool, type(None)) or (kind is str and len(value) < 100)
        if not is_small and kind is not types.ModuleType:
            return self._read(value)
        if (kind, value) not in self._constants:
            if len(self._constants) == _MOST_CONSTANTS:
                self._constants.clear()
            self._constants[kind, value] = self._read(value)
        return self._constants[kind, value]

    def _read(self, value: Any) -> Fingerprint:
        found = self._found = Fingerprint()
        try:
            self._add("", value, 0)
        except Exception:
            found.parts = []
            self._opaque("", value)
            return found
        digest = hashlib.sha1(repr([part[:4] for part in found.parts]).encode())
        for part in found.parts:
            digest.update(part[4])
            found.size += len(part[4])
        found.digest = digest.hexdigest()[:12]
        return found

    def forget_types(self) -> None:
        self._handles = {key: it for key, it in self._handles.items() if it[0]}

    def _add(self, name: str, value: Any, depth: int) -> None:
        if len(self._found.parts) > _MOST_PARTS:
            raise OverflowError
        kind: Any = type(value)
        how = _way_to_read(kind) if depth < _DEEPEST else "opaque"
        self._found.is_mutable |= how not in ("number", "text", "spelled", "dtype", "opaque")
        if how == "number":
            self._items(name, [value], (), kind.__name__, depth)
        elif how == "text":
            self._text(name, value)
        elif how == "spelled":
            self._texts(name, [_spelled(value)], (), kind.__name__)
        elif how == "container" and not _is_interpreters(value):
            self._container(name, value, depth)
        elif how == "dtype":
            self._found.parts.append((name, (), str(value), "", b""))
        elif how == "array":
            self._array(name, value, depth)
        elif how == "table":
            self._table(name, value, depth)
        elif how == "tensor" and torch_study.readable(value):
            self._tensor(name, value)
        elif how == "optimizer":
            self._found.handles.append(MODEL)
            weights = [it for group in value.param_groups for it in group["params"]]
            self._container(f"{name}.params", weights, depth)
        else:
            self._opaque(name, value)

    def _text(self, name: str, value: Any) -> None:
        if isinstance(value, (bytes, bytearray)):
            self._found.parts.append((name, (len(value),), "bytes", "|u1", bytes(value)))
        elif value is None:
            self._texts(name, [None], (), "None")
        else:
            is_path = isinstance(value, PurePath)
            text = str(value) if is_path else str.__str__(value)
            if text.startswith(self._temporary) and "\n" not in text:
                text = self._temporary  # the rest of the name is made up at random
            self._texts(name, [text], (), "path" if is_path else "str")

    def _texts(self, name: str, items: list[Any], shape: tuple[int, ...], dtype: str) -> None:
        body = _ADDRESS.sub("", json.dumps(items))
        for path, short in self._places.items():
            body = body.replace(path, short)
        self._found.parts.append((name, shape, dtype, TEXT, body.encode()))

    def _container(self, name: str, value: Any, depth: int) -> None:
        if isinstance(value, dict):
            keys = [*map(_spelled, dict.keys(value))]
            self._texts(f"{name}.keys()", keys, (len(keys),), "dict")
            for key, item in zip(keys, list(dict.values(value))):
                self._add(f"{name}[{key!r}]", item, depth + 1)
            return
        if isinstance(value, slice):
            value = value.start, value.stop, value.step
        base: Any = next(k for k in (list, tuple, set, frozenset, deque) if isinstance(value, k))
        items = list(base.__iter__(value))
        if base in (set, frozenset):
            items.sort(key=_spelled)
        self._items(name, items, (len(items),), base.__name__, depth)

    def _items(
        self, name: str, items: list[Any], shape: tuple[int, ...], dtype: str, depth: int
    ) -> None:
        kinds = set(map(type, items))
        if kinds == {float}:
            self._found.parts.append((name, shape, dtype, "=f8", array("d", items).tobytes()))
        elif kinds == {int} and max(map(abs, items)) < 2**63:
            self._found.parts.append((name, shape, dtype, "=i8", array("q", items).tobytes()))
        elif kinds == {bool}:
            self._found.parts.append((name, shape, dtype, "|b1", bytes(items)))
        elif all(type(it) in (str, int, bool, type(None)) or _is_nan(it) for it in items):
            self._texts(name, items, shape, dtype)
        elif len(kinds) == 1 and _way_to_read(cast(Any, kinds.pop())) == "spelled":
            self._texts(name, [*map(_spelled, items)], shape, dtype)
        else:
            self._found.parts.append((name, shape, dtype, "", b""))
            for place, item in enumerate(items):
                self._add(f"{name}[{place}]", item, depth + 1)

    def _table(self, name: str, value: Any, depth: int) -> None:
        """pandas caches what ``frame[column]`` returns, so the arrays are read directly."""
        if value.ndim == 1:
            self._array(name, value._values, depth)
        else:
            self._array(f"{name}.columns", value.columns, depth)
            for key, column in zip(value.columns.tolist(), value._iter_column_arrays()):
                self._array(f"{name}[{_spelled(key)!r}]", column, depth)
        self._array(f"{name}.index", value.index, depth)

    def _array(self, name: str, value: Any, depth: int) -> None:
        numpy = sys.modules["numpy"]
        dtype = value.dtype
        dtype = _numpy_name(dtype) if isinstance(dtype, numpy.dtype) else str(dtype)
        if type(value).__name__ == "MultiIndex":
            for level in range(value.nlevels):
                self._array(f"{name}.levels[{level}]", value.get_level_values(level), depth)
            return
        if type(value) is not numpy.ndarray:
            if hasattr(value, "tz") and hasattr(value, "asi8"):
                value = numpy.asarray(value, dtype=value.dtype.base)
            elif type(value).__name__ == "MaskedArray":
                self._array(f"{name}.mask", numpy.ma.getmaskarray(value), depth)
                value = value.filled(0)
            elif getattr(value.dtype, "na_value", None) is not None and value.dtype.kind in "biuf":
                self._array(f"{name}.isna()", numpy.asarray(value.isna()), depth)
                value = value.to_numpy(dtype=value.dtype.type, na_value=0)
            value = numpy.asarray(value)
        if value.dtype.kind in "biufcmM":
            if value.dtype.char in "gG":  # the bytes of a long double have padding
                value = value.astype(complex if value.dtype.kind == "c" else float)
            self._found.parts.append((name, value.shape, dtype, value.dtype.str, value.tobytes()))
            return
        items = value.ravel().tolist()
        if dtype in ("object", "str", "string") and set(map(type, items)) <= {str}:
            self._texts(name, items, value.shape, "text")
        elif dtype in ("object", "str", "string") and all(map(_is_text_or_gap, items)):
            texts = [it if isinstance(it, str) else math.nan for it in items]
            self._texts(name, texts, value.shape, "text")
        else:
            self._items(name, items, value.shape, dtype, depth)

    def _tensor(self, name: str, value: Any) -> None:
        if getattr(value, "requires_grad", False):
            self._found.handles.append(MODEL)
        dtype, dense = str(value.dtype).replace("torch.", ""), value.detach().cpu()
        try:
            dense = (dense.float() if dtype == "bfloat16" else dense).numpy()
            encoding, body = dense.dtype.str, dense.tobytes()
        except Exception:  # numpy is missing, or does not suit this torch
            encoding, code = ("=f8", "d") if "float" in dtype else ("=i8", "q")
            body = array(code, dense.reshape(-1).tolist()).tobytes()
        self._found.parts.append((name, tuple(value.shape), dtype, encoding, body))

    def _opaque(self, name: str, value: Any) -> None:
        """Its class is left out, since packages rename those that nobody is meant to name."""
        found, kind = self._found, type(value)
        found.parts.append((name, (), "an object", "", b""))
        if origins.own(_file_of(value)):
            found.handles.append(OWN)
        if issubclass(kind, _STATELESS):
            return
        if issubclass(kind, io.IOBase) and not issubclass(kind, (io.StringIO, io.BytesIO)):
            found.handles.append(FILES)
        if issubclass(kind, getattr(sys.modules.get("torch.nn"), "Module", ())):
            found.handles.append(MODEL)
        found.is_random |= issubclass(kind, random.Random) or kind.__name__ in _GENERATORS
        found.handles.append(self._handle(value))

    def _handle(self, value: Any) -> int:
        """An id is used again, so objects whose end can't be noticed share their type's handle."""
        key: object = id(value) if type(value).__weakrefoffset__ else type(value)
        if key not in self._handles:
            reference = None
            if isinstance(key, int):
                reference = weakref.ref(value, lambda _: self._handles.pop(key, None))
            self._last_handle += 1
            self._handles[key] = reference, self._last_handle
        return self._handles[key][1]


def is_data(value: Any) -> bool:
    return _way_to_read(cast(Any, type(value))) in ("array", "table", "tensor")


@functools.lru_cache(maxsize=1000)
def _way_to_read(kind: Any) -> str:
    """Only the type is asked, because a proxy or a mock answers to every attribute."""
    bases = {f"{base.__module__}".partition(".")[0] + f".{base.__name__}" for base in kind.__mro__}
    if kind in (bool, int, float):
        return "number"
    if issubclass(kind, _SPELLED) or kind is complex or kind.__name__ in _SPELLED_NAMES:
        return "spelled"
    if issubclass(kind, (str, bytes, bytearray, PurePath, type(None))):
        return "text"
    if issubclass(kind, (dict, list, tuple, set, frozenset, deque, slice)):
        return "container"
    ways = {
        "dtype": ("numpy.dtype", "pandas.ExtensionDtype", "torch.dtype"),
        "array": ("numpy.ndarray", "numpy.generic", "pandas.Index", "pandas.ExtensionArray"),
        "table": ("pandas.DataFrame", "pandas.Series"),
        "tensor": ("torch.Tensor",),
        "optimizer": ("torch.Optimizer",),
    }
    return next((way for way, names in ways.items() if bases.intersection(names)), "opaque")


_numpy_name = functools.lru_cache(maxsize=200)(str)


def _spelled(value: Any) -> str:
    """Unlike a repr, this is the same in every release of numpy and pandas."""
    if type(value) is str:
        return value
    if isinstance(value, (tuple, frozenset)):
        items: Iterable[str] = map(_spelled, value)
        return f"({', '.join(items if isinstance(value, tuple) else sorted(items))})"
    if isinstance(value, enum.Enum):
        return str(value._name_)
    return "object" if _way_to_read(cast(Any, type(value))) == "opaque" else str(value)


def _is_nan(item: Any) -> bool:
    return type(item) is float and item != item


def _is_text_or_gap(item: Any) -> bool:
    is_gap = item is None or type(item).__name__ == "NAType" or _is_nan(item)
    return is_gap or isinstance(item, str)


def _is_interpreters(value: Any) -> bool:
    """These tables describe the environment, and are no result."""
    if isinstance(value, dict):
        return value is sys.modules or dict.__contains__(value, "__builtins__")
    return value is sys.path or value is sys.version_info


def _file_of(value: Any) -> str:
    if type(value) is types.MethodType:
        value = value.__func__
    if type(value) is types.FunctionType:
        return value.__code__.co_filename
    if type(value) is not types.ModuleType:
        value = sys.modules.get(
            (value if issubclass(type(value), type) else type(value)).__module__
        )
    return (vars(value).get("__file__") if type(value) is types.ModuleType else None) or "<none>"

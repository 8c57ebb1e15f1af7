"""Digesting the whole of a value that `torchbisect diff` has traced.

Text is text whether its dtype is ``object`` or ``str``, and a gap in it is a gap whether it holds
None or NaN. An object that can't be read gets a *handle*, by which its uses are followed.
"""

from __future__ import annotations

import hashlib
import io
import math
import os
import random
import re
import sys
import types
import weakref
from pathlib import PurePath
from typing import Any, Sequence

from ..model.messages import TEXT, UNREAD
from ..model.study_messages import FILES, MODEL, OWN
from . import reader, torch_study
from .imports import own

_MOST_CONSTANTS = 5000
_STATELESS = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)
_GENERATORS = ("Generator", "RandomState")
_ADDRESS = re.compile(rb" at 0x[0-9a-fA-F]+")


class Fingerprints:
    def __init__(self, run_folder: str) -> None:
        self.temporary, self.run_folder = os.environ.get("TMPDIR") or run_folder, run_folder
        self._handles: dict[object, tuple[object, int]] = {}
        self._constants: dict[tuple[type, object], Fingerprint] = {}
        self._last_handle = 0

    def of(self, value: Any) -> Fingerprint:
        """Most operands are names, small constants and modules, which are read only once."""
        kind = type(value)
        is_small = kind in (int, bool, type(None)) or (kind is str and len(value) < 100)
        if not is_small and kind is not types.ModuleType:
            return Fingerprint(self, value)
        if (kind, value) not in self._constants:
            if len(self._constants) == _MOST_CONSTANTS:
                self._constants.clear()
            self._constants[kind, value] = Fingerprint(self, value)
        return self._constants[kind, value]

    def handle(self, value: Any) -> int:
        """An id is used again, so objects whose end can't be noticed share their type's handle."""
        key: object = id(value) if type(value).__weakrefoffset__ else type(value)
        if key not in self._handles:
            reference = None
            if isinstance(key, int):
                reference = weakref.ref(value, lambda _: self._handles.pop(key, None))
            self._last_handle += 1
            self._handles[key] = reference, self._last_handle
        return self._handles[key][1]

    def forget_types(self) -> None:
        self._handles = {key: it for key, it in self._handles.items() if it[0]}


class Fingerprint(reader.Reader):
    most_values = 200_000

    def __init__(self, run: Fingerprints, value: Any) -> None:
        super().__init__()
        self.parts: list[tuple[str, Sequence[int], str, str, bytes]] = []
        self.handles: list[int] = []
        self.is_mutable = self.is_random = False
        """The latter says that the value holds a generator of random numbers."""
        self.size, self.digest = 0, ""
        """The digest stays empty if the value could not be read."""
        self._run = run
        try:
            self.read("", value)
        except Exception:
            self.parts = []
            self.opaque("", value)
            return
        digest = hashlib.sha1(repr([part[:4] for part in self.parts]).encode())
        for part in self.parts:
            digest.update(part[4])
            self.size += len(part[4])
        self.digest = digest.hexdigest()[:12]

    def encoded(self, prefix: str = "") -> bytes:
        return b"".join(
            reader.header(prefix + name, shape, dtype, encoding, len(body)) + body
            for name, shape, dtype, encoding, body in self.parts
        )

    def scalar(self, name: str, value: Any) -> None:
        label = "None" if value is None else type(value).__name__
        if isinstance(value, (str, PurePath)):
            text = str.__str__(value) if isinstance(value, str) else str(value)
            if text.startswith(self._run.temporary) and "\n" not in text:
                text = self._run.temporary  # the rest of the name is made up at random
            self.items(name, [text], (), "str" if isinstance(value, str) else "path")
        elif "dtype" in label.lower():
            self.part(name, (), str(value), UNREAD, b"")
        elif reader.is_numpy_number(value):
            super().array(name, value)
        else:
            self.items(name, [value], (), label)

    def flat(self, name: str, collection: Any, scalars: list[Any]) -> None:
        if collection is sys.path or collection is sys.version_info:  # these are no result
            self.opaque(name, collection)
        else:
            self.is_mutable = True
            self.items(name, scalars, (len(scalars),), _base_name(collection))

    def members(self, name: str, value: Any) -> list[tuple[str, Any]] | None:
        """The workload's own objects are not read, since the lines that fill them are traced."""
        kind = type(value)
        if kind is slice:
            return [(".start", value.start), (".stop", value.stop), (".step", value.step)]
        if torch_study.is_optimizer(value):
            self.handles.append(MODEL)
            return [(".params", [it for group in value.param_groups for it in group["params"]])]
        if issubclass(kind, reader.COLLECTIONS):
            self.part(name, (len(value),), _base_name(value), UNREAD, b"")
        elif issubclass(kind, dict) and not _is_interpreters(value):
            keys = [it if type(it) is str else reader.key(it) for it in dict.keys(value)]
            self.items(f"{name}.keys()", keys, (len(keys),), "dict")
        else:
            return None
        self.is_mutable = True
        return super().members(name, value)

    def array(self, name: str, value: Any) -> None:
        if reader.is_image(value) or not torch_study.readable(value):
            self.opaque(name, value)
            return
        if hasattr(type(value), "detach") and getattr(value, "requires_grad", False):
            self.handles.append(MODEL)
        self.is_mutable = True
        super().array(name, value)

    def items(self, name: str, items: list[Any], shape: Sequence[int], dtype: str) -> None:
        if shape and dtype in ("object", "str", "string"):
            if set(map(type, items)) <= {str}:
                dtype = "text"
            elif all(isinstance(it, str) or _is_gap(it) for it in items):
                items, dtype = [it if isinstance(it, str) else math.nan for it in items], "text"
        super().items(name, items, shape, dtype)

    def part(self, name: str, shape: Sequence[int], dtype: str, encoding: str, body: Any) -> None:
        if encoding == TEXT:
            body = _ADDRESS.sub(b"", body).replace(self._run.temporary.encode(), b"<tmp>")
            body = body.replace(self._run.run_folder.encode(), b"<run>")
        body = body if isinstance(body, bytes) else b"".join(body)
        self.parts.append((name, shape, dtype.replace("torch.", ""), encoding, body))

    def opaque(self, name: str, value: Any) -> None:
        """Its class is left out, since packages rename those that nobody is meant to name."""
        kind = type(value)
        self.part(name, (), "an object", UNREAD, b"")
        if own(_file_of(value)):
            self.handles.append(OWN)
        if issubclass(kind, _STATELESS):
            return
        if issubclass(kind, io.IOBase) and not issubclass(kind, (io.StringIO, io.BytesIO)):
            self.handles.append(FILES)
        if issubclass(kind, getattr(sys.modules.get("torch.nn"), "Module", ())):
            self.handles.append(MODEL)
        self.is_random |= issubclass(kind, random.Random) or kind.__name__ in _GENERATORS
        self.handles.append(self._run.handle(value))


def _base_name(collection: Any) -> str:
    return next(kind.__name__ for kind in reader.COLLECTIONS if isinstance(collection, kind))


def _is_gap(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or (type(item) is float and item != item)


def _is_interpreters(table: Any) -> bool:
    return table is sys.modules or dict.__contains__(table, "__builtins__")


def _file_of(value: Any) -> str:
    if type(value) is types.MethodType:
        value = value.__func__
    if type(value) is types.FunctionType:
        return value.__code__.co_filename
    if type(value) is not types.ModuleType:
        kind = value if issubclass(type(value), type) else type(value)
        value = sys.modules.get(kind.__module__)
    return (vars(value).get("__file__") if type(value) is types.ModuleType else None) or "<none>"

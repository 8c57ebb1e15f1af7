"""Reading the tensors of a file that ``torch.save`` wrote, without torch and without running it.

Its bytes say little: the format changed in 1.6, and holds addresses and version numbers.
"""

from __future__ import annotations

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

LEGACY_START = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
_DTYPES = {
    **{"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16"},
    **{"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8"},
    **{"Bool": "bool", "ComplexDouble": "complex128", "ComplexFloat": "complex64"},
}
_LARGEST_PICKLE = 50_000_000


class _Object:
    """Stands in for every class and function that the file names. It keeps what it is given."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Storage:
    def __init__(self, kind: type[_Object], read: Callable[[], bytes]) -> None:
        self.dtype, self.read = _DTYPES[kind.name.removesuffix("Storage")], read
        self.stored = np.dtype("uint16" if self.dtype == "bfloat16" else self.dtype)


class _Tensor:
    """Its data is read only when its turn comes."""

    def __init__(self, storage: _Storage, offset: int, shape: Any, steps: Any, *_: Any) -> None:
        self._storage, self._offset, self._steps = storage, offset, steps
        self.shape, self.dtype = tuple(shape), storage.dtype

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        flat = np.frombuffer(self._storage.read(), self._storage.stored)[self._offset :]
        if self.dtype == "bfloat16":
            flat = (flat.astype("uint32") << 16).view("float32")
        last = sum((size - 1) * step for size, step in zip(self.shape, self._steps, strict=True))
        if 0 not in self.shape and (last >= len(flat) or min(self._steps, default=0) < 0):
            raise ValueError("a tensor reaches beyond its storage")
        return as_strided(flat, self.shape, [step * flat.itemsize for step in self._steps])


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], read: Callable[[str], bytes]) -> None:
        super().__init__(file)
        self._read = read
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        if name == "OrderedDict":
            return OrderedDict
        if name == "TorchVersion":  # before 1.10 it was a plain string
            return str
        if name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return _Tensor
        if name.startswith("_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type("Object", (_Object,), {"name": name})

    def persistent_load(self, identity: Any) -> Any:
        what, kind, key, *_ = identity
        if what == "module":
            return kind
        return self.storages.setdefault(key, _Storage(kind, lambda: self._read(key)))


def from_archive(archive: zipfile.ZipFile, index: str) -> object:
    """`index` is the member ``*/data.pkl``."""
    if archive.getinfo(index).file_size > _LARGEST_PICKLE:
        raise ValueError("the pickle is too large")
    folder = index.removesuffix(".pkl")
    with archive.open(index) as file:
        return _plain(_Reader(file, lambda key: archive.read(f"{folder}/{key}")).load())


def from_legacy(path: Path) -> object:
    """Five pickles, of which the last lists the storages that follow, each after its length."""
    places: dict[str, tuple[int, int]] = {}

    def read(key: str) -> bytes:
        with path.open("rb") as file:
            file.seek(places[key][0])
            return file.read(places[key][1])

    with path.open("rb") as file:
        readers = [_Reader(file, read) for _ in range(5)]
        *_, value, keys = [reader.load() for reader in readers]
        for key in keys:
            size = int.from_bytes(file.read(8), "little") * readers[3].storages[key].stored.itemsize
            places[key] = file.tell(), size
            file.seek(size, 1)
    return _plain(value)


def _plain(value: Any, *, private: bool = False) -> object:
    """Of an object such as a module only the tensors count: its other attributes come and go."""
    if isinstance(value, _Object):
        return _plain(value.arguments if value.state is None else value.state, private=True)
    if isinstance(value, (list, tuple)):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        items = {key: _plain(item, private=private) for key, item in value.items()}
        return {key: item for key, item in items.items() if item is not None} or None
    return value if isinstance(value, _Tensor) or not private else None

"""Taking any value apart into *parts*, each of which is one flat array or column with a name.

Variables, printed values, saved arrays and the values of `diff` are all read here. In a file, a
part is a line of JSON, eight bytes for the size of its body, and the body. `compare/values.py`
reads that. Mostly the type is asked, because a proxy or a mock answers to every attribute.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import operator
import re
import sys
import zlib
from array import array
from collections import UserDict, deque
from enum import Enum

from ..model.messages import TEXT, UNREAD, Layout
from .imports import is_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any, Iterable, Iterator, Sequence

_open = open  # the workload may replace the built-in one

COLLECTIONS = (list, tuple, deque, array, set, frozenset)
_PLAIN: tuple[Any, ...] = (type(None), bool, int, float, complex, str, bytes, bytearray, range)
_SCALAR = re.compile(
    r"(datetime|decimal|fractions|uuid|pathlib|ipaddress|enum|pandas\._libs\.(tslibs|missing))\."
    r"|(numpy\.dtype|torch\.dtype|pandas\..*(Interval|ExtensionDtype))$"
)
_CODES = {"|b1": "B", "=i8": "q", "=f8": "d"}
_ARRAY_METHODS = ("__array__", "detach", "tocsr", "schema", "getpixel")
_CHUNK, _BLOCK, _SAMPLES, _LARGEST_SAMPLED = 1 << 20, 1024, 512, 20_000_000
_DEEPEST, _MOST_VISITS = 20, 10
"""A container is read only so often, since a graph has countless paths to each of its nodes."""


class Reader:
    """One of these reads one value. A subclass says what becomes of each thing that is met."""

    most_values = 2_000_000
    """After so many, reading ends with an `OverflowError`."""

    def __init__(self) -> None:
        self._within: list[int] = []
        self._visits: dict[int, int] = {}
        self._count = 0

    def read(self, name: str, value: Any) -> None:
        self._count += 1
        if self._count > self.most_values:
            raise OverflowError
        kind = kind_of(value)
        if kind == "scalar":
            self.scalar(name, value)
        elif kind == "array" and is_array(value):
            self.array(name, value)
        elif kind == "collection" and encoding_of(value) != UNREAD:
            is_set = isinstance(value, (set, frozenset))
            self.flat(name, value, sorted(value, key=spelled) if is_set else list(value))
        else:
            self._read_members(name, value)

    def scalar(self, name: str, value: Any) -> None:
        if is_numpy_number(value):
            self.array(name, value)
        else:
            self.items(name, [value], (), "")

    def flat(self, name: str, collection: Any, scalars: list[Any]) -> None:
        self.items(name, scalars, (len(scalars),), "")

    def members(self, name: str, value: Any) -> list[tuple[str, Any]] | None:
        """Return what a container holds, each with the step that leads to it."""
        kind = type(value)
        if issubclass(kind, (dict, UserDict)):
            pairs = dict.items(value if issubclass(kind, dict) else value.data)
            return sorted(((f"[{key(k)}]", it) for k, it in pairs), key=lambda pair: pair[0])
        if issubclass(kind, (set, frozenset)):
            return [(f"[{text}]", True) for text in sorted(map(key, value))]
        if issubclass(kind, COLLECTIONS):
            return [(f"[{place}]", item) for place, item in enumerate(value)]
        fields = getattr(kind, "__dataclass_fields__", ())
        if all(map(is_own_class, kind.__mro__[:-1])):
            fields = getattr(value, "__dict__", fields)
        return [(f".{field}", getattr(value, field, None)) for field in fields] or None

    def opaque(self, name: str, value: Any) -> None:
        """It is no data, such as a model."""

    def array(self, name: str, value: Any) -> None:
        self._read_array(name, value)

    def items(self, name: str, items: list[Any], shape: Sequence[int], dtype: str) -> None:
        encoding = encoding_of(items)
        try:
            body = array(_CODES[encoding], items).tobytes() if encoding in _CODES else b""
        except OverflowError:
            encoding = TEXT
        if encoding == TEXT:
            body = _to_json(items).replace(sys.prefix, "<venv>").encode()
        self.part(name, shape, dtype, encoding, body)
        for place, item in enumerate(items) if encoding == UNREAD else ():
            self.read(f"{name}[{place}]", item)

    def part(self, name: str, shape: Sequence[int], dtype: str, encoding: str, body: Any) -> None:
        """The body is bytes, or an iterator of them if it is a large array's."""
        raise NotImplementedError

    def _read_members(self, name: str, value: Any) -> None:
        visits = self._visits.get(id(value), 0)
        is_spent = id(value) in self._within or visits == _MOST_VISITS or self._within[_DEEPEST:]
        members = None if is_spent else self.members(name, value)
        if members is None:
            self.opaque(name, value)
            return
        self._visits[id(value)] = visits + bool(members)
        self._within.append(id(value))
        for step, member in members:
            self.read(name + step, member)
        self._within.pop()

    def _read_array(self, name: str, value: Any) -> None:
        try:
            is_numpys = type(value).__module__ == "numpy" and type(value).__name__ != "matrix"
            is_plain = is_numpys and not value.dtype.names
            pieces = None if is_plain else _pieces(value)
            for step, piece in pieces or ():
                self._read_array(name + step, piece)
            if not pieces:
                (self._read_numpy if is_plain else self._read_dense)(name, value)
        except (OSError, OverflowError, MemoryError):
            raise
        except Exception:  # such as a tensor that has no data
            found = layout(value) or Layout([])
            self.part(name, [size or 0 for size in found.shape], found.dtype or "", UNREAD, b"")

    def _read_dense(self, name: str, value: Any) -> None:
        if type(value) is bytes:
            self.part(name, [len(value)], "", "|u1", value)
        elif isinstance(value, tuple):
            self.items(name, list(value), [len(value)], "")
        elif type(value).__module__.startswith("polars"):  # it may be installed without numpy
            self.items(name, value.to_list(), value.shape, str(value.dtype))
        elif hasattr(type(value), "detach"):
            tensor, shape, dtype = value.detach(), tuple(value.shape), str(value.dtype)
            chunks = map(_from_torch, _chunks(tensor))
            try:
                first = next(chunks)
            except Exception:  # numpy is missing, or does not suit this torch
                self.items(name, tensor.cpu().reshape(-1).tolist(), shape, dtype)
            else:
                bodies = (chunk.tobytes() for chunk in itertools.chain([first], chunks))
                self.part(name, shape, dtype, first.dtype.str, bodies)
        else:
            own, wanted = getattr(value, "dtype", None), None
            if hasattr(type(own), "na_value"):  # what pandas makes of its own dtypes has changed
                wanted = getattr(own, "base", object) if getattr(own, "kind", "") == "M" else object
            self._read_numpy(name, sys.modules["numpy"].asarray(value, wanted), own)

    def _read_numpy(self, name: str, dense: Any, own_dtype: Any = None) -> None:
        held = dense.dtype
        dtype = _name_of(held) if own_dtype is None or own_dtype is held else str(own_dtype)
        if held.char in "gG":  # a long double has padding, and the tool's machine may lack it
            dense = dense.astype(complex if held.kind == "c" else float)
        if held.kind not in "biufcmM":
            self.items(name, dense.ravel().tolist(), dense.shape, dtype)
        elif dense.size <= _CHUNK:
            self.part(name, dense.shape, dtype, dense.dtype.str, dense.tobytes())
        else:
            bodies = (chunk.tobytes() for chunk in _chunks(dense))
            self.part(name, dense.shape, dtype, dense.dtype.str, bodies)


class Writer(Reader):
    """This adds parts to a file. Of those for which no `room` is left, it keeps sums of blocks."""

    def __init__(self, path: str, room: int = 1_000_000_000) -> None:
        super().__init__()
        self.room = room
        self.has_sums = False
        self._path, self._files = path, contextlib.ExitStack()
        self._file: IO[bytes] | None = None

    def write(self, name: str, value: Any, *, as_array: bool = False) -> bool:
        """Return false if some of it was too large to keep."""
        try:
            with self._files:
                (self.array if as_array else self.read)(name, value)
        except Exception as error:
            return not isinstance(error, (OSError, OverflowError, MemoryError))
        return True

    def part(self, name: str, shape: Sequence[int], dtype: str, encoding: str, body: Any) -> None:
        count, more = _product(shape), {}
        chunks = [body] if isinstance(body, bytes) else body
        if count > max(self.room, 1000) and encoding[1] in "biuf" and "numpy" in sys.modules:
            encoding, body, more["checksum"] = _block_sums(encoding, chunks)
            name, shape = f"{name} of shape {list(shape)}, sum of block ", [len(body) // 8]
            chunks, self.has_sums = [body], True
        else:
            self.room -= count
        size = len(body) if isinstance(body, bytes) else count * int(encoding[2:].split("[")[0])
        self._file = self._file or self._files.enter_context(_open(self._path, "ab"))
        self._file.write(header(name, shape, dtype, encoding, size, **more))
        self._file.writelines(chunks)


def header(
    name: str, shape: Sequence[int], dtype: str, encoding: str, size: int, **more: int
) -> bytes:
    fields = {"name": name, "shape": list(shape), "dtype": dtype, "encoding": encoding, **more}
    return json.dumps(fields).encode() + b"\n" + size.to_bytes(8, "little")


def kind_of(value: Any) -> str:
    """A ``scalar`` is one piece of data, whose text depends on no library's internals."""
    kind: Any = type(value)
    return _kind_of_type(kind)


@functools.lru_cache(maxsize=1000)
def _kind_of_type(kind: type) -> str:
    bases = [f"{base.__module__}.{base.__name__}" for base in kind.__mro__]
    if issubclass(kind, _PLAIN) or "numpy.generic" in bases:
        return "scalar"
    if is_array_type(kind):
        return "array"
    if issubclass(kind, COLLECTIONS):
        return "collection"
    return "scalar" if any(map(_SCALAR.match, bases)) else "object"


def is_array_type(kind: type) -> bool:
    """Reading a lazy array or one on disk would start work that the script never asked for."""
    is_lazy = hasattr(kind, "compute") or str(kind.__module__).startswith(("h5py", "zarr"))
    is_readable = any(hasattr(kind, name) for name in _ARRAY_METHODS)
    return is_readable and not is_lazy and kind.__name__ != "memmap"


def is_array(value: Any) -> bool:
    """Tables and images count too."""
    if kind_of(value) != "array":
        return False
    has_shape = hasattr(type(value), "shape") or "shape" in getattr(value, "__dict__", ())
    return has_shape or is_image(value)


def is_image(value: Any) -> bool:
    return hasattr(type(value), "getpixel")


def is_numpy_number(scalar: Any) -> bool:
    return hasattr(type(scalar), "__array__") and not isinstance(scalar, (str, bytes))


def is_own_class(kind: type) -> bool:
    is_bag = kind.__name__ in ("SimpleNamespace", "Namespace", "_AttributeHolder")
    return is_bag or is_own(getattr(sys.modules.get(kind.__module__), "__file__", None))


def encoding_of(items: Iterable[Any]) -> str:
    """Return `TEXT` for scalars that are not all numbers, and `UNREAD` if not all are scalars."""
    return _encoding_of_types(frozenset(map(type, items)))


@functools.lru_cache(maxsize=1000)
def _encoding_of_types(kinds: frozenset[Any]) -> str:
    numpy = sys.modules.get("numpy")
    whole, real = (int, getattr(numpy, "integer", int)), (float, getattr(numpy, "floating", float))
    if any(_kind_of_type(kind) != "scalar" for kind in kinds):
        return UNREAD
    if any(not issubclass(kind, whole + real) or "timedelta" in kind.__name__ for kind in kinds):
        return TEXT
    if any(issubclass(kind, real) for kind in kinds):
        return "=f8"
    return "|b1" if kinds == {bool} else "=i8"


def spelled(scalar: Any) -> str:
    """Return text for a scalar that is the same in every release of Python and numpy."""
    if isinstance(scalar, Enum):
        return str(scalar.name)
    if isinstance(scalar, (bytes, bytearray)) and len(scalar) > 1000:
        return f"<{len(scalar)} bytes, crc {zlib.crc32(scalar):08x}>"
    if is_numpy_number(scalar):
        scalar = str(scalar) if scalar.dtype.kind in "mM" else scalar.item()
    for kind in _PLAIN:
        if isinstance(scalar, kind):
            return str(kind.__repr__(scalar))
    return repr(str(scalar))


def key(value: object) -> str:
    if type(value) is str:
        return repr(value)
    if isinstance(value, (tuple, frozenset)):
        items = [*map(key, value)]
        return f"({', '.join(items if isinstance(value, tuple) else sorted(items))})"
    return spelled(value) if kind_of(value) == "scalar" else "<object>"


def layout(value: Any) -> Layout | None:
    """Return None if it has no shape. This runs no operator, so a profiler sees nothing."""
    try:
        if isinstance(value, (type, type(sys))) or not hasattr(value, "shape"):
            return None
        found = Layout([None if size is None else int(size) for size in value.shape])
    except Exception:
        return None
    with contextlib.suppress(Exception):
        found.dtype = str(getattr(value.dtype, "name", value.dtype))
    with contextlib.suppress(Exception):
        if hasattr(value, "stride"):
            found.strides = [int(step) for step in value.stride()]
        else:
            found.strides = [int(step) // value.itemsize for step in value.strides]
    return found


def sample(value: Any) -> list[float] | None:
    """Return all of a small array, and of a large one an even sample and its mean magnitude."""
    with contextlib.suppress(Exception):
        count = _product(value.shape)
        if count > _LARGEST_SAMPLED:
            return None
        if hasattr(value, "detach"):
            flat = value.detach().cpu().reshape(-1)
        else:
            value = value.numpy() if hasattr(value, "numpy") else value
            flat = sys.modules["numpy"].asarray(value).ravel()
        # An odd step, so that the sample is not one column of a power-of-two shape.
        numbers = flat[:: count // _SAMPLES | 1].tolist() if count else []
        if count > 2 * _SAMPLES:
            with contextlib.suppress(Exception):
                numbers.append(abs(flat).mean().item())
        return [
            float(part)
            for number in numbers
            for part in ((number.real, number.imag) if isinstance(number, complex) else (number,))
        ]
    return None


def _as_json(scalar: Any) -> object:
    """What JSON has no form for becomes a list that holds its text."""
    is_plain = is_numpy_number(scalar) and type(scalar.item()) in (bool, int, float)
    return scalar.item() if is_plain and scalar.dtype.kind in "biuf" else [spelled(scalar)]


_to_json = json.JSONEncoder(default=_as_json).encode


def _pieces(value: Any) -> list[tuple[str, Any]]:
    """What is not one dense array is taken apart into several."""
    kind = type(value)
    if hasattr(kind, "iloc") and value.ndim == 1:
        cells = value._values if hasattr(kind, "_values") else value.values
        return [("", cells), (".index", value.index)]
    if hasattr(kind, "iloc"):
        # pandas caches what ``frame[column]`` returns, and later code can notice that.
        direct = getattr(kind, "_iter_column_arrays", None)
        columns = direct(value) if direct else (_pieces(it)[0][1] for _, it in value.items())
        steps = (f"[{key(name)}]" for name in value.columns.tolist())
        return [(".columns", value.columns), *zip(steps, columns), (".index", value.index)]
    if is_image(value):
        return [(".size", value.size), (".tobytes()", value.tobytes())]
    if kind.__name__ == "MultiIndex":
        return [(f".levels[{n}]", value.get_level_values(n)) for n in range(value.nlevels)]
    if hasattr(kind, "get_columns"):  # polars
        return [(f"[{key(column.name)}]", column) for column in value.get_columns()]
    if hasattr(kind, "column_names"):  # Arrow
        return [(f"[{key(name)}]", value[name].to_numpy()) for name in value.column_names]
    if hasattr(kind, "tocsr"):
        entries = value.tocsr().sorted_indices().tocoo()
        return [(".row", entries.row), (".col", entries.col), (".data", entries.data)]
    if hasattr(kind, "layout") and "sparse" in str(value.layout):
        entries = (value if value.is_sparse else value.to_sparse()).detach().coalesce()
        return [(".indices()", entries.indices()), (".values()", entries.values())]
    if hasattr(kind, "filled"):
        return [("", value.filled(0)), (".mask", sys.modules["numpy"].ma.getmaskarray(value))]
    names = getattr(getattr(value, "dtype", None), "names", None) or ()
    return [(f"[{key(name)}]", value[name]) for name in names]


_name_of = functools.lru_cache(maxsize=200)(str)


def _from_torch(chunk: Any) -> Any:
    """A tensor that has shared its memory with numpy can't be resized, so a copy does that."""
    chunk = chunk.dequantize() if getattr(chunk, "is_quantized", False) else chunk
    chunk = chunk.float() if re.search("bfloat16|float8", str(chunk.dtype)) else chunk
    return chunk.cpu().clone().numpy()


def _chunks(dense: Any) -> Iterator[Any]:
    """Yield flat pieces in row-major order, so that a view is never copied whole."""
    count = _product(dense.shape)
    if count <= _CHUNK:
        yield dense.reshape(-1)
        return
    rows = _CHUNK * dense.shape[0] // count
    for start in range(0, dense.shape[0], rows or 1):
        yield from _chunks(dense[start : start + rows] if rows else dense[start])


def _block_sums(encoding: str, chunks: Iterable[bytes]) -> tuple[str, bytes, int]:
    numpy, wide = sys.modules["numpy"], "<f8" if encoding[1] == "f" else "<i8"
    sums, checksum = [], 0
    for chunk in chunks:
        block, checksum = numpy.frombuffer(chunk, encoding), zlib.crc32(chunk, checksum)
        sums.append(numpy.add.reduceat(block, range(0, len(block), _BLOCK), dtype=wide).tobytes())
    return wide, b"".join(sums), checksum


def _product(shape: Iterable[int]) -> int:
    return functools.reduce(operator.mul, map(int, shape), 1)

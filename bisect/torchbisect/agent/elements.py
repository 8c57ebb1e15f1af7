"""Writing every element of an array, a frame or a container of them to a file.

The file is a sequence of parts, one for each array or column. A part is a line with its `Header`
as JSON, eight bytes for the size of its body, and the body. `compare/values.py` reads it.
"""

from __future__ import annotations

import contextlib
import json
import re
import sys
import zlib
from array import array
from collections import deque
from collections.abc import Mapping
from enum import Enum
from itertools import islice

from ..model.messages import Header as Header
from . import arrays
from .imports import SITE, STANDARD_LIBRARY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any, Iterable, Iterator

MOST_ELEMENTS = 1_000_000_000
TEXT, UNREAD = "text", "unread"
_CHUNK = 1 << 20
_DEEPEST = 20
_NUMBERS = (bool, int, float, complex)
_BLOCK = 1024
_PLAIN: tuple[Any, ...] = (type(None), *_NUMBERS, str, bytes, bytearray, range)
_SCALAR = re.compile(
    r"(datetime|decimal|fractions|uuid|pathlib|ipaddress|enum|pandas\._libs\.(tslibs|missing))\."
    r"|(numpy\.(generic|dtype)|torch\.dtype)$"
)
_ADDRESS = re.compile(r" at 0x\w+")


def write(value: Any, file: IO[bytes], name: str = "", *, summed: bool = False) -> bool:
    """Return whether all of it fitted. With `summed`, only sums of blocks of it are written."""
    room = MOST_ELEMENTS
    for path, leaf in leaves(value, name):
        for suffix, part in _parts(leaf):
            layout = arrays.layout(part)
            shape = [size or 0 for size in layout.shape] if layout else [len(part)]
            room -= _count(shape)
            if room < 0:
                return False
            dtype = layout.dtype or "" if layout else ""
            _write_part(Header(path + suffix, shape, dtype, UNREAD), part, file, summed)
    return True


def size(leaf: Any) -> int:
    if is_image(leaf):
        return _count(leaf.size)
    layout = arrays.layout(leaf)
    return _count(size or 0 for size in layout.shape) if layout else len(leaf)


def is_scalar(value: Any) -> bool:
    """Tell whether it is one piece of data, whose text depends on no library's internals."""
    kind = type(value)
    if kind in _PLAIN:
        return True
    if kind.__module__ == "numpy" and kind.__name__ == "float16":  # text would lose its dtype
        return False
    return any(
        base in _PLAIN or _SCALAR.match(f"{base.__module__}.{base.__name__}")
        for base in kind.__mro__
    )


def is_own_class(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_bag = kind.__name__ in ("SimpleNamespace", "Namespace", "_AttributeHolder")
    return is_bag or bool(file and not file.startswith((SITE, STANDARD_LIBRARY)))


def spelled(scalar: Any) -> str:
    """Return text for a scalar that is the same in every release of Python and numpy."""
    if isinstance(scalar, Enum):
        return str(scalar.name)
    if type(scalar).__module__ == "numpy" and scalar.shape == () and hasattr(scalar, "item"):
        scalar = str(scalar) if scalar.dtype.kind in "mM" else scalar.item()
    for kind in _PLAIN:
        if isinstance(scalar, kind):
            return str(kind.__repr__(scalar))
    return repr(str(scalar))


def holds_arrays(value: Any) -> bool:
    return any(hasattr(leaf, "shape") or is_image(leaf) for _, leaf in leaves(value))


def leaves(value: Any, name: str = "", within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The arrays in `value`, and its numbers as lists. Strings are left to the printed output."""
    if isinstance(value, (str, bytes)) or id(value) in within or len(within) > _DEEPEST:
        return
    if type(value) in _NUMBERS:
        yield name, [value]
    elif arrays.layout(value) or is_image(value):
        yield name, value
    elif isinstance(value, (list, tuple, deque, array, set, frozenset)) and all_numbers(value):
        yield name, sorted(value, key=repr) if isinstance(value, (set, frozenset)) else value
    else:
        for step, item in _items(value):
            yield from leaves(item, name + step, (*within, id(value)))


def _items(value: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return ((f"[{_key(key)}]", value[key]) for key in sorted(value, key=_key))
    if isinstance(value, (list, tuple, deque)):
        return ((f"[{place}]", item) for place, item in enumerate(value))
    dataclasses = sys.modules.get("dataclasses")
    if dataclasses and dataclasses.is_dataclass(value) and not isinstance(value, type):
        return ((f".{f.name}", getattr(value, f.name)) for f in dataclasses.fields(value))
    return ()


def _key(key: object) -> str:
    return repr(str(key)) if isinstance(key, str) else _ADDRESS.sub("", str(key))


def all_numbers(items: Any) -> bool:
    scalar = getattr(sys.modules.get("numpy"), "number", ())
    return all(issubclass(kind, (*_NUMBERS, scalar)) for kind in set(map(type, items)))


def is_image(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _parts(value: Any) -> list[tuple[str, Any]]:
    """What is not one dense array is taken apart into several."""
    with contextlib.suppress(Exception):
        if is_image(value):
            return [(".size", value.size), (".tobytes()", value.tobytes())]
        if hasattr(value, "iloc") and hasattr(value, "columns"):
            columns = [(f"[{_key(key)}]", column) for key, column in value.items()]
            return [(".columns", value.columns), (".index", value.index), *columns]
        if hasattr(value, "iloc"):
            return [("", value), (".index", value.index)]
        if hasattr(value, "schema"):  # polars and Arrow
            names = getattr(value, "column_names", None) or value.columns
            return [(f"[{_key(key)}]", value[key].to_numpy()) for key in names]
        if hasattr(value, "tocsr"):
            entries = value.tocsr().sorted_indices().tocoo()
            return [(".row", entries.row), (".col", entries.col), (".data", entries.data)]
        if "sparse" in str(getattr(value, "layout", "")):
            entries = (value if value.is_sparse else value.to_sparse()).detach().coalesce()
            return [(".indices()", entries.indices()), (".values()", entries.values())]
        if hasattr(value, "filled"):
            return [("", value.filled(0)), (".mask", sys.modules["numpy"].ma.getmaskarray(value))]
        if getattr(getattr(value, "dtype", None), "names", None):
            return [(f"[{_key(key)}]", value[key]) for key in value.dtype.names]
    return [("", value)]


def _write_part(header: Header, part: Any, file: IO[bytes], summed: bool) -> None:
    start = file.tell()
    try:
        (encoding, chunks), checksum = _encoded(part), None
        if summed and encoding[1] in "biuf":
            encoding, chunks, checksum = _block_sums(encoding, chunks)
            name = f"{header.name} of shape {header.shape}, sum of block "
            header = Header(name, [sum(map(len, chunks)) // 8], header.dtype, UNREAD)
        written = Header(header.name, header.shape, header.dtype, encoding, checksum)
        _write_body(written, chunks, file)
    except OSError:
        raise
    except Exception:  # such as a tensor that has no data
        file.seek(start)
        file.truncate()
        _write_body(header, (), file)


def _block_sums(encoding: str, chunks: Iterable[bytes]) -> tuple[str, list[bytes], int]:
    numpy, wide = sys.modules["numpy"], "<f8" if encoding[1] == "f" else "<i8"
    sums, checksum = [], 0
    for chunk in chunks:
        block, checksum = numpy.frombuffer(chunk, encoding), zlib.crc32(chunk, checksum)
        sums.append(numpy.add.reduceat(block, range(0, len(block), _BLOCK), dtype=wide).tobytes())
    return wide, sums, checksum


def _write_body(header: Header, chunks: Iterable[bytes], file: IO[bytes]) -> None:
    file.write(json.dumps(vars(header)).encode() + b"\n" + bytes(8))
    size = sum(map(file.write, chunks))
    file.seek(-size - 8, 1)
    file.write(size.to_bytes(8, "little"))
    file.seek(size, 1)


def _encoded(part: Any) -> tuple[str, Iterable[bytes]]:
    if isinstance(part, bytes):
        return "|u1", [part]
    if not hasattr(part, "shape"):
        return _encoded_items(part)
    if hasattr(part, "detach"):
        part = part.detach()
        try:
            encoding = _from_torch(next(_chunks(part))).dtype.str
        except Exception:  # numpy is missing, or does not suit this torch
            return _encoded_items(part.cpu().reshape(-1).tolist())
        return encoding, (_from_torch(chunk).tobytes() for chunk in _chunks(part))
    dense = sys.modules["numpy"].asarray(part)
    kind = dense.dtype.kind
    if kind not in "biufcmM":
        return _encoded_items(dense.ravel())
    # The tool's machine may have no long double.
    wide = {"f": "<f8", "c": "<c16"}[kind] if dense.dtype.char in "gG" else dense.dtype.str
    return wide, (chunk.astype(wide, copy=False).tobytes() for chunk in _chunks(dense))


def _encoded_items(items: Any) -> tuple[str, Iterable[bytes]]:
    if all_numbers(items):
        for encoding, code in (("=i8", "q"), ("=f8", "d")):
            with contextlib.suppress(TypeError, OverflowError):
                if code == "q" or not _has_exact_items(items):
                    return encoding, [array(code, items).tobytes()]
    lines = (json.dumps(_item_text(item)) + "\n" for item in items)
    return TEXT, iter(lambda: "".join(islice(lines, 10_000)).encode(), b"")


def _item_text(item: Any) -> str:
    """An array of objects may hold a library's own, such as the axes of a figure."""
    if is_scalar(item):
        return str(item).replace(sys.prefix, "<venv>")
    if isinstance(item, (list, tuple)) or hasattr(type(item), "__array__"):
        items = item.tolist() if hasattr(item, "tolist") else item
        if isinstance(items, (list, tuple)):
            return f"[{', '.join(map(_item_text, items))}]"
        return _item_text(items) if is_scalar(items) else "<object>"
    if isinstance(item, dict):
        return "{" + ", ".join(sorted(map(_item_text, item.items()))) + "}"
    return "<object>"


def _has_exact_items(items: Any) -> bool:
    """Whether floats would lose something: an imaginary part, or a huge integer's last digits."""
    kinds = set(map(type, items))
    return kinds == {int} or any("complex" in kind.__name__ for kind in kinds)


def _chunks(dense: Any) -> Iterator[Any]:
    """Flat pieces in row-major order, so that a view is never copied whole."""
    count = _count(dense.shape)
    if count <= _CHUNK:
        yield dense.reshape(-1)
        return
    rows = _CHUNK * dense.shape[0] // count
    for start in range(0, dense.shape[0], rows or 1):
        yield from _chunks(dense[start : start + rows] if rows else dense[start])


def _from_torch(chunk: Any) -> Any:
    chunk = chunk.cpu()
    if getattr(chunk, "is_quantized", False):
        chunk = chunk.dequantize()
    if re.search(r"bfloat16|float8", str(chunk.dtype)):
        chunk = chunk.float()
    return (chunk.resolve_conj().resolve_neg() if hasattr(chunk, "resolve_neg") else chunk).numpy()


def _count(shape: Iterable[int]) -> int:
    count = 1
    for size in shape:
        count *= int(size)
    return count

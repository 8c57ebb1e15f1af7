"""Comparing every element of what two runs computed, a piece at a time."""

from __future__ import annotations

import functools
import json
import math
import mmap
import re
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torchbisect.agent import reader
from torchbisect.compare import tolerance
from torchbisect.model import blobs
from torchbisect.model.blobs import Blob
from torchbisect.model.messages import TEXT, UNREAD
from torchbisect.model.records import Run
from torchbisect.system import logs

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CHUNK = 1 << 18
FEW = 32
"""So many elements of an array can be noise without the others being so."""
DAMAGED = (ValueError, TypeError, IndexError)
"""The workload's own process wrote the files, so they may be anything."""


@dataclass(frozen=True)
class Unequal:
    part: str
    """The array or column within the value, such as ``['loss']``. Empty for a lone array."""
    aspect: str
    """This is ``values``, ``shape`` or ``dtype``."""
    before: str
    after: str
    """Empty on the side that lacks the part."""
    index: tuple[int, ...] = ()

    @property
    def unit(self) -> str:
        """This names what is left out as a whole if it is noise."""
        return self.part if self.aspect == "values" else f"{self.part} {self.aspect}".strip()

    @property
    def at(self) -> str:
        return self.unit + (str(list(self.index)) if self.index else "")


class Part(NamedTuple):
    """This is one array or column of a value, as `agent/reader.py` wrote it."""

    name: str
    shape: list[int]
    dtype: str
    encoding: str
    body: memoryview
    checksum: int | None = None
    """If only sums of its elements were kept, this is of them all."""

    def elements(self) -> NDArray[Any]:
        import numpy as np

        if self.encoding == TEXT:
            return np.fromiter(json.loads(bytes(self.body)), object)
        return np.frombuffer(self.body, self.encoding)


@dataclass(frozen=True)
class Printed:
    """These hold the values that a run printed, with all their digits."""

    floats: Blob | None = None
    arrays: tuple[Blob, ...] = ()


def differences(one: Run, other: Run, rtol: float | None = None) -> Iterator[Unequal]:
    """Compare what was judged. That array's own shape and dtype are `Run.watched`'s matter."""
    if one.array and other.array:
        found = mismatches(one.array, other.array, rtol)
        yield from (mismatch for mismatch in found if mismatch.part or mismatch.aspect == "values")
    elif mismatch := _in_samples(one, other, rtol):
        yield mismatch
    if one.container and other.container:
        yield from mismatches(one.container, other.container, rtol)


def nonfinite(run: Run) -> bool:
    """Whether there is a NaN or an infinity among the run's values."""
    if any(_has_nonfinite(blob) for blob in (run.array, run.container) if blob):
        return True
    return not all(map(math.isfinite, run.values or []))


@functools.lru_cache(maxsize=1 << 14)
def mismatches(one: Blob, other: Blob, rtol: float | None = None) -> tuple[Unequal, ...]:
    """Give the elements of each part that differ, up to one more than `FEW`."""
    found: list[Unequal] = []
    with logs.suppressed(*DAMAGED):
        for name, old, new in paired(parts(one), parts(other)) if one != other else ():
            if old and new and old.shape == new.shape:
                found += islice(in_elements(old, new, rtol), FEW + 1)
                if old.dtype != new.dtype:
                    found.append(Unequal(name, "dtype", old.dtype, new.dtype))
            else:
                before, after = (str(part.shape) if part else "" for part in (old, new))
                found.append(Unequal(name, "shape", before, after))
    return tuple(found)


def in_elements(old: Part, new: Part, rtol: float | None) -> Iterator[Unequal]:
    """Yield each element that differs by more than rounding, between parts of one shape."""
    import numpy as np

    for start, a, b in _unequal_pieces(old, new):
        for place in tolerance.apart(a, b, coarser(old, new), rtol).nonzero()[0]:
            x, y = a[place], b[place]
            if not (type(x) is type(y) is float and tolerance.close(x, y, rtol=rtol)):
                index = tuple(map(int, np.unravel_index(start + place, old.shape)))
                yield Unequal(old.name, "values", *_spelled(x, y), index)


def coarser(*both: Part) -> str:
    dtypes = (part.dtype or tolerance.PYTHON for part in both)
    return min(dtypes, key=lambda name: ("16" not in name, "32" not in name))


def differ_beneath_sums(one: Run, other: Run) -> Iterator[str]:
    """Yield each part that was kept only as sums, and whose elements are not all the same."""
    for name, ours in (one.variables or {}).items():
        if ours.arrays and (theirs := (other.variables or {}).get(name)) and theirs.arrays:
            with logs.suppressed(*DAMAGED):
                for part, old, new in paired(parts(ours.arrays), parts(theirs.arrays)):
                    if old and new and old.checksum != new.checksum:
                        yield part


def rounding(one: Blob, other: Blob, rtol: float | None) -> float:
    """Return the largest relative difference in the parts that differ only by rounding."""
    return max(starmap(tolerance.rounding, _rounded(one, other, rtol)), default=0)


def rounded_when_printed(
    one: Printed, other: Printed, rtol: float | None
) -> Callable[[str, str], float | None] | None:
    """Return a test of whether two spellings are those of one printed value that hardly moved.

    So ``0.1234`` and ``0.1235`` agree if they were 0.12344999 and 0.12345001. The test gives the
    relative difference. There is no test if nothing moved.
    """
    if one == other or not (pairs := _printed_pairs(one, other, rtol)):
        return None
    olds, news, error = pairs

    def test(a: str, b: str) -> float | None:
        start, end = olds.searchsorted([float(a) - _half_unit(a), float(a) + _half_unit(a)])
        return error if (abs(news[start:end] - float(b)) <= _half_unit(b)).any() else None

    return test


def element(blob: Blob, at: str) -> str:
    """Return what the file has at a place that `Unequal.at` named."""
    import numpy as np

    with logs.suppressed(*DAMAGED):
        for part in parts(blob):
            rest = at[len(part.name) :].strip() if at.startswith(part.name) else "?"
            if rest in ("shape", "dtype"):
                return str(getattr(part, rest))
            if re.fullmatch(r"(\[[\d, ]+\])?", rest) and part.encoding not in (TEXT, UNREAD):
                place = np.ravel_multi_index(json.loads(rest), part.shape) if rest else 0
                return str(part.elements()[place].item())
    return ""


def stored(value: object) -> Blob | None:
    """Write a value as the agent would. Return None if it holds no data, or too much."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "value")
        writer = reader.Writer(str(path))
        if not writer.write("", value) or writer.has_sums or not path.exists():
            return None
        with path.open("rb") as file:
            return blobs.put(blobs.chunks(file))


def parts(blob: Blob, start: int = 0, end: int | None = None) -> Iterator[Part]:
    with blob.path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    while start < (end or blob.size):
        body = content.find(b"\n", start) + 9
        header = json.loads(content[start : body - 8])
        start = body + int.from_bytes(content[body - 8 : body], "little")
        yield Part(**header, body=memoryview(content)[body:start])


def paired(
    old: Iterable[Part], new: Iterable[Part]
) -> Iterator[tuple[str, Part | None, Part | None]]:
    theirs: dict[str, deque[Part]] = defaultdict(deque)
    for part in new:
        theirs[part.name].append(part)
    for part in old:
        yield part.name, part, theirs[part.name].popleft() if theirs[part.name] else None
    yield from ((name, None, part) for name, namesakes in theirs.items() for part in namesakes)


def _unequal_pieces(old: Part, new: Part) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
    """Yield each stretch of elements that are not the same to the bit, after where it starts."""
    is_same_text = old.encoding == new.encoding == TEXT and old.body == new.body
    if is_same_text or UNREAD in (old.encoding, new.encoding):
        return
    one, other = old.elements(), new.elements()
    kinds = {one.dtype.kind, other.dtype.kind}
    for start in range(0, len(one), _CHUNK):
        a, b = one[start : start + _CHUNK], other[start : start + _CHUNK]
        if len(kinds) > 1 and not kinds <= set("biufc"):
            yield start, a.astype(object), b.astype(object)
        elif a.dtype != b.dtype or a.tobytes() != b.tobytes():
            yield start, a, b


def _in_samples(one: Run, other: Run, rtol: float | None) -> Unequal | None:
    """A saved result has only a sample, and so has an array that could not be read whole."""
    if not one.values or not other.values or len(one.values) != len(other.values):
        return None
    import numpy as np

    a, b = np.array(one.values), np.array(other.values)
    dtype = (one.watched and one.watched.dtype) or ""
    for place in tolerance.apart(a, b, dtype, rtol if "float" in dtype else 0).nonzero()[0]:
        return Unequal("", "values", *_spelled(a[place], b[place]))
    return None


def _rounded(
    one: Blob, other: Blob, rtol: float | None
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Yield the pieces of floats that differ, but only by rounding."""
    with logs.suppressed(*DAMAGED):
        for _, old, new in paired(parts(one), parts(other)) if one != other else ():
            if old and new and old.shape == new.shape and old.encoding[1] == new.encoding[1] == "f":
                for _, a, b in _unequal_pieces(old, new):
                    if not tolerance.apart(a, b, coarser(old, new), rtol).any():
                        yield a, b


@functools.lru_cache(maxsize=4)
def _printed_pairs(
    one: Printed, other: Printed, rtol: float | None
) -> tuple[NDArray[Any], NDArray[Any], float] | None:
    """Return the printed values that moved by rounding, sorted by the first, and how far."""
    import numpy as np

    arrays = zip(one.arrays, other.arrays, strict=False)
    pairs = list(islice((pair for a, b in arrays for pair in _rounded(a, b, rtol)), 10_000))
    if one.floats and other.floats and one.floats.size == other.floats.size:
        a, b = np.fromfile(one.floats.path), np.fromfile(other.floats.path)
        near = (a != b) & (abs(a - b) <= np.maximum(abs(a), abs(b)) * max(rtol or 0, 1e-4))
        kept = [n for n in near.nonzero()[0] if tolerance.close(a[n], b[n], rtol=rtol)]
        pairs += [(a[kept], b[kept])] if kept else []
    if not pairs:
        return None
    olds, news = (np.concatenate(side, dtype="f8") for side in zip(*pairs, strict=True))
    order = olds.argsort()
    return olds[order], news[order], max(starmap(tolerance.rounding, pairs))


def _half_unit(spelling: str) -> float:
    """Return how far from a number the values lie that are spelled so, and a little more."""
    digits, _, exponent = spelling.partition("e")
    return 0.5001 * float(f"1e{int(exponent or 0) - len(digits.partition('.')[2])}")


@functools.lru_cache(maxsize=256)
def _has_nonfinite(blob: Blob) -> bool:
    import numpy as np

    with logs.suppressed(*DAMAGED):
        inexact = (part for part in parts(blob) if part.encoding[1] in "fc")
        return not all(np.isfinite(part.elements()).all() for part in inexact)
    return False


def _spelled(a: Any, b: Any) -> tuple[str, str]:
    """Spell two elements with enough digits to tell them apart."""
    for digits in (6, 9, 17):
        one, other = _text(a, digits), _text(b, digits)
        if one != other:
            break
    return one, other


def _text(element: Any, digits: int) -> str:
    import numpy as np

    if isinstance(element, float | np.inexact):
        return f"{element:.{digits}g}"
    if isinstance(element, list):  # the agent has spelled it
        return str(element[0])
    return repr(element) if isinstance(element, str) else str(element)

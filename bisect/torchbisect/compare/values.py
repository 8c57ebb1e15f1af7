"""Comparing every element of what two runs computed, a piece at a time."""

from __future__ import annotations

import functools
import json
import math
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from torchbisect.agent.elements import TEXT, UNREAD, Header
from torchbisect.compare import tolerance
from torchbisect.model.blobs import Blob
from torchbisect.model.records import Run
from torchbisect.system import logs

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CHUNK = 1 << 18
FEW = 32
"""So many elements of an array can be noise without the others being so."""


@dataclass(frozen=True)
class Unequal:
    part: str
    """The array or column within the value, such as ``['loss']``. Empty for a lone array."""
    aspect: Literal["values", "shape", "dtype"]
    before: str
    after: str
    """Empty on the side that lacks the part."""
    index: tuple[int, ...] = ()

    @property
    def where(self) -> str:
        return self.part + (str(list(self.index)) if self.index else "")

    @property
    def unit(self) -> str:
        """This names what is left out as a whole if it is noise."""
        return self.part if self.aspect == "values" else f"{self.part} {self.aspect}".strip()

    @property
    def at(self) -> str:
        return self.where if self.aspect == "values" else self.unit


@dataclass(frozen=True)
class Part:
    header: Header
    file: Path
    start: int
    size: int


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
    """Compare two files that `agent/elements.py` wrote.

    Of each part this gives the elements that differ, up to one more than `FEW`.
    """
    found: list[Unequal] = []
    # The workload's own process wrote them, so they may be anything.
    with logs.suppressed(ValueError, TypeError):
        for old, new in _paired(one, other):
            if old and new:
                found += _in_part(old, new, rtol)
            else:
                name = next(part.header.name for part in (old, new) if part)
                shapes = (str(part.header.shape) if part else "" for part in (old, new))
                found.append(Unequal(name, "shape", next(shapes), next(shapes)))
    return tuple(found)


def differ_beneath_sums(one: Run, other: Run) -> Iterator[str]:
    """Yield each part that was kept only as sums, and whose elements are not all the same."""
    for name, ours in (one.variables or {}).items():
        if ours.arrays and (theirs := (other.variables or {}).get(name)) and theirs.arrays:
            with logs.suppressed(ValueError, TypeError):
                for old, new in _paired(ours.arrays, theirs.arrays):
                    if old and new and old.header.checksum != new.header.checksum:
                        yield old.header.name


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

    with logs.suppressed(ValueError, TypeError):
        for part in parts(blob):
            header = part.header
            rest = at[len(header.name) :].strip() if at.startswith(header.name) else "?"
            if rest in ("shape", "dtype"):
                return str(getattr(header, rest))
            if re.fullmatch(r"(\[[\d, ]+\])?", rest) and header.encoding not in (TEXT, UNREAD):
                place = np.ravel_multi_index(json.loads(rest), header.shape) if rest else 0
                chunk, offset = divmod(int(place), _CHUNK)
                return str(next(islice(numbers(part), chunk, None))[offset].item())
    return ""


def _paired(one: Blob, other: Blob) -> Iterator[tuple[Part | None, Part | None]]:
    if one == other:
        return
    theirs: dict[str, deque[Part]] = defaultdict(deque)
    for part in parts(other):
        theirs[part.header.name].append(part)
    for part in parts(one):
        namesakes = theirs[part.header.name]
        yield part, namesakes.popleft() if namesakes else None
    yield from ((None, part) for namesakes in theirs.values() for part in namesakes)


def _in_part(old: Part, new: Part, rtol: float | None) -> Iterator[Unequal]:
    a, b = old.header, new.header
    if a.shape != b.shape:
        yield Unequal(a.name, "shape", str(a.shape), str(b.shape))
        return
    are_numbers = all(header.encoding[1] in "biufc" for header in (a, b))
    found: Iterator[tuple[int, str, str]] = iter(())
    if a.encoding == b.encoding == TEXT:
        found = _in_texts(old, new)
    elif are_numbers or a.encoding == b.encoding != UNREAD:
        found = _in_numbers(old, new, rtol)
    for place, before, after in islice(found, FEW + 1):
        yield Unequal(a.name, "values", before, after, _index(place, a.shape))
    if a.dtype != b.dtype:
        yield Unequal(a.name, "dtype", a.dtype, b.dtype)
    elif a.encoding != b.encoding and not are_numbers and UNREAD not in (a.encoding, b.encoding):
        yield Unequal(a.name, "dtype", a.encoding, b.encoding)


def _in_numbers(old: Part, new: Part, rtol: float | None) -> Iterator[tuple[int, str, str]]:
    done = 0
    for a, b in zip(numbers(old), numbers(new), strict=True):
        if a.dtype != b.dtype or a.tobytes() != b.tobytes():
            for place in tolerance.apart(a, b, _coarser(old, new), rtol).nonzero()[0]:
                yield done + int(place), *_spelled(a[place], b[place])
        done += len(a)


def _coarser(*both: Part) -> str:
    dtypes = (part.header.dtype or tolerance.PYTHON for part in both)
    return min(dtypes, key=lambda name: ("16" not in name, "32" not in name))


def _in_texts(old: Part, new: Part) -> Iterator[tuple[int, str, str]]:
    with old.file.open("rb") as one, new.file.open("rb") as other:
        one.seek(old.start)
        other.seek(new.start)
        for place, a, b in zip(range(math.prod(old.header.shape)), one, other, strict=False):
            if a != b:
                yield place, repr(json.loads(a)), repr(json.loads(b))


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
    with logs.suppressed(ValueError, TypeError):
        for old, new in _paired(one, other):
            if not old or not new or old.header.shape != new.header.shape:
                continue
            if old.header.encoding[1] == new.header.encoding[1] == "f":
                for a, b in zip(numbers(old), numbers(new), strict=True):
                    moved = a.tobytes() != b.tobytes()
                    if moved and not tolerance.apart(a, b, _coarser(old, new), rtol).any():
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

    with logs.suppressed(ValueError, TypeError):
        inexact = (part for part in parts(blob) if part.header.encoding[1] in "fc")
        return not all(np.isfinite(chunk).all() for part in inexact for chunk in numbers(part))
    return False


def parts(blob: Blob) -> Iterator[Part]:
    with blob.path.open("rb") as file:
        while line := file.readline(1 << 20):
            header, size = Header(**json.loads(line)), int.from_bytes(file.read(8), "little")
            if len(header.encoding) < 2 or file.tell() + size > blob.size:
                raise ValueError(f"{blob.path} is damaged")
            yield Part(header, blob.path, file.tell(), size)
            file.seek(size, 1)


def numbers(part: Part) -> Iterator[NDArray[Any]]:
    import numpy as np

    dtype = np.dtype(part.header.encoding)
    step = _CHUNK * dtype.itemsize
    with part.file.open("rb") as file:
        file.seek(part.start)
        for done in range(0, part.size, step):
            yield np.frombuffer(file.read(min(step, part.size - done)), dtype)


def _index(place: int, shape: list[int]) -> tuple[int, ...]:
    index = []
    for size in reversed(shape):
        place, position = divmod(place, size or 1)
        index.append(position)
    return tuple(reversed(index))


def _spelled(a: Any, b: Any) -> tuple[str, str]:
    """Spell two elements with enough digits to tell them apart."""
    for digits in (6, 9, 17):
        one, other = (f"{x.item():.{digits}g}" if x.dtype.kind in "fc" else str(x) for x in (a, b))
        if one != other:
            break
    return one, other

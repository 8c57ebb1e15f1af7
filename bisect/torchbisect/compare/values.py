"""Comparing every element of what two runs computed, a piece at a time."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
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
_MOST_MISMATCHES = 1000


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


@dataclass(frozen=True)
class _Part:
    header: Header
    file: Path
    start: int
    size: int


def first_difference(one: Run, other: Run) -> Unequal | None:
    return next(differences(one, other), None)


def differences(one: Run, other: Run) -> Iterator[Unequal]:
    """The first in each part. The judged array's own shape and dtype are `Run.watched`'s matter."""
    if one.array and other.array:
        found = mismatches(one.array, other.array)
        yield from (mismatch for mismatch in found if mismatch.part or mismatch.aspect == "values")
    elif mismatch := _in_samples(one, other):
        yield mismatch
    if one.container and other.container:
        yield from mismatches(one.container, other.container)


def nonfinite(run: Run) -> bool:
    """Whether there is a NaN or an infinity among the run's values."""
    if any(_has_nonfinite(blob) for blob in (run.array, run.container) if blob):
        return True
    return not all(map(math.isfinite, run.values or []))


@functools.lru_cache(maxsize=256)
def mismatches(one: Blob, other: Blob) -> tuple[Unequal, ...]:
    """Between two files that `agent/elements.py` wrote."""
    found: list[Unequal] = []
    if one == other:
        return ()
    # The workload's own process wrote them, so they may be anything.
    with logs.suppressed(ValueError, TypeError):
        for old, new in zip_longest(_parts(one), _parts(other)):
            if not old or not new or old.header.name != new.header.name:
                return (*found, _unpaired(old, new, other))
            if mismatch := _in_part(old, new):
                found.append(mismatch)
            if len(found) == _MOST_MISMATCHES:
                break
    return tuple(found)


def _unpaired(old: _Part | None, new: _Part | None, other: Blob) -> Unequal:
    if old and all(part.header.name != old.header.name for part in _parts(other)):
        return Unequal(old.header.name, "shape", str(old.header.shape), "")
    header = next(part.header for part in (new, old) if part)
    return Unequal(header.name, "shape", "", str(header.shape))


def _in_part(old: _Part, new: _Part) -> Unequal | None:
    a, b = old.header, new.header
    if a.shape != b.shape:
        return Unequal(a.name, "shape", str(a.shape), str(b.shape))
    numbers = all(header.encoding[1] in "biufc" for header in (a, b))
    found = None
    if a.encoding == b.encoding == TEXT:
        found = _in_texts(old, new)
    elif numbers or a.encoding == b.encoding != UNREAD:
        found = _in_numbers(old, new)
    if found:
        place, before, after = found
        return Unequal(a.name, "values", before, after, _index(place, a.shape))
    if a.dtype != b.dtype:
        return Unequal(a.name, "dtype", a.dtype, b.dtype)
    if a.encoding != b.encoding and not numbers and UNREAD not in (a.encoding, b.encoding):
        return Unequal(a.name, "dtype", a.encoding, b.encoding)
    return None


def _in_numbers(old: _Part, new: _Part) -> tuple[int, str, str] | None:
    done = 0
    for a, b in zip(_numbers(old), _numbers(new), strict=True):
        if a.dtype != b.dtype or a.tobytes() != b.tobytes():
            apart = tolerance.apart(a, b, _coarser(old, new))
            if apart.any():
                place = int(apart.argmax())
                return done + place, _spelled(a[place]), _spelled(b[place])
        done += len(a)
    return None


def _coarser(*parts: _Part) -> str:
    return min((part.header.dtype for part in parts), key=lambda name: "16" not in name)


def _in_texts(old: _Part, new: _Part) -> tuple[int, str, str] | None:
    with old.file.open("rb") as one, new.file.open("rb") as other:
        one.seek(old.start)
        other.seek(new.start)
        for place, a, b in zip(range(math.prod(old.header.shape)), one, other, strict=False):
            if a != b:
                return place, repr(json.loads(a)), repr(json.loads(b))
    return None


def _in_samples(one: Run, other: Run) -> Unequal | None:
    """A saved result, and a run that an older release recorded, have only a sample."""
    a, b = one.values, other.values
    if a and b and len(a) == len(b):
        dtype = (one.watched and one.watched.dtype) or ""
        for x, y in zip(a, b, strict=True):
            if not tolerance.close(x, y, dtype):
                return Unequal("", "values", f"{x:.6g}", f"{y:.6g}")
    return None


@functools.lru_cache(maxsize=256)
def _has_nonfinite(blob: Blob) -> bool:
    import numpy as np

    with logs.suppressed(ValueError, TypeError):
        inexact = (part for part in _parts(blob) if part.header.encoding[1] in "fc")
        return not all(np.isfinite(chunk).all() for part in inexact for chunk in _numbers(part))
    return False


def _parts(blob: Blob) -> Iterator[_Part]:
    with blob.path.open("rb") as file:
        while line := file.readline(1 << 20):
            header, size = Header(**json.loads(line)), int.from_bytes(file.read(8), "little")
            if len(header.encoding) < 2 or file.tell() + size > blob.size:
                raise ValueError(f"{blob.path} is damaged")
            yield _Part(header, blob.path, file.tell(), size)
            file.seek(size, 1)


def _numbers(part: _Part) -> Iterator[NDArray[Any]]:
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


def _spelled(number: Any) -> str:
    return f"{number.item():.6g}" if number.dtype.kind in "fc" else str(number)

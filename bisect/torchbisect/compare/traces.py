"""Reading what `agent/operations.py` wrote, one test at a time, and comparing two of its values."""

from __future__ import annotations

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from torchbisect.compare import tolerance
from torchbisect.model.records import Run
from torchbisect.model.study_messages import TEXT, Operation, Site
from torchbisect.system import logs

_PYTHONS = ("float", "list", "tuple")
Key = tuple[str, int, str, str, int]
"""This names an operation within a test, alike on both sides."""


class Part(NamedTuple):
    shape: list[int]
    dtype: str
    encoding: str
    body: bytes


class Trace:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.sites: dict[str, Site] = {}
        self.tests: dict[str, list[int]] = defaultdict(list)
        """This has the places of each test's batches. What runs outside tests has an empty name."""
        self.reached: set[str] = set()
        self.thinned: set[str] = set()
        self.in_threads: set[str] = set()
        self._places: dict[str, int] = {}
        for place, test, batch in self._batches():
            self.tests[test].append(place)
            self.sites |= {key: Site(**site) for key, site in batch["sites"].items()}
            self._places |= batch["places"]
            self.reached.update(batch["reached"])
            self.thinned.update(batch["thinned"])
            self.in_threads.update(batch["in_threads"])

    def operations(self, test: str) -> dict[Key, Operation]:
        """Return the test's operations in the order in which they ended."""
        found, repeats = {}, Counter[tuple[str, int, str, str]]()
        for place in self.tests.get(test, ()):
            with self.run.traces["operations"].path.open("rb") as file:
                file.seek(place)
                batch = json.loads(file.readline().partition(b"\t")[2])
            for fields in batch["operations"]:
                one = Operation(**fields)
                name = one.site, one.count, one.module, one.backward
                repeats[name] += 1
                found[(*name, repeats[name])] = one
        return found

    def tests_reaching(self, gates: set[str]) -> dict[str, list[str]]:
        found = defaultdict(list)
        for _, test, batch in self._batches():
            for gate in gates.intersection(batch["reached"]) if test else ():
                found[gate].append(test)
        return found

    def value(self, digest: str) -> dict[str, Part] | None:
        """Return the value's parts by name, or None if it was not kept."""
        if digest not in self._places or "operands" not in self.run.traces:
            return None
        with self.run.traces["operands"].path.open("rb") as file, logs.suppressed(ValueError):
            file.seek(self._places[digest])
            headers = json.loads(file.readline())
            return {name: Part(a, b, c, file.read(size)) for name, a, b, c, size in headers}
        return None

    def _batches(self) -> Iterator[tuple[int, str, Any]]:
        if "operations" in self.run.traces:
            # A run that was killed may leave half a line.
            with self.run.traces["operations"].path.open("rb") as file, logs.suppressed(ValueError):
                place = 0
                for line in file:
                    test, _, batch = line.partition(b"\t")
                    yield place, json.loads(test), json.loads(batch)
                    place += len(line)


@dataclass(frozen=True)
class Gap:
    """This says how one part of a value differs between the sides."""

    part: str
    aspect: str
    """This is ``shape``, ``values``, ``dtype`` or ``rounding``."""
    before: str
    after: str
    index: tuple[int, ...] = ()
    move: float = math.inf
    """Between floats, this is the largest difference, and `size` the largest magnitude."""
    size: float = 1
    dtype: str = ""

    @property
    def error(self) -> float:
        return self.move / self.size


def gaps(old: dict[str, Part], new: dict[str, Part], rtol: float | None) -> list[Gap]:
    found: list[Gap] = []
    for name in old | new:
        a, b = old.get(name), new.get(name)
        if a and b:
            found += _in_part(name, a, b, rtol) if a != b else ()
        elif not any(gap.aspect != "rounding" and _is_around(gap.part, name) for gap in found):
            found.append(Gap(name, "shape", _layout(a), _layout(b)))
    return found


def _is_around(outer: str, name: str) -> bool:
    return name.startswith(outer.removesuffix(".keys()").removesuffix(".columns"))


def _in_part(name: str, old: Part, new: Part, rtol: float | None) -> list[Gap]:
    import numpy as np

    if old.shape != new.shape:
        return [Gap(name, "shape", _layout(old), _layout(new))]
    found = []
    # An empty index has whatever dtype its release gives it.
    if old.dtype != new.dtype and not (name.endswith((".index", ".columns")) and 0 in old.shape):
        aspect = "values" if "None" in (old.dtype, new.dtype) else "dtype"
        found.append(Gap(name, aspect, old.dtype, new.dtype))
    if not (old.encoding and new.encoding):
        if 0 not in old.shape and old.encoding != new.encoding and not found:
            found.append(Gap(name, "dtype", _item_type(old), _item_type(new)))
        return found
    a, b = _elements(old), _elements(new)
    if not all(side.dtype.kind in "biufc" for side in (a, b)) and a.dtype.kind != b.dtype.kind:
        a, b = a.astype(object), b.astype(object)
    with np.errstate(all="ignore"):
        moved = (a != b) & ((a == a) | (b == b))
    if not moved.any():
        return found
    coarser = min(old.dtype, new.dtype, key=lambda dtype: ("16" not in dtype, "32" not in dtype))
    apart, move, size = moved, math.inf, 1.0
    if a.dtype.kind in "fc" and b.dtype.kind in "fc":
        apart = tolerance.apart(a, b, tolerance.PYTHON if coarser in _PYTHONS else coarser, rtol)
        with np.errstate(all="ignore"):
            move = float(abs(a[moved].astype(np.promote_types(a.dtype, "f8")) - b[moved]).max())
        move = math.inf if math.isnan(move) else move
        size = max(float(abs(side[np.isfinite(side)]).max(initial=0)) for side in (a, b)) or 1
    place = int((apart if apart.any() else moved).argmax())
    index = tuple(map(int, np.unravel_index(place, old.shape))) if old.shape else ()
    aspect = "values" if apart.any() else "rounding"
    before, after = _spelled(old, a[place], b[place]), _spelled(new, b[place], a[place])
    return [Gap(name, aspect, before, after, index, move, size, coarser), *found]


def _elements(part: Part) -> Any:
    import numpy as np

    if part.encoding == TEXT:
        return np.array(json.loads(part.body), dtype=object)
    return np.frombuffer(part.body, part.encoding)


def _item_type(part: Part) -> str:
    return f"{part.dtype} of {'plain values' if part.encoding else 'objects'}"


def _layout(part: Part | None) -> str:
    if not part:
        return "absent"
    return f"{part.dtype} {part.shape}" if part.shape else part.dtype


def _spelled(part: Part, element: Any, other: Any) -> str:
    """A float gets as many digits as tell it from the other side's."""
    if part.encoding == TEXT:
        return repr(element)
    if part.encoding[1] != "f":
        return str(element)
    for digits in (6, 9):
        if not isinstance(other, type(element)) or f"{element:.{digits}g}" != f"{other:.{digits}g}":
            return f"{element:.{digits}g}"
    return str(element)

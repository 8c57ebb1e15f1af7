"""Reading what `agent/operations.py` wrote, one test at a time, and comparing two of its values."""

from __future__ import annotations

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torchbisect.compare import tolerance, values
from torchbisect.compare.values import Part
from torchbisect.model.records import Run
from torchbisect.model.study_messages import Operation, Site
from torchbisect.system import logs

Key = tuple[str, int, str, str, int]
"""This names an operation within a test, alike on both sides."""


class Trace:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.sites: dict[str, Site] = {}
        self.tests: dict[str, list[int]] = defaultdict(list)
        """This has the places of each test's batches. What runs outside tests has an empty name."""
        self.reached: set[str] = set()
        self.thinned: set[str] = set()
        self.in_threads: set[str] = set()
        self._places: dict[str, list[int]] = {}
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

    def value(self, digest: str) -> list[Part] | None:
        """Return None if the value was not kept."""
        with logs.suppressed(KeyError, *values.DAMAGED):
            return list(values.parts(self.run.traces["operands"], *self._places[digest]))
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
class Gap(values.Unequal):
    """This says how one part of a value differs. Its aspect can also be ``rounding``."""

    move: float = math.inf
    """Between floats, this is the largest difference, and `size` the largest magnitude."""
    size: float = 1
    dtype: str = ""

    @property
    def error(self) -> float:
        return self.move / self.size


def gaps(old: list[Part], new: list[Part], rtol: float | None) -> list[Gap]:
    found: list[Gap] = []
    for name, a, b in values.paired(old, new):
        if a and b:
            found += _in_part(name, a, b, rtol) if a != b else ()
        elif not any(gap.aspect != "rounding" and _is_around(gap.part, name) for gap in found):
            found.append(Gap(name, "shape", _layout(a), _layout(b)))
    return found


def _is_around(outer: str, name: str) -> bool:
    return name.startswith(outer.removesuffix(".keys()").removesuffix(".columns"))


def _in_part(name: str, old: Part, new: Part, rtol: float | None) -> list[Gap]:
    if old.shape != new.shape:
        return [Gap(name, "shape", _layout(old), _layout(new))]
    found = []
    # An empty index has whatever dtype its release gives it.
    if old.dtype != new.dtype and not (name.endswith((".index", ".columns")) and 0 in old.shape):
        aspect = "values" if "None" in (old.dtype, new.dtype) else "dtype"
        found.append(Gap(name, aspect, old.dtype, new.dtype))
    apart = next(values.in_elements(old, new, rtol), None)
    if first := apart or next(values.in_elements(old, new, 0), None):
        shown, dtype = (first.before, first.after, first.index), values.coarser(old, new)
        aspect = "values" if apart else "rounding"
        found.insert(0, Gap(name, aspect, *shown, *_distance(old, new), dtype))
    return found


def _distance(old: Part, new: Part) -> tuple[float, float]:
    """Return the largest difference and the largest magnitude, if only floats differ."""
    import numpy as np

    a, b = old.elements(), new.elements()
    if a.dtype == b.dtype == object:
        moved = tolerance.apart(a, b)
        if all(type(element) is float for element in (*a[moved], *b[moved])):
            a, b = a[moved].astype(float), b[moved].astype(float)
    if a.dtype.kind not in "fc" or b.dtype.kind not in "fc":
        return math.inf, 1
    moved = tolerance.apart(a, b, rtol=0)
    with np.errstate(all="ignore"):
        move = float(abs(a[moved].astype(np.promote_types(a.dtype, "f8")) - b[moved]).max())
    size = max(float(abs(side[np.isfinite(side)]).max(initial=0)) for side in (a, b))
    return math.inf if math.isnan(move) else move, size or 1


def _layout(part: Part | None) -> str:
    if not part:
        return "absent"
    return f"{part.dtype} {part.shape}" if part.shape else part.dtype

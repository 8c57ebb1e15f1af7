"""Numbers that a run prints at each step, such as a loss."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torchbisect.compare.tolerance import close
from torchbisect.model.result import Curve

_NUMBER = re.compile(r"(?<![\w.])([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan\b|inf\b))", re.IGNORECASE)
_LEAST_STEPS, _MOST_POINTS = 4, 200

Place = tuple[tuple[str, ...], int]
"""The words of a line, and which of the numbers between them is meant."""


@dataclass(frozen=True)
class PrintedSeries:
    label: str
    step_label: str
    values: dict[float, float]
    """By step."""


def read(output: str) -> dict[Place, PrintedSeries]:
    """Lines that differ only in their numbers are the steps of one loop."""
    tables: dict[tuple[str, ...], list[list[float]]] = defaultdict(list)
    for line in output.splitlines():
        parts = _NUMBER.split(line)
        tables[tuple(map(str.strip, parts[::2]))].append([*map(float, parts[1::2])])
    found = {}
    for words, rows in tables.items():
        if len(rows) < _LEAST_STEPS:
            continue
        columns = list(zip(*rows, strict=True))
        counter = next((n for n, column in enumerate(columns) if _counts_up(column)), None)
        steps = range(1, len(rows) + 1) if counter is None else columns[counter]
        step_label = "line" if counter is None else _label(words[counter]) or "step"
        for n, column in enumerate(columns):
            if n != counter:
                values = dict(zip(steps, column, strict=True))
                found[words, n] = PrintedSeries(_label(words[n]) or "value", step_label, values)
    return found


def parting(old_outputs: Sequence[str], new_outputs: Sequence[str]) -> Iterator[Place]:
    """The series that each release repeats exactly, as it would not a time, and that differ."""
    if min(len(old_outputs), len(new_outputs)) < 2:
        return
    old, new = [*map(read, old_outputs)], [*map(read, new_outputs)]
    for place in old[0]:
        steady = all(
            place in run and _parts_at(side[0][place], run[place]) is None
            for side in (old, new)
            for run in side
        )
        if steady and _parts_at(old[0][place], new[0][place]) is not None:
            yield place


def curve(place: Place, old_output: str, new_output: str, other_seeds: Sequence[str]) -> Curve:
    """`other_seeds` are more outputs of the old release."""
    old, new = read(old_output)[place], read(new_output)[place]
    seeds = [old, *(run[place] for run in map(read, other_seeds) if place in run)]
    parts_at = _parts_at(old, new)
    assert parts_at is not None
    steps = sorted(old.values.keys() | new.values.keys())
    steps = sorted({*steps[:: math.ceil(len(steps) / _MOST_POINTS)], parts_at, steps[-1]})
    spreads = [[v for seed in seeds if (v := _finite(seed, step)) is not None] for step in steps]
    return Curve(
        label=old.label,
        step_label=old.step_label,
        steps=steps,
        old=[_finite(old, step) for step in steps],
        new=[_finite(new, step) for step in steps],
        parts_at=parts_at,
        seeds=len(seeds),
        lowest=[min(values, default=None) for values in spreads],
        highest=[max(values, default=None) for values in spreads],
    )


def _counts_up(column: Sequence[float]) -> bool:
    return all(map(float.is_integer, column)) and all(a < b for a, b in pairwise(column))


def _label(words: str) -> str:
    """The words just before a number, such as ``train loss`` in ``| train loss: tensor(``."""
    name = re.search(r"(\w[\w ]{0,30})\W*$", words.removesuffix("tensor("))
    return name[1].strip() if name else ""


def _parts_at(one: PrintedSeries, other: PrintedSeries) -> float | None:
    for step, value in one.values.items():
        if step in other.values and not close(value, other.values[step]):
            return step
    return None


def _finite(series: PrintedSeries, step: float) -> float | None:
    value = series.values.get(step, math.nan)
    return value if math.isfinite(value) else None

"""Comparing the time or the memory that runs took."""

from __future__ import annotations

import re
from statistics import median

from torchbisect.model.records import Run

THRESHOLDS = {"time": (1.5, 0.05), "memory": (1.25, 20e6)}
"""The least factor and the least amount that count as a change."""
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


def cost(run: Run) -> float:
    return run.timeout if run.cost is None else max(run.cost, 0)


def apart(metric: str, one: list[float], other: list[float]) -> bool:
    """Whether the dearer side is dearer by the threshold in its best run and its median.

    A busy machine only adds to a cost, so the best run is the steadiest figure.
    """
    cheap, dear = sorted((one, other), key=median)
    factor, amount = THRESHOLDS[metric]
    return all(
        measure(dear) >= max(factor * measure(cheap), measure(cheap) + amount)
        for measure in (min, median)
    )


def reads_as_durations(one: str, other: str, took: float, other_took: float) -> bool:
    """Tell whether two lines differ in seconds that fit the runs, and move as their time does."""
    ours, theirs = _NUMBER.split(one), _NUMBER.split(other)
    if ours[::2] != theirs[::2]:
        return False
    pairs = zip(map(float, ours[1::2]), map(float, theirs[1::2]), strict=True)
    return any(
        a < 2 * took and b < 2 * other_took and (other_took - took) / (b - a) > 1 / 3
        for a, b in pairs
        if abs(b - a) >= THRESHOLDS["time"][1]
    )

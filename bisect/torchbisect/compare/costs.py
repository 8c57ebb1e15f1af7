"""Comparing the time or the memory that runs took."""

from __future__ import annotations

import math
import re
from statistics import median

from torchbisect.model.records import Run

THRESHOLDS = {"time": (1.5, 0.05), "memory": (1.25, 20e6)}
"""The least factor and the least amount that count as a change."""
_UNITS = (3600, 60, 1, 1e-3, 1e-6, 1e-9)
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


def reads_as_durations(one: str, other: str, old: list[Run], new: list[Run]) -> bool:
    """Tell whether two lines differ in a number that, in some unit, moves as the runs' time does.

    No control reaches the clock of native code or of a child process. A child also takes time to
    start, so beside one, a number that the workload did not compute need fit only loosely.
    """
    ours, theirs = _NUMBER.split(one), _NUMBER.split(other)
    if ours[::2] != theirs[::2]:
        return False
    pairs = list(zip(ours[1::2], theirs[1::2], strict=True))
    if old[0].chance is None and old[0].printed_floats == new[0].printed_floats:
        times, most = [[run.seconds for run in runs] for runs in (old, new)], math.inf
    else:
        times, most = [[run.own_seconds for run in runs] for runs in (old, new)], 2
        pairs = [pair for pair in pairs if min(map(_digits, pair)) < 4]  # or both would have varied
        if not apart("time", *times):
            return False
    took, other_took = map(min, times)
    return any(
        a < 2 * took and b < 2 * other_took and 1 / 3 < (other_took - took) / (b - a) < most
        for a, b in ((float(x) * unit, float(y) * unit) for x, y in pairs for unit in _UNITS)
        if abs(b - a) >= THRESHOLDS["time"][1]
    )


def _digits(number: str) -> int:
    return len(number.replace(".", "").strip("0"))

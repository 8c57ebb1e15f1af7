"""Comparing the time or the memory that runs took."""

from __future__ import annotations

from statistics import median

from torchbisect.model.records import Run

THRESHOLDS = {"time": (1.5, 0.05), "memory": (1.25, 20e6)}
"""The least factor and the least amount that count as a change."""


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

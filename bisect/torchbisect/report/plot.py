"""Where a metric's samples fall on an axis that starts at zero."""

import math
from dataclasses import dataclass
from statistics import median

from torchbisect.model.result import Probe, Result
from torchbisect.report.view import runs, samples
from torchbisect.system import units


@dataclass(frozen=True)
class Series:
    probe: Probe
    dots: list[float]
    """Each sample, in percent of the axis."""
    middle: float
    label: str


@dataclass(frozen=True)
class Plot:
    series: list[Series]
    ticks: list[tuple[float, str]]


def round_step(length: float) -> float:
    """The smallest round number of which three cover `length`."""
    power = 10.0 ** math.floor(math.log10(length / 3))
    return next(power * size for size in (1, 2, 5, 10, 20) if power * size * 3 >= length)


def plot(result: Result) -> Plot | None:
    measured = [(probe, values) for probe in runs(result) if (values := samples(probe))]
    if not measured:
        return None
    top = max(1e-9, *(max(values) for _, values in measured))
    step = round_step(top)
    steps = math.ceil(top / step)

    def place(value: float) -> float:
        return round(value / step / steps * 100, 2)

    series = []
    for probe, values in measured:
        middle = median(values)
        label = units.measured(middle, result.metric)
        series.append(Series(probe, list(map(place, values)), place(middle), label))
    ticks = [(place(step * n), units.measured(step * n, result.metric)) for n in range(steps + 1)]
    return Plot(series, ticks)

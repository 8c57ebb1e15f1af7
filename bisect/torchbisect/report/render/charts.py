"""What the page draws: the strip of releases, a metric's samples, curves, and their captions."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import median

from torchbisect.model.result import Change, Curve, Mark, Picture, Probe, Result
from torchbisect.report.render.facts import devices, outcome, release_order, runs, samples
from torchbisect.system import units

Values = list[float | None]


class Strip:
    """The grid of releases by devices."""

    def __init__(self, result: Result) -> None:
        self.behaviours = result.behaviours
        self.devices = devices(result)
        # Only the runs are a fixed part of the format: a saved result may list no releases.
        self._package = result.package
        probes = [probe for probe in result.probes if probe.package in ("", result.package)]
        changes = [change for change in result.changes if change.package in ("", result.package)]
        has_sides = result.mixes or result.traced
        marks = result.releases or ([] if has_sides else [_mark(probe) for probe in probes])
        self.marks = {(mark.version, mark.device): mark for mark in marks}
        self.versions = sorted(dict.fromkeys(mark.version for mark in marks), key=release_order)
        if any(release_order(one.before) > release_order(one.after) for one in changes):
            self.versions.reverse()  # a downgrade
        self.states = {mark.state for mark in marks}
        self.befores = {(change.before, change.device) for change in changes}
        self.afters = {(change.after, change.device) for change in changes}
        self.sides = {version for version, _ in self.befores | self.afters}
        self.tried = {probe.version for probe in probes}
        self._probes = {(probe.version, probe.device): probe for probe in probes}

    def mark(self, version: str, device: str) -> Mark:
        unknown = Mark(version=version, device=device, state="unknown")
        return self.marks.get((version, device), unknown)

    def mark_of(self, probe: Probe) -> Mark:
        mark = self.marks.get((probe.version, probe.device))
        return mark if mark and probe.package in ("", self._package) else _mark(probe)

    def describe(self, mark: Mark) -> str:
        if mark.behaviour is not None and 0 <= mark.behaviour < len(self.behaviours):
            return self.behaviours[mark.behaviour]
        probe = self._probes.get((mark.version, mark.device))
        return outcome(probe) if probe else "not run"


def _mark(probe: Probe) -> Mark:
    skipped = probe.status == "skipped"
    return Mark(version=probe.version, device=probe.device, state="skipped" if skipped else "run")


@dataclass(frozen=True)
class Series:
    probe: Probe
    dots: list[float]
    """Each sample, in percent of the axis."""
    middle: float
    label: str


@dataclass(frozen=True)
class Plot:
    """Where a metric's samples fall on an axis that starts at zero."""

    title: str
    series: list[Series]
    ticks: list[tuple[float, str]]


def _round_step(length: float) -> float:
    """Return the smallest round number of which three cover `length`."""
    power = 10.0 ** math.floor(math.log10(length / 3))
    return next(power * size for size in (1, 2, 5, 10, 20) if power * size * 3 >= length)


def plot(result: Result) -> Plot | None:
    measured = [(probe, values) for probe in runs(result) if (values := samples(probe))]
    if not measured:
        return None
    top = max(1e-9, *(max(values) for _, values in measured))
    step = _round_step(top)
    steps = math.ceil(top / step)

    def place(value: float) -> float:
        return round(value / step / steps * 100, 2)

    series = []
    for probe, values in measured:
        middle = median(values)
        label = units.measured(middle, result.metric)
        series.append(Series(probe, list(map(place, values)), place(middle), label))
    ticks = [(place(step * n), units.measured(step * n, result.metric)) for n in range(steps + 1)]
    return Plot(f"{'Memory' if result.metric == 'memory' else 'Time'} by release", series, ticks)


def picture_text(picture: Picture) -> str:
    old, new = (" × ".join(map(str, size)) for size in (picture.old_size, picture.new_size))
    if old != new:
        return f"`{picture.name}` went from {old} to {new} pixels."
    return f"`{picture.name}` differs in {picture.differing_pixels:,} of its {new} pixels."


def curve_text(curve: Curve, change: Change) -> str:
    text = f"The curves of `{curve.label}` part at {curve.step_label} {curve.parts_at:.10g}."
    if not has_spread(curve):
        return text
    apart = 0
    for old, new, low, high in zip(curve.old, curve.new, curve.lowest, curve.highest, strict=False):
        if old is None or low is None or high is None:
            continue
        if new is None or abs(new - old) > high - low:
            apart += 1
    seeds = f"{curve.seeds} seeds of {change.before} are"
    if apart:
        points = f"{apart} of {len(curve.steps)} points"
        return f"{text} At {points} the releases are further apart than {seeds}."
    return (
        f"{text} The releases stay closer together than {seeds}, as they would by rounding drift."
    )


def has_spread(curve: Curve) -> bool:
    return curve.lowest != curve.highest


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float

    def place(self, value: float) -> float:
        """Return a percentage of the axis. Halving keeps two huge numbers from overflowing."""
        return round((value / 2 - self.low / 2) / (self.high / 2 - self.low / 2) * 100, 2)

    def ticks(self) -> list[tuple[float, str]]:
        step = _round_step(self.high / 2 - self.low / 2)
        values = [(self.low // step + n) * step for n in range(9)]
        return [(self.place(v), f"{v:.6g}") for v in values if self.low <= v <= self.high]


def _axis(values: Values, margin: float) -> _Axis:
    known = [value for value in values if value is not None] or [0]
    low, high = min(known), max(known)
    room = high * margin - low * margin if high - low > 1e-300 else max(abs(low) / 10, 1)
    return _Axis(low - room, high + room)


class Chart:
    """A curve's points, for an SVG whose box is 100 by 100."""

    def __init__(self, curve: Curve) -> None:
        self._steps = curve.steps
        self.x = _axis([*curve.steps], 0)
        self.y = _axis([*curve.old, *curve.new, *curve.lowest, *curve.highest], 0.06)
        self.old, self.new = (" ".join(self._points(side)) for side in (curve.old, curve.new))
        self.band = " ".join([*self._points(curve.lowest), *self._points(curve.highest)[::-1]])

    def _points(self, values: Values) -> list[str]:
        known = [(s, v) for s, v in zip(self._steps, values, strict=False) if v is not None]
        return [f"{self.x.place(step)},{100 - self.y.place(value):.2f}" for step, value in known]

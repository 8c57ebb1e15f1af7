"""What only the page draws: the strip of releases, images, and charts."""

import math
from collections.abc import Callable, Iterable
from statistics import median
from typing import NamedTuple

from torchbisect.model.result import Change, Curve, Mark, Picture, Probe, Result
from torchbisect.model.study_messages import LOSS
from torchbisect.report.render import facts
from torchbisect.report.text import shorten
from torchbisect.system import units

_Ticks = list[tuple[float, str]]


class Strip:
    """The grid of releases by devices."""

    def __init__(self, result: Result) -> None:
        self._owners = ("", result.package)
        probes = [probe for probe in result.probes if probe.package in self._owners]
        changes = [change for change in result.changes if change.package in self._owners]
        # Only the runs are a fixed part of the format: a saved result may list no releases.
        marks = result.releases or ([] if result.mixes or result.traced else [*map(_mark, probes)])
        self.marks = {(mark.version, mark.device): mark for mark in marks}
        self.devices = list(dict.fromkeys(mark.device for mark in marks))
        order = facts.release_order
        is_downgrade = any(order(change.before) > order(change.after) for change in changes)
        versions = dict.fromkeys(mark.version for mark in marks)
        self.versions = sorted(versions, key=order, reverse=is_downgrade)
        self.labels = {version: facts.short_version(version) for version in versions}
        self.befores = {(change.before, change.device) for change in changes}
        self.afters = {(change.after, change.device) for change in changes}
        self.edges = {version for version, _ in self.befores | self.afters}
        self.tried = {probe.version for probe in probes}
        self.behaviours = dict(enumerate(result.behaviours))
        self._outcomes = {(probe.version, probe.device): facts.outcome(probe) for probe in probes}

    def mark(self, version: str, device: str) -> Mark:
        unknown = Mark(version=version, device=device, state="unknown")
        return self.marks.get((version, device), unknown)

    def mark_of(self, probe: Probe) -> Mark:
        mark = self.marks.get((probe.version, probe.device))
        return mark if mark and probe.package in self._owners else _mark(probe)

    def describe(self, mark: Mark) -> str:
        text = self._outcomes.get((mark.version, mark.device), "not run")
        if mark.behaviour is not None:
            text = self.behaviours.get(mark.behaviour, text)
        return f"{mark.version}{facts.on(mark.device)}, {mark.state}: {shorten(text, 120)}"

    def colour(self, version: str, device: str) -> str:
        return f"b{(self.mark(version, device).behaviour or 0) % 6}"


def _mark(probe: Probe) -> Mark:
    skipped = probe.status == "skipped"
    return Mark(version=probe.version, device=probe.device, state="skipped" if skipped else "run")


class Images(NamedTuple):
    pngs: list[tuple[str, str]]
    """Each has a label, and is in base64."""


class Chart(NamedTuple):
    """Places are percentages from the bottom left, and the names of styles are classes of CSS."""

    description: str
    x_ticks: _Ticks
    y_ticks: _Ticks
    lines: list[tuple[str, str, str]]
    """Each has a style, its points and a name."""
    key: dict[str, str]
    """What each style stands for."""
    height: int = 220


class _Axis:
    """Its numbers are halved, which keeps the distance between two huge ones from overflowing."""

    def __init__(self, values: Iterable[float | None], margin: float = 0) -> None:
        known = [value for value in values if value is not None] or [0]
        low, high = min(known), max(known)
        room = high * margin - low * margin if high - low > 1e-300 else max(abs(low) / 10, 1)
        self._low, self._high = low - room, high + room
        self._half = self._high / 2 - self._low / 2

    def place(self, value: float) -> float:
        return round((value / 2 - self._low / 2) / self._half * 100, 2)

    def ticks(self, label: Callable[[float], str] = "{:.6g}".format, least: int = 0) -> _Ticks:
        """Return at most seven round numbers, which are at least `least` apart."""
        power = 10.0 ** math.floor(math.log10(self._half / 3))
        step = max(least, next(power * n for n in (1, 2, 5, 10, 20) if power * n * 3 >= self._half))
        values = [(self._low // step + n) * step for n in range(9)]
        return [(self.place(v), label(v)) for v in values if self._low <= v <= self._high]


def _points(x: _Axis, y: _Axis, xs: Iterable[float], ys: Iterable[float | None]) -> str:
    pairs = zip(xs, ys, strict=False)
    return " ".join(f"{x.place(a)},{100 - y.place(b):.2f}" for a, b in pairs if b is not None)


def costs(result: Result, strip: Strip) -> Chart | None:
    """Draw a row of a metric's samples for each release."""
    rows = [(probe, values) for probe in facts.runs(result) if (values := facts.samples(probe))]
    if not rows:
        return None
    x = _Axis([0, max(1e-9, *(max(values) for _, values in rows)) * 1.05])
    y = _Axis([-0.5, len(rows) - 0.5])
    lines, labels = [], []
    for row, (probe, values) in enumerate(reversed(rows)):
        colour, middle = strip.colour(probe.version, probe.device), median(values)
        lines += [(colour, _points(x, y, [v, v], [row - 0.2, row + 0.2]), "") for v in values]
        lines.append(("median", _points(x, y, [middle, middle], [row - 0.4, row + 0.4]), ""))
        name = facts.short_version(probe.version) + facts.on(probe.device)
        labels.append((y.place(row), f"{name}: {units.measured(middle, result.metric)}"))
    ticks = x.ticks(lambda value: units.measured(value, result.metric))
    description = f"{(result.metric or 'time').capitalize()} by release: each mark is a sample"
    return Chart(description, ticks, labels, lines, {"median": "the median"}, 28 * len(rows))


def curves(curve: Curve, change: Change, strip: Strip) -> Chart:
    steps = curve.steps
    x, y = _Axis(steps), _Axis([*curve.old, *curve.new, *curve.lowest, *curve.highest], 0.06)
    old, new = (strip.colour(version, change.device) for version in (change.before, change.after))
    band = _points(x, y, [*steps, *steps[::-1]], [*curve.lowest, *curve.highest[::-1]])
    parts = x.place(curve.parts_at)
    lines = [
        (old, _points(x, y, steps, curve.old), change.before),
        (f"{new} dashed", _points(x, y, steps, curve.new), change.after),
        ("dotted", f"{parts},0 {parts},100", "where they part"),
    ]
    if curve.lowest != curve.highest:
        lines.append((f"{old} band", band, f"{curve.seeds} seeds of {change.before}"))
    key = {style: name for style, _, name in lines}
    return Chart(f"{curve.label} by {curve.step_label}", x.ticks(), y.ticks(), lines, key)


def drift(result: Result) -> Chart | None:
    layers = [layer for layer in result.drift if not layer.backward and any(layer.errors)]
    layers.sort(key=lambda layer: layer.module == LOSS)
    last = max((step for layer in layers for step in layer.steps), default=0)
    if not last:
        return None
    powers = [[math.log10(e) if e > 0 else None for e in layer.errors] for layer in layers]
    known = [math.floor(power) for row in powers for power in row if power is not None]
    x, y = _Axis([0, last]), _Axis([min(known), max(known) + 1])
    lines, key = [], {}
    for layer, row in zip(layers, powers, strict=True):
        style = "b1" if layer.module == LOSS else "b0 faint"
        key[style] = "the loss" if layer.module == LOSS else "each layer's output"
        lines.append((style, _points(x, y, layer.steps, row), layer.module))
    y_ticks = y.ticks("1e{:.0f}".format, least=1)
    return Chart("Relative error by step", x.ticks(least=1), y_ticks, lines, key)


def picture_text(picture: Picture) -> str:
    old, new = (" × ".join(map(str, size)) for size in (picture.old_size, picture.new_size))
    if old != new:
        return f"`{picture.name}` went from {old} to {new} pixels."
    return f"`{picture.name}` differs in {picture.differing_pixels:,} of its {new} pixels."


def curve_text(curve: Curve, change: Change) -> str:
    text = f"The curves of `{curve.label}` part at {curve.step_label} {curve.parts_at:.10g}."
    if curve.lowest == curve.highest:
        return text
    apart = 0
    for old, new, low, high in zip(curve.old, curve.new, curve.lowest, curve.highest, strict=False):
        if old is not None and low is not None and high is not None:
            apart += new is None or abs(new - old) > high - low
    seeds = f"than {curve.seeds} seeds of {change.before} are"
    if apart:
        points = f"{apart} of {len(curve.steps)} points"
        return f"{text} At {points} the releases are further apart {seeds}."
    return f"{text} The releases stay closer together {seeds}, as they would by rounding drift."

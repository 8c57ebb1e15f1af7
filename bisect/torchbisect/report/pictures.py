"""What a curve or a pair of images shows, in words, and where a curve's points go."""

from dataclasses import dataclass

from torchbisect.model.result import Change, Curve, Picture
from torchbisect.report.plot import round_step

Values = list[float | None]


def captions(change: Change) -> list[str]:
    curves = [curve_text(curve, change) for curve in change.curves]
    return [*map(picture_text, change.pictures), *curves]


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
        """In percent. The halves keep two huge numbers from overflowing."""
        return round((value / 2 - self.low / 2) / (self.high / 2 - self.low / 2) * 100, 2)

    def ticks(self) -> list[tuple[float, str]]:
        step = round_step(self.high / 2 - self.low / 2)
        values = [(self.low // step + n) * step for n in range(9)]
        return [(self.place(v), f"{v:.6g}") for v in values if self.low <= v <= self.high]


def _axis(values: Values, margin: float) -> _Axis:
    known = [value for value in values if value is not None] or [0]
    low, high = min(known), max(known)
    room = high * margin - low * margin if high - low > 1e-300 else max(abs(low) / 10, 1)
    return _Axis(low - room, high + room)


class Chart:
    """Points for an SVG whose box is 100 by 100."""

    def __init__(self, curve: Curve) -> None:
        self._steps = curve.steps
        self.x = _axis([*curve.steps], 0)
        self.y = _axis([*curve.old, *curve.new, *curve.lowest, *curve.highest], 0.06)
        self.old, self.new = (" ".join(self._points(side)) for side in (curve.old, curve.new))
        self.band = " ".join([*self._points(curve.lowest), *self._points(curve.highest)[::-1]])

    def _points(self, values: Values) -> list[str]:
        known = [(s, v) for s, v in zip(self._steps, values, strict=False) if v is not None]
        return [f"{self.x.place(step)},{100 - self.y.place(value):.2f}" for step, value in known]

"""How what one call took or gave differs between the two traces."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from torchbisect.compare import tolerance
from torchbisect.diagnose.cause.trace import TracedCall
from torchbisect.model.study_messages import Summary

ALARMS = ("raised", "warned")
LAYOUT = ("shape", "dtype", "value")
ASPECTS = (*LAYOUT, "nan", "numbers", "strides")
"""``value`` stands for all that is not a number or the layout of an array."""
CAUSES = {
    "shape": ("shape", "value"),
    "dtype": ("dtype", "value"),
    "strides": ("shape", "strides", "value"),
    "nan": ("nan", "shape"),
    "numbers": (*LAYOUT, "nan", "numbers"),
    "value": ASPECTS,
    "raised": (*LAYOUT, "nan"),
    "warned": (*LAYOUT, "nan"),
}
"""A result that differs in one aspect could come from an input that differs in these."""
_SLIGHT = 0.1


@dataclass(frozen=True)
class Mismatch:
    aspect: str
    before: Summary
    after: Summary
    """For an alarm, a side that gave it has a summary whose type is the aspect."""
    item: str = ""
    """This is its place in a container, such as ``['income']``."""
    variable: str = ""
    """This variable was changed in place. It is empty for a result."""

    def echoes(self, other: Mismatch) -> bool:
        """Tell whether `other` is the same mismatch, met in another place."""
        pairs = (self.before, other.before), (self.after, other.after)
        alike = all(_facet(a, self.aspect) == _facet(b, self.aspect) for a, b in pairs)
        return self.aspect == other.aspect and alike


def of_results(before: TracedCall, after: TracedCall, aspects: Collection[str]) -> list[Mismatch]:
    found = []
    for alarm in ALARMS:
        if alarm in aspects and getattr(before.node, alarm) != getattr(after.node, alarm):
            found.append(Mismatch(alarm, _outcome(before, alarm), _outcome(after, alarm)))
    found += _between(before.result, after.result, aspects)
    for name in before.changed | after.changed:
        given = [call.inputs.get(name, Summary()) for call in (before, after)]
        left = before.changed.get(name, given[0]), after.changed.get(name, given[1])
        already = list(_between(given[0], given[1], aspects))
        found += (replace(m, variable=name) for m in _between(*left, aspects) if m not in already)
    return found


def of_inputs(before: TracedCall, after: TracedCall, aspects: Collection[str]) -> list[Mismatch]:
    return [
        mismatch
        for name, value in before.inputs.items()
        for mismatch in _between(value, after.inputs.get(name, Summary()), aspects)
    ]


def first_apart(before: Summary, after: Summary) -> int | None:
    """Return the first index at which the numbers differ by more than rounding."""
    pairs = enumerate(zip(before.numbers or (), after.numbers or (), strict=False))
    return next((n for n, pair in pairs if not tolerance.close(*pair, before.dtype or "")), None)


def first_unequal(before: Summary, after: Summary) -> int | None:
    """Return the first index at which the numbers differ, with no slack for half precision."""
    return first_apart(replace(before, dtype=None), after)


def is_slight(mismatch: Mismatch) -> bool:
    """Tell whether roundings in half precision could have added up to the mismatch."""
    old, new = mismatch.before.numbers or [], mismatch.after.numbers or []
    largest = max(map(abs, old), default=0)
    close = (abs(a - b) <= _SLIGHT * largest for a, b in zip(old, new, strict=False))
    return mismatch.aspect == "numbers" and all(close)


def has_nan(value: Summary) -> bool:
    return any(map(math.isnan, value.numbers or ()))


def _between(before: Summary, after: Summary, aspects: Collection[str]) -> Iterator[Mismatch]:
    if before == after or not before.type or not after.type:
        return
    if before.items is not None and after.items is not None:
        if "value" in aspects and (before.size, [*before.items]) != (after.size, [*after.items]):
            yield Mismatch("value", before, after)
        for key, item in before.items.items():
            for inner in _between(item, after.items.get(key, Summary()), aspects):
                yield replace(inner, item=f"[{key}]{inner.item}")
    elif before.type == after.type and before.type in ("array", "float"):
        for aspect in ASPECTS:
            if aspect in aspects and _differ(before, after, aspect):
                yield Mismatch(aspect, before, after)
    elif "value" in aspects:
        yield Mismatch("value", before, after)


def _differ(before: Summary, after: Summary, aspect: str) -> bool:
    if aspect == "numbers":
        return first_apart(before, after) is not None
    if aspect == "value":
        return bool(before.text and after.text) and before.text != after.text
    old, new = _facet(before, aspect), _facet(after, aspect)
    return old != new and old is not None and new is not None


def _facet(value: Summary, aspect: str) -> object:
    if aspect == "nan":
        return has_nan(value) if value.numbers else None
    facet = getattr(value, aspect, value)
    return None if facet is None else repr(facet)  # NaN is not equal to itself, but its text is


def _outcome(call: TracedCall, alarm: str) -> Summary:
    if text := getattr(call.node, alarm):
        return Summary(alarm, text)
    return call.result if alarm == "raised" else Summary()

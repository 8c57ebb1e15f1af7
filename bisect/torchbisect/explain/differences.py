"""How two values differ, and how to say what a value is."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from torchbisect.explain.trace import Call, Sketch

ALARMS = ("raised", "warned")
LAYOUT = ("shape", "dtype", "value")
ASPECTS = (*LAYOUT, "numbers", "strides")
"""``value`` stands for all that is neither an array nor a float."""
CAUSES = {
    "shape": ("shape", "value"),
    "dtype": ("dtype", "value"),
    "strides": ("shape", "strides", "value"),
    "numbers": (*LAYOUT, "numbers"),
    "value": ASPECTS,
    "raised": LAYOUT,
    "warned": LAYOUT,
}
"""For a result that differs in one aspect, the aspects of an input that could account for it."""


@dataclass(frozen=True)
class Difference:
    aspect: str
    before: Sketch
    after: Sketch

    def echoes(self, other: Difference) -> bool:
        """Whether it is the same difference, met in another place."""
        if self.aspect != other.aspect:
            return False
        pairs = (self.before, other.before), (self.after, other.after)
        return all(a.get(self.aspect, a) == b.get(self.aspect, b) for a, b in pairs)


def between(before: Sketch, after: Sketch, aspects: Collection[str]) -> Iterator[Difference]:
    if before == after or not before or not after:
        return
    if "items" in before and "items" in after:
        if before["size"] != after["size"] and "value" in aspects and "made" not in before:
            yield Difference("value", before, after)
        for name, item in before["items"].items():
            yield from between(item, after["items"].get(name, {}), aspects)
    elif ("shape" in before and "shape" in after) or before.keys() == after.keys() == {"numbers"}:
        for aspect in ASPECTS:
            old, new = before.get(aspect), after.get(aspect)
            if aspect not in aspects or old == new or old is None or new is None:
                continue
            if aspect != "numbers" or _apart(old, new) is not None:
                yield Difference(aspect, before, after)
    elif "value" in aspects:
        yield Difference("value", before, after)


def of_results(before: Call, after: Call, aspects: Collection[str]) -> list[Difference]:
    found = []
    for alarm in ALARMS:
        old, new = getattr(before, alarm), getattr(after, alarm)
        if alarm in aspects and old != new:
            found.append(Difference(alarm, {"text": old}, {"text": new}))
    return found + list(between(before.result, after.result, aspects))


def of_inputs(before: Call, after: Call, aspects: Collection[str]) -> dict[str, Difference]:
    """By parameter. The state of ``self`` is no input: it is the callee that chooses to read it."""
    found = {
        name: next(between(value, after.inputs.get(name, {}), aspects), None)
        for name, value in before.inputs.items()
        if name.partition(".")[0] != "self"
    }
    return {name: difference for name, difference in found.items() if difference}


def spell(difference: Difference) -> tuple[str, str]:
    """Both values, with the detail in which they differ."""
    before, after = difference.before, difference.after
    start = 0
    if difference.aspect == "numbers":
        start = _apart(before["numbers"], after["numbers"]) or 0
    return say(before, difference.aspect, start), say(after, difference.aspect, start)


def say(value: Sketch, aspect: str = "", start: int = 0) -> str:
    if "items" in value:
        items = [say(item) for item in value["items"].values()][:8]
        return f"({', '.join(items + ['…'] * (value['size'] > len(items)))})"
    if "shape" in value:
        text = f"{str(value.get('dtype', '')).rpartition('.')[2]} {value['shape']}".strip()
        if aspect == "strides":
            return f"{text} with strides {value['strides']}"
        if aspect != "numbers":
            return text
        if start >= 32:  # the agent keeps only sums of the rest
            return f"{text} with checksum {value['numbers'][start]:.6g}"
        start, count = start * (start > 3), math.prod(value["shape"])
        shown = [f"{number:.6g}" for number in value["numbers"][start : min(start + 4, 32)]]
        shown = ["…"] * (start > 0) + shown + ["…"] * (count > start + len(shown))
        return f"{text} holding {', '.join(shown)}"
    if "numbers" in value:
        return f"{value['numbers'][0]:.6g}"
    return str(value.get("text", value.get("type", "")))


def _apart(before: list[float], after: list[float]) -> int | None:
    """The first place where they are further apart than rounding would put them."""
    for place, (old, new) in enumerate(zip(before, after, strict=False)):
        both_nan = math.isnan(old) and math.isnan(new)
        if not both_nan and not math.isclose(old, new, rel_tol=1e-4, abs_tol=1e-6):
            return place
    return None

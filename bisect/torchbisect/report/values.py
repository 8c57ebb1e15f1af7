"""What a call gave on each side, in words."""

from __future__ import annotations

import math

from torchbisect.agent.summaries import NUMBERS
from torchbisect.diagnose.cause.mismatches import Mismatch, first_apart, first_unequal, has_nan
from torchbisect.model.study_messages import Summary
from torchbisect.report.text import shorten
from torchbisect.system.colours import uncoloured

_MOST_ITEMS = 8


def values(mismatch: Mismatch) -> tuple[str, str]:
    """Both, with the detail in which they differ."""
    start = first_apart(mismatch.before, mismatch.after)
    if start is None:
        start = first_unequal(mismatch.before, mismatch.after) or 0
    old, new = (
        brief(_value(it, mismatch.aspect, start)) for it in (mismatch.before, mismatch.after)
    )
    return old, new


def brief(text: str, width: int = 120) -> str:
    line = uncoloured(text).strip().partition("\n")[0].strip()
    return shorten(line, width) if len(line) > width else line


def _value(value: Summary, aspect: str = "", start: int = 0) -> str:
    if aspect == "warned":
        return value.text or "no warning"
    if value.items is not None:
        return _container(value)
    if value.type == "float" and value.numbers:
        return f"{value.numbers[0]:.6g}"
    if value.type != "array":
        return value.text
    text = f"{(value.dtype or '').rpartition('.')[2]} {value.shape}".strip()
    if aspect == "strides":
        return f"{text} with strides {value.strides}"
    if aspect == "value" and value.text:
        return f"{text} holding {value.text}"
    if aspect == "nan":
        return f"{text} {'with' if has_nan(value) else 'without'} NaN"
    return f"{text} {_sample(value, start)}" if aspect == "numbers" else text


def _container(value: Summary) -> str:
    if value.type in ("dict", "table") and value.items:
        return (
            f"{'keys' if value.type == 'dict' else 'columns'} {_listed([*value.items], value.size)}"
        )
    items = _listed([_value(item) for item in (value.items or {}).values()], value.size)
    if value.type == "tuple":
        return f"({items},)" if value.size == 1 else f"({items})"
    return f"[{items}]" if value.type == "list" else "{}"


def _listed(items: list[str], size: int) -> str:
    return ", ".join(items[:_MOST_ITEMS]) + (", …" if size > len(items[:_MOST_ITEMS]) else "")


def _sample(array: Summary, start: int) -> str:
    numbers = array.numbers or []
    if start >= NUMBERS:  # the agent keeps only sums of the rest
        return f"with checksum {numbers[start]:.6g}"
    start = start if start > 3 else 0
    shown = [f"{number:.6g}" for number in numbers[start : min(start + 4, NUMBERS)]]
    if math.prod(size or 0 for size in array.shape or ()) > start + len(shown):
        shown.append("…")
    return f"holding {'…, ' if start else ''}{', '.join(shown)}"

"""Sizes, durations and lists, as people write them."""

from __future__ import annotations

import re

from torchbisect.errors import InputError

_PREFIXES = "kmgt"


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?)b?|b)", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise InputError(f"{text!r} is not a size.", "Give a number and a unit, such as 30GB.")
    power = _PREFIXES.index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def duration(seconds: float) -> str:
    return measured(seconds, "time")


def measured(value: float, metric: str | None) -> str:
    """Bytes for ``memory``, else seconds, to three digits."""
    units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")]
    if metric != "memory":
        units = [(1, "s"), (1e-3, "ms"), (1e-6, "µs")]
    scale, unit = next((u for u in units if value >= u[0] * 0.9995), units[-1])
    return f"{float(f'{value / scale:.3g}'):g} {unit}" if value else "0"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))

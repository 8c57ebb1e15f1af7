"""Sizes, durations and lists, as people write them."""

from __future__ import annotations

from typing import Annotated

from pydantic import ByteSize, Field, TypeAdapter, ValidationError

from torchbisect.model.errors import InputError


class _Size(ByteSize):
    """The unit is required: read as bytes, ``30`` or ``30,5GB`` would empty the cache."""

    byte_string_pattern = r"^\s*\d*\.?\d+\s*[A-Za-z]+\s*$"
    byte_sizes = ByteSize.byte_sizes | {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def parse_size(text: str) -> int:
    try:
        return int(TypeAdapter(Annotated[_Size, Field(gt=0)]).validate_python(text, strict=True))
    except ValidationError:
        hint = "Give a number and a unit, such as 30GB."
        raise InputError(f"{text!r} is not a size.", hint) from None


def size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def duration(seconds: float) -> str:
    return measured(seconds, "time")


def measured(value: float, metric: str | None) -> str:
    """Write `value` to three digits: as bytes for the metric ``memory``, else as seconds."""
    units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")]
    if metric != "memory":
        units = [(1, "s"), (1e-3, "ms"), (1e-6, "µs")]
    scale, unit = next((u for u in units if value >= u[0] * 0.9995), units[-1])
    return f"{float(f'{value / scale:.3g}'):g} {unit}" if value else "0"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def span(versions: list[str]) -> str:
    return versions[0] if len(versions) == 1 else f"{versions[0]} to {versions[-1]}"

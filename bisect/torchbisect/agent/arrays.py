"""Reading any library's array: its shape, dtype, strides and a sample of its values."""

from __future__ import annotations

import contextlib
import sys

from ..model.messages import Layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SAMPLES = 512
_LARGEST = 20_000_000


def layout(value: Any) -> Layout | None:
    """None if it is not an array. Runs no operator, so a profiler or a tracer sees nothing."""
    try:
        if isinstance(value, (type, type(sys))) or not hasattr(value, "shape"):
            return None
        shape = [None if size is None else int(size) for size in value.shape]
    except Exception:
        return None
    found = Layout(shape)
    with contextlib.suppress(Exception):
        found.dtype = str(getattr(value.dtype, "name", value.dtype))
    with contextlib.suppress(Exception):
        if hasattr(value, "stride"):
            found.strides = [int(step) for step in value.stride()]
        else:
            found.strides = [int(step) // value.itemsize for step in value.strides]
    return found


def sample(value: Any) -> list[float] | None:
    """Every value of a small array; of a large one an even sample, then its mean magnitude."""
    with contextlib.suppress(Exception):
        count = 1
        for size in value.shape:
            count *= int(size)
        if count > _LARGEST:
            return None
        if hasattr(value, "detach"):
            flat = value.detach().cpu().reshape(-1)
        else:
            flat = (
                sys.modules["numpy"]
                .asarray(value.numpy() if hasattr(value, "numpy") else value)
                .ravel()
            )
        # An odd step, so that the sample is not one column of a power-of-two shape.
        numbers = flat[:: count // _SAMPLES | 1].tolist() if count else []
        if count > 2 * _SAMPLES:
            with contextlib.suppress(Exception):
                numbers.append(abs(flat).mean().item())
        return [
            float(part)
            for number in numbers
            for part in ((number.real, number.imag) if isinstance(number, complex) else (number,))
        ]
    return None

"""When two numbers differ only by rounding. An `rtol` is the user's, and None leaves it to us."""

from __future__ import annotations

import math
import struct
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

_BY_DTYPE = {
    **{"float8": 0.25, "bfloat16": 2e-2, "float16": 3e-3, "complex32": 3e-3},
    **{"float32": 1e-5, "complex64": 1e-5, "float64": 1e-9, "complex128": 1e-9},
}
PYTHON = "python"
"""This stands for the dtype of a list of floats."""
_SINGLE = _BY_DTYPE["float32"]
_SMALL = 1e-3
"""A Python float that moves further must agree as a double does. Cents and seconds do."""
_SPREAD = 32
"""How far the largest rounding error in an array may be from the median one."""


def close(a: float, b: float, dtype: str = "", rtol: float | None = None) -> bool:
    """Tell whether two lone numbers agree. Without a `dtype` they are Python floats."""
    if a == b or (math.isnan(a) and math.isnan(b)):
        return True
    if "int" in dtype or "bool" in dtype or not math.isfinite(a - b):
        return False
    if rtol is None:
        rtol = _of_dtype(dtype) or _of_python_floats(a, b)
    return error(a, b) <= rtol


def error(a: complex, b: complex) -> float:
    """Return the difference as a share of the larger number."""
    return abs(a - b) / max(abs(a), abs(b)) if a != b else 0.0


def apart(
    a: NDArray[Any], b: NDArray[Any], dtype: str = "", rtol: float | None = None
) -> NDArray[Any]:
    """Return which elements of two arrays of one shape differ by more than rounding."""
    import numpy as np

    moved: NDArray[Any] = (a != b) & ((a == a) | (b == b))  # NaN equals NaN
    inexact = a.dtype.kind in "fc" or b.dtype.kind in "fc"
    if not inexact or rtol == 0 or not moved.any():
        return moved
    with np.errstate(all="ignore"):
        own = _of_dtype(dtype or a.dtype.name) or _BY_DTYPE["float64"]
        a, b = (side.astype(np.promote_types(side.dtype, "f8")) for side in (a, b))
        if own < _SINGLE and _were_single(a) and _were_single(b):
            own = _SINGLE
        move, size = abs(a - b), np.maximum(abs(a), abs(b))
        relative = own if rtol is None else rtol
        within = moved & np.isfinite(move) & (move <= relative * size)
        if dtype in (PYTHON, "float", "list", "tuple") and rtol is None:
            within |= moved & (move <= _SINGLE / 10 * size) & (move < _SMALL)
        beyond: NDArray[Any] = moved & ~within
        if beyond.any():
            beyond &= ~(move <= _cancellation(move, size, within, beyond, min(own, relative)))
        return beyond


def rounding(a: NDArray[Any], b: NDArray[Any]) -> float:
    """Return the relative size of the differences between arrays that `apart` finds equal."""
    import numpy as np

    moved = (a != b) & np.isfinite(a) & np.isfinite(b)
    if not moved.any():
        return 0
    a, b = (side.astype(np.promote_types(side.dtype, "f8")) for side in (a, b))
    # An element whose terms cancelled is measured against the typical one.
    sizes = np.maximum(abs(a[moved]), abs(b[moved]))
    errors = abs(a[moved] - b[moved]) / np.maximum(sizes, np.median(sizes))
    if errors.max() > 0.25:
        errors = abs(a[moved] - b[moved]) / max(sizes.max(), abs(a[np.isfinite(a)]).max())
    return float(errors.max())


def _cancellation(
    move: NDArray[Any], size: NDArray[Any], within: Any, beyond: Any, rtol: float
) -> float:
    """Return how far rounding can move an element whose terms cancelled.

    Such an element keeps the error of its terms, which is measured where most of the elements that
    moved show it. Failing that, it is the residue that is left of a zero, as in ``a @ inv(a)``.
    """
    import numpy as np

    sizes = size[np.isfinite(size) & (size > 0)]
    if not len(sizes):
        return 0
    residue = min(rtol, _SINGLE) / 10 if rtol >= _SINGLE else rtol / 1000
    allowed = residue * min(float(sizes.max()), 1)
    if within.sum() > beyond.sum():
        most = min(10 * rtol, 0.01) * float(np.median(sizes))
        allowed = max(allowed, min(_SPREAD * float(np.median(move[within])), most))
    return allowed


def _of_dtype(dtype: str) -> float | None:
    return next((rtol for name, rtol in _BY_DTYPE.items() if name in dtype), None)


def _of_python_floats(a: float, b: float) -> float:
    """A Python float may be a tensor's item, a mean of such items, or a sum of money."""
    if all(map(_fits_single, (a, b))) and not all(map(_is_count, (a, b))):
        return _SINGLE
    return _SINGLE / 10 if abs(a - b) < _SMALL else 1e-12


def _fits_single(number: float) -> bool:
    return abs(number) < 3e38 and struct.unpack("f", struct.pack("f", number))[0] == number


def _is_count(number: float) -> bool:
    return number == int(number) and abs(number) < 2**24


def _were_single(numbers: NDArray[Any]) -> bool:
    """Tell whether doubles were computed in float32. Whole numbers fit it in any case."""
    narrow = numbers.astype("c8" if numbers.dtype.kind == "c" else "f4")
    fits = (narrow == numbers) | (numbers != numbers)
    return bool(fits.all() and (numbers.round() != numbers).any())

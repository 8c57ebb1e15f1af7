"""Find the PyTorch release in which a script's behaviour changed.

What `__all__` names is the Python API. Everything else is private.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchbisect.api import bisect
    from torchbisect.model.result import Change, Explanation, Probe, Result

__all__ = ["Change", "Explanation", "Probe", "Result", "bisect"]


def __getattr__(name: str) -> object:
    """Loaded on first use, so that ``--help`` does not wait for them."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "api" if name == "bisect" else "model.result"
    return getattr(import_module(f"{__name__}.{module}"), name)

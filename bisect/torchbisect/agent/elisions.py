"""Noticing each array that is turned into text without its middle, wherever in the workload."""

from __future__ import annotations

import functools
import sys

from .imports import SITE, STANDARD_LIBRARY, Hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_FORMATTERS = (
    ("numpy.core.arrayprint", "", "_array2string"),
    ("numpy._core.arrayprint", "", "_array2string"),
    ("torch._tensor_str", "", "_str"),
    ("pandas.core.frame", "DataFrame", "__repr__"),
    ("pandas.core.series", "Series", "__repr__"),
)


def watch(hooks: Hooks, keep: Callable[[str, Any], object]) -> None:
    for module, kind, name in _FORMATTERS:
        hooks.after(module, functools.partial(_wrap, keep, kind, name))


def _wrap(keep: Callable[[str, Any], object], kind: str, name: str, module: Any) -> None:
    owner, library = vars(module).get(kind, module), module.__name__.partition(".")[0]
    if name not in vars(owner):
        return
    formatter = vars(owner)[name]

    @functools.wraps(formatter)
    def formatted(value: Any, *arguments: Any, **named: Any) -> Any:
        text = formatter(value, *arguments, **named)
        line = _workloads_line(library) if "..." in text else None
        if line:
            keep(f"array shown on line {line}", value)
        return text

    setattr(owner, name, formatted)


def _workloads_line(library: str) -> int | None:
    """Return None if another package asked for the text, which may well be for its own use."""
    frame: Any = sys._getframe(2)
    while frame:
        file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
        standard = file.startswith((STANDARD_LIBRARY, "<")) and not file.startswith(SITE)
        passes_on = standard or module == f"{__package__}.observer"  # it wraps `logging`
        if module.partition(".")[0] != library and not passes_on:
            theirs = file.startswith(SITE) or module.startswith(str(__package__))
            return None if theirs else int(frame.f_lineno)
        frame = frame.f_back
    return None

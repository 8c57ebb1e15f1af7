"""Noticing each array that is turned into text without its middle, wherever in the workload."""

from __future__ import annotations

import contextlib
import sys
from types import FunctionType

from . import imports, reader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

    from .held import Variables

_PASSING_ON = tuple(f"{__package__}.{name}" for name in ("elisions", "imports", "observer"))


class Elisions:
    """This follows the text of each kind of array or table that an installed package exports."""

    def __init__(self, hooks: imports.Hooks, variables: Variables) -> None:
        self._variables = variables
        self._seen: set[str] = set()
        hooks.around.append(self._importing)
        for name in ("numpy.core.arrayprint", "numpy._core.arrayprint"):  # its class is native
            hooks.after(name, lambda module: self._follow(module, "_array2string"))

    @contextlib.contextmanager
    def _importing(self) -> Iterator[None]:
        yield
        for package, names in imports.installed_modules().items():
            for kind in () if package in self._seen else list(names.values()):
                with contextlib.suppress(Exception):
                    is_its = issubclass(type(kind), type) and _package_of(kind) == package
                    if is_its and package != "numpy" and reader.is_array_type(kind):
                        self._follow(kind, "__repr__")
                        self._follow(kind, "__str__")
            self._seen.add(package)

    def _follow(self, owner: Any, name: str) -> None:
        if isinstance(vars(owner).get(name), FunctionType):
            imports.patch(owner, name, self._format)

    def _format(self, call: Any, value: Any, *_: Any) -> Any:
        text = call()
        line = _workloads_line(_package_of(call.func)) if "..." in text or "…" in text else None
        if line:
            self._variables.printed(f"array shown on line {line}", value, is_elided=True)
        return text


def _package_of(thing: Any) -> str:
    return str(thing.__module__).partition(".")[0]


def _workloads_line(library: str) -> int | None:
    """Return None if another package asked for the text, which may well be for its own use."""
    frame: Any = sys._getframe()
    while frame:
        file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
        is_installed = file.startswith(imports.SITE)
        is_standard = file.startswith((imports.STANDARD_LIBRARY, "<")) and not is_installed
        if module.partition(".")[0] != library and not is_standard and module not in _PASSING_ON:
            return None if is_installed or module.startswith(str(__package__)) else frame.f_lineno
        frame = frame.f_back
    return None

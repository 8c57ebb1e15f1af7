"""Acting around the workload's imports, and telling its own files from those of packages."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import sysconfig
import time
from _thread import get_ident
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import FrameType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, ContextManager, Sequence

SITE = sysconfig.get_path("purelib") + os.sep
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
AGENT = os.path.dirname(__file__) + os.sep
_START = os.getcwd()
_RUN_FOLDER = os.path.dirname(sys.argv[1]) if sys.argv[1:] else ""
"""The orders are there, and the scripts that the agent writes."""


class Hooks:
    """Each outermost import of `package`, or of anything installed, takes place in `around`."""

    def __init__(self, package: str, around: Callable[[], ContextManager[None]]) -> None:
        self.seconds: dict[str, float] = {}
        self._package, self.around = package, [around]
        self._waiting: dict[str, list[Callable[[Any], object]]] = {}
        self._importing: set[int] = set()
        self._finding: set[tuple[int, str]] = set()
        sys.meta_path.insert(0, self)

    def after(self, name: str, action: Callable[[Any], object]) -> None:
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self._waiting.setdefault(name, []).append(action)

    def importing(self) -> bool:
        return get_ident() in self._importing

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        search = get_ident(), name
        if search in self._finding or (self.importing() and name not in self._waiting):
            return None
        self._finding.add(search)  # another finder may ask all the others too
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._finding.discard(search)
        if spec and isinstance(spec.loader, SourceFileLoader):
            installed = name.partition(".")[0] == self._package or str(spec.origin).startswith(SITE)
            if installed or name in self._waiting:
                self._wrap(name, spec.loader)
        return spec

    def _wrap(self, name: str, loader: Any) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            with contextlib.ExitStack() as stack:
                if not self.importing():
                    self._importing.add(get_ident())
                    stack.callback(self._importing.discard, get_ident())
                    for around in self.around:
                        stack.enter_context(around())
                started = time.perf_counter()
                execute(module)
                self.seconds[name] = time.perf_counter() - started
                for action in self._waiting.pop(name, []):
                    action(module)

        loader.exec_module = exec_module


def patch(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Have `replacement` stand in for a function of `owner`, if it has one of that name.

    It is given the call that was meant, ready to be made, and then the positional arguments.
    """
    if not hasattr(owner, name):
        return
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*arguments: Any, **named: Any) -> Any:
        return replacement(functools.partial(original, *arguments, **named), *arguments)

    setattr(owner, name, patched)


def before(owner: Any, name: str, action: Callable[..., object]) -> None:
    """Give `action` the positional arguments of each call of a function, before that is made."""
    patch(owner, name, lambda call, *arguments: (action(*arguments), call())[1])


def installed(file: str) -> str:
    """Return its path in site-packages, or nothing if it is not in there."""
    return file[len(SITE) :].replace(os.sep, "/") if file.startswith(SITE) else ""


@functools.lru_cache(maxsize=None)
def own(file: str) -> str:
    """Return a name for it that is the same in every run, or nothing if it is another's file."""
    # Packages generate modules in the run's temporary folder.
    scratch = os.environ.get("TMPDIR") or sys.prefix
    foreign = "<", sys.prefix + os.sep, STANDARD_LIBRARY, AGENT[: -len("agent/")], scratch + os.sep
    if file.startswith(foreign) or os.path.dirname(file) == _RUN_FOLDER:
        return ""
    path = os.path.normpath(os.path.join(_START, file))
    if "site-packages" in path.split(os.sep):  # another environment's, which a .pth file brought in
        return ""
    roots = (root for root in (_START, *sys.path) if root and path.startswith(f"{root}{os.sep}"))
    return os.path.relpath(path, next(roots, os.path.dirname(path))).replace(os.sep, "/")


def is_own(file: object) -> bool:
    """Unlike `own`, this counts what the workload has generated."""
    return os.path.isabs(str(file)) and not str(file).startswith((SITE, STANDARD_LIBRARY))


def loaded_modules() -> dict[str, dict[str, Any]]:
    """Return each module's globals. A lazy one would load itself at a plain look at them."""
    return {
        name: object.__getattribute__(module, "__dict__")
        for name, module in list(sys.modules.items())
        if issubclass(type(module), ModuleType)
    }


def installed_modules() -> dict[str, dict[str, Any]]:
    """Return the globals of the top-level modules that were imported from the environment."""
    return {
        name: names
        for name, names in loaded_modules().items()
        if "." not in name and not name.startswith("_")
        if str(names.get("__file__")).startswith(SITE)
    }


def in_progress() -> list[str]:
    """The functions of the import system that the caller is inside."""
    frame: FrameType | None = sys._getframe()
    names = []
    while frame:
        if "importlib._bootstrap" in frame.f_code.co_filename:
            names.append(frame.f_code.co_name)
        frame = frame.f_back
    return names

"""Control runs, in which what is no result of the workload is made to differ on purpose.

In a ``renamed`` run every package has another version, and it is another day. In a ``disturbed``
run the clock races, and memory that was never written holds other bytes.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import re
import sys
import time

from .imports import SITE, STANDARD_LIBRARY, Hooks, loaded_modules, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

_VERSION = (97, 98, 99)
_OTHER_DAY = 1_930_360_029  # 2031-03-04 03:07:09 UTC
_STRETCH, _LEAP_SECONDS = 100, 1.7
_FILLING = 113
_AGENT = __name__.rpartition(".")[0]


def apply(control: str, hooks: Hooks) -> None:
    if control == "renamed":
        _Clock(shift=_OTHER_DAY - time.time()).install(hooks)
        _Versions(hooks)
    elif control == "disturbed":
        _Clock(stretch=_STRETCH, leap=_LEAP_SECONDS).install(hooks)
        for module in ("numpy", "torch"):
            hooks.after(module, lambda library: patch(library, "empty", _filled))
            hooks.after(module, lambda library: patch(library, "empty_like", _filled))


class _Clock:
    """It also leaps at each reading by the workload's own code, so that no duration rounds to 0."""

    def __init__(self, shift: float = 0, stretch: float = 1, leap: float = 0) -> None:
        self._shift, self._stretch, self._leap = shift, stretch, leap
        self._real, self._start, self._leapt = time.perf_counter, time.perf_counter(), 0.0
        self._time = time.time

    def install(self, hooks: Hooks) -> None:
        for name in ("time", "perf_counter", "monotonic", "process_time", "thread_time"):
            for suffix, unit in (("", 1.0), ("_ns", 10**9)):
                if hasattr(time, name + suffix):
                    shift = self._shift if name == "time" else 0
                    self._replace(name + suffix, shift, unit)
        for name in ("localtime", "gmtime", "ctime"):
            setattr(time, name, self._now_by_default(getattr(time, name)))
        strftime, asctime = time.strftime, time.asctime
        vars(time)["strftime"] = lambda form, when=None: strftime(form, when or time.localtime())
        vars(time)["asctime"] = lambda when=None: asctime(when or time.localtime())
        hooks.after("datetime", self._datetime)

    def _ahead(self) -> float:
        """Return how far it has run ahead, for the caller of the function that asks."""
        caller = sys._getframe(2)
        if str(caller.f_globals.get("__name__")).startswith(_AGENT):
            return 0
        if not caller.f_code.co_filename.startswith((SITE, STANDARD_LIBRARY, "<frozen")):
            self._leapt += self._leap
        return (self._real() - self._start) * (self._stretch - 1) + self._leapt

    def _replace(self, name: str, shift: float, unit: float) -> None:
        real = getattr(time, name)

        def read() -> Any:
            return real() + type(unit)((self._ahead() + shift) * unit)

        # A plain function would become a method wherever a class keeps it, as timers do.
        setattr(time, name, functools.partial(read))

    def _now_by_default(self, convert: Callable[[float], object]) -> Any:
        def read(seconds: float | None = None) -> object:
            now = self._time() + self._ahead() + self._shift
            return convert(now if seconds is None else seconds)

        return functools.partial(read)

    def _datetime(self, module: Any) -> None:
        """The class is changed in place, since native code would not accept a subclass."""

        def now(cls: Any, tz: Any = None) -> Any:
            return cls.fromtimestamp(self._time() + self._ahead() + self._shift, tz)

        def utcnow(cls: Any) -> Any:
            seconds = self._time() + self._ahead() + self._shift
            return cls.fromtimestamp(seconds, module.timezone.utc).replace(tzinfo=None)

        attributes = gc.get_referents(vars(module.datetime))[0]
        attributes.update(now=classmethod(now), utcnow=classmethod(utcnow))
        sys._clear_type_cache()


class _Versions:
    """Packages have their real versions while any is imported, which is when they check them."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._real: list[tuple[dict[str, Any], str, object]] = []
        folders = (name for name in os.listdir(SITE) if name.endswith(".dist-info"))
        self._installed = {name[: -len(".dist-info")].partition("-")[2] for name in folders}
        hooks.around.append(self._real_meanwhile)
        for module in ("importlib.metadata", "importlib_metadata", "pkg_resources"):
            hooks.after(module, self._rename_distributions)

    @contextlib.contextmanager
    def _real_meanwhile(self) -> Iterator[None]:
        while self._real:
            names, name, value = self._real.pop()
            names[name] = value
        try:
            yield
        finally:
            self._rename()

    def _rename(self) -> None:
        modules, changes = loaded_modules(), []
        for module, names in modules.items():
            if str(names.get("__file__")).startswith(SITE):
                package = module.partition(".")[0]
                own = modules.get(package, {}).get("__version__")
                versions = {own} if isinstance(own, str) else self._installed
                for name, value in list(names.items()):
                    with contextlib.suppress(Exception):
                        other = _renamed(name, value, package, versions)
                        if other is not None:
                            changes.append((names, name, other))
        for names, name, other in changes:
            self._real.append((names, name, names[name]))
            names[name] = other

    def _rename_distributions(self, module: Any) -> None:
        real = module.Distribution.version

        def version(distribution: Any) -> Any:
            return real.fget(distribution) if self._hooks.importing() else _spelled(_VERSION)

        module.Distribution.version = property(version)


def _renamed(name: str, value: Any, package: str, versions: set[str]) -> object:
    """Return what takes the place of a global that tells the package's version, or else None."""
    kind = type(value)
    if issubclass(kind, str) and not name.endswith(("file__", "cached__", "doc__")):
        for version in versions:
            if "version" in name.lower() and value in (version, version.partition("+")[0]):
                return kind(_spelled(_VERSION))
            if "version" in name.lower() and value == _spelled(version.split(".")[:2]):
                return kind(_spelled(_VERSION[:2]))
            if version in value and package in value.lower() and SITE not in value:  # a banner
                return kind(value.replace(version, _spelled(_VERSION)))
    elif issubclass(kind, tuple) and "version" in name.lower():
        series = [re.findall(r"\d+", version)[:2] for version in versions]
        if [*map(str, value[:2])] in series:
            parts = [type(part)(other) for part, other in zip(value, _VERSION)] + [*value[3:]]
            return kind(*parts) if hasattr(value, "_fields") else kind(parts)
    return None


def _spelled(parts: Any) -> str:
    return ".".join(map(str, parts))


def _filled(make: Any, *_: Any) -> Any:
    """The allocator is also told to fill its memory, but numpy and macOS keep some back."""
    array = make()
    if not sys._getframe(2).f_code.co_filename.startswith(SITE):
        with contextlib.suppress(Exception):
            array.data.fill_(_FILLING) if hasattr(array, "fill_") else array.fill(_FILLING)
    return array

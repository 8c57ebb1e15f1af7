"""Noting which code runs. The profiler is native, so Dynamo has nothing of ours to compile."""

from __future__ import annotations

import contextlib
import cProfile
import re
import sys
import threading
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, Callable, Iterator

from ..model.study_messages import Spent, StudyRecord
from .imports import STANDARD_LIBRARY, installed, loaded_modules, own

_FORKS = ("posix.fork", "posix.posix_spawn", "posix.system", "fork_exec", "CreateProcess")


class Survey:
    def __init__(self, *, wanted: bool, clock: Callable[[], float] | None = None) -> None:
        self._wanted = wanted
        self._clocks: list[Any] = [clock] if clock else []
        self._profiles = [cProfile.Profile(*self._clocks)]
        self._thread = threading.get_ident()
        self._on = False

    @contextlib.contextmanager
    def taken(self, record: StudyRecord) -> Iterator[None]:
        if not self._wanted:
            yield
            return
        execute = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            with self.switched(on=bool(own(loader.path))):
                execute(loader, module)

        SourceFileLoader.exec_module = exec_module  # type: ignore[assignment]
        if sys.version_info < (3, 12):  # since then, one profiler sees every thread
            threading.setprofile(self._join_thread)
        self._switch(on=True)
        try:
            yield
        finally:
            # The workload may have put a profiler of its own in this one's place.
            profiler: object = sys.getprofile()
            record.partial = sys.version_info < (3, 12) and profiler is not self._profiles[0]
            self._switch(on=False)
            self._write(record)

    @contextlib.contextmanager
    def switched(self, *, on: bool) -> Iterator[None]:
        before = self._on
        self._switch(on=on)
        try:
            yield
        finally:
            self._switch(on=before)

    def spent(self) -> list[Spent]:
        """Return the cost of each function that is native, installed or in the standard library."""
        found: dict[tuple[str, str], Spent] = {}
        entries = [entry for profile in self._profiles for entry in profile.getstats()]
        for entry in sorted(entries, key=lambda entry: -entry.totaltime):
            code = entry.code
            if isinstance(code, str):
                file, name, line = "", re.sub(r" at 0x\w+|^<|>$", "", code), 0
            else:
                file, line = installed(code.co_filename), code.co_firstlineno
                name = getattr(code, "co_qualname", code.co_name)
                if not file and code.co_filename.startswith(STANDARD_LIBRARY):
                    file, line = code.co_filename[len(STANDARD_LIBRARY) :], 0
                if not file:
                    continue
            spent = found.setdefault((file, name), Spent(name, file, line))
            spent.calls += entry.callcount
            spent.own += entry.inlinetime
            spent.total += entry.totaltime
        return list(found.values())

    def _write(self, record: StudyRecord) -> None:
        entries = [entry for profile in self._profiles for entry in profile.getstats()]
        names: set[str] = set()
        for entry in sorted(entries, key=lambda entry: entry.callcount):
            code = entry.code
            if isinstance(code, str):
                record.partial |= any(name in code for name in _FORKS)
            elif own(code.co_filename):
                names.update(part for name in code.co_names for part in name.split("."))
            elif installed(code.co_filename) and code.co_name != "<module>":
                record.functions.append((installed(code.co_filename), code.co_firstlineno))
        record.names = sorted(names)
        files = (names.get("__file__") for names in loaded_modules().values())
        record.loaded = sorted({installed(str(file)) for file in files} - {""})

    def _switch(self, *, on: bool) -> None:
        if on != self._on and threading.get_ident() == self._thread:
            self._on = on
            if on:
                self._profiles[0].enable()
            else:
                self._profiles[0].disable()

    def _join_thread(self, *_: Any) -> None:
        profile = cProfile.Profile(*self._clocks)
        self._profiles.append(profile)
        profile.enable()

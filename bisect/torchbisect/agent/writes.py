"""Noticing the files that Python code opens beyond the run's own folders."""

# pathlib is slow to import.
# ruff: noqa: PTH100, PTH102, PTH108, PTH110, PTH111, PTH112, PTH114, PTH116, PTH117, PTH118, PTH119, PTH120, PTH206, PTH208, PTH211

from __future__ import annotations

import builtins
import contextlib
import errno
import io
import os
import stat
import sys
from os.path import basename, dirname, realpath

from ..model.messages import Folders, Record
from . import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable

_WRITING = os.O_WRONLY | os.O_RDWR
_SYSTEM = ("/dev", "/proc", "/sys")
_MOST = 100
_CHANGES = {"os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.rename": 2}
"""Audit events that change a folder, with the number of paths that their arguments begin with."""


class WriteMonitor:
    """Fills in `Record.escaped` and `Record.written_outside`."""

    def __init__(self, folders: Folders, record: Record) -> None:
        self._folders, self._record = folders, record
        own = sys.prefix, sys.base_prefix, folders.run, dirname(dirname(__file__))
        self._unwatched = [*_SYSTEM, *map(realpath, own), *folders.originals]
        self._busy = False
        if folders.copy:
            import shutil  # now, since the workload may have a module of that name

            self._copy_file = shutil.copy2
        if sys.version_info >= (3, 8):
            sys.addaudithook(self._audit)
        else:
            self._wrap_open()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._busy or not (event in ("open", "shutil.rmtree") or event in _CHANGES):
            return
        self._busy = True
        try:
            if event == "open" and not isinstance(arguments[0], int):
                self._open(_absolute(arguments[0]), arguments[2])
            elif event == "shutil.rmtree":
                self._change(_absolute(arguments[0]), follow=True)
            elif event != "open" and arguments[-1] in (None, -1):  # not relative to a descriptor
                for path in arguments[: _CHANGES[event]]:
                    if event != "os.mkdir" or not os.path.exists(_absolute(path)):
                        self._change(_absolute(path), follow=False)
                if event == "os.rename":
                    self._wrote(_absolute(arguments[1]))
        finally:
            self._busy = False

    def _wrap_open(self) -> None:
        """Python 3.7 has no audit events."""
        original = io.open

        def open(file: Any, mode: str = "r", *rest: Any, **named: Any) -> Any:
            flags = {"w": os.O_WRONLY | os.O_TRUNC, "a": os.O_WRONLY | os.O_APPEND}
            flags.update(dict.fromkeys("x+", os.O_RDWR))
            self._audit("open", (file, mode, next((flags[c] for c in mode if c in flags), 0)))
            return original(file, mode, *rest, **named)

        builtins.open = io.open = open

    def _open(self, path: str, flags: int) -> None:
        if _is_bytecode(path):
            return
        if flags & _WRITING:
            self._change(path, follow=True, emptied=bool(flags & os.O_TRUNC))
            if not flags & os.O_APPEND:
                self._wrote(path)
        if not flags & (os.O_WRONLY | os.O_TRUNC):
            with contextlib.suppress(OSError, ValueError):
                status = os.stat(path)
                left = self._folders.first_run <= status.st_mtime < self._folders.this_run
                if left and stat.S_ISREG(status.st_mode) and self._is_outside(path):
                    _note(self._record.escaped, realpath(path))

    def _wrote(self, path: str) -> None:
        if not _is_bytecode(path) and self._is_outside(path):
            _note(self._record.written_outside, realpath(path))

    def _change(self, path: str, *, follow: bool, emptied: bool = False) -> None:
        """In a copy of the user's folders, replace each link on the way by what it stands for."""
        if not self._folders.copy or _is_bytecode(path):
            return
        for step in _from_the_root(path if follow else dirname(path)):
            if self._stands_in(step):
                self._replace_link(step, emptied=emptied and step == path)
        real = realpath(path) if follow else os.path.join(realpath(dirname(path)), basename(path))
        if _within(real, self._folders.originals) and not _within(real, self._folders.shared):
            _note(self._record.escaped, real)
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    def _stands_in(self, path: str) -> bool:
        """Tell whether `path` is a link in the copy to the same place among the originals."""
        if not _within(path, [self._folders.copy]) or not os.path.islink(path):
            return False
        target = os.readlink(path)
        return os.path.isabs(target) and path.endswith(os.path.splitdrive(target)[1])

    def _replace_link(self, link: str, *, emptied: bool) -> None:
        target = os.readlink(link)
        os.unlink(link)
        if os.path.isdir(target):
            os.mkdir(link)
            for name in os.listdir(target):
                os.symlink(os.path.join(target, name), os.path.join(link, name))
        elif not emptied:
            self._copy_file(target, link)

    def _is_outside(self, path: str) -> bool:
        """A library's cache in the home folder, such as downloaded weights, is to be shared."""
        if _within(path, _SYSTEM) or _within(realpath(path), self._unwatched):
            return False
        home = os.path.expanduser("~")
        owners = os.path.relpath(path, home).split(os.sep)[:-1][:3] if _within(path, [home]) else []
        known = {name.lower().partition("_")[0] for name in imports.installed_modules()}
        return not any(owner.lstrip(".").lower().partition("_")[0] in known for owner in owners)


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))


def _from_the_root(path: str) -> list[str]:
    steps = [path]
    while dirname(steps[-1]) != steps[-1]:
        steps.append(dirname(steps[-1]))
    return steps[::-1]


def _is_bytecode(path: str) -> bool:
    return "__pycache__" in path.split(os.sep)


def _within(path: str, folders: Iterable[str]) -> bool:
    return f"{path}{os.sep}".startswith(tuple(f.rstrip(os.sep) + os.sep for f in folders))


def _note(names: list[str], path: str) -> None:
    if len(names) < _MOST and path not in names:
        names.append(path)

"""Noticing the files that Python code opens beyond the run's own folders."""

from __future__ import annotations

import builtins
import contextlib
import errno
import io
import os
import shutil
import stat
import sys
from pathlib import Path
from typing import Any, Iterable

from ..model.messages import Folders, Record
from . import imports

_WRITING = os.O_WRONLY | os.O_RDWR
_SYSTEM = ("/dev", "/proc", "/sys")
_MOST = 100
_CHANGES = {"os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.rename": 2}
"""Audit events that change a folder, with the number of paths that their arguments begin with."""


class Guard:
    """Fills in `Record.escaped` and `Record.written_outside`."""

    def __init__(self, folders: Folders, record: Record) -> None:
        self._folders, self._record = folders, record
        own = sys.prefix, sys.base_prefix, folders.run, str(Path(__file__).parents[1])
        self._unwatched = [*_SYSTEM, *map(os.path.realpath, own), *folders.originals]
        self._busy = False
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
                    if event != "os.mkdir" or not _absolute(path).exists():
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

    def _open(self, path: Path, flags: int) -> None:
        if "__pycache__" in path.parts:
            return
        if flags & _WRITING:
            self._change(path, follow=True, emptied=bool(flags & os.O_TRUNC))
            if not flags & os.O_APPEND:
                self._wrote(path)
        if not flags & (os.O_WRONLY | os.O_TRUNC):
            with contextlib.suppress(OSError, ValueError):
                status = path.stat()
                left = self._folders.first_run <= status.st_mtime < self._folders.this_run
                if left and stat.S_ISREG(status.st_mode) and self._is_outside(path):
                    _note(self._record.escaped, path.resolve())

    def _wrote(self, path: Path) -> None:
        if "__pycache__" not in path.parts and self._is_outside(path):
            _note(self._record.written_outside, path.resolve())

    def _change(self, path: Path, *, follow: bool, emptied: bool = False) -> None:
        """In a copy of the user's folders, replace each link on the way by what it stands for."""
        if not self._folders.copy or "__pycache__" in path.parts:
            return
        for step in [*reversed(path.parents), path] if follow else reversed(path.parents):
            if self._stands_in(step):
                _replace_link(step, emptied=emptied and step == path)
        real = path.resolve() if follow else path.parent.resolve() / path.name
        if _within(real, self._folders.originals) and not _within(real, self._folders.shared):
            _note(self._record.escaped, real)
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    def _stands_in(self, path: Path) -> bool:
        if not _within(path, [self._folders.copy]) or not path.is_symlink():
            return False
        target = Path(os.readlink(path)).parts[1:]
        return Path(os.readlink(path)).is_absolute() and path.parts[-len(target) :] == target

    def _is_outside(self, path: Path) -> bool:
        """A library's cache in the home folder, such as downloaded weights, is to be shared."""
        if _within(path, _SYSTEM) or _within(path.resolve(), self._unwatched):
            return False
        home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises if there is none)
        owners = path.relative_to(home).parts[:-1][:3] if _within(path, [home]) else ()
        known = {name.lower().partition("_")[0] for name in imports.installed_modules()}
        return not any(owner.lstrip(".").lower().partition("_")[0] in known for owner in owners)


def _replace_link(link: Path, *, emptied: bool) -> None:
    target = Path(os.readlink(link))
    link.unlink()
    if target.is_dir():
        link.mkdir()
        for entry in target.iterdir():
            (link / entry.name).symlink_to(entry)
    elif not emptied:
        shutil.copy2(target, link)


def _absolute(path: Any) -> Path:
    return Path(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100 (links must not be followed)


def _within(path: Path, folders: Iterable[str]) -> bool:
    return f"{path}{os.sep}".startswith(tuple(f.rstrip(os.sep) + os.sep for f in folders))


def _note(names: list[str], path: Path) -> None:
    if len(names) < _MOST and str(path) not in names:
        names.append(str(path))

"""Making the stand-ins of a copy behave as real files and folders for Python code."""

from __future__ import annotations

import builtins
import contextlib
import functools
import io
import os
import sys
import threading

from ..model.messages import Folders
from .imports import Hooks
from .mirror import Mirror, opening

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

    from .mirror import Change

_EVENTS: dict[str, list[tuple[int, Change, bool]]] = {
    "os.mkdir": [(0, "create", False)],
    "os.symlink": [(1, "create", False)],
    "os.link": [(0, "link to", True), (1, "create", False)],
    "os.remove": [(0, "edit", False)],
    "os.rmdir": [(0, "edit", True)],
    "os.rename": [(0, "edit", False), (1, "move onto", False)],
    "os.chmod": [(0, "edit", True)],
    "os.utime": [(0, "edit", True)],
    "os.truncate": [(0, "edit", True)],
    "sqlite3.connect": [(0, "write", True)],
}
"""For each path of an audit event: its position, the change, and whether a link is followed."""


class StandIns:
    def __init__(self, folders: Folders, hooks: Hooks) -> None:
        self._mirror = Mirror(folders)
        self._thread = threading.local()
        # These refuse to enter a link.
        _before(os, "walk", self._unfold_tree)
        hooks.after("pathlib", self._watch_pathlib)
        hooks.after("shutil", lambda module: _before(module, "rmtree", self._unfold))
        if folders.supervised:
            return
        if sys.version_info >= (3, 8):
            sys.addaudithook(self._audit)
        else:
            self._wrap_open()

    def _watch_pathlib(self, pathlib: Any) -> None:
        def before_glob(top: str, pattern: object = "") -> None:
            if "**" in str(pattern):
                self._unfold_tree(top)

        _before(pathlib.Path, "glob", before_glob)
        for name in {"rglob", "walk"}.intersection(dir(pathlib.Path)):
            _before(pathlib.Path, name, self._unfold_tree)

    def _unfold(self, path: str, *_: object) -> None:
        with self._unaudited():
            self._mirror.unfold(path)

    def _unfold_tree(self, top: str, *_: object) -> None:
        pending = [os.path.realpath(top)]
        with self._unaudited():
            for folder in pending:
                pending += self._mirror.unfold_folders(folder)

    @contextlib.contextmanager
    def _unaudited(self) -> Iterator[None]:
        self._thread.busy = True
        try:
            yield
        finally:
            self._thread.busy = False

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Where the tool can't see the run's system calls, Python announces its own changes."""
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            changes = [(0, opening(arguments[2]), True)]
        elif event in _EVENTS:
            changes = _EVENTS[event]
        else:
            return
        takes_folder = event.startswith("os.") and event != "os.truncate"
        by_descriptor = takes_folder and arguments[-1] not in (None, -1)
        if by_descriptor or getattr(self._thread, "busy", False):
            return
        with self._unaudited():
            for position, change, follow in changes:
                path = arguments[position]
                if isinstance(path, int) or path in ("", ":memory:"):
                    continue
                error = self._mirror.prepare(_absolute(path), change, follow=follow)
                if error:
                    raise OSError(error, os.strerror(error), path)

    def _wrap_open(self) -> None:
        """Python 3.7 has no audit events."""
        original, writing = io.open, os.O_WRONLY | os.O_CREAT

        def open(file: Any, mode: str = "r", *rest: Any, **named: Any) -> Any:
            flags = {"w": writing | os.O_TRUNC, "a": writing, "x": writing, "+": os.O_RDWR}
            self._audit("open", (file, mode, next((flags[c] for c in mode if c in flags), 0)))
            return original(file, mode, *rest, **named)

        builtins.open = io.open = open


def _before(owner: Any, name: str, action: Callable[..., None]) -> None:
    """Have `action` called first, with the same arguments. The first of them is a path."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def wrapper(*arguments: Any, **named: Any) -> Any:
        # Before Python 3.9, os.walk calls itself for each folder.
        if arguments and sys._getframe(1).f_code is not function.__code__:
            with contextlib.suppress(OSError, TypeError, ValueError):
                action(_absolute(arguments[0]), *arguments[1:])
        return function(*arguments, **named)

    setattr(owner, name, wrapper)


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))

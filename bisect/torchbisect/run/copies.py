"""Keeping writes apart where there is no overlay: the run works in a copy, mostly of links."""

from __future__ import annotations

# Unlike pathlib's, these functions don't raise at a loop of links or a closed folder.
# ruff: noqa: PTH112
import contextlib
import errno
import functools
import logging
import os
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Collection, Sequence
from os.path import isdir, realpath
from pathlib import Path
from typing import Literal

from torchbisect import agent, model
from torchbisect.agent.mirror import SYSTEM, Mirror, clone, is_tooling, within
from torchbisect.model.messages import Folders
from torchbisect.run import sandbox, supervisor
from torchbisect.run.workspace import Private, State, Written, entries, home, snapshot, state, walk
from torchbisect.system import logs

_log = logging.getLogger(__name__)
_MOST_COPIED_FILES, _MOST_COPIED_BYTES = 2000, 64_000_000
_NAMES_A_FOLDER = re.compile(r"\w*(HOME|CACHE\w*|APPDATA)|USERPROFILE|PWD")
_OPEN_TO_NEW_FILES = {"seccomp": ["/"], "profile": ["/private/tmp", "/private/var/folders"]}
Guard = Literal["seccomp", "profile", ""]


@functools.cache
def guard() -> Guard:
    """Return what has been seen to keep native code from the real files here, if anything."""
    found: Guard = ""
    if sys.platform == "linux" and supervisor.works():
        found = "seccomp"
    elif sys.platform == "darwin":  # a profile does not work within another sandbox
        trial = [*sandbox.macos_write_guard(Folders("/dev")), "/usr/bin/true"]
        found = "" if subprocess.run(trial, capture_output=True).returncode else "profile"
    _log.debug("runs work in a copy, and the real files are guarded by %s", found or "nothing")
    return found


class Copy(Private):
    def __init__(self, needed: Sequence[Path], folders: Folders, wanted: Collection[Path]) -> None:
        """`wanted` are the files that earlier runs were refused, which are copied in any case."""
        run = Path(folders.run)
        super().__init__(needed[0], run / "tmp", run / "work")
        self.folders = self._folders = folders
        self._run, self._root, self._guard = run, run / "copy", guard()
        folders.copy, folders.supervised = str(self._root), self._guard == "seccomp"
        # Or the agent would be compiled again for every run.
        folders.shared += [realpath(f"{part.__path__[0]}/__pycache__") for part in (agent, model)]
        folders.open_to_new_files = _OPEN_TO_NEW_FILES.get(self._guard, [])
        self._mirror, self.lets_writes_through = Mirror(folders), not self._guard
        anchor = self.start.anchor
        self.paths = {self._mirror.inside(anchor): anchor.rstrip(os.sep)}
        self._files, self._room = _MOST_COPIED_FILES, _MOST_COPIED_BYTES
        self._originals: dict[Path, State] = {}
        """The user's files and folders that were copied or linked."""
        self._fill([path for path in needed if not path.is_relative_to(run)], wanted)
        self._filled = snapshot(self._root)
        self._supervisor = supervisor.Supervisor(self._mirror) if folders.supervised else None
        if self._supervisor:
            self.confine = self._supervisor.confine
        elif self._guard:
            self.prefix = sandbox.macos_write_guard(folders)

    def inside(self, path: Path) -> Path:
        path = Path(realpath(path)) if isdir(path) else Path(realpath(path.parent), path.name)
        return path if path.is_relative_to(self._run) else self._place(path)

    def redirected(self, variables: dict[str, str]) -> dict[str, str]:
        return variables | {
            name: str(self.inside(Path(value)))
            for name, value in variables.items()
            if _NAMES_A_FOLDER.fullmatch(name) and Path(value).is_absolute()
        }

    def place_for(self, path: Path, *, real: bool = False) -> Path | None:
        if real:
            self._mirror.note("created", *(str(p) for p in (path, *path.parents) if not p.exists()))
        else:
            path = self._place(path)
            self._mirror.unfold(str(path.parent))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def written(self) -> Written:
        yield from super().written()
        for path, status in walk(self._root):
            if state(status) != self._filled.get(path) and not self._is_as_shown(path, status):
                yield self._real(path), path
        given = {*self._filled, *map(Path, self._mirror.noted("shown"))}
        gone = {_outermost_missing(path) for path in given if not os.path.lexists(path)}
        yield from ((self._real(path), None) for path in gone)
        yield from ((path, path) for path in self._left_outside() if path.is_file())

    def escaped(self, output: str) -> list[Path]:
        found = list(map(Path, self._mirror.noted("refused")))
        if os.strerror(errno.EXDEV) in output:
            found += map(Path, self._mirror.noted("not linked"))
        if not self._guard:
            found += [path for path, before in self._originals.items() if _state(path) != before]
        elif not self._supervisor:
            found += self._denied_in(output)
        return found

    def close(self) -> None:
        if self._supervisor:
            self._supervisor.close()
        memory = set(map(Path, self._mirror.noted("in memory")))
        for path in sorted(self._left_outside() | memory, reverse=True):
            with logs.suppressed(OSError):
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()

    def _place(self, real: Path) -> Path:
        return Path(self._mirror.inside(str(real)))

    def _real(self, place: Path) -> Path:
        return Path(self._mirror.original(str(place)))

    def _is_as_shown(self, path: Path, status: os.stat_result) -> bool:
        """Tell whether it came with the replacement of a stand-in, and has not changed since."""
        original = _state(self._real(path))
        return bool(original) and (stat.S_ISLNK(status.st_mode) or original == state(status))

    def _left_outside(self) -> set[Path]:
        """Return the new files and folders that the run has made by their real paths."""
        paths = set(map(Path, self._mirror.noted("created", "moved")))
        for moved in map(Path, self._mirror.noted("moved")):
            paths.update(() if moved.is_symlink() else moved.rglob("*"))
        return paths

    def _denied_in(self, output: str) -> list[Path]:
        """The system does not say what it has denied to native code, but programs mostly do."""
        reasons = "|".join(re.escape(os.strerror(code)) for code in (errno.EACCES, errno.EPERM))
        lines = [line for line in output.splitlines() if re.search(reasons, line)]
        words = re.findall(r"[^\s:'\"‘’\0]{1,255}", " ".join(lines))
        paths = (realpath(self.inside(self.start) / word) for word in words)
        outside = (path for path in paths if not within(path, [self._folders.run]))
        named = (Path(path) for path in outside if not os.access(path, os.X_OK))  # not programs
        return [path for path in named if isdir(path.parent)]

    def _fill(self, needed: list[Path], wanted: Collection[Path]) -> None:
        """The folders on the way to those that are needed are real ones, so that ``..`` works."""
        leaves = [*needed, *(path.parent for path in wanted), home() / ".cache"]
        steps = {step for path in leaves for step in (path, *path.parents) if isdir(step)}
        steps = {s for s in steps if s == s.resolve() and not within(str(s), self._folders.shared)}
        own: list[Path] = []
        for folder in sorted(steps, key=lambda step: (step not in leaves, step)):
            self._place(folder).mkdir(parents=True, exist_ok=True)
            for path in entries(folder):
                if path in steps:
                    continue
                if path in wanted or within(str(folder), self._folders.originals):
                    own.append(path)
                else:
                    with contextlib.suppress(OSError):
                        self._mirror.show(str(path), str(self._place(path)))
        for path in sorted(own, key=lambda path: (isdir(path), path.name[0] == ".")):
            self._take(path, always=path in wanted)

    def _take(self, path: Path, *, always: bool = False) -> None:
        """Copy a folder as a whole or not at all, since a walk through it would skip links."""
        with logs.suppressed(OSError):
            status, place = path.lstat(), self._place(path)
            is_file = stat.S_ISREG(status.st_mode)
            if path.name == "__pycache__":
                return
            if str(path) in (*SYSTEM, *self._folders.shared):
                return self._link(path)
            self._files -= 1
            if is_file or stat.S_ISDIR(status.st_mode):
                self._originals[path] = state(status)
            if stat.S_ISDIR(status.st_mode) and (always or self._fits(path)):
                place.mkdir()
                for entry in entries(path):
                    self._take(entry, always=always and entry.is_dir())
            elif is_file and (always or (self._files >= 0 and status.st_size <= self._room)):
                self._room -= status.st_size
                shutil.copy2(path, place)
            elif not (is_file and self._files >= 0 and clone(str(path), str(place))):
                self._link(path)

    def _fits(self, folder: Path) -> bool:
        if is_tooling(str(folder)) or self._run.is_relative_to(folder):
            return False
        count = 0
        for _, folders, files in os.walk(folder):
            folders[:] = [name for name in folders if name != "__pycache__"]
            count += len(folders) + len(files)
            if count > self._files:
                return False
        return True

    def _link(self, path: Path) -> None:
        if path.is_symlink():
            self._folders.originals.append(realpath(path))
        try:
            self._mirror.show(str(path), str(self._place(path)))
        except OSError:  # Windows allows links only in developer mode
            if not is_tooling(str(path)) and not self._run.is_relative_to(path):
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, self._place(path))


def _outermost_missing(path: Path) -> Path:
    """A deleted folder counts as one thing, as it does under an overlay."""
    return next(step for step in (path, *path.parents) if os.path.lexists(step.parent))


def _state(path: Path) -> State | None:
    with contextlib.suppress(OSError):
        return state(path.lstat())
    return None

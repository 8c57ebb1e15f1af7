"""Where a run works: it sees the user's files, and what it writes is kept apart from them."""

from __future__ import annotations

import functools
import logging
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import psutil

from torchbisect.agent import mounts
from torchbisect.envs.environment import Environment
from torchbisect.model.messages import Folders
from torchbisect.system import logs

_log = logging.getLogger(__name__)
_MOST_COPIED_FILES, _MOST_COPIED_BYTES = 2000, 64_000_000
_MOST_LINKS = 2000
"""In the copy of one folder."""
Written = Iterator[tuple[Path, Path | None]]
"""Each file as the user would name it, and where its contents are. None if it was deleted."""


class Workspace:
    """The user's real folders, shared by all runs. This is what ``--in-place`` asks for."""

    def __init__(self, start: Path) -> None:
        self.start = start
        """The working folder, as the user would name it."""
        self.folders: Folders | None = None
        self.paths: dict[str, str] = {}
        """Short forms for the paths of this run."""

    def inside(self, path: Path) -> Path:
        """What the run is to use for one of the user's paths."""
        return path

    def written(self) -> Written:
        return iter(())

    def escaped(self) -> list[Path]:
        """The user's files that the run has changed after all."""
        return []


class Private(Workspace):
    """A folder that was filled for this run alone."""

    def __init__(self, start: Path, folders: Folders | None) -> None:
        super().__init__(start)
        self.folders = folders
        self._before = _snapshot(start)

    def written(self) -> Written:
        return _changes(self.start, self._before)


class Mounted(Workspace):
    """The agent mounts an overlay file system on the folders, so the run uses their real paths."""

    def __init__(self, start: Path, folders: Folders) -> None:
        super().__init__(start)
        self.folders = folders
        self._layers = folders.layers = _layers(folders.originals, Path(folders.run))

    def written(self) -> Written:
        for folder, layer in self._layers.items():
            upper = Path(layer, "upper")
            for path, status in walk(upper):
                original = Path(folder, path.relative_to(upper))
                if stat.S_ISCHR(status.st_mode):  # how an overlay notes that a file is gone
                    yield original, None
                elif stat.S_ISREG(status.st_mode):
                    yield original, path


class Copy(Workspace):
    """Where there is no overlay. What is too much to copy is linked, until Python writes to it."""

    def __init__(self, start: Path, folders: Folders, needed: Sequence[Path]) -> None:
        super().__init__(start)
        self._root = Path(folders.run, "copy")
        self.folders, folders.copy = folders, str(self._root)
        self.paths = {str(self._mirror(Path(start.anchor))): start.anchor.rstrip(os.sep)}
        self._linked: dict[Path, int] = {}
        self._fill([Path(folder) for folder in folders.originals], needed)
        self._before = _snapshot(self._root)

    def inside(self, path: Path) -> Path:
        path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        return self._mirror(path)

    def _mirror(self, path: Path) -> Path:
        return Path(self._root, path.drive.strip(":\\") or "_", *path.parts[1:])

    def written(self) -> Written:
        for path, content in _changes(self._root, self._before):
            drive, *parts = path.relative_to(self._root).parts
            yield Path(os.sep if drive == "_" else f"{drive}:\\", *parts), content

    def escaped(self) -> list[Path]:
        """Native code and child processes write through a link. This sees one level of a folder."""
        found: list[Path] = []
        for path, before in self._linked.items():
            with logs.suppressed(OSError):
                if path.stat().st_mtime_ns != before:
                    entries = [*path.iterdir()] if path.is_dir() else []
                    recent = [e for e in entries if e.lstat().st_mtime_ns > before]
                    found += [max(recent, key=lambda e: e.lstat().st_mtime_ns, default=path)]
        return [path for path in found if is_result(path.relative_to(path.parent.parent))]

    def _fill(self, originals: list[Path], needed: Sequence[Path]) -> None:
        """The shallowest files are copied first. The folders above are links, for ``..``."""
        real = {step for path in (*originals, *needed) for step in (path, *path.parents)}
        files, room = _MOST_COPIED_FILES, _MOST_COPIED_BYTES
        pending = sorted(real, key=lambda path: len(path.parts))
        for folder in pending:
            if any(parent in self._linked for parent in folder.parents):
                continue
            own = any(folder.is_relative_to(original) for original in originals)
            entries = _entries(folder, _MOST_LINKS + 1)
            if own and len(entries) > (_MOST_LINKS if folder in real else files):
                self._link(folder, watch=True)
                continue
            self._mirror(folder).mkdir(parents=True, exist_ok=True)
            for path in entries:
                with logs.suppressed(OSError):
                    status = path.lstat()
                    if path in real or path.name == "__pycache__":
                        continue
                    if own and stat.S_ISLNK(status.st_mode):
                        self._mirror(path).symlink_to(path.readlink())
                    elif own and stat.S_ISDIR(status.st_mode) and not _is_tooling(path):
                        pending.append(path)
                    elif own and path.is_file() and files > 0 and status.st_size <= room:
                        shutil.copy2(path, self._mirror(path))
                        room -= status.st_size
                    else:
                        self._link(path, watch=own and not _is_tooling(path))
                    files -= own

    def _link(self, path: Path, *, watch: bool) -> None:
        try:
            self._mirror(path).symlink_to(path, target_is_directory=path.is_dir())
        except OSError as error:  # Windows allows links only in developer mode
            _log.debug("can't link %s: %s", path, error)
            if watch:
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, self._mirror(path))
        if watch:
            self._linked[path] = path.stat().st_mtime_ns


def isolated(env: Environment, folders: Folders, needed: Sequence[Path]) -> Workspace:
    """Protect the `needed` folders from a run that works in the first of them."""
    outermost = (one for one in needed if not any(other in one.parents for other in needed))
    folders.originals = sorted(set(map(str, outermost)))
    caches = folders.run, env.venv, os.path.expanduser("~/.cache")  # noqa: PTH111
    kept = (Path(cache).resolve() for cache in caches)
    folders.shared = [str(p) for p in kept if p.is_dir() and _is_under(p, folders.originals)]
    if _can_mount(env.interpreter.resolve(), *folders.originals):
        return Mounted(needed[0], folders)
    return Copy(needed[0], folders, needed)


def is_result(name: Path) -> bool:
    """Bytecode, and whatever tools keep in hidden folders, is not."""
    hidden = any(part.startswith(".") and part != ".." for part in name.parent.parts)
    return not hidden and "__pycache__" not in name.parts


@functools.cache
def _can_mount(python: Path, *originals: str) -> bool:
    """An overlay would hide whatever is mounted further down."""
    if sys.platform != "linux":
        return False
    if any(_is_under(Path(disk.mountpoint), originals) for disk in psutil.disk_partitions(True)):
        _log.debug("no overlay: something is mounted within %s", originals)
        return False
    with tempfile.TemporaryDirectory(prefix="tb-", ignore_cleanup_errors=True) as folder:
        pairs = chain.from_iterable(_layers(originals, Path(folder)).items())
        command = [str(python), "-I", "-S", "-B", mounts.__file__, *pairs]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    _log.debug("overlay on %s: %s", originals, done.stderr.strip()[-200:] or "works")
    return done.returncode == 0


def _layers(originals: Iterable[str], run: Path) -> dict[str, str]:
    layers = {folder: str(run / f"layer-{number}") for number, folder in enumerate(originals)}
    for folder, layer in layers.items():
        Path(layer, "work").mkdir(parents=True)
        Path(layer, "upper").mkdir()
        shutil.copymode(folder, Path(layer, "upper"))
    return layers


def _is_under(path: Path, folders: Iterable[str]) -> bool:
    return any(Path(folder) in path.parents for folder in folders)


def _is_tooling(folder: Path) -> bool:
    return folder.is_dir() and (folder.name.startswith(".") or (folder / "pyvenv.cfg").exists())


def _entries(folder: Path, most: int | None) -> list[Path]:
    with logs.suppressed(OSError), os.scandir(folder) as entries:
        return sorted(Path(entry.path) for entry in islice(entries, most))
    return []


def walk(root: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """All but folders. Links are not followed."""
    pending = [] if root.is_symlink() else [root]
    for folder in pending:
        for path in _entries(folder, None):
            with logs.suppressed(OSError):
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode):
                    pending.append(path)
                else:
                    yield path, status


def _snapshot(root: Path) -> dict[Path, tuple[int, int, int]]:
    return {path: (s.st_mode, s.st_size, s.st_mtime_ns) for path, s in walk(root)}


def _changes(root: Path, before: dict[Path, tuple[int, int, int]]) -> Written:
    after = _snapshot(root)
    for path, state in after.items():
        if stat.S_ISREG(state[0]) and state != before.get(path):
            yield path, path
    yield from ((path, None) for path in before if path not in after and not path.exists())

"""Where a run works: it sees the user's files, and what it writes is kept apart from them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from torchbisect.model.messages import Folders
from torchbisect.system import logs

Written = Iterator[tuple[Path, Path | None]]
"""Each file or link as the user would name it, and where it is now. None if it was deleted."""
State = tuple[int, int, int]


class Workspace:
    """The user's real folders, shared by all runs. This is what ``--in-place`` asks for."""

    lets_writes_through = False
    """A file that has `escaped` may really have changed, so the run must not be repeated."""

    def __init__(self, start: Path, temporary: Path) -> None:
        self.start = start
        """The working folder, as the user would name it."""
        self.temporary, self.home = temporary, home()
        self.new_temporary = temporary
        """What is put here before the run is in its `temporary` folder."""
        self.folders: Folders | None = None
        self.paths: dict[str, str] = {}
        """Short forms for the paths of this run."""
        self.prefix: list[str] = []
        """What is to come before the run's command."""
        self.confine: Callable[[], None] | None = None
        """Restricts the thread that is about to start the run."""

    def inside(self, path: Path) -> Path:
        """Return what the run is to use for one of the user's paths."""
        return path

    def redirected(self, variables: dict[str, str]) -> dict[str, str]:
        """Return the run's variables, with the folders that they name kept apart too."""
        return variables

    def place_for(self, path: Path, *, real: bool = False) -> Path | None:
        """Return where to put a file before the run, for the run to find it at `path`.

        With `real`, the run will look for it by that very path, and not by way of `inside`.
        """
        return None

    def written(self) -> Written:
        return iter(())

    def escaped(self, output: str) -> list[Path]:
        """Return the real files that the run wanted to change, which could not be kept apart."""
        return []

    def close(self) -> None:
        """Remove what the run has left outside its own folder."""


class Private(Workspace):
    """Folders that were filled for this run alone."""

    def __init__(self, start: Path, temporary: Path, *others: Path) -> None:
        super().__init__(start, temporary)
        self._before = {folder: snapshot(folder) for folder in (temporary, *others)}

    def written(self) -> Written:
        for folder, before in self._before.items():
            after = snapshot(folder)
            yield from ((path, path) for path, now in after.items() if now != before.get(path))
            yield from ((path, None) for path in before if path not in after)


def entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder))]  # noqa: PTH208
    return []


def walk(root: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield all but folders. Links are not followed."""
    pending = [] if root.is_symlink() else [str(root)]
    for folder in pending:
        with logs.suppressed(OSError), os.scandir(folder) as listing:
            for entry in listing:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    yield Path(entry.path), entry.stat(follow_symlinks=False)


def state(status: os.stat_result) -> State:
    return status.st_mode, status.st_size, status.st_mtime_ns


def snapshot(root: Path) -> dict[Path, State]:
    return {path: state(status) for path, status in walk(root)}


def home() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (it never raises)

"""Handing the files that one run has downloaded on to later runs, which see nothing else of it."""

from __future__ import annotations

import os
import re
import shutil
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePath

from torchbisect.compare.comparator import FAILURES, Comparator
from torchbisect.model import blobs, scratch
from torchbisect.model.records import Run
from torchbisect.run.workspace import State, Workspace, state
from torchbisect.system import logs

_LARGEST_COPIED = 16_000_000
_NAMED_BY_CONTENTS = re.compile(r"/(models|datasets)--|/fontlist-v\d+\.json$|/\.nv/ComputeCache/")
"""Hugging Face's downloads, matplotlib's list of fonts and the CUDA driver's compiled kernels."""


class Downloads:
    """Holds those of one workload, for as long as the command lasts."""

    def __init__(self) -> None:
        self._kept: dict[Path, tuple[Path, State, bool]] = {}
        """For each, our copy, its state, and whether it was written by its real path."""
        self._given_up = False

    def __len__(self) -> int:
        return len(self._kept)

    def place(self, workspace: Workspace) -> dict[Path, State]:
        """Put them where the run will find them. Return each as it then is."""
        placed = {}
        for path, (kept, first, real) in dict(self._kept).items():
            with logs.suppressed(OSError):
                # A large one is a hard link, through which a run may have written.
                intact = state(kept.lstat()) == first and not os.path.lexists(path)
                if intact and (place := workspace.place_for(path, real=real)):
                    _duplicate(kept, place)
                    placed[path] = state(place.lstat())
        return placed

    def take(self, written: Iterable[tuple[Path, Path]], bodies: Iterable[list[int]]) -> None:
        """Keep the new files that hold just what came over HTTP, by length and checksum."""
        checksums = set(map(tuple, bodies))
        sizes = {size for size, *_ in checksums}
        for path, content in () if self._given_up else written:
            if path in self._kept or (path != content and os.path.lexists(path)):
                continue
            with logs.suppressed(OSError):
                size = content.lstat().st_size
                received = size in sizes and (size, _checksum(content)) in checksums
                if received or _NAMED_BY_CONTENTS.search(path.as_posix()):
                    self._keep(path, content)

    def have_spoiled(self, repeat: Run, first: Run) -> bool:
        """Tell whether `repeat`, which found them in place, failed or made fewer other files.

        Many a script unpacks an archive only when it has had to download it.
        """
        names = {path.name for path in dict(self._kept)}
        if not names or first.escaped or first.status == "timeout":
            return False

        def made(run: Run) -> int:
            lasting = (file.name for file in run.files if not file.name.startswith("<run>"))
            return sum(PurePath(name).name not in names for name in lasting)

        failed = repeat.status != "ok" and Comparator(kinds=FAILURES).difference(first, repeat)
        return bool(failed) or made(repeat) < made(first)

    def give_up(self) -> None:
        """From now on, each run downloads for itself."""
        self._given_up, kept, self._kept = True, self._kept, {}
        for copy, *_ in kept.values():
            copy.unlink(missing_ok=True)

    def _keep(self, path: Path, content: Path) -> None:
        kept = scratch.folder() / os.urandom(8).hex()
        _duplicate(content, kept)
        self._kept[path] = kept, state(kept.lstat()), path == content


def _duplicate(source: Path, target: Path) -> None:
    if source.lstat().st_size > _LARGEST_COPIED:
        with logs.suppressed(OSError):
            return os.link(source, target)
    shutil.copy2(source, target, follow_symlinks=False)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        for chunk in blobs.chunks(file):
            checksum = zlib.crc32(chunk, checksum)
    return checksum

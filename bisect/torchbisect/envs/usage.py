"""Bytes on disk as `du` counts them: hard links once, symbolic links not followed."""

from __future__ import annotations

import contextlib
import os
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path


def usage(folder: Path) -> int:
    return sum(_sizes(folder, {}).values())


class Gauge:
    """Measures one folder again and again. A full cache has 300,000 files, and few ever change."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parts: dict[tuple[Path, int], tuple[array[int], array[int]]] = {}

    def read(self, settled: Iterable[Path]) -> int:
        """A subfolder in `settled` is walked only if it has been touched since the last reading."""
        earlier, self._parts, sizes = self._parts, {}, dict[int, int]()
        for part in settled:
            with contextlib.suppress(OSError):
                stamp = part, part.stat().st_ctime_ns
                if stamp not in earlier:
                    found = _sizes(part, sizes)
                    earlier[stamp] = array("Q", found), array("Q", found.values())
                self._parts[stamp] = earlier[stamp]
                sizes.update(zip(*earlier[stamp], strict=True))
        sizes.update(_sizes(self._folder, sizes))
        return sum(sizes.values())


def _sizes(folder: Path, known: Mapping[int, int]) -> dict[int, int]:
    """Bytes by inode. What is `known` is neither measured again nor entered."""
    found, pending = {}, [str(folder)]
    with contextlib.suppress(OSError):
        status = folder.stat()
        found[_short(status.st_ino)] = _bytes(status)
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as children:
            for child in children:
                with contextlib.suppress(OSError):
                    if (inode := _short(child.inode())) in known:
                        found[inode] = known[inode]
                    elif inode not in found:
                        found[inode] = _bytes(child.stat(follow_symlinks=False))
                        if child.is_dir(follow_symlinks=False):
                            pending.append(child.path)
    return found


def _short(inode: int) -> int:
    """ReFS numbers its files with 128 bits."""
    return hash(inode)


def _bytes(status: os.stat_result) -> int:
    return getattr(status, "st_blocks", status.st_size // 512 + 1) * 512

"""Bytes on disk as `du` counts them: hard links once, symbolic links not followed."""

from __future__ import annotations

import os
import threading
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path

from torchbisect.system import logs
from torchbisect.system.files import long_path


def usage(folder: Path) -> int:
    return sum(_sizes(folder, {}).values())


class DiskGauge:
    """Measures again and again. A full cache has 300,000 files, and few ever change."""

    def __init__(self) -> None:
        self._parts: dict[tuple[Path, int], tuple[array[int], array[int]]] = {}
        self._measuring = threading.Lock()

    def read(self, parts: Iterable[Path], rest: Iterable[Path]) -> int:
        """One of `parts` is walked again only if it was touched. They may lie inside the `rest`."""
        with self._measuring:  # whoever waits here then finds the parts measured
            return self._read(parts, rest)

    def _read(self, parts: Iterable[Path], rest: Iterable[Path]) -> int:
        measured, sizes = {}, dict[int, int]()
        for part in parts:
            with logs.suppressed(OSError):
                state = part, part.stat().st_ctime_ns
                if not (known := self._parts.get(state)):
                    found = _sizes(part, sizes)
                    known = array("Q", found), array("Q", found.values())
                measured[state] = known
                sizes.update(zip(*known, strict=True))
        self._parts = measured
        for folder in rest:
            sizes.update(_sizes(folder, sizes))
        return sum(sizes.values())


def _sizes(folder: Path, known: Mapping[int, int]) -> dict[int, int]:
    """Bytes by inode. What is `known` is neither measured again nor entered.

    Inodes are hashed, because ReFS numbers its files with 128 bits.
    """
    found, pending = {}, [long_path(folder)]
    with logs.suppressed(OSError):
        status = folder.stat()
        found[hash(status.st_ino)] = _bytes(status)
    while pending:
        with logs.suppressed(OSError), os.scandir(pending.pop()) as children:
            for child in children:
                try:
                    if (inode := hash(child.inode())) in known:
                        found[inode] = known[inode]
                    elif inode not in found:
                        found[inode] = _bytes(child.stat(follow_symlinks=False))
                        if child.is_dir(follow_symlinks=False):
                            pending.append(child.path)
                except OSError:  # uv moves thousands at once, too many to log
                    continue
    return found


def _bytes(status: os.stat_result) -> int:
    return getattr(status, "st_blocks", status.st_size // 512 + 1) * 512

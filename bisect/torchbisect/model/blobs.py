"""A run's bulky things, kept on disk by their digests for as long as this process lives."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from torchbisect.model import scratch

CHUNK = 1 << 20
_KEPT_FREE = 500_000_000


@dataclass(frozen=True)
class Blob:
    """Two are equal if their contents are."""

    digest: str
    size: int

    @property
    def path(self) -> Path:
        return scratch.folder() / self.digest


class Writer:
    """Most of what a run leaves is short and has been seen before, and then no file is written."""

    def __init__(self) -> None:
        self._draft = scratch.folder() / f"{os.urandom(8).hex()}.part"
        self._pending, self._digest = bytearray(), hashlib.sha256()
        self.size = 0

    def write(self, chunk: bytes) -> None:
        self._pending += chunk
        self._digest.update(chunk)
        self.size += len(chunk)
        if len(self._pending) >= CHUNK:
            self._flush()

    def close(self) -> Blob:
        blob = Blob(self._digest.hexdigest()[:32], self.size)
        if blob.path.exists():
            self._draft.unlink(missing_ok=True)
        else:
            self._flush()
            self._draft.replace(blob.path)
        return blob

    def _flush(self) -> None:
        with self._draft.open("ab") as file:
            file.write(self._pending)
        self._pending.clear()


def put(pieces: Iterable[bytes]) -> Blob:
    writer = Writer()
    for piece in pieces:
        writer.write(piece)
    return writer.close()


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")


def has_room(size: int) -> bool:
    return size < CHUNK or shutil.disk_usage(scratch.folder()).free > size + _KEPT_FREE


def copy(source: Path, target: Path) -> None:
    """Between this process's blobs and a folder that outlasts it."""
    if not target.exists():
        try:
            os.link(source, target)
        except OSError:  # they are on different disks
            draft = target.with_suffix(".part")
            shutil.copyfile(source, draft)
            draft.replace(target)

"""A run's bulky things, kept on disk by their digests for as long as this process lives."""

from __future__ import annotations

import atexit
import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

CHUNK = 1 << 20
_KEPT_FREE = 500_000_000
_lock = threading.Lock()
_folders: list[Path] = []


@dataclass(frozen=True)
class Blob:
    """Two are equal if their contents are."""

    digest: str
    size: int

    @property
    def path(self) -> Path:
        return _folder() / self.digest


class Writer:
    def __init__(self) -> None:
        descriptor, self._draft = tempfile.mkstemp(dir=_folder())
        self._file, self._digest = os.fdopen(descriptor, "wb"), hashlib.sha256()
        self.size = 0

    def write(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self._digest.update(chunk)
        self.size += len(chunk)

    def close(self) -> Blob:
        self._file.close()
        blob = Blob(self._digest.hexdigest()[:32], self.size)
        if blob.path.exists():
            Path(self._draft).unlink()
        else:
            Path(self._draft).replace(blob.path)
        return blob


def put(pieces: Iterable[bytes]) -> Blob:
    writer = Writer()
    for piece in pieces:
        writer.write(piece)
    return writer.close()


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")


def has_room(size: int) -> bool:
    return size < CHUNK or shutil.disk_usage(_folder()).free > size + _KEPT_FREE


def copy(source: Path, target: Path) -> None:
    """Between this process's blobs and a folder that outlasts it."""
    if not target.exists():
        try:
            os.link(source, target)
        except OSError:  # they are on different disks
            draft = target.with_suffix(".part")
            shutil.copyfile(source, draft)
            draft.replace(target)


def clear() -> None:
    with _lock:
        while _folders:
            shutil.rmtree(_folders.pop(), ignore_errors=True)


def _folder() -> Path:
    with _lock:
        if not _folders:
            _folders.append(Path(tempfile.mkdtemp(prefix="tb-blobs-")))
        return _folders[0]


atexit.register(clear)

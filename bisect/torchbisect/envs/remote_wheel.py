"""Reading a few files of a wheel without downloading it."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Sequence
from typing import IO, Any

from torchbisect.envs.index import Index, Wheel
from torchbisect.envs.sources import local_path

_READ_AHEAD = 2**17
_LARGEST_SOURCE = 2_000_000
_LARGEST_PART = 10_000_000


def read(index: Index, wheel: Wheel, paths: Sequence[str]) -> dict[str, str]:
    """Those of `paths` that it has. Raises `OSError`, as when its server sends no ranges."""
    try:
        with _open(index, wheel) as file, zipfile.ZipFile(file) as archive:
            return {
                entry.filename: _text(archive, entry)
                for entry in archive.infolist()
                if entry.filename in paths and entry.file_size < _LARGEST_SOURCE
            }
    except (zipfile.BadZipFile, zlib.error, ValueError) as error:
        raise OSError(f"{wheel.filename}: {error}") from error


def _open(index: Index, wheel: Wheel) -> IO[bytes]:
    if wheel.url.startswith("file:"):
        return local_path(wheel.url).open("rb")
    return io.BufferedReader(_Ranges(index, wheel))


def _text(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> str:
    with io.TextIOWrapper(archive.open(entry), encoding="utf-8", errors="replace") as file:
        return file.read(_LARGEST_SOURCE)


class _Ranges(io.RawIOBase):
    def __init__(self, index: Index, wheel: Wheel) -> None:
        self._index, self._wheel = index, wheel
        self._size = wheel.size or index.size(wheel)
        self._position = 0
        self._held, self._data = range(0), b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if len(buffer) > _LARGEST_PART:
            raise OSError("the wheel lists too many files")
        if self._position >= self._size:
            return 0
        if self._position not in self._held:
            # A zip file is read backwards from its end, in small steps.
            start = max(min(self._position, self._size - _READ_AHEAD), 0)
            stop = min(self._position + max(len(buffer), _READ_AHEAD), self._size)
            self._held = range(start, stop)
            self._data = self._index.part(self._wheel, self._held)
        data = self._data[self._position - self._held.start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

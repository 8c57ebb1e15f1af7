"""All that a run printed, on disk, with its paths shortened."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator
from itertools import chain

from torchbisect.model import blobs
from torchbisect.model.blobs import Blob
from torchbisect.model.messages import BEGIN, END

MOST_BYTES = 256_000_000
"""Of each stream."""
_MARKS = re.compile(b"(%b|%b)" % (BEGIN, END))
_LONGEST_LINE = 4 * blobs.CHUNK


def blob_lines(blob: Blob) -> Iterator[str]:
    """A very long line comes in pieces."""
    if blob.size:
        with blob.path.open(encoding="utf-8", errors="replace", newline="\n") as file:
            while line := file.readline(_LONGEST_LINE):
                yield line.removesuffix("\n")


class Shortener:
    """Replaces paths in bytes that arrive in pieces. An empty piece is the last."""

    def __init__(self, paths: dict[str, str]) -> None:
        self._paths = [(_bytes(path), _bytes(name)) for path, name in paths.items()]
        self._pending = b""

    def all(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        return map(self, chain(pieces, [b""]))

    def __call__(self, piece: bytes) -> bytes:
        text = self._pending + piece
        end = text.rfind(b"\n") + 1 if piece else len(text)
        if len(text) - end > blobs.CHUNK:
            end = text.rfind(b" ", end) + 1 or len(text)
        text, self._pending = text[:end], text[end:]
        for path, name in self._paths:
            text = text.replace(path, name)
        return text.replace(b"\r\n", b"\n")


class Capture:
    """One stream of a process. What the agent marked as chatter is kept apart from the rest."""

    def __init__(self, paths: dict[str, str]) -> None:
        self._shorten = Shortener(paths)
        self._own, self._chatter = blobs.Writer(), blobs.Writer()
        self._depth, self._open = 0, True
        self._lock = threading.Lock()
        self.cut = False

    def __call__(self, piece: bytes) -> bytes:
        """Returns what is to go into the excerpt."""
        text, shown = self._shorten(piece), []
        with self._lock:
            for part in _MARKS.split(text) if b"\x1e" in text else [text]:
                if part in (BEGIN, END):
                    self._depth = max(self._depth + (1 if part == BEGIN else -1), 0)
                    continue
                shown.append(part)
                writer = self._chatter if self._depth else self._own
                room = MOST_BYTES - writer.size
                self.cut |= len(part) > room
                if self._open:
                    writer.write(part[:room])
        return b"".join(shown)

    def close(self) -> tuple[Blob, Blob]:
        """The workload's own output, and the chatter."""
        with self._lock:
            self._open = False
            return self._own.close(), self._chatter.close()


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")

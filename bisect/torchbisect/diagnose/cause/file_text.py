"""The text of a source file, and its syntax, held in little memory.

A proof compares a thousand files. As lines they would take four times their size, and as syntax
trees a hundred times. So they are kept on disk, and only the last few are open.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from torchbisect.model import blobs
from torchbisect.model.records import Overlay

_PIECE_LINES = 300
_STATEMENT_START = re.compile(r"(?!(else|elif|except|finally)\b)[\w@]")


class NotPython(Exception):
    pass


@dataclass(frozen=True)
class FileText:
    blob: blobs.Blob

    @classmethod
    def of(cls, text: str) -> FileText:
        return cls(blobs.put([text.encode(errors="surrogatepass")]))

    @property
    def text(self) -> str:
        return self.blob.path.read_bytes().decode(errors="surrogatepass")

    @property
    def lines(self) -> list[str]:
        return _lines(self)

    @property
    def is_python(self) -> bool:
        try:
            for _ in self.pieces():
                pass
        except NotPython:
            return False
        return True

    def pieces(self) -> Iterator[Piece]:
        """All of it, a few top-level statements at a time. Raises `NotPython`."""
        lines = self.lines
        start, length = 0, _PIECE_LINES
        while start < len(lines):
            later = range(start + length, len(lines))
            stop = next((n for n in later if _STATEMENT_START.match(lines[n])), len(lines))
            piece = Piece(self, range(start, stop))
            try:
                _parse(piece)
            except NotPython:
                if stop == len(lines):
                    raise
                length *= 2  # it was cut inside a string or a bracket, or after a decorator
            else:
                yield piece
                start, length = stop, _PIECE_LINES


@dataclass(frozen=True)
class Piece:
    file: FileText
    lines: range

    @property
    def tree(self) -> ast.Module:
        """Its line numbers are those of the file. It should not be kept."""
        return _parse(self)


class StoredOverlay(Overlay):
    """Each text is in memory only while it is read."""

    def __init__(self, files: Mapping[str, FileText | None]) -> None:
        self.files = files

    @classmethod
    def of(cls, overlay: Overlay) -> StoredOverlay:
        if isinstance(overlay, cls):
            return overlay
        return cls({p: None if text is None else FileText.of(text) for p, text in overlay.items()})

    def __getitem__(self, path: str) -> str | None:
        file = self.files[path]
        return file.text if file else None

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)


def stored(texts: Mapping[str, str]) -> dict[str, FileText]:
    return {path: FileText.of(text) for path, text in texts.items()}


@lru_cache(maxsize=8)
def _lines(file: FileText) -> list[str]:
    return file.text.split("\n")


@lru_cache(maxsize=2)
def _parse(piece: Piece) -> ast.Module:
    start, stop = piece.lines.start, piece.lines.stop
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # old code is full of invalid escapes
            return ast.parse("\n" * start + "\n".join(piece.file.lines[start:stop]))
    except (SyntaxError, ValueError, RecursionError) as error:
        raise NotPython from error

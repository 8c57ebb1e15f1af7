"""Writing safely."""

from __future__ import annotations

import contextlib
import ntpath
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

_UNLIMITED = "\\\\?\\"


def write_whole(path: Path, text: str) -> None:
    """No reader, and no crash, ever sees half of it."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_text(text, encoding="utf-8", errors="replace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def long_path(path: str | Path) -> str:
    """Spelled so that Windows allows over 260 characters, as the licences in torch 2.13 need."""
    text = str(path)
    if sys.platform != "win32" or text.startswith(_UNLIMITED):
        return text
    text = ntpath.abspath(text)
    return f"{_UNLIMITED}UNC{text[1:]}" if text.startswith("\\\\") else _UNLIMITED + text


@contextlib.contextmanager
def reader_may_leave(stream: TextIO) -> Iterator[None]:
    """`| head` closes a pipe early, which must cost neither the report nor the exit status."""
    try:
        yield
    except BrokenPipeError:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())

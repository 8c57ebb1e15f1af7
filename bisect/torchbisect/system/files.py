"""Writing and measuring files."""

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
    """Replace a file atomically, so that no reader and no crash leaves half of it in view."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_text(text, encoding="utf-8", errors="replace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def long_path(path: str | Path) -> str:
    """Spell a path so that Windows allows over 260 characters, as torch 2.13's licences need."""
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


def disk_usage(folder: Path, *, stop_at: float = float("inf")) -> int:
    """Return the bytes that `folder` takes, as `du` counts them: a hard-linked file counts once.

    The walk ends early once the count has reached `stop_at`.
    """
    total, seen = 0, set()
    for parent, _, names in os.walk(long_path(folder)):
        for name in (".", *names):
            with contextlib.suppress(OSError):  # uv moves thousands at once, too many to log
                status = os.lstat(f"{parent}{os.sep}{name}")
                if status.st_ino not in seen:
                    seen.add(status.st_ino)
                    total += getattr(status, "st_blocks", status.st_size // 512 + 1) * 512
        if total >= stop_at:
            break
    return total

"""Telling a file that torchbisect wrote from one that must not be replaced.

The file itself shows it, so the answer is the same on another machine or with an empty cache.
"""

from __future__ import annotations

import re
import zlib
from pathlib import Path

from torchbisect.model.errors import InputError

SEAL_LENGTH = 50
"""No seal adds more characters than this."""
_SEAL = re.compile(r"(?s)(.*\n)\n(?:#|<!--) Written by torchbisect \((\w{8})\)\.(?: -->)?\s*")
_PAGE = re.compile(r'(?s)<!doctype html>.*?<p class="masthead">\s*<b>torchbisect</b>')
_RESULT = re.compile(r'(?s)\{\s*"schema": \d+,.*"tool_version": ')
_RELEASES = re.compile(r'\[\s*\{\s*"version": "[^"]*",\s*"device": "\w+",\s*"wheel": ')
_LARGEST_OUTPUT = 500_000_000


def sealed(text: str, *, markup: bool = False) -> str:
    """Add a comment with a checksum, for text that a person may go on to edit.

    The comment suits a script or a patch, or with `markup`, Markdown.
    """
    text = text.removesuffix("\n") + "\n"
    note = f"Written by torchbisect ({_checksum(text)})."
    return f"{text}\n<!-- {note} -->\n" if markup else f"{text}\n# {note}\n"


def require_replaceable(path: Path) -> None:
    """Raise `InputError` unless `path` is free, empty, or an unedited output of torchbisect."""
    if path.is_file() and path.stat().st_size and not _is_ours(path):
        raise InputError(
            f"{path} would be replaced, and it is not as torchbisect wrote it.",
            "Choose another path, or move the file away.",
        )


def _is_ours(path: Path) -> bool:
    if path.stat().st_size > _LARGEST_OUTPUT:
        return False
    text = path.read_text(encoding="utf-8", errors="replace")
    if seal := _SEAL.fullmatch(text):
        return seal[2] == _checksum(seal[1])
    return any(kind.match(text) for kind in (_PAGE, _RESULT, _RELEASES))


def _checksum(text: str) -> str:
    """Line ends don't count, since git and Windows change them."""
    return f"{zlib.crc32(''.join(text.splitlines()).encode(errors='replace')):08x}"

"""Text as rows of tokens. What lies between the tokens is the row's layout."""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter

WIDTH = 30
"""The most tokens in a row. A longer line takes several rows."""
WRAP, BLANK_LINE = "\f", "\v"
"""In a row, these stand where an array went on in the next line, and for an empty line."""

_TOKEN = re.compile(r"([\w.+-]*\w(?::\d[\w.]*)*\.?|[][(){},'\"]|(\S)\2*)")
_DECORATION = re.compile(r"(\x1b\[[0-9;?]*[A-Za-z]|(?<=grad_fn=)<\w+>)")
_ALL_DIGITS, _ALL_WORDS = (
    bytes.maketrans(letters.encode(), b"0" * len(letters))
    for letters in (string.digits, string.digits + string.ascii_letters)
)
_LETTER_AFTER_COLON = re.compile(r":[A-Za-z]")
_DIGIT = re.compile(r"\d")
_INSTALLED_FRAME = re.compile(r' *File "(site-packages|<stdlib>|<frozen ).*", line \d+')
_UNDERLINE = re.compile(r" {4,}[~^]+")


def split(row: str) -> tuple[Sequence[str], Sequence[str]]:
    """Return the tokens, and the gaps around them. The rows of a log are all cut in a few ways."""
    if not row.isascii():
        parts = _TOKEN.split(row)
        return parts[1::3], parts[::3]
    alike = _ALL_DIGITS if _LETTER_AFTER_COLON.search(row) else _ALL_WORDS
    cut, gaps = _cutter(row.encode().translate(alike))
    return cut(row), gaps


@functools.lru_cache(maxsize=1024)
def _cutter(outline: bytes) -> tuple[Callable[[str], Sequence[str]], Sequence[str]]:
    row = outline.decode()
    spans = [slice(*token.span()) for token in _TOKEN.finditer(row)]
    cut = itemgetter(*spans) if spans[1:] else lambda row: [row[span] for span in spans]
    return cut, _TOKEN.split(row)[::3]


def undecorated(row: str) -> tuple[str, list[str]]:
    """Take out the colours and the names of autograd's nodes, which count as layout."""
    if "\x1b" not in row and "grad_fn=" not in row:
        return row, []
    parts = _DECORATION.split(row)
    return "".join(parts[::2]), parts[1::2]


def template(row: str) -> int:
    """Return the same for rows that differ only in tokens with digits, as those of a log do."""
    found = _TOKEN.findall(undecorated(row)[0])
    return hash(tuple(rule or token for token, rule in found if not _DIGIT.search(token)))


def rows(lines: Iterable[str]) -> Iterator[str]:
    """An array that is printed over several lines goes on in the same row."""
    pending, blanks, depth = "", 0, 0
    for line in _without_frames(map(_as_shown, lines)):
        if not line.strip():
            blanks += 1
            continue
        if not pending:
            row = BLANK_LINE * blanks + line
        elif depth > 0 and line[0].isspace():
            row = pending + WRAP + line.lstrip()
        else:
            yield pending + BLANK_LINE * blanks
            row, depth = line, 0
        depth += line.count("(") + line.count("[") - line.count(")") - line.count("]")
        depth -= line.count("\x1b[")
        *full, pending = _cut(row)
        blanks = 0
        yield from full
    if pending:
        yield pending + BLANK_LINE * blanks


def _as_shown(line: str) -> str:
    """Return what a terminal is left with, when a progress bar has drawn over it."""
    return line.rstrip("\r").rpartition("\r")[2] if "\r" in line else line


def _without_frames(lines: Iterable[str]) -> Iterator[str]:
    """A printed traceback quotes the source of installed packages, which is not what they do."""
    installed = in_traceback = False
    for line in lines:
        if not line.startswith("  "):
            installed, in_traceback = False, line == "Traceback (most recent call last):"
        elif not line.startswith("    ") or not installed:
            installed = bool(_INSTALLED_FRAME.match(line))
        if not installed and not (in_traceback and _UNDERLINE.fullmatch(line)):
            yield line


def _cut(line: str) -> list[str]:
    if len(line) <= WIDTH or (len(line) < 10 * WIDTH and len(split(line)[0]) <= WIDTH):
        return [line]
    plain = _DECORATION.sub(lambda found: " " * len(found[0]), line) if "\x1b" in line else line
    starts = [token.start() for token in islice(_TOKEN.finditer(plain), WIDTH, None, WIDTH)]
    return [line[a:b] for a, b in zip([0, *starts], [*starts, None], strict=True)]

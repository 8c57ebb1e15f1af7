"""Text as rows of tokens, laid out so that wrapping, padding and colour make no difference."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from torchbisect.system.colours import uncoloured

WIDTH = 30
"""The most tokens in a row. A longer line takes several rows."""

_TOKEN = re.compile(r"[\w.+-]*\w(?::\d[\w.]*)*\.?|[][(){},'\"]|(\S)\1*")
_FRAME = re.compile(r' *File ".*", line \d+')


def tokens(row: str) -> list[str]:
    """A rule is as long as its table is wide, so it counts as one. Brackets and commas don't."""
    return [token[1] or token[0] for token in _TOKEN.finditer(row)]


def template(row: str) -> int:
    """The same for rows that differ only in tokens with digits, as the lines of a log do."""
    return hash(tuple(token for token in tokens(row) if not re.search(r"\d", token)))


def rows(lines: Iterable[str]) -> Iterator[str]:
    """An array that is printed over several lines goes on in the same row."""
    pending, depth = "", 0
    for line in _without_frames(map(_as_shown, lines)):
        if not line.strip():
            continue
        if pending and not (depth > 0 and line[0].isspace()):
            yield pending
            pending, depth = "", 0
        depth += line.count("(") + line.count("[") - line.count(")") - line.count("]")
        *full, pending = _split(" ".join([*pending.split(), *line.split()]))
        yield from full
    if pending:
        yield pending


def _as_shown(line: str) -> str:
    """What a terminal is left with, when a progress bar has drawn over it."""
    return uncoloured(line).rstrip("\r").rpartition("\r")[2]


def _without_frames(lines: Iterable[str]) -> Iterator[str]:
    """The frames of a printed traceback quote the package's source, and not its behaviour."""
    in_frame = False
    for line in lines:
        in_frame = bool(_FRAME.match(line)) or (in_frame and line.startswith("    "))
        if not in_frame and line != "Traceback (most recent call last):":
            yield line


def _split(line: str) -> list[str]:
    starts = [token.start() for token in islice(_TOKEN.finditer(line), WIDTH, None, WIDTH)]
    return [line[a:b].strip() for a, b in zip([0, *starts], [*starts, None], strict=True)]

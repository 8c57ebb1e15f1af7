"""Text that a script wrote, made safe to show."""

import re
from collections.abc import Collection
from itertools import product

from torchbisect.system import units
from torchbisect.system.colours import uncoloured
from torchbisect.system.redaction import redact_text

_SURROGATE = re.compile("[\ud800-\udfff]")
# Control characters, and the ones that reorder or break a line without being seen.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LINE_COST = 40

QUOTED = re.compile(r"(?<![^\s(])`([^`\s][^`\n]*)`(?=[.,;:)]*(?:\s|$))")
"""Code within a sentence, between backticks."""


def encodable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def visible(text: str) -> str:
    """Drop terminal colours, and spell out what could not be seen, as in ``\\x00``."""
    text = _with_plain_newlines(uncoloured(text))
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def shorten(text: str, width: int) -> str:
    """Cut to one line, between words. Redaction comes first, as it can't find half a name."""
    line = " ".join(uncoloured(text).split())
    if len(line) > width:
        line = redact_text(line)
    if len(line) <= width:
        return line
    end = line.rfind(" ", width // 2, width)
    return f"{line[:end]} …" if end > 0 else f"{line[:width]}…"


def abridged(names: list[str], most: int = 7) -> str:
    """List the names, or if there are too many, the first ones and a count of the rest."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return units.listed(names)


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail, about ``limit`` characters in all, in whole lines or words."""
    if len(text) <= limit + 40:
        return text
    head, tail = text[: limit // 2], text[len(text) - limit // 2 :]
    for gap in "\n ":
        if gap in head[len(head) // 2 :] and gap in tail[: len(tail) // 2]:
            head, tail = head.rpartition(gap)[0], tail.partition(gap)[2]
            break
    return f"{head}{gap}[… {len(text) - len(head) - len(tail):,} characters cut …]{gap}{tail}"


def excerpt(source: str, marked: Collection[int], limit: int) -> list[tuple[int | None, str]]:
    """Number the lines, and keep those nearest to a mark or an end. A gap has no number."""
    lines = _with_plain_newlines(source.rstrip()).split("\n")
    if len(source) + _LINE_COST * len(lines) <= limit:
        return [(number, visible(line)) for number, line in enumerate(lines, 1)]

    kept: dict[int, str] = {}
    room = limit
    for distance, anchor in product(range(limit // _LINE_COST), [1, len(lines), *sorted(marked)]):
        for number in {anchor - distance, anchor + distance} - kept.keys():
            if room > 0 and 1 <= number <= len(lines):
                kept[number] = visible(clip(lines[number - 1], min(400, limit // 4)))
                room -= len(kept[number]) + _LINE_COST

    rows: list[tuple[int | None, str]] = []
    last = 0
    for number in [*sorted(kept), len(lines) + 1]:
        if number > last + 1:
            rows.append((None, f"# [… {number - last - 1:,} lines cut …]"))
        if number in kept:
            rows.append((number, kept[number]))
        last = number
    return rows


def is_web_link(url: str) -> bool:
    return re.fullmatch(r"https?://[^\s<>\"\\]+", url, re.IGNORECASE) is not None

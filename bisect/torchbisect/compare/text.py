"""Comparing two texts token by token, without holding either in memory.

A set of places is an integer with 64 bits for each row, so that noise can be taken from a
difference by plain bit operations. A row's tokens are compared both from its start and from its
end, so that a part whose length varies hides neither what comes before it nor what comes after.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest

from torchbisect.compare import rows, tolerance
from torchbisect.compare.known import Known
from torchbisect.compare.rows import WIDTH
from torchbisect.model.blobs import Blob
from torchbisect.model.output import blob_lines

Places = int
ROW_BITS = 64
_LENGTH, _NOT_FINITE = 1 << 2 * WIDTH, 2 << 2 * WIDTH
_NUMBER = re.compile(r"(?<!\w)([-+]?(?:\d+\.\d*|\.\d+|\d+(?=e[-+]?\d))(?:e[-+]?\d+)?)")


@dataclass(frozen=True)
class RowFilter:
    """By template. With `only`, no other rows count."""

    without: frozenset[int] = frozenset()
    only: frozenset[int] | None = None

    def passes(self, row: str) -> bool:
        if not self.without and self.only is None:
            return True
        template = rows.template(row)
        return template not in self.without and (self.only is None or template in self.only)


@dataclass(frozen=True)
class Text:
    content: Blob | str
    known: Known = field(default_factory=Known)
    filter: RowFilter = field(default_factory=RowFilter)

    def lines(self) -> Iterator[str]:
        if isinstance(self.content, str):
            return iter(self.content.split("\n"))
        return blob_lines(self.content)

    def rows(self) -> Iterator[str]:
        return filter(self.filter.passes, rows.rows(map(self.known.mask, self.lines())))


def first_difference(one: Text, other: Text, noise: dict[int, Places]) -> int | None:
    """The number of the row. `noise` is by the length of the text that it was measured in."""
    lengths = length(one), length(other)
    places = mismatches(one, other) & ~noise.get(lengths[0], 0) & ~noise.get(lengths[1], 0)
    if places:
        return ((places & -places).bit_length() - 1) // ROW_BITS
    return None if lengths[0] == lengths[1] else min(lengths)


@functools.lru_cache(maxsize=1024)
def row(text: Text, number: int) -> str:
    return next(islice(text.rows(), max(number, 0), None), "")


@functools.lru_cache(maxsize=1024)
def length(text: Text) -> int:
    return sum(1 for _ in text.rows())


@functools.lru_cache(maxsize=64)
def templates(text: Text) -> Counter[int]:
    return Counter(map(rows.template, text.rows()))


@functools.lru_cache(maxsize=256)
def mismatches(one: Text, other: Text) -> Places:
    if one.content == other.content:
        return 0
    counterparts, bits = one.known.counterparts(other.known), bytearray()
    for a, b in zip_longest(one.rows(), other.rows(), fillvalue=""):
        found = 0 if a == b else _in_row(rows.tokens(a), rows.tokens(b), counterparts)
        bits += found.to_bytes(ROW_BITS // 8, "little")
    return int.from_bytes(bits, "little")


def _in_row(one: list[str], other: list[str], counterparts: list[tuple[str, str]]) -> Places:
    found = 0
    for start, step in ((0, 1), (WIDTH, -1)):
        pairs = enumerate(zip_longest(one[::step], other[::step], fillvalue=""))
        columns = [column for column, (a, b) in pairs if not _same(a, b, counterparts)]
        if len(one) != len(other) and columns:
            # Past the first mismatch, the tokens of the two rows no longer correspond.
            found |= _LENGTH
            columns = list(range(columns[0], WIDTH))
        found |= sum(1 << start + column for column in columns)
    if _finite(one) != _finite(other):
        found |= _NOT_FINITE
    return found


def _finite(tokens: list[str]) -> bool:
    return not any(token.lstrip("+-").lower() in ("nan", "inf") for token in tokens)


def _same(a: str, b: str, counterparts: list[tuple[str, str]]) -> bool:
    if a == b or any(_stands_for(a, b, *pair) for pair in counterparts):
        return True
    one, other = _NUMBER.split(a), _NUMBER.split(b)
    return one[::2] == other[::2] and all(map(_close, one[1::2], other[1::2]))


def _stands_for(a: str, b: str, mine: str, theirs: str) -> bool:
    """Whether each token is its own run's string, as in ``v1.4.0`` and ``v1.5.0``."""
    return mine in a and re.sub(rf"(?<![\d.]){re.escape(mine)}(?!\d)", lambda _: theirs, a) == b


def _close(a: str, b: str) -> bool:
    # torch shows four places, and rounding can turn the least difference into one unit of the last.
    if (
        all(re.search(r"\.\d{4}$", number) for number in (a, b))
        and abs(float(a) - float(b)) < 1.5e-4
    ):
        return True
    return tolerance.close(float(a), float(b))

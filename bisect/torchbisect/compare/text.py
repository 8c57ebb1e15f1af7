"""Comparing two texts token by token, without holding either in memory.

A row's tokens are compared both from its start and from its end, so that a part whose length varies
hides neither what comes before it nor what comes after. The same goes for the pieces of a token
such as ``model-7f3a-acc90.pt``. Each of those comparisons is one spot of `Places`.
"""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count, islice, zip_longest
from operator import ne

from torchbisect.compare import rows, tolerance, values
from torchbisect.compare.known import Known
from torchbisect.compare.places import Places
from torchbisect.compare.rows import WIDTH
from torchbisect.model import blobs
from torchbisect.model.blobs import Blob
from torchbisect.model.output import blob_lines

TOKENS = (1 << WIDTH) - 1
"""These are the spots of the tokens, counted from the start of the row."""
_LENGTH, NOT_FINITE, LAYOUT, _AMONG_FLOATS = (1 << 2 * WIDTH + step for step in range(4))
WHOLE_TOKENS = LAYOUT - 1
_FIRST_PIECE, _PIECES = 64, 4
_NUMBER = re.compile(r"(?<!\w)(?<!\d:)([-+]?(?:\d+\.\d*|\.\d+|\d+(?=e[-+]?\d))(?:e[-+]?\d+)?)")
_NOT_FINITE = {sign + word for sign in ("", "+", "-") for word in ("nan", "NaN", "inf", "Inf")}
_FLOAT = re.compile(r"\d\.")
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class RowFilter:
    """By template. With `only`, no other rows count."""

    without: frozenset[int] = frozenset()
    only: frozenset[int] | None = None

    def passes(self, row: str) -> bool:
        template = rows.template(row)
        return template not in self.without and (self.only is None or template in self.only)


@dataclass(frozen=True)
class Text:
    content: Blob | str
    known: Known = field(default_factory=Known)
    filter: RowFilter = field(default_factory=RowFilter)
    printed: values.Printed = field(default_factory=values.Printed)
    """These are the full values of the numbers in it, as far as they are known."""

    def lines(self) -> Iterator[str]:
        return _lines(self.content)

    def rows(self) -> Iterator[str]:
        return _lines(_rows(self.content, self.known, self.filter)[0])


@dataclass(frozen=True)
class Mismatches:
    places: Places = field(default_factory=Places)
    rounding: float = 0
    """This is the largest relative difference that was taken for rounding."""


def first_difference(
    one: Text, other: Text, noise: dict[int, Places], rtol: float | None, *, layout: bool = False
) -> int | None:
    """Return the number of the row. `noise` is by the length of the text that it was found in."""
    lengths = length(one), length(other)
    places = mismatches(one, other, rtol).places.among(LAYOUT if layout else ~LAYOUT)
    for size in set(lengths):
        places -= noise.get(size, Places())
    if places or layout or lengths[0] == lengths[1]:
        return places.first_row()
    return min(lengths)


@functools.lru_cache(maxsize=4096)
def row(text: Text, number: int) -> str:
    return next(islice(text.rows(), max(number, 0), None), "")


def length(text: Text) -> int:
    return _rows(text.content, text.known, text.filter)[1]


@functools.lru_cache(maxsize=256)
def templates(text: Text) -> Counter[int]:
    return Counter(map(rows.template, text.rows()))


@functools.lru_cache(maxsize=4096)
def with_pieces(spots: int) -> int:
    """Add the spots of every piece of the tokens that `spots` has."""
    columns = (column for column in range(WIDTH) if spots >> column & 1)
    return spots | sum(_pieces_at(column, (1 << 2 * _PIECES) - 1) for column in columns)


@functools.lru_cache(maxsize=1 << 16)
def mismatches(one: Text, other: Text, rtol: float | None) -> Mismatches:
    if one.content == other.content:
        return Mismatches()
    comparison, found = _Comparison(one, other, rtol), defaultdict(list)
    for number, (a, b) in enumerate(zip_longest(one.rows(), other.rows(), fillvalue="")):
        if a != b and (spots := comparison.of_rows(a, b)):
            found[spots].append(number)
    # A last digit can change how all the floats of an array are padded and spelled.
    dropped = LAYOUT if comparison.rounding else 0
    kept: dict[int, list[int]] = defaultdict(list)
    for spots, numbers in found.items():
        kept[spots & ~(_AMONG_FLOATS | dropped) if spots & _AMONG_FLOATS else spots] += numbers
    return Mismatches(Places.of(kept), comparison.rounding)


def _lines(content: Blob | str) -> Iterator[str]:
    if isinstance(content, str):
        return iter(content.removesuffix("\n").split("\n") if content else ())
    return blob_lines(content)


@functools.lru_cache(maxsize=1 << 16)
def _rows(content: Blob | str, known: Known, kept: RowFilter) -> tuple[Blob | str, int]:
    """Return the rows, one a line, and their number. Each text is cut into rows only once."""
    if kept == RowFilter():
        masked = ((line, known.mask(line)) for line in _lines(content))
        found = rows.rows(shown for line, shown in masked if shown or not line)
    else:
        found = filter(kept.passes, _lines(_rows(content, known, RowFilter())[0]))
    if isinstance(content, str) or content.size < 2000:
        listed = list(found)
        return "\n".join(listed), len(listed)
    writer, number = blobs.Writer(), 0
    while listed := list(islice(found, _ROWS_AT_ONCE)):
        writer.write("\n".join([*listed, ""]).encode("utf-8", "replace"))
        number += len(listed)
    return writer.close(), number


class _Comparison:
    def __init__(self, one: Text, other: Text, rtol: float | None) -> None:
        self.rounding = 0.0
        self._counterparts, self._rtol = one.known.counterparts(other.known), rtol
        self._printed = values.rounded_when_printed(one.printed, other.printed, rtol)

    def of_rows(self, a: str, b: str) -> int:
        """Return the spots in which the rows differ."""
        (a, colours), (b, other_colours) = rows.undecorated(a), rows.undecorated(b)
        (one, gaps), (other, other_gaps) = rows.split(a), rows.split(b)
        if len(one) != len(other):
            return self._of_unequal_lengths(one, other)
        changed = list(compress(count(), map(ne, one, other)))
        columns = [column for column in changed if not self._same(one[column], other[column])]
        if columns and "[" in a:
            columns = self._beyond_cancellation(one, other, columns)
        found = 0
        for column in columns:
            found |= _spots(column, len(one), _in_pieces(one[column], other[column]))
            if (one[column] in _NOT_FINITE) != (other[column] in _NOT_FINITE):
                found |= NOT_FINITE
        if gaps != other_gaps:
            # Padding follows the width of the tokens beside it.
            beside = {column + step for column in changed for step in (0, 1)}
            moved = (n for n in compress(count(), map(ne, gaps, other_gaps)) if n not in beside)
            if any(rows.WRAP not in gaps[n] + other_gaps[n] for n in moved):
                found |= LAYOUT
        if changed != columns:
            accepted = (n for n in changed if n not in columns)
            found |= LAYOUT * any(_is_respelled(one[n], other[n]) for n in accepted)
        if colours != other_colours and not columns:
            found |= LAYOUT
        if found & LAYOUT and _FLOAT.search(a):
            found |= _AMONG_FLOATS
        return found

    def _of_unequal_lengths(self, one: Sequence[str], other: Sequence[str]) -> int:
        """Past the first mismatch, the tokens of the two rows no longer correspond."""
        found = _LENGTH
        if _NOT_FINITE.isdisjoint(one) != _NOT_FINITE.isdisjoint(other):
            found |= NOT_FINITE
        for start, step in ((0, 1), (WIDTH, -1)):
            pairs = enumerate(zip_longest(one[::step], other[::step], fillvalue=""))
            first = next((column for column, (a, b) in pairs if not self._same(a, b)), WIDTH)
            found |= TOKENS >> first << first << start
        return with_pieces(found)

    def _same(self, a: str, b: str) -> bool:
        if a == b or _is_rule_of_other_length(a, b):
            return True
        for mine, theirs in self._counterparts:
            if mine in a and _stands_for(a, b, mine, theirs):
                return True
        one, other = _NUMBER.split(a), _NUMBER.split(b)
        if len(one) == 1 or one[::2] != other[::2]:
            return False
        return all(map(self._close, one[1::2], other[1::2]))

    def _close(self, a: str, b: str) -> bool:
        x, y = float(a), float(b)
        if tolerance.close(x, y, rtol=self._rtol):
            self.rounding = max(self.rounding, tolerance.error(x, y))
            return True
        if self._printed and (error := self._printed(a, b)) is not None:
            self.rounding = max(self.rounding, error)
            return True
        return False

    def _beyond_cancellation(
        self, one: Sequence[str], other: Sequence[str], apart: list[int]
    ) -> list[int]:
        """The floats of a printed list are held to the tolerance of an array."""
        pairs = enumerate(zip(one, other, strict=True))
        floats = {n: (float(a), float(b)) for n, (a, b) in pairs if _are_floats(a, b)}
        largest = max((abs(a) for a, _ in floats.values()), default=0)
        if not any(abs(floats[n][0] - floats[n][1]) < largest / 1e4 for n in apart if n in floats):
            return apart
        import numpy as np

        a, b = np.array(list(floats.values())).T
        beyond = dict(zip(floats, tolerance.apart(a, b, tolerance.PYTHON, self._rtol), strict=True))
        if not any(beyond.values()):
            self.rounding = max(self.rounding, tolerance.rounding(a, b))
        return [column for column in apart if beyond.get(column, True)]


@functools.lru_cache(maxsize=4096)
def _spots(column: int, length: int, pieces: int) -> int:
    return 1 << column | 1 << WIDTH + length - 1 - column | _pieces_at(column, pieces)


def _pieces_at(column: int, pieces: int) -> int:
    return pieces << _FIRST_PIECE + 2 * _PIECES * column


def _in_pieces(a: str, b: str) -> int:
    """Return a bit for each piece from the first that differs on, counted from either end."""
    everything = (1 << _PIECES) - 1
    if "-" not in a and "_" not in a:
        return everything << _PIECES | everything
    one, other, found = a.replace("_", "-").split("-"), b.replace("_", "-").split("-"), 0
    for start, step in ((0, 1), (_PIECES, -1)):
        unequal = compress(count(), map(ne, one[::step], other[::step]))
        first = min(next(unequal, 0), _PIECES - 1)
        found |= everything >> first << first << start
    return found


def _are_floats(a: str, b: str) -> bool:
    return bool(_NUMBER.fullmatch(a) and _NUMBER.fullmatch(b))


def _is_rule_of_other_length(a: str, b: str) -> bool:
    """A rule is as long as its table is wide."""
    return a[:1] == b[:1] and not a[0].isalnum() and not (a + b).strip(a[0])


def _is_respelled(a: str, b: str) -> bool:
    return _is_rule_of_other_length(a, b) or (_are_floats(a, b) and float(a) == float(b))


def _stands_for(a: str, b: str, mine: str, theirs: str) -> bool:
    """Whether each token is its own run's string, as in ``v1.4.0`` and ``v1.5.0``."""
    return re.sub(rf"(?<![\d.]){re.escape(mine)}(?!\d)", lambda _: theirs, a) == b

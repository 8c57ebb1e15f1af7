"""Sets of places in a text, made so that noise can be taken from a difference in linear time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Places:
    """A place is a row and a spot in it. `compare/text.py` says what each spot stands for."""

    rows: Mapping[int, int] = field(default_factory=dict)
    """For each spot, this has a bit for each row."""

    @classmethod
    def of(cls, rows: Mapping[int, list[int]]) -> Places:
        """Each key has a bit for each spot, and comes with the rows that have just those."""
        length = max((max(numbers) for numbers in rows.values()), default=0) + 1
        digits: dict[int, bytearray] = defaultdict(lambda: bytearray(b"0" * length))
        for spots, numbers in rows.items():
            while spots:
                lowest = spots & -spots
                spots -= lowest
                marked = digits[lowest.bit_length() - 1]
                for number in numbers:
                    marked[number] = ord("1")
        return cls({spot: int(marked[::-1], 2) for spot, marked in digits.items()})

    def __bool__(self) -> bool:
        return bool(self.rows)

    def __len__(self) -> int:
        return sum(bits.bit_count() for bits in self.rows.values())

    def __or__(self, other: Places) -> Places:
        ours, rows = self.rows.get, other.rows.items()
        return Places({**self.rows, **{spot: bits | ours(spot, 0) for spot, bits in rows}})

    def __and__(self, other: Places) -> Places:
        kept, rows = other.rows.get, self.rows.items()
        return Places({spot: both for spot, bits in rows if (both := bits & kept(spot, 0))})

    def __sub__(self, other: Places) -> Places:
        gone, rows = other.rows.get, self.rows.items()
        return Places({spot: left for spot, bits in rows if (left := bits & ~gone(spot, 0))})

    def among(self, spots: int) -> Places:
        return Places({spot: bits for spot, bits in self.rows.items() if spots >> spot & 1})

    def first_row(self) -> int | None:
        return min(((bits & -bits).bit_length() - 1 for bits in self.rows.values()), default=None)

    def in_row(self, row: int) -> int:
        return sum((bits >> row & 1) << spot for spot, bits in self.rows.items())

"""Finding the places in an ordered list where the result changes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
SPARE_TRIES = 2
"""How many more than halving a search may take, for following a prediction."""
_TRUST = 0.8
"""How often a prediction is taken to be right."""


@dataclass(frozen=True)
class Interval(Generic[Item]):
    """Two items that have results, and the items between them, which have none."""

    before: Item
    after: Item
    untried: list[Item]
    untestable: list[Item]


class Bisection(Generic[Item, Result]):
    """There may be any number of results, so one search can find several changes."""

    def __init__(
        self, items: Sequence[Item], differ: Callable[[Result, Result], bool] = operator.ne
    ) -> None:
        self._items, self._differ = list(items), differ
        self._results: dict[Item, Result] = {}
        self._untestable: set[Item] = set()

    def record(self, item: Item, result: Result) -> None:
        self._results[item] = result

    def skip(self, item: Item) -> None:
        self._untestable.add(item)

    def select(self) -> Item | None:
        """What to try next: the two ends, then the middle of an interval. None ends the search."""
        testable = [item for item in self._items if item not in self._untestable]
        for end in testable[-1:] + testable[:1]:
            if end not in self._results:
                return end
        for interval in self.changes():
            if interval.untried:
                return middle(interval.untried)
        return None

    def intervals(self) -> Iterator[Interval[Item]]:
        tested = [place for place, item in enumerate(self._items) if item in self._results]
        for start, end in pairwise(tested):
            between = self._items[start + 1 : end]
            yield Interval(
                before=self._items[start],
                after=self._items[end],
                untried=[item for item in between if item not in self._untestable],
                untestable=[item for item in between if item in self._untestable],
            )

    def changes(self) -> Iterator[Interval[Item]]:
        """The intervals whose two sides differ."""
        for interval in self.intervals():
            if self._differ(self._results[interval.before], self._results[interval.after]):
                yield interval


def middle(items: Sequence[Item]) -> Item:
    return items[(len(items) - 1) // 2]


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Return the items that cut the list into `count` + 1 equal parts."""
    places = {(len(items) + 1) * cut // (count + 1) - 1 for cut in range(1, count + 1)}
    return [items[place] for place in sorted(places) if place >= 0]


def halvings(untried: int) -> int:
    """The most tries that halving takes to find a change among so many items."""
    return untried.bit_length()


def follow(untried: Sequence[Item], chances: Sequence[float], tries: int) -> list[Item]:
    """What to try for a change that is predicted, with `chances` laid out like `gains`' weights.

    Whatever comes of it, halving can still finish within `tries`. A second item is the one that is
    needed next if the prediction holds, and may be paid for at once. With none, go on by halving.
    """
    places = range(len(untried))

    def left_after(place: int) -> int:
        return halvings(max(place, len(untried) - 1 - place))

    # A change is found only by trying both of its neighbours.
    neighbours = [p for p in places if (chances[p] or chances[p + 1]) and left_after(p) < tries]
    if not neighbours:
        return []
    trusted = _TRUST / sum(chances)
    worth = gains(places, [chance * trusted + (1 - _TRUST) / len(chances) for chance in chances])
    neighbours.sort(key=lambda place: -worth[place])
    alone = sum(map(bool, chances)) == 1
    count = 2 if alone and left_after(neighbours[0]) + 2 <= tries else 1
    return [untried[place] for place in neighbours[:count]]


def gains(untried: Sequence[Item], weights: Sequence[float] = ()) -> dict[Item, float]:
    """The bits that trying each item is expected to tell about a change among them.

    `weights` are positive, and say how likely the change is to come just before each item and,
    last, after all of them.
    """
    weights = weights or [1] * (len(untried) + 1)
    total = sum(weights)
    shares = (part / total for part in accumulate(weights))
    return {
        item: -share * math.log2(share) - (1 - share) * math.log2(1 - share)
        for item, share in zip(untried, shares, strict=False)
    }

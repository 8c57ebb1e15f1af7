"""The smallest part of a set that still shows a behaviour."""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

_MOST_COMBINATIONS = 40


class Minimiser(Generic[T]):
    """Ask `select` which items to try, and tell `record` the result, until there is none to try.

    The caller has seen the behaviour with all the items, and not with none. The most suspicious
    items come first, and are the quickest to find.
    """

    def __init__(self, items: Iterable[T]) -> None:
        self._items = list(items)
        self._results: dict[frozenset[T], bool | None] = {
            frozenset(self._items): True,
            frozenset(): False,
        }
        self._steps = self._search()
        self._wanted: frozenset[T] | None = frozenset()

    def select(self) -> frozenset[T] | None:
        """The items to try next, or None when the search is over."""
        while self._wanted in self._results:
            self._wanted = next(self._steps, None)
        return self._wanted

    def record(self, tried: Iterable[T], shows: bool | None) -> None:
        """`shows` is None if these items can't be tested together."""
        self._results[frozenset(tried)] = shows

    @property
    def best(self) -> frozenset[T]:
        """The smallest set so far that shows the behaviour."""
        return min((tried for tried, shows in self._results.items() if shows), key=len)

    def blamed(self, found: frozenset[T]) -> frozenset[T]:
        """The items without which the behaviour was seen to go. The others make a set testable."""
        return frozenset(item for item in found if self._results.get(found - {item}) is False)

    def _search(self) -> Iterator[frozenset[T]]:
        yield from self._prune((yield from self._gather(self._items)))

    def _gather(self, items: list[T]) -> Generator[frozenset[T], None, frozenset[T]]:
        """The last item of the shortest prefix that shows it is needed. Keep that, and repeat."""
        needed: list[T] = []
        while not (yield from self._try(needed)):
            short, long = 0, len(items)
            while long - short > 1:
                # The geometric mean halves the suspicion, where that falls with an item's rank.
                middle = max(math.isqrt((short + 1) * (long + 1)) - 1, short + 1)
                if (yield from self._try([*needed, *items[:middle]])):
                    long = middle
                else:
                    short = middle
            needed.append(items[long - 1])
            items = items[: long - 1]
        return frozenset(needed)

    def _prune(self, found: frozenset[T]) -> Iterator[frozenset[T]]:
        """Untestable sets, and items that hide the behaviour, make `_gather` keep too much."""
        while True:
            for smaller in self._parts(found):
                if (yield from self._try(smaller)):
                    found = smaller
                    break
            else:
                return

    def _parts(self, found: frozenset[T]) -> Iterator[frozenset[T]]:
        ordered = [item for item in self._items if item in found]
        for item in reversed(ordered):
            yield found - {item}
        # Items that can't be left out singly may be left out together.
        blamed = self.blamed(found)
        tied = [item for item in ordered if item not in blamed]
        kept = (some for size in range(len(tied)) for some in itertools.combinations(tied, size))
        for some in itertools.islice(kept, _MOST_COMBINATIONS):
            yield blamed.union(some)

    def _try(self, items: Iterable[T]) -> Generator[frozenset[T], None, bool | None]:
        tried = frozenset(items)
        yield tried
        return self._results[tried]

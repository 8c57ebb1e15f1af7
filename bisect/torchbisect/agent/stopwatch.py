"""What each operation of the workload costs. It stands in for the tracer, and looks at no value."""

from __future__ import annotations

from _thread import get_ident
from typing import Any, Callable

from ..model.study_messages import Site, Spent


class Stopwatch:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._thread = clock, get_ident()
        self._open: list[str] = []
        self._calls: dict[str, int] = {}
        self._own: dict[str, float] = {}
        self._since = 0.0

    def begin(self, site: str, variables: object) -> str:
        if get_ident() == self._thread:
            self._charge()
            self._open.append(site)
            self._calls[site] = self._calls.get(site, 0) + 1
            self._since = self._clock()
        return site

    def end(self, site: str, value: Any, variables: object) -> Any:
        if get_ident() == self._thread:
            self._charge()
            while self._open and self._open.pop() != site:
                pass
            self._since = self._clock()
        return value

    def operand(self, value: Any) -> Any:
        return value

    def each(self, site: str, items: Any) -> Any:
        return items if isinstance(items, (range, list, tuple)) else self._iterate(site, items)

    def _iterate(self, site: str, items: Any) -> Any:
        """A generator does its work as it is iterated."""
        self.begin(site, None)
        iterator = self.end(site, iter(items), None)
        while True:
            self.begin(site, None)
            item = self.end(site, next(iterator, self), None)
            if item is self:
                return
            yield item

    def fail(self) -> None:
        """What raised has no end, and must not be charged for what follows."""
        if self._open:
            self.end(self._open[-1], None, None)

    def spent(self, sites: dict[str, Site]) -> list[Spent]:
        found = []
        for key, own in self._own.items():
            site = sites[key]
            found.append(Spent(site.name, site.file, site.line, self._calls[key], own, own, key))
        return found

    def _charge(self) -> None:
        if self._open:
            site = self._open[-1]
            self._own[site] = self._own.get(site, 0) + self._clock() - self._since

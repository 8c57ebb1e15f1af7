"""Following which operations of the workload are under way, as `rewriting.py` has it report.

Each kind of study has a subclass that notes what it needs. Nothing may raise into the workload.
"""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections import Counter, defaultdict
from threading import get_ident
from types import FrameType
from typing import Any, Callable, Iterator

from ..model.study_messages import Site, Spent
from .imports import before


class Entry:
    """This is an operation that is under way."""

    def __init__(self, site: str, frame: FrameType) -> None:
        self.site, self.frame = site, frame


class Recorder:
    """By itself it notes nothing. The rewritten code calls its public methods."""

    _PLAIN_ITERABLES: tuple[type, ...] = (range, list, tuple)

    def __init__(self, sites: dict[str, Site]) -> None:
        self.sites = sites
        self.open: list[Any] = []
        self._thread: int | None = get_ident()
        """Only this thread is followed, and none while the recorder is at its own work."""
        # Unlike ``showwarning``, this hook stays in place under ``catch_warnings``.
        before(warnings, "_showwarnmsg", self._warned)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: vars(self).update(_thread=None, open=[]))

    def due(self, gate: str) -> bool:
        """Tell whether this repeat of an operation, and those inside it, are to report."""
        return get_ident() == self._thread

    def begin(self, site: str, variables: dict[str, Any]) -> str:
        """`variables` are those that the operation could change in place."""
        self._push(site, sys._getframe(1), variables)
        self._moved()
        return site

    def operand(self, value: Any) -> Any:
        if self.open and self.open[-1].frame is sys._getframe(1):
            self._note_operand(value, None)
        return value

    def end(self, site: str, value: Any, variables: dict[str, Any], is_operand: bool) -> Any:
        while self.open and self.open[-1].site != site:
            self.open.pop()
        if self.open:
            reading = self._pop(value, variables)
            if is_operand and self.open and self.open[-1].frame is sys._getframe(1):
                self._note_operand(value, reading)
            self._moved()
        return value

    def each(self, site: str, items: Any) -> Any:
        return items if isinstance(items, self._PLAIN_ITERABLES) else self._iterate(site, items)

    def fail(self) -> None:
        """An exception is leaving a block of the workload: it ended the operations begun there."""
        if self.is_on():
            outer, frame = set(), sys._getframe(1).f_back
            while frame:
                outer.add(frame)
                frame = frame.f_back
            self._unwind(sys.exc_info()[1], outer)

    def finish(self, error: BaseException | None) -> None:
        self._unwind(error, set())
        self._thread = None

    def is_on(self) -> bool:
        return bool(self.open) and get_ident() == self._thread

    def _push(self, site: str, frame: FrameType, variables: dict[str, Any]) -> None:
        self.open.append(Entry(site, frame))

    def _note_operand(self, value: Any, reading: Any) -> None:
        """If the value is another operation's result, `reading` is what `_pop` made of it."""

    def _pop(self, value: Any, variables: dict[str, Any]) -> Any:
        self.open.pop()

    def _pop_failed(self, error: BaseException | None) -> None:
        self.open.pop()

    def _moved(self) -> None:
        """Another operation is now the innermost, or none is."""

    def _warned(self, warning: warnings.WarningMessage) -> None:
        """A warning is about to be shown, in any thread."""

    def _sources(self, items: Any, iterator: Any, *, is_first: bool) -> tuple[Any, ...]:
        """Return the operands of one step of a loop."""
        return (items,)

    @contextlib.contextmanager
    def _unseen(self) -> Iterator[None]:
        thread, self._thread = self._thread, None
        try:
            yield
        finally:
            self._thread = thread

    def _iterate(self, site: str, items: Any) -> Iterator[Any]:
        iterator, done = None, object()
        while True:
            is_due, is_first = self.due(site), iterator is None
            if is_due:
                self.begin(site, {})
            if iterator is None:
                iterator = iter(items)
            for source in self._sources(items, iterator, is_first=is_first) if is_due else ():
                self.operand(source)
            item = next(iterator, done)
            if is_due:
                self.end(site, item, {}, False)
            if item is done:
                return
            yield item

    def _unwind(self, error: BaseException | None, outer: set[FrameType]) -> None:
        while self.open and self.open[-1].frame not in outer:
            self._pop_failed(error)
        self._moved()


class Stopwatch(Recorder):
    """This notes what each operation costs, and looks at no value."""

    def __init__(self, sites: dict[str, Site], clock: Callable[[], float]) -> None:
        super().__init__(sites)
        self._clock, self._innermost, self._since = clock, "", 0.0
        self._calls: Counter[str] = Counter()
        self._own: dict[str, float] = defaultdict(float)

    def spent(self) -> Iterator[Spent]:
        for key, calls in self._calls.items():
            site, own = self.sites[key], self._own[key]
            yield Spent(site.name, site.file, site.line, calls, own, own, key)

    def _push(self, site: str, frame: FrameType, variables: dict[str, Any]) -> None:
        self._calls[site] += 1
        super()._push(site, frame, variables)

    def _moved(self) -> None:
        self._own[self._innermost] += self._clock() - self._since
        self._innermost = self.open[-1].site if self.open else ""
        self._since = self._clock()


class Trail(Recorder):
    """This keeps the innermost operation on the first line of a file, where it outlives a crash."""

    def __init__(self, sites: dict[str, Site], file: str) -> None:
        super().__init__(sites)
        self._descriptor = os.open(file, os.O_WRONLY)

    def due(self, gate: str) -> bool:
        return True  # any thread may crash

    def _moved(self) -> None:
        site = self.sites[self.open[-1].site] if self.open else None
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        os.write(self._descriptor, f"{site.line} {site.name:100.100}\n".encode() if site else b"\n")


def described(error: object, length: int = 400) -> str:
    with contextlib.suppress(Exception):
        return f"{type(error).__name__}: {error}"[:length]
    return type(error).__name__

"""Running several scripts at once, where none can disturb another."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from torchbisect.bisection.inquiry import Inquiry
from torchbisect.deadline import within

T = TypeVar("T")
_MOST_TOGETHER = 4
"""On one machine. Each script holds about half a gigabyte before it does anything."""


@dataclass
class Turn:
    inquiry: Inquiry
    future: Future[Any]
    then: Callable[[Any, bool], None]
    sociable: bool
    had_company: bool = False

    def conclude(self) -> None:
        self.then(self.future.result(), self.had_company)


class Lanes:
    """Runs and explanations get a thread each, which closing the lab ends."""

    def __init__(self, width: int, *, apart: bool) -> None:
        """With `apart`, each lane is a machine of its own."""
        self._width, self._apart = width, apart
        self._most = width if apart else _MOST_TOGETHER
        self._turns: dict[Inquiry, Turn] = {}

    def __contains__(self, inquiry: Inquiry) -> bool:
        return inquiry in self._turns

    def __len__(self) -> int:
        return len(self._turns)

    def have_room(self, downloads: int) -> bool:
        """Each download after the first takes a core, but never the last."""
        turns = self._turns.values()
        free = min(self._width - max(downloads - 1, 0), self._most) - len(turns)
        return not turns or (free > 0 and all(turn.sociable for turn in turns))

    def shared_by(self, inquiry: Inquiry) -> bool:
        return self._apart or inquiry.sociable

    def start(
        self, inquiry: Inquiry, work: Callable[[], T], then: Callable[[T, bool], None]
    ) -> None:
        """`then` is given the result, and whether another script had the machine meanwhile."""
        self._turns[inquiry] = Turn(inquiry, within(0, work), then, self.shared_by(inquiry))
        if len(self._turns) > 1 and not self._apart:
            for turn in self._turns.values():
                turn.had_company = True

    def ended(self, seconds: float) -> list[Turn]:
        """Waits at most that long for one."""
        if not self._turns:
            time.sleep(seconds)
        turns = list(self._turns.values())
        done, _ = wait([turn.future for turn in turns], seconds, FIRST_COMPLETED)
        return [self._turns.pop(turn.inquiry) for turn in turns if turn.future in done]

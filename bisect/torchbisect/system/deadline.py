"""Waiting a bounded time for a call that can't be interrupted."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def within(seconds: float | None, work: Callable[[], T]) -> Future[T]:
    """If the future is not done, `work` goes on in a thread that does not delay the exit."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    thread = Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    return outcome

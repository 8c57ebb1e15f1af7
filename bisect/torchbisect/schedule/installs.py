"""The installs that go on in the background while workloads run."""

from __future__ import annotations

import logging
import threading
from collections.abc import Collection
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field

from torchbisect.envs.candidate import Candidate
from torchbisect.model.skips import Skipped
from torchbisect.run.request import RunRequest
from torchbisect.run.runner import Runner

_log = logging.getLogger(__name__)
_KEPT_SECONDS = 30
"""The longest that a new environment is kept from eviction. Another may be waiting for its room."""


@dataclass(frozen=True)
class _Install:
    guess: bool
    done: Future[None] = field(default_factory=Future)
    stop: threading.Event = field(default_factory=threading.Event)
    """Cancels the install or, once it is done, lets the cache evict it."""


class Installs:
    def __init__(self, runner: Runner, threads: Executor) -> None:
        self._runner, self._threads = runner, threads
        self._installs: dict[str, _Install] = {}
        self.guessed: set[str] = set()

    def start(self, request: RunRequest, *, guess: bool) -> Future[None]:
        _log.debug("installing %s%s", request.candidate.key, " as a guess" if guess else "")
        install = self._installs[request.candidate.key] = _Install(guess)
        if guess:
            self.guessed.add(request.candidate.key)
        self._threads.submit(self._install, install, request)
        return install.done

    def under_way(self) -> dict[str, Future[None]]:
        return {key: one.done for key, one in self._installs.items() if not one.done.done()}

    def ready(self, candidate: Candidate) -> bool:
        """Whether a run need not wait. After a failed install, it is the run that reports why."""
        install = self._installs.get(candidate.key)
        if not install:
            return self._runner.has(candidate)
        # A guess is refused where a needed install would make room.
        return install.done.done() and not (install.guess and install.done.exception())

    def take_failure(self, candidate: Candidate) -> BaseException | None:
        """Why a ready candidate's install failed. The next task that wants it will try again."""
        install = self._installs.get(candidate.key)
        if install and install.done.exception():
            return self._installs.pop(candidate.key).done.exception()
        return None

    def release(self, keys: Collection[str]) -> None:
        """Cancels those that are under way, and lets the cache evict the others."""
        for key in keys:
            self._installs.pop(key).stop.set()

    def finished(self) -> set[str]:
        return {key for key, install in self._installs.items() if install.done.done()}

    def guesses(self) -> set[str]:
        return {key for key, install in self._installs.items() if install.guess}

    def close(self) -> None:
        self.release(list(self._installs))

    def _install(self, install: _Install, request: RunRequest) -> None:
        try:
            with self._runner.installed(request, install.stop, guess=install.guess):
                install.done.set_result(None)
                install.stop.wait(_KEPT_SECONDS)
        except Skipped:
            install.done.set_result(None)  # the run will return the skip
        except Exception as error:
            _log.debug("the install of %s ended with %r", request.candidate.key, error)
            if not install.done.done():
                install.done.set_exception(error)

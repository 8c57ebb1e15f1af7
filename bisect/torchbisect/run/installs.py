"""Installing environments in the background, and choosing the one that is worth waiting for."""

from __future__ import annotations

import contextlib
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

from torchbisect.envs.candidate import Candidate
from torchbisect.model.skips import Skipped
from torchbisect.run.request import RunRequest
from torchbisect.run.runner import Runner
from torchbisect.system.processes import Cancelled

_log = logging.getLogger(__name__)
POLL_SECONDS = 0.5
"""Waits are cut into slices, because Windows delivers Ctrl-C only between them."""
_INSTALL_SECONDS = 15
"""Only its rough size beside a run's seconds matters."""
_HOLD_SECONDS = 30
"""A new environment is safe from eviction until its first run, or for this long."""

Alternatives = Sequence[tuple[RunRequest, float]]
"""Any one of these runs will do. Each comes with how much it would tell."""


def installs_at_once() -> int:
    """uv unpacks a wheel on one core. Beyond a few, the network or the disk sets the pace."""
    return min(max((os.cpu_count() or 1) // 2, 2), 4)


@dataclass
class _Install:
    done: bool = False
    error: Exception | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    """Setting this cancels the install or, once it is done, lets the cache evict it."""


class Installs:
    def __init__(self, runner: Runner, threads: Executor) -> None:
        self._runner, self._threads = runner, threads
        self._changed = threading.Condition()
        self._installs: dict[str, _Install] = {}
        self._guessed: set[str] = set()
        self._pauses = 0
        self._closed = False

    def first_ready(
        self, needs: Sequence[Alternatives], likely: Alternatives = (), run_seconds: float = 1
    ) -> list[RunRequest]:
        """Install the best choice of each need, and return those that are ready first.

        The choice is made again whenever an install ends, so searches that wait side by side
        share their installs. One of the `likely` runs is installed too, if there is room.
        """
        with self._changed:
            while not self._closed:
                best = [self._cheapest(choices, run_seconds) for choices in needs]
                for request in best:
                    self._start(request, guess=False)
                if likely and not any(one.candidate.key in self._guessed for one, _ in likely):
                    self._start(self._cheapest(likely, run_seconds), guess=True)
                if ready := [one for one in best if self._work_left(one.candidate) == 0]:
                    return ready
                self._changed.wait(POLL_SECONDS)
        raise Cancelled

    @contextlib.contextmanager
    def installed(self, request: RunRequest) -> Iterator[None]:
        """Wait for the request's environment. If its install failed, raise that error once."""
        self.first_ready([[(request, 1)]])
        with self._changed:
            install = self._installs.get(request.candidate.key)
        try:
            if install and install.error:
                raise install.error
            yield
        finally:
            with self._changed:
                if install and install.done:
                    install.stop.set()
                    if self._installs.get(request.candidate.key) is install:
                        del self._installs[request.candidate.key]

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Let the installs that are under way end, and start none during the block."""
        try:
            with self._changed:
                self._pauses += 1
                while self._under_way():
                    for install in self._installs.values():
                        if install.done:  # another may be waiting for its room
                            install.stop.set()
                    self._changed.wait(POLL_SECONDS)
            yield
        finally:
            with self._changed:
                self._pauses -= 1
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for install in self._installs.values():
                install.stop.set()
            self._changed.notify_all()

    def _cheapest(self, choices: Alternatives, run_seconds: float) -> RunRequest:
        def gain_per_second(choice: tuple[RunRequest, float]) -> float:
            request, gain = choice
            return gain / (run_seconds + self._work_left(request.candidate) * _INSTALL_SECONDS)

        return max(choices, key=gain_per_second)[0]

    def _work_left(self, candidate: Candidate) -> float:
        """Return the share of an install that is left to do."""
        if install := self._installs.get(candidate.key):
            return 0 if install.done else 0.5
        return 0 if self._runner.has(candidate) else 1

    def _under_way(self) -> int:
        return sum(not install.done for install in self._installs.values())

    def _start(self, request: RunRequest, *, guess: bool) -> None:
        busy = self._pauses or self._under_way() >= installs_at_once() * self._runner.workers
        if busy or self._work_left(request.candidate) < 1:
            return
        _log.debug("installing %s%s", request.candidate.key, " as a guess" if guess else "")
        install = self._installs[request.candidate.key] = _Install()
        if guess:
            self._guessed.add(request.candidate.key)
        self._threads.submit(self._install, install, request, guess)

    def _install(self, install: _Install, request: RunRequest, guess: bool) -> None:
        key = request.candidate.key
        try:
            with self._runner.installed(request, install.stop, guess=guess):
                self._finish(install)
                if not guess:
                    install.stop.wait(_HOLD_SECONDS)
        except Skipped:
            self._finish(install)  # the run will return the skip
        except Exception as error:
            _log.debug("the install of %s ended with %r", key, error)
            with self._changed:
                if guess:  # a guess is refused where a needed install would make room
                    self._installs.pop(key, None)
                install.error = error
                self._finish(install)

    def _finish(self, install: _Install) -> None:
        with self._changed:
            install.done = True
            self._changed.notify_all()

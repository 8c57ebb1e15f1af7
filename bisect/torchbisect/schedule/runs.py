"""The runs that are under way."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

from torchbisect.model.progress import Progress
from torchbisect.model.records import Run
from torchbisect.run.request import RunRequest
from torchbisect.run.runner import Runner
from torchbisect.schedule.installs import Installs
from torchbisect.schedule.sharing import Sharing
from torchbisect.schedule.task import Choice
from torchbisect.session.events import Event

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Attempt:
    choice: Choice
    activity: Event
    had_company: bool = False
    doubted: Run | None = None
    """What it did in company, if that was not believed. It is then run again alone."""

    @property
    def alone(self) -> bool:
        return self.choice.wish.alone or self.doubted is not None


class Runs:
    def __init__(
        self,
        runner: Runner,
        threads: Executor,
        installs: Installs,
        sharing: Sharing,
        progress: Progress,
    ) -> None:
        self._runner, self._threads, self._progress = runner, threads, progress
        self._installs, self._sharing = installs, sharing
        self._running: dict[Future[Run], _Attempt] = {}
        self._again: list[_Attempt] = []

    def under_way(self) -> list[Choice]:
        return [attempt.choice for attempt in (*self._running.values(), *self._again)]

    def futures(self) -> list[Future[Run]]:
        return list(self._running)

    def start(self, choices: Iterable[Choice]) -> None:
        """As many of them, in order, as there is room for."""
        if self._again and not self._running:
            self._start(self._again.pop(0))
        for choice in choices:
            attempt = _Attempt(choice, choice.task.activity(choice.key))
            if self._running and not self._has_room(attempt):
                return
            self._start(attempt)

    def ended(self) -> Iterator[tuple[Choice, Run | BaseException]]:
        for future in [future for future in self._running if future.done()]:
            attempt = self._running.pop(future)
            if error := future.exception():
                yield attempt.choice, error
            elif attempt.had_company:
                self._again.append(replace(attempt, had_company=False, doubted=future.result()))
            else:
                self._sharing.ran_alone(attempt.choice.request, future.result(), attempt.doubted)
                yield attempt.choice, future.result()
        # One run alone can vouch for several that had company.
        for attempt in list(self._again):
            if attempt.doubted and self._sharing.believes(attempt.choice.request, attempt.doubted):
                self._again.remove(attempt)
                yield attempt.choice, replace(attempt.doubted, had_company=True)

    def _has_room(self, new: _Attempt) -> bool:
        attempts = [*self._running.values(), new]
        if self._again or any(attempt.alone for attempt in attempts):
            return False
        return self._sharing.has_room([attempt.choice.request for attempt in attempts])

    def _start(self, attempt: _Attempt) -> None:
        request = attempt.choice.request
        again = " again, alone" if attempt.doubted else ""
        _log.debug("running %s in %s%s", request.workload.name, request.candidate.key, again)
        failure = self._installs.take_failure(request.candidate)
        self._running[self._threads.submit(self._run, request, attempt.activity, failure)] = attempt
        if len(self._running) > 1 and self._sharing.overlaps:
            for running in self._running.values():
                running.had_company = True

    def _run(self, request: RunRequest, activity: Event, failure: BaseException | None) -> Run:
        if failure:
            raise failure
        with self._progress.during(activity):
            return self._runner.run(request)

"""Deciding what to install and what to run next, for one task or for many at once.

Each wish is met by the choice that tells most for its cost. If that one is installed it is run, and
otherwise the wish votes on the next install.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from torchbisect.model.progress import Progress
from torchbisect.model.records import Run
from torchbisect.run.request import RunRequest
from torchbisect.run.runner import Runner
from torchbisect.schedule.installs import Installs
from torchbisect.schedule.limits import installs_at_once
from torchbisect.schedule.runs import Runs
from torchbisect.schedule.sharing import Sharing
from torchbisect.schedule.task import Choice, FixedRuns, Task

_log = logging.getLogger(__name__)
_INSTALL_SECONDS = 15
"""Only its rough size beside a run's seconds matters."""
SomeTask = TypeVar("SomeTask", bound=Task[Any])


class Scheduler:
    """Used from one thread. Installs and runs happen in others."""

    def __init__(self, runner: Runner, progress: Progress, sharing: Sharing) -> None:
        self._runner, self.sharing = runner, sharing
        self._threads = ThreadPoolExecutor(max_workers=10_000)  # the limits are kept below
        self._installs = Installs(runner, self._threads)
        self._runs = Runs(runner, self._threads, self._installs, sharing, progress)
        self._active: dict[Task[Any], float] = {}
        """Each unfinished task, with the seconds that its last run took."""
        self._problems: dict[Task[Any], Exception] = {}

    def run(self, request: RunRequest) -> Run:
        return self.run_all([request])[0]

    def run_all(self, requests: Sequence[RunRequest]) -> list[Run]:
        task = FixedRuns(requests)
        self.complete([task])
        return [task.runs[key] for key in range(len(requests))]

    def complete(self, tasks: Iterable[Task[Any]]) -> None:
        for _, problem in self.as_completed(tasks):
            if problem:
                raise problem

    def as_completed(
        self, tasks: Iterable[SomeTask]
    ) -> Iterator[tuple[SomeTask, Exception | None]]:
        """Each task when it ends, with its error if it failed. The caller may schedule more."""
        waiting = list(tasks)
        self._active = dict.fromkeys(waiting, 0.1) | self._active
        try:
            while waiting:
                if ended := next((task for task in waiting if task not in self._active), None):
                    waiting.remove(ended)
                    yield ended, self._problems.pop(ended, None)
                else:
                    self._advance()
        finally:
            for task in waiting:
                self._active.pop(task, None)

    def close(self) -> None:
        self._installs.close()
        self._runner.close()
        self._threads.shutdown()

    def _advance(self) -> None:
        """Starts what can be started, then waits until a run or an install ends."""
        busy = {choice.task for choice in self._runs.under_way()}
        if ended := [task for task in self._active if task not in busy and not task.wishes()]:
            for task in ended:
                del self._active[task]
            return
        installing = self._installs.under_way()
        wishes = list(self._wishes(installing))
        runnable = [best for best, *_ in wishes if best.ready and not best.wish.guess]
        # A measurement has the machine to itself.
        measuring = any(choice.request.metric for choice in (*runnable, *self._runs.under_way()))
        if not (measuring and installing):
            self._runs.start(sorted(runnable, key=lambda choice: choice.wish.can_wait))
        if not measuring:
            self._start_installs(wishes, installing)
        # New environments stay until each task has had its turn, unless that holds everything up.
        running = self._runs.under_way()
        kept = _environments((*runnable, *running)) if running else set()
        self._installs.release(self._installs.finished() - installing.keys() - kept)
        self._wait(list(installing.values()))

    def _wishes(self, installing: Collection[str]) -> Iterator[list[Choice]]:
        """The choices, best first, of each wish that no run under way will meet."""
        running = {(choice.task, choice.key) for choice in self._runs.under_way()}
        ready = dict.fromkeys(installing, False)
        for task, run_seconds in self._active.items():
            for wish in task.wishes():
                if any((task, key) in running for key in wish.choices):
                    continue
                choices = []
                for key, gain in wish.choices.items():
                    request = task.request(key)
                    name = request.candidate.key
                    if name not in ready:
                        ready[name] = self._installs.ready(request.candidate)
                    work_left = 0 if ready[name] else 0.5 if name in installing else 1
                    worth = gain / (run_seconds + work_left * _INSTALL_SECONDS)
                    choices.append(Choice(task, wish, key, request, ready[name], worth))
                yield sorted(choices, key=lambda choice: -choice.worth)

    def _start_installs(
        self, wishes: list[list[Choice]], installing: dict[str, Future[None]]
    ) -> None:
        """Adds to `installing`."""
        wanted = _environments(choice for choices in wishes for choice in choices)
        while winner := self._vote(wishes, installing):
            if not winner.wish.guess:
                for wrong_guess in (self._installs.guesses() & installing.keys()) - wanted:
                    self._installs.release([wrong_guess])
                    del installing[wrong_guess]
            if len(installing) >= installs_at_once() * self._runner.workers:
                return
            installing[winner.environment] = self._installs.start(
                winner.request, guess=winner.wish.guess
            )
            # A wish that it could meet is weighed again at the next turn.
            wishes = [
                choices for choices in wishes if winner.environment not in _environments(choices)
            ]

    def _vote(self, wishes: list[list[Choice]], installing: Collection[str]) -> Choice | None:
        """The install that the waiting wishes would gain most from. Guesses come last."""
        waiting = [
            one for one in wishes if not one[0].ready and one[0].environment not in installing
        ]
        needed = [choices for choices in waiting if not choices[0].wish.guess]
        guesses = [
            choices for choices in waiting if not _environments(choices) & self._installs.guessed
        ]
        votes, voters = defaultdict[str, float](float), dict[str, Choice]()
        for choices in needed or guesses:
            for choice in choices:
                if not choice.ready and choice.environment not in installing:
                    # Tasks near their end go first: their confirming runs then overlap downloads.
                    votes[choice.environment] += choice.worth / len(choices).bit_length()
                    voters.setdefault(choice.environment, choice)
        return voters[max(votes, key=votes.__getitem__)] if votes else None

    def _wait(self, installs: list[Future[Any]]) -> None:
        # In slices, or Windows would not deliver Ctrl-C.
        while not wait([*self._runs.futures(), *installs], 0.5, FIRST_COMPLETED).done:
            pass
        for choice, outcome in self._runs.ended():
            if choice.task not in self._active:
                continue
            try:
                if not isinstance(outcome, Run):
                    raise outcome
                self._active[choice.task] = max(outcome.seconds, 0.1)
                choice.task.record(choice.key, outcome)
            except Exception as problem:
                _log.debug("a task has failed: %r", problem)
                del self._active[choice.task]
                self._problems[choice.task] = problem


def _environments(choices: Iterable[Choice]) -> set[str]:
    return {choice.environment for choice in choices}

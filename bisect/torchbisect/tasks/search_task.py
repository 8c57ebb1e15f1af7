"""A search as a task for the scheduler: it makes the runs that the search wants, and keeps them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Generic, TypeVar

from torchbisect.envs.candidate import Candidate
from torchbisect.model.records import Run
from torchbisect.model.skips import Skip
from torchbisect.run.request import RunRequest
from torchbisect.schedule.limits import installs_at_once
from torchbisect.schedule.task import Wish
from torchbisect.search.evidence import Choices, Setup, Wanted
from torchbisect.search.groups import Behaviour
from torchbisect.search.purposes import Purpose
from torchbisect.search.question import Question
from torchbisect.session.events import Ran, Running, StartingAgain, Subject
from torchbisect.session.options import Options
from torchbisect.session.session import Session
from torchbisect.tasks.journal import Journal, identity
from torchbisect.tasks.requests import request_for, timeout_after
from torchbisect.tasks.turns import Search, Turn, evenly, repeats_ahead
from torchbisect.workload import Workload

SomeSearch = TypeVar("SomeSearch", bound=Search)


def question_for(options: Options) -> Question:
    return Question(
        predicate=options.predicate,
        metric=options.metric,
        ask=options.ask,
        repeat=options.repeat,
        everything=options.all,
    )


class SearchTask(ABC, Generic[SomeSearch]):
    def __init__(
        self,
        session: Session,
        options: Options,
        workload: Workload,
        device: str,
        search: SomeSearch,
        searched: list[str],
        skips: Mapping[str, Skip] | None = None,
    ) -> None:
        """The journal is named after `searched`. `skips` are known before any run."""
        self.options, self.workload, self.device = options, workload, device
        self.search, self.evidence = search, search.evidence
        self.journal = Journal(
            session.cache.journals, identity(workload, options, device, searched)
        )
        self._session = session
        self._skips = [(Setup(v), Run(status="skipped", skip=s)) for v, s in (skips or {}).items()]
        self._sharing, self._alone = session.scheduler.sharing, False
        self._cuts: list[Setup] = []
        self._rechecks = self.journal.in_doubt(workload)
        self._rechecked: set[Setup] = set()
        self._start()

    @abstractmethod
    def candidate(self, setup: Setup) -> Candidate: ...

    def decisive(self) -> list[Setup]:
        """The setups that the verdict rests on."""
        return [setup for setup, runs in self.evidence.setups.items() if len(runs) > 1]

    def wishes(self) -> list[Wish[Turn]]:
        return self._wishes

    def request(self, turn: Turn) -> RunRequest:
        if turn not in self._requests:
            setup, number = turn.setup, turn.number
            candidate = self.candidate(setup)
            self._requests[turn] = replace(
                request_for(self.options, self.workload, candidate, self.device),
                timeout=self._timeout,
                seed=9001 + number if setup.seeding == "shifted" else number,
                seeding=setup.seeding,
                host=self._wanted.host if self._wanted else "",
            )
        return self._requests[turn]

    def activity(self, turn: Turn) -> Running:
        purpose = self._wanted.purpose if self._wanted else Purpose.CONFIRMING
        return Running(self._subject(turn.setup), purpose, turn.number + 1)

    def record(self, turn: Turn, run: Run) -> None:
        if turn.again:
            self._compare(turn, run)
        elif turn.number == 0:
            self._keep(turn.setup, run)
        else:
            self._early[turn] = run
        self._advance()
        if turn.number == 0 and not turn.again and self._is_first_of_its_version(turn.setup):
            left = self._wanted.steps_left if self._wanted else None
            subject, behaviour = self._subject(turn.setup), self._behaviour(turn.setup)
            self._session.progress.tell(Ran(subject, run, self.options.metric, left, behaviour))

    def _behaviour(self, setup: Setup) -> Behaviour | None:
        """What sets it apart from the others, if that is known by now."""
        return None

    def _is_first_of_its_version(self, setup: Setup) -> bool:
        others = (one for one in self.evidence.setups if one != setup)
        return not any(one.version == setup.version for one in others)

    def _start(self) -> None:
        """From what the journal holds."""
        self.evidence.reset(self._skips)
        self._runs: list[Run] = []
        self._timeout = timeout_after(self._runs, self.options, self.workload)
        self._early: dict[Turn, Run] = {}
        """Repeats count only when the search asks for them, as they would one at a time."""
        for setup, run in self.journal.runs:
            self._learn(setup, run)
        self._advance()

    def _keep(self, setup: Setup, run: Run) -> None:
        self.journal.add_run(setup, run)
        self._learn(setup, run)

    def _learn(self, setup: Setup, run: Run) -> None:
        self.evidence.record(setup, run)
        self._runs.append(run)
        self._timeout = timeout_after(self._runs, self.options, self.workload)
        self.evidence.forget_timeouts(shorter_than=self._timeout / 1.5)

    def _compare(self, turn: Turn, again: Run) -> None:
        """If a run in doubt turns out otherwise now, none of the earlier ones can be trusted."""
        setup, request = turn.setup, self.request(turn)
        self._rechecks.remove(setup)
        self._rechecked.add(setup)
        first, *others = self.evidence.of(setup) or [again]
        doubted = [first, *(run for run in others if run.had_company)]
        if not all(self._sharing.alike(request, run, again) for run in doubted):
            self._session.progress.tell(StartingAgain(self._subject(setup)))
            self._alone |= any(run.had_company for run in self._runs)
            self._rechecks = []
            self.journal.discard()
            self._start()

    def _advance(self) -> None:
        self._requests: dict[Turn, RunRequest] = {}
        while wanted := self.search.next():
            turn = Turn.next_of(next(iter(wanted.choices)), self.evidence)
            if turn not in self._early:
                break
            self._keep(turn.setup, self._early.pop(turn))
        self._wanted: Wanted | None = wanted
        if not wanted and not self._rechecks and any(run.had_company for run in self._runs):
            # A shortage may have looked just like what another candidate does alone.
            shared = (setup for setup in self.decisive() if self.evidence.of(setup)[0].had_company)
            self._rechecks = [setup for setup in shared if setup not in self._rechecked]
        if self._rechecks:
            self._wishes = [Wish({Turn(self._rechecks[0], 0, again=True): 1}, alone=True)]
        else:
            self._wishes = list(self._wishes_for(wanted)) if wanted else []

    def _wishes_for(self, wanted: Wanted) -> Iterator[Wish[Turn]]:
        def wish(choices: Choices, *, can_wait: bool = False, guess: bool = False) -> Wish[Turn]:
            turns = {Turn.next_of(setup, self.evidence): gain for setup, gain in choices.items()}
            return Wish(turns, can_wait=can_wait, guess=guess, alone=self._alone)

        jobs = self._sharing.jobs if self._sharing.overlaps and not self._alone else 1
        if self.options.jobs and jobs > 1 and len(wanted.choices) > 1 and not self.options.metric:
            # Only when asked for: more cuts take fewer rounds, and more downloads.
            left = [setup for setup in self._cuts if setup in wanted.choices]
            self._cuts = left or evenly(list(wanted.choices), min(jobs, installs_at_once()))
            yield from (wish({setup: 1}) for setup in self._cuts)
        else:
            yield wish(wanted.choices, can_wait=wanted.confirms)
        for setup in wanted.soon[: max(jobs - 1, 1)]:
            if not self.evidence.of(setup):
                yield wish({setup: 1}, can_wait=wanted.confirms)
        yield from map(wish, wanted.ahead)
        if self.options.metric:
            return
        if wanted.later:
            yield wish(wanted.later, guess=True)
        if jobs > 1:
            for turn in repeats_ahead(self.search, self._early, jobs)[1:]:
                yield Wish({turn: 1}, can_wait=True)

    def _subject(self, setup: Setup) -> Subject:
        name = self.workload.name if self._session.batch else ""
        return Subject(self.candidate(setup).title, self.device, name)

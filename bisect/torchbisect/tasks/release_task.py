"""The search through the releases for one workload on one device, as a task for the scheduler."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from torchbisect.diagnose.commit.notes import HistoryNote
from torchbisect.diagnose.shrink.notes import Shortfall
from torchbisect.envs.bounds import parse_bound
from torchbisect.envs.candidate import Candidate
from torchbisect.model.errors import InputError
from torchbisect.model.result import Advice, Commit, Curve
from torchbisect.schedule.task import Wish
from torchbisect.search.evidence import Choices, Setup, Stretch, Wanted
from torchbisect.search.groups import Behaviour
from torchbisect.search.narrowing import ReleaseSearch
from torchbisect.session.options import Options
from torchbisect.session.session import Session
from torchbisect.tasks.release_range import ReleaseRange
from torchbisect.tasks.requests import sandboxed
from torchbisect.tasks.search_task import SearchTask, question_for
from torchbisect.tasks.turns import Turn
from torchbisect.workload import Workload

_FEWEST_PREDICTED = 4
"""Among fewer releases, halving installs no more than the two that a prediction needs."""


class ReleaseTask(SearchTask[ReleaseSearch]):
    def __init__(self, session: Session, options: Options, workload: Workload, device: str) -> None:
        self.machine = session.runner.machine(device, sandboxed(options, workload))
        self.releases = ReleaseRange(session, options, workload, self.machine, device)
        versions = self.releases.versions
        if len(versions) < 2:
            raise InputError(
                f"The range holds only {options.package} {versions[0]}.",
                "Widen it with --from and --to, or run that one with `torchbisect exec`.",
            )
        backwards = parse_bound(options.from_) is None and not options.all
        named = {text for one in workload.releases for text in (one.version, f"{one.version}.0")}
        question = replace(
            question_for(options),
            backwards=backwards,
            never_called=workload.never_called,
            named=tuple(version for version in versions if version in named),
            cheap=() if options.metric or options.ask else self.releases.cheap(),
        )
        search = ReleaseSearch(options.package, versions, question, self.releases.can_hold)
        searched = self.releases.identity
        self._predicting = False
        super().__init__(session, options, workload, device, search, searched, self.releases.skips)
        self.curves: dict[str, list[Curve]] = {}
        """By the later release of each change."""
        self.commits: dict[str, list[Commit]] = {}
        """By the later release of each change."""
        self.minimal: dict[str, str] = {}
        self.shortfalls: dict[str, Shortfall] = {}
        self.advice: dict[str, Advice] = {}
        """By the later release of each change."""
        self.history_notes: list[HistoryNote] = []

    def candidate(self, setup: Setup) -> Candidate:
        return self.releases.candidate(setup)

    def decisive(self) -> list[Setup]:
        """All but those that lie between two releases that behave like them."""
        alike = self.search.findings().alike
        inner = {before for before, _ in alike} & {after for _, after in alike}
        return [setup for setup in self.evidence.setups if setup.version not in inner]

    def stop_for_predictions(self) -> None:
        """From now on, it has no wishes while there is something `to_predict`."""
        options = self.options
        unsuited = options.metric or options.ask or options.offline or self.workload.compiles
        self._predicting = not unsuited
        self._advance()

    @property
    def to_predict(self) -> Stretch | None:
        return self._wanted.unpredicted if self._wanted and not self.wishes() else None

    def go_on(self, stretch: Stretch, chances: Mapping[str, float]) -> None:
        self.search.predictions[stretch] = chances
        self._predicting = bool(chances)
        self._advance()

    def _behaviour(self, setup: Setup) -> Behaviour | None:
        return self.search.behaviour(setup)

    def _wishes_for(self, wanted: Wanted) -> Iterator[Wish[Turn]]:
        if self._predicting:
            ahead = tuple(filter(None, map(self._meanwhile, wanted.ahead)))
            wanted = replace(wanted, later=self._meanwhile(wanted.later), ahead=ahead)
            if wanted.unpredicted:
                wanted = replace(wanted, choices=self._meanwhile(wanted.choices))
        if wanted.choices:
            yield from super()._wishes_for(wanted)

    def _meanwhile(self, choices: Choices) -> Choices:
        """Without the installs that a prediction may save."""
        if len(choices) < _FEWEST_PREDICTED:
            return choices
        has = self._session.runner.has
        return {setup: gain for setup, gain in choices.items() if has(self.candidate(setup))}

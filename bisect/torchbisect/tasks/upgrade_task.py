"""The search through mixes of two sets of pins, as a task for the scheduler."""

from __future__ import annotations

from torchbisect.envs.candidate import Candidate
from torchbisect.model.result import Result
from torchbisect.search.evidence import Setup
from torchbisect.search.upgrades import NEW, OLD, UpgradeSearch
from torchbisect.session.session import Session
from torchbisect.tasks.release_task import ReleaseTask
from torchbisect.tasks.search_task import SearchTask, question_for
from torchbisect.tasks.upgrade_sides import UpgradeSides, candidate_of
from torchbisect.workload import Workload


class UpgradeTask(SearchTask[UpgradeSearch]):
    def __init__(
        self, session: Session, workload: Workload, device: str, sides: UpgradeSides
    ) -> None:
        self.sides = sides
        self.bisections: dict[str, tuple[ReleaseTask, Result]] = {}
        """Of each culprit's releases."""
        self.pins: dict[str, tuple[str, ...]] = {}
        """Of each remedy, by the name of its candidate."""
        self.side_effects: list[str] = []
        """The tests that the search left out, and that the remedy changes."""
        self._candidates = {
            OLD: candidate_of(session, sides.mixes.old, OLD),
            NEW: candidate_of(session, sides.mixes.new, NEW),
        }
        question = question_for(session.options)
        search = UpgradeSearch(sides.mixes, question, sides.suspects, sides.owners)
        keys = [candidate.key for candidate in self._candidates.values()]
        super().__init__(session, session.options, workload, device, search, keys)

    def candidate(self, setup: Setup) -> Candidate:
        name = setup.version
        if name not in self._candidates:
            pinned = self.sides.mixes.pinned(self.search.named[name])
            self._candidates[name] = candidate_of(self._session, pinned, name)
        return self._candidates[name]

    def clear(self, package: str) -> None:
        self.search.innocent.add(package)
        self._advance()

    def add_remedy(self, pins: tuple[str, ...], candidate: Candidate) -> None:
        """The task has to be scheduled again after this."""
        self.pins[candidate.name], self._candidates[candidate.name] = pins, candidate
        self.search.remedies.append(candidate.name)
        self._advance()

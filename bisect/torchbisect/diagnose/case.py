"""A confirmed change as the steps of a diagnosis see it, and what they find out about it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from functools import partial

from torchbisect.compare.comparator import KINDS, Comparator
from torchbisect.compare.costs import THRESHOLDS, cost
from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.side import CostSide, Side
from torchbisect.diagnose.commit.git import NoHistory
from torchbisect.diagnose.shrink.symptoms import Shortfall
from torchbisect.model.records import Run, Setup
from torchbisect.model.result import Advice, Commit, Curve, Explanation, Fix
from torchbisect.options import Options
from torchbisect.run.request import RunRequest
from torchbisect.search.costs import ByCost
from torchbisect.search.criterion import FoundChange
from torchbisect.search.plan import DeviceSearch


@dataclass(frozen=True)
class Diagnosis:
    """Each step adds its part, so an interrupted diagnosis is whole as far as it goes."""

    explanation: Explanation = field(default_factory=Explanation)
    curves: list[Curve] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)
    why_no_commit: NoHistory | None = None
    advice: Advice = field(default_factory=Advice)
    minimal: str = ""
    minimal_outcomes: list[str] = field(default_factory=list)
    why_not_smaller: Shortfall | None = None
    fix: Fix | None = None


Diagnoses = dict[tuple[str, str], Diagnosis]
"""The key is the device and the later release of a change."""


class Case:
    def __init__(self, device: DeviceSearch, change: FoundChange) -> None:
        self.device, self.change = device, change
        self.lab = device.lab
        self.old = self._side(Likeness.OLD, change.before, change.sides.old)
        self.new = self._side(Likeness.NEW, change.after, change.sides.new)
        if metric := change.sides.metric:
            self.old, self.new = self._by_cost(self.old, metric), self._by_cost(self.new, metric)

    @property
    def options(self) -> Options:
        return self.lab.options

    @property
    def strict(self) -> Comparator:
        """An error that is gone is not enough for a remedy: the results have to be back too."""
        sides = self.change.sides
        if sides.predicate:
            return Comparator(kinds=())
        # A side that fails shows no control where the output holds the release's own number.
        guesses = sides.comparator.guesses_versions or sides.old.status != sides.new.status
        kinds = KINDS[: KINDS.index("files") + 1]
        return replace(sides.comparator, kinds=kinds, guesses_versions=guesses)

    def runs_of(self, version: str) -> list[Run]:
        return self.device.search.evidence.of(Setup(version, self.change.basis.seeding))

    def _run(self, request: RunRequest) -> Run:
        """After an interruption the journal answers, so the diagnosis goes on where it was."""
        if request.metric:  # a cost from another day can't be compared with today's
            return self.lab.queue.run(request)
        workload = request.workload
        code = workload.name, workload.source, workload.command, workload.only_tests
        given = request.arguments, request.variables, request.seed, request.watch, request.expect
        asked = code, given, sorted(request.overlay.items()), request.study
        digest = hashlib.sha256(ascii(asked).encode()).hexdigest()
        experiment = Setup(request.candidate.key, request.seeding, against=digest)
        run = self.lab.journal.take(experiment)
        if not run:
            run = self.lab.queue.run(request)
            self.lab.journal.add_run(experiment, run)
        return run

    def _by_cost(self, side: Side, metric: str) -> CostSide:
        criterion = self.device.search.findings().criterion
        assert isinstance(criterion, ByCost)
        cheaper, dearer = sorted((self.old, self.new), key=lambda one: cost(one.typical))
        # Load only adds, so the dearer side's best run is the safest figure to hold a swap to.
        dear = min(criterion.samples(dearer.version))
        cheap = min(cost(cheaper.typical), dear / THRESHOLDS[metric][0])
        return CostSide(
            **vars(replace(side, strict=self.strict)),
            cheaper=cheaper.likeness,
            cheaper_request=cheaper.request,
            cheap=cheap,
            dear=max(dear, cheap + 1e-3),
        )

    def _side(self, likeness: Likeness, version: str, typical: Run) -> Side:
        # The seed of the typical run gives a flaky side its best chance to show itself.
        seed = next((n for n, run in enumerate(self.runs_of(version)) if run is typical), 0)
        setup = Setup(version, self.change.basis.seeding)
        request = replace(self.lab.request(setup, seed), host=typical.setting.host)
        return Side(
            version=version,
            likeness=likeness,
            sides=self.change.sides,
            request=request,
            run=self._run,
            read=partial(self.lab.queue.runner.read, request),
        )

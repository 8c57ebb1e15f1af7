"""One of the two releases at a change: how to run it, and how such a run is judged."""

from __future__ import annotations

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from torchbisect.compare.comparator import FAILURES, KINDS, Comparator
from torchbisect.compare.costs import cost
from torchbisect.compare.sides import Likeness, Sides
from torchbisect.model.records import Overlay, Run
from torchbisect.model.study_messages import StudyOrders
from torchbisect.run.request import RunRequest
from torchbisect.system.disclosure import Disclosure
from torchbisect.workload import Workload

Read = Callable[[Sequence[str]], Mapping[str, str]]
"""This returns those of the paths, relative to site-packages, that a source tree has."""
_FEWEST_RUNS, _MOST_SECONDS, _SPARE_SECONDS = 10, 1500, 15
_ROUNDS, _TRIES = {"time": 5, "memory": 1}, 3
"""Under load, a swap that does nothing wins a round of time at most one time in four."""
_NEAR = 1 / 3
"""A cost is like a side's within this share of the way to the other's."""


@dataclass(frozen=True, kw_only=True)
class Side:
    version: str
    likeness: Likeness
    """This is either OLD or NEW."""
    sides: Sides
    request: RunRequest
    """This request gave the side's typical run."""
    run: Callable[[RunRequest], Run]
    read: Read
    strict: Comparator = field(default_factory=lambda: Comparator(kinds=FAILURES))
    """A run is like a side only if this finds no difference from it either."""

    @property
    def rounds(self) -> int:
        """Return how many more rounds of an experiment and its control a proof takes."""
        return _ROUNDS.get(self.sides.metric or "", 0)

    @property
    def typical(self) -> Run:
        return self.sides.old if self.likeness is Likeness.OLD else self.sides.new

    @property
    def seconds(self) -> float:
        """Return how long a run takes if it does not hang."""
        ended = [run.seconds for run in (self.sides.old, self.sides.new) if run.status != "timeout"]
        return max(ended, default=self.typical.seconds)

    @property
    def patience(self) -> float:
        """Return the timeout for a run that should show one side's behaviour or the other's."""
        hangs = "timeout" in (self.sides.old.status, self.sides.new.status)
        return 3 * self.seconds + (5 if hangs else 60)

    def disclosure(self, code: str = "") -> Disclosure:
        """Return what decides on quoting traced text. `code` is more of the workload's own."""
        workload, runs = self.request.workload, (self.sides.old, self.sides.new)
        return Disclosure(runs, workload.source, workload.named_code, code, *self.request.arguments)

    def affordable(self, runs: int) -> int:
        """Return `runs`, or fewer if the workload is so slow that they would take 25 minutes."""
        own_seconds = max(self.seconds - self.typical.import_seconds, 1)
        return min(runs, max(_FEWEST_RUNS, int(_MOST_SECONDS / own_seconds)))

    def dist_info(self, name: str) -> str:
        """Read a file of the package's metadata, such as RECORD."""
        stem = "-".join(self.typical.setting.wheel.split("-")[:2])
        found = self.read([f"{folder}.dist-info/{name}" for folder in (stem, stem.lower())])
        return next(iter(found.values()), "")

    def wheel_files(self) -> dict[str, str]:
        """Return the digest of each file that the wheel lists."""
        rows = csv.reader(self.dist_info("RECORD").splitlines())
        return {row[0]: row[1] for row in rows if row[1:]}

    def study(self, orders: StudyOrders) -> Run:
        timeout = self.patience
        if orders.trace or orders.defaults or orders.argument:
            timeout += 2 * orders.seconds
        if orders.backend != "off":  # a compiler may take far longer
            timeout = max(timeout, self.typical.timeout)
        return self.run(replace(self.request, study=orders, timeout=timeout))

    def run_alone(self, script: Workload, **changes: Any) -> Run:
        """Run a script afresh, confined like the workload, with no arguments or predicate."""
        request = replace(self.request, workload=script, arguments=(), watch=None, expect=None)
        request = replace(request, default_device=False, in_place=False, seeding="varied")
        # An edit easily makes a loop endless.
        timeout = min(self.patience, 3 * self.seconds + _SPARE_SECONDS)
        return self.run(replace(request, timeout=timeout, **changes))

    def experiment(self, files: Overlay) -> tuple[Run, bool | None]:
        """Run with `files` laid over it, and tell whether it flips. None is like neither side."""
        run, likeness = self._judged(replace(self.request, overlay=files, timeout=self.patience))
        decided = likeness in (Likeness.OLD, Likeness.NEW)
        return run, likeness is not self.likeness if decided else None

    def likeness_of(self, run: Run) -> Likeness:
        likeness = self._headline.of(run)
        if likeness in (Likeness.OLD, Likeness.NEW):
            # A run that is simply broken fails a predicate too.
            model = self.sides.old if likeness is Likeness.OLD else self.sides.new
            if self.strict.difference(model, run):
                return Likeness.NEITHER
        return likeness

    def shows(self, run: Run) -> bool:
        return self.likeness_of(run) is self.likeness

    def _judged(self, request: RunRequest) -> tuple[Run, Likeness]:
        run = self.run(request)
        return run, self.likeness_of(run)

    @cached_property
    def _headline(self) -> Sides:
        """Compare without lesser differences, such as a warning, which have other causes."""
        comparator = self.sides.comparator
        found = comparator.difference(self.sides.old, self.sides.new)
        lesser = KINDS[KINDS.index(found.kind) + 1 :] if found else ()
        kinds = tuple(kind for kind in comparator.kinds if kind not in lesser)
        return replace(self.sides, comparator=replace(comparator, kinds=kinds))


@dataclass(frozen=True, kw_only=True)
class CostSide(Side):
    """This judges by time or memory, on a machine that may be busy.

    Load only adds to a cost. So one cheap run is believed, and a dear one has to show itself on
    both sides of a cheap run of the cheaper release.
    """

    cheaper: Likeness
    cheaper_request: RunRequest
    cheap: float
    dear: float

    def affordable(self, runs: int) -> int:
        return super().affordable(runs) // 2

    def likeness_of(self, run: Run) -> Likeness:
        if run.skip:
            return Likeness.UNTESTABLE
        # Code that leaves out the work is cheap too.
        if all(self.strict.difference(side, run) for side in (self.sides.old, self.sides.new)):
            return Likeness.NEITHER
        share = (cost(run) - self.cheap) / (self.dear - self.cheap)
        if share <= _NEAR:
            return self.cheaper
        dearer = Likeness.NEW if self.cheaper is Likeness.OLD else Likeness.OLD
        return dearer if share >= 1 - _NEAR else Likeness.NEITHER

    def _judged(self, request: RunRequest) -> tuple[Run, Likeness]:
        best = self.run(request)
        for _ in range(_TRIES):
            if self._is_settled(best):
                return best, self.likeness_of(best)
            quiet = self.likeness_of(self.run(self.cheaper_request)) is self.cheaper
            best = min(best, self.run(request), key=cost)
            # A cost between the two sides is more often a disturbed cheap run than a true one.
            if quiet and self.likeness_of(best) is not Likeness.NEITHER:
                return best, self.likeness_of(best)
        return best, self.likeness_of(best) if self._is_settled(best) else Likeness.NEITHER

    def _is_settled(self, run: Run) -> bool:
        """Tell whether it is cheap or broken, neither of which comes of load."""
        if self.sides.metric == "memory":
            return True
        return self.likeness_of(replace(run, cost=self.cheap)) is self.likeness_of(run)

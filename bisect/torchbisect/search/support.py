"""The search for the releases on which a workload passes.

It runs every release. Where that would take too long, it runs both ends of every series, and
bisects wherever two neighbours disagree. It keeps no state but its evidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from statistics import median

from packaging.version import Version

from torchbisect.compare.comparator import FAILURES, Comparator
from torchbisect.compare.sides import Sides
from torchbisect.model.records import Run, Setup
from torchbisect.model.skips import Reason, Skip
from torchbisect.search.bisect import Bisection
from torchbisect.search.criterion import FoundChange
from torchbisect.search.evidence import Evidence, Purpose, Wanted, gains
from torchbisect.search.narrowing import Findings
from torchbisect.search.question import Question

_CONFIRMING_RUNS = 3
_INSTALL_SECONDS, _AFFORDABLE_SECONDS = 5, 30 * 60
_FAILURES_ONLY = Comparator(kinds=FAILURES)


def series_of(version: str) -> tuple[int, int]:
    return Version(version).major, Version(version).minor


class SupportSearch:
    def __init__(self, versions: Sequence[str], question: Question) -> None:
        self.evidence, self.found = Evidence(), Findings(list(versions))
        self._versions, self._question = list(versions), question

    def next(self) -> Wanted | None:
        self.found = Findings(self._versions)
        try:
            self._advance()
        except Wanted as wanted:
            return wanted.with_traceback(None)
        return None

    def passes(self) -> dict[str, bool]:
        """Return the outcome of each release that ran, and of each between two that agree."""
        known = {setup.version: not self._fails(self._first(setup)) for setup in self.found.tested}
        for first, last in self.found.alike:
            between = self._versions[self._versions.index(first) : self._versions.index(last)]
            known |= {v: known[first] for v in between if v not in self.found.skipped}
        return {version: known[version] for version in self._versions if version in known}

    def broken(self) -> list[str]:
        """Return the releases that were installed, and with which an import fails."""
        skips = self.found.skipped.items()
        return [version for version, skip in skips if skip.reason is Reason.IMPORT_FAILED]

    def flaky(self) -> list[str]:
        outcomes = {s.version: {*map(self._fails, self.evidence.of(s))} for s in self.found.tested}
        return [version for version, both in outcomes.items() if len(both) > 1]

    def _advance(self) -> None:
        found, setups = self.found, [Setup(version) for version in self._versions]
        bisection = Bisection(setups, self._disagree)
        for setup in setups:
            if skip := next(filter(None, map(self._skip, self.evidence.of(setup))), None):
                found.skipped[setup.version] = skip
                bisection.skip(setup)
            elif self.evidence.of(setup):
                found.tested.append(setup)
                bisection.record(setup, self._first(setup))
        if not found.tested and any(skip.stops_search for skip in found.skipped.values()):
            return
        if waiting := [setup for setup in self._to_run(setups) if not self.evidence.of(setup)]:
            raise Wanted(
                {waiting[0]: 1},
                soon=tuple(waiting[1:2]),
                purpose=Purpose.FIRST_RUN,
                steps_left=len(waiting),
            )
        for interval in bisection.intervals():
            old, new = self._first(interval.before), self._first(interval.after)
            if not self._disagree(old, new):
                found.alike.append((interval.before.version, interval.after.version))
            elif interval.untried:
                raise Wanted(gains(interval.untried))
            elif self._fails(old) != self._fails(new):
                for setup in (interval.before, interval.after):
                    count = self._question.repeat or _CONFIRMING_RUNS
                    self.evidence.runs(setup, count, Purpose.CONFIRMING)
                change = self._change(interval.before, interval.after)
                change.untested = [setup.version for setup in interval.untestable]
                found.changes.append(change)

    def _to_run(self, setups: list[Setup]) -> list[Setup]:
        """The ends of the series go first, from the newest, and show what the rest would cost."""
        usable = [setup for setup in reversed(setups) if setup.version not in self.found.skipped]
        groups = [list(group) for _, group in groupby(usable, lambda s: series_of(s.version))]
        ends = list(dict.fromkeys(end for group in groups for end in (group[0], group[-1])))
        rest = [setup for setup in usable if setup not in ends]
        seconds = [self._first(end).seconds for end in ends if self.evidence.of(end)]
        cost = len(rest) * (median(seconds or [0]) + _INSTALL_SECONDS)
        return ends + rest if self._question.everything or cost <= _AFFORDABLE_SECONDS else ends

    def _skip(self, run: Run) -> Skip | None:
        """A run that passes without putting the release to the test says nothing for it."""
        if (skip := self._question.skip(run)) or self._fails(run):
            return skip
        if run.tests and all(test.status == "skipped" for test in run.tests.values()):
            return Skip(Reason.ALL_TESTS_SKIPPED)
        if run.imported is False or run.elsewhere:
            return Skip(Reason.NOT_IMPORTED, run.setting.module)
        if run.omission and run.omission.kind == "device":
            return Skip(Reason.NO_GPU)
        return None

    def _change(self, before: Setup, after: Setup) -> FoundChange:
        old, new = self._first(before), self._first(after)
        difference = _FAILURES_ONLY.difference(old, new)
        return FoundChange(
            before=before.version,
            after=after.version,
            kind=difference.kind if difference else "predicate",
            sides=Sides(old, new, _FAILURES_ONLY, self._question.predicate),
            difference=difference,
        )

    def _disagree(self, one: Run, other: Run) -> bool:
        """Two that fail for different reasons say nothing of the releases between them."""
        if self._fails(one) and self._fails(other):
            return _FAILURES_ONLY.difference(one, other) is not None
        return self._fails(one) != self._fails(other)

    def _fails(self, run: Run) -> bool:
        return self._question.predicate.fails(run)

    def _first(self, setup: Setup) -> Run:
        return self.evidence.of(setup)[0]

"""The two ways to tell whether a set of packages behaves as the old side or as a changed one."""

from __future__ import annotations

from collections.abc import Callable

from torchbisect.compare.sides import Likeness
from torchbisect.model.records import Setup
from torchbisect.search import tracebacks
from torchbisect.search.criterion import Criterion
from torchbisect.search.evidence import Evidence, Purpose
from torchbisect.search.failures import Failure
from torchbisect.search.narrowing import Findings, ReleaseSearch
from torchbisect.search.question import Question

Judge = Callable[[str, str], Likeness]
"""It gets the name of a setup, and that of the changed one. It may raise `Wanted`."""


def compare(evidence: Evidence, question: Question, before: str, after: str) -> Findings:
    """Tell whether two setups differ, confirmed as a change between two releases is."""
    return ReleaseSearch("", (before, after), question, None, evidence).conclude()


def by_failure(evidence: Evidence, failure: Failure) -> Judge:
    """One run decides, so what is found has to be confirmed."""

    def likeness(name: str, _: str) -> Likeness:
        return failure.likeness(evidence.runs(Setup(name), 1, Purpose.NARROWING)[0])

    return likeness


def by_difference(evidence: Evidence, criterion: Criterion, old: str) -> Judge:
    """This follows any kind of change, and allows for noise and flakiness."""

    def likeness(name: str, changed: str) -> Likeness:
        setup, before, after = (Setup(one, criterion.seeding) for one in (name, old, changed))
        runs = evidence.runs(setup, 1, Purpose.NARROWING)
        if any(map(criterion.skip, runs)):
            return Likeness.UNTESTABLE
        if not criterion.differ(before, setup):
            return Likeness.OLD
        ends = (run for end in (before, after) for run in evidence.of(end))
        seen = [error for run in ends for error in tracebacks.errors_of(run)]
        found = tracebacks.errors_of(runs[0])[:1]
        if any(not any(tracebacks.same(error, one) for one in seen) for error in found):
            return Likeness.UNTESTABLE
        return Likeness.NEITHER if criterion.differ(setup, after) else Likeness.NEW

    return likeness

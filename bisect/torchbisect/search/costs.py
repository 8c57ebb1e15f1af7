"""Telling releases apart by the script's time or memory."""

from __future__ import annotations

from dataclasses import replace
from statistics import median

from torchbisect.compare.costs import apart, cost
from torchbisect.compare.sides import Sides
from torchbisect.model.records import Run, Seeding, Setup
from torchbisect.model.skips import Skip
from torchbisect.search.criterion import SLOW_SECONDS, Cost, FoundChange
from torchbisect.search.doubts import Doubt, Gradual, PlainDoubt
from torchbisect.search.evidence import Evidence, Purpose
from torchbisect.search.question import Question
from torchbisect.search.remarks import Measured, Remark

_SAMPLES = 3
_CONFIRMING_SAMPLES = 7


class ByCost:
    seeding: Seeding = "varied"

    def __init__(self, evidence: Evidence, question: Question, ends: tuple[Setup, Setup]) -> None:
        assert question.metric
        self._evidence, self._metric, self._ends = evidence, question.metric, ends
        self._question, self._repeat = question, question.repeat

    def differ(self, one: Setup, other: Setup) -> bool:
        ends = (one, other) == self._ends
        old, new = self._in_turns(one, other, self._repeat or (5 if ends else _SAMPLES))
        if not apart(self._metric, old, new):
            return False
        # Downloads would follow, so a narrow lead has to be shown again first.
        narrow = max(min(old), min(new)) < 3 * min(*old, *new)
        return self._holds(one, other) if ends and narrow else True

    def agreed(self) -> tuple[list[Remark], Doubt | None]:
        if self.differ(*self._ends):
            old, new = (self.behaviour(end).median for end in self._ends)
            return [], Gradual(self._metric, old, new)
        return [Measured(self._metric)], None

    def describe(self, before: Setup, after: Setup) -> FoundChange:
        old, new = (
            replace(self.typical(side), cost=self.behaviour(side).median)
            for side in (before, after)
        )
        sides = Sides(old, new, metric=self._metric)
        return FoundChange(
            before=before.version, after=after.version, kind=self._metric, sides=sides
        )

    def confirm(self, change: FoundChange, before: Setup, after: Setup) -> None:
        if not self._holds(before, after):
            change.doubt = PlainDoubt.NOISY_MACHINE
        turns = len(self._evidence.of(replace(before, against=after.version)))
        change.evidence.append(Measured(self._metric, turns))

    def skip(self, run: Run) -> Skip | None:
        return self._question.skip(run)

    def steady(self, setup: Setup) -> bool:
        return True

    def behaviour(self, setup: Setup) -> Cost:
        return Cost(self._metric, median(self.samples(setup.version)))

    def typical(self, setup: Setup) -> Run:
        return self._evidence.of(setup)[0]

    def samples(self, version: str) -> list[float]:
        return [
            sample
            for setup in self._evidence.setups
            if setup.version == version and not setup.held
            for sample in self._costs(setup)
        ]

    def _holds(self, before: Setup, after: Setup) -> bool:
        """With fresh samples: those that chose this pair may have been lucky."""
        sides = replace(before, against=after.version), replace(after, against=before.version)
        slow = max(self.typical(setup).seconds for setup in (before, after)) > SLOW_SECONDS
        count = self._repeat or (_SAMPLES if slow else _CONFIRMING_SAMPLES)
        old, new = self._in_turns(*sides, count, together=True)
        cheap, dear = sorted((sorted(old), sorted(new)), key=median)
        # Two disturbed runs in seven are forgiven.
        return cheap[-1 - len(cheap) // 3] < dear[0] and apart(self._metric, old, new)

    def _costs(self, setup: Setup) -> list[float]:
        return [cost(run) for run in self._evidence.of(setup) if not self.skip(run)]

    def _in_turns(
        self, one: Setup, other: Setup, count: int, *, together: bool = False
    ) -> tuple[list[float], list[float]]:
        host = self._evidence.shared_host({one: count, other: count}) if together else ""
        for turn in range(1, count + 1):
            for setup in (one, other) if turn % 2 else (other, one):
                self._evidence.runs(setup, turn, Purpose.MEASURING_COST, host)
        return (
            self._costs(one) or self.samples(one.version),
            self._costs(other) or self.samples(other.version),
        )

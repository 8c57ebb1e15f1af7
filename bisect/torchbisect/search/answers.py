"""Telling releases apart by what a person says of each run."""

from __future__ import annotations

from dataclasses import dataclass

from torchbisect.compare.sides import Sides
from torchbisect.model.records import Run, Seeding, Setup
from torchbisect.model.skips import Skip
from torchbisect.search.criterion import FoundChange
from torchbisect.search.doubts import Doubt
from torchbisect.search.evidence import Evidence
from torchbisect.search.groups import Behaviour
from torchbisect.search.question import Question
from torchbisect.search.remarks import Fact, Remark


@dataclass
class ByAnswer:
    evidence: Evidence
    question: Question
    seeding: Seeding = "varied"

    def differ(self, one: Setup, other: Setup) -> bool:
        return self.evidence.runs(one)[0].answer != self.evidence.runs(other)[0].answer

    def agreed(self) -> tuple[list[Remark], Doubt | None]:
        return [Fact.JUDGED_BY_A_PERSON], None

    def describe(self, before: Setup, after: Setup) -> FoundChange:
        sides = Sides(self.typical(before), self.typical(after))
        return FoundChange(
            before=before.version, after=after.version, kind="predicate", sides=sides
        )

    def confirm(self, change: FoundChange, before: Setup, after: Setup) -> None:
        change.evidence.append(Fact.JUDGED_BY_A_PERSON)

    def skip(self, run: Run) -> Skip | None:
        return self.question.skip(run)

    def steady(self, setup: Setup) -> bool:
        return True

    def behaviour(self, setup: Setup) -> Behaviour:
        """Runs that got the same answer are one behaviour, whatever else they did."""
        run = Run(status="ok", answer=self.typical(setup).answer)
        return Behaviour(run, (), self.question.predicate, sometimes=False)

    def typical(self, setup: Setup) -> Run:
        return self.evidence.of(setup)[0]

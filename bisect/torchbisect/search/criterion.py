"""What a search asks of a way to tell releases apart, and what it finds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from torchbisect.compare.comparator import Difference
from torchbisect.compare.sides import Sides
from torchbisect.model.records import Run, Seeding, Setup
from torchbisect.model.result import Basis
from torchbisect.model.skips import Skip
from torchbisect.search.doubts import Doubt
from torchbisect.search.groups import Behaviour, Flakiness
from torchbisect.search.remarks import Remark

SLOW_SECONDS = 15
"""A workload that takes longer is repeated less."""


@dataclass(frozen=True)
class Cost:
    metric: str
    median: float


@dataclass(kw_only=True)
class FoundChange:
    before: str
    after: str
    kind: str
    sides: Sides
    difference: Difference | None = None
    """None for a change of cost, and for one that only the predicate sees."""
    flaky: Flakiness | None = None
    asked: bool = True
    """False where the predicate is the same on both sides."""
    basis: Basis = field(default_factory=Basis)
    untested: list[str] = field(default_factory=list)
    evidence: list[Remark] = field(default_factory=list)
    doubt: Doubt | None = None
    """Why the release is not to blame, or not for certain."""


class Criterion(Protocol):
    """Made for one pair of ends. The first three methods may raise `Wanted`."""

    seeding: Seeding

    def differ(self, one: Setup, other: Setup) -> bool: ...

    def agreed(self) -> tuple[list[Remark], Doubt | None]:
        """When no releases differ: how sure that is."""

    def confirm(self, change: FoundChange, before: Setup, after: Setup) -> None:
        """Run both sides again, and add the evidence or the doubt."""

    def describe(self, before: Setup, after: Setup) -> FoundChange: ...

    def skip(self, run: Run) -> Skip | None: ...

    def steady(self, setup: Setup) -> bool:
        """Whether all of its runs agree."""

    def behaviour(self, setup: Setup) -> Behaviour | Cost: ...

    def typical(self, setup: Setup) -> Run: ...

"""The question that every search asks of a run: old, new, neither or untestable?"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

from torchbisect.compare.comparator import Comparator
from torchbisect.compare.costs import cost
from torchbisect.compare.predicate import Predicate
from torchbisect.model.records import Run


class Likeness(Enum):
    OLD = auto()
    NEW = auto()
    NEITHER = auto()
    UNTESTABLE = auto()


@dataclass(frozen=True)
class Sides:
    """A typical run of each side of a change, and what tells them apart."""

    old: Run
    new: Run
    comparator: Comparator = field(default_factory=Comparator)
    predicate: Predicate = field(default_factory=Predicate)
    metric: str | None = None
    """With a metric, the two runs carry the median cost of their sides."""

    def of(self, run: Run) -> Likeness:
        if run.skip:
            return Likeness.UNTESTABLE
        if self.metric:
            before, after = (max(cost(side), 1e-3) for side in (self.old, self.new))
            nearer_new = (cost(run) > (before * after) ** 0.5) == (after > before)
            return Likeness.NEW if nearer_new else Likeness.OLD
        old, new = self._like(self.old, run), self._like(self.new, run)
        if old == new:
            return Likeness.NEITHER
        return Likeness.OLD if old else Likeness.NEW

    def _like(self, side: Run, run: Run) -> bool:
        if self.predicate:
            holds = self.predicate.holds(run)
            if holds != self.predicate.holds(side):
                return False
            if holds is not None:
                return True
        return self.comparator.difference(side, run) is None

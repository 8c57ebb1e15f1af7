"""Judging an experiment by its time or its memory, on a machine that may be busy.

Load only adds to a cost. So one cheap run is believed, and a dear one has to show itself on both
sides of a cheap run of the cheaper release. What is called proved also has to win several rounds
against a control, in random order, which no pattern of load can favour.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchbisect.compare.costs import cost
from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.side import Side
from torchbisect.model.records import Overlay, Run
from torchbisect.run.request import RunRequest

ROUNDS = {"time": 5, "memory": 1}
"""Under load, a swap that does nothing wins a round of time at most one time in four."""
_TRIES = 3
_NEAR = 1 / 3
"""A cost is like a side's within this share of the way to the other's."""


@dataclass(frozen=True, kw_only=True)
class CostSide(Side):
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

    def experiment(self, files: Overlay) -> tuple[Run, Likeness]:
        request = replace(self.request, overlay=files, timeout=self.patience)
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

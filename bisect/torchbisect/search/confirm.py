"""Telling whether a result that shows only now and then belongs to one side."""

from __future__ import annotations

import math
from dataclasses import dataclass

_SIGNIFICANT = 0.0005
"""Low, because the test is taken again after every trial, and for every interval of a search."""
_MOST_TRIALS = 80


@dataclass(frozen=True)
class Tally:
    """One side showed the result `hits` times in `trials`, and the other never in `clean`."""

    hits: int
    trials: int
    clean: int

    @property
    def confirmed(self) -> bool:
        """Fisher's exact test: how likely are all hits to fall on one side, if both are alike?"""
        chance = math.comb(self.trials, self.hits) / math.comb(self.trials + self.clean, self.hits)
        return chance <= _SIGNIFICANT

    @property
    def worth_more_trials(self) -> bool:
        too_rare = self.trials >= 30 and self.hits < self.trials / 10
        return not self.confirmed and not too_rare and min(self.trials, self.clean) < _MOST_TRIALS

"""Gathering the printed numbers that a report draws as curves."""

from __future__ import annotations

from itertools import islice

from torchbisect.compare import curves
from torchbisect.diagnose.case import Case
from torchbisect.model.records import Run, Setup
from torchbisect.model.result import Curve
from torchbisect.search.criterion import SLOW_SECONDS

_MOST_CURVES, _OTHER_SEEDS = 3, 3


def find_curves(case: Case) -> list[Curve]:
    """Runs of the old side with other seeds show how far chance alone moves a curve."""
    change, lab = case.change, case.lab
    old, new = ([*map(_printed, case.runs_of(one))] for one in (change.before, change.after))
    places = list(islice(curves.parting(old, new), _MOST_CURVES))
    if not places:
        return []
    reseeded = Setup(change.before, "shifted")
    others = list(case.device.search.evidence.of(reseeded))
    if case.options.explain and change.sides.old.seconds <= SLOW_SECONDS:
        for number in range(len(others), _OTHER_SEEDS):
            others.append(lab.queue.run(lab.request(reseeded, number)))
    return [curves.curve(place, old[0], new[0], [*map(_printed, others)]) for place in places]


def _printed(run: Run) -> str:
    return f"{run.stdout}\n{run.stderr}"

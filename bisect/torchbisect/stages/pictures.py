"""The stage that gathers what a report can draw of each change."""

from __future__ import annotations

from itertools import islice

from torchbisect.compare import curves
from torchbisect.model.records import Run
from torchbisect.model.result import Curve
from torchbisect.search.criterion import SLOW_SECONDS, FoundChange
from torchbisect.search.evidence import Setup
from torchbisect.session.session import Session
from torchbisect.tasks.release_task import ReleaseTask
from torchbisect.tasks.turns import Turn

_MOST_CURVES, _OTHER_SEEDS = 3, 3


def find_curves(session: Session, task: ReleaseTask) -> None:
    """They go into `task.curves`."""
    for change in task.search.findings().changes:
        task.curves[change.after] = _curves(session, task, change)


def _curves(session: Session, task: ReleaseTask, change: FoundChange) -> list[Curve]:
    old, new = (
        [_printed(run) for run in task.evidence.of(Setup(version, change.basis.seeding))]
        for version in (change.before, change.after)
    )
    places = list(islice(curves.parting(old, new), _MOST_CURVES))
    if not places:
        return []
    reseeded = Setup(change.before, "shifted")
    others = list(task.evidence.of(reseeded))
    if task.options.explain and change.sides.old.seconds <= SLOW_SECONDS:
        turns = (Turn(reseeded, number) for number in range(len(others), _OTHER_SEEDS))
        others += session.scheduler.run_all([*map(task.request, turns)])
    return [curves.curve(place, old[0], new[0], [*map(_printed, others)]) for place in places]


def _printed(run: Run) -> str:
    return f"{run.stdout}\n{run.stderr}"

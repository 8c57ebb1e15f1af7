"""The stage that explains each change that a search has found."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.investigation import explain
from torchbisect.diagnose.cause.side import Side
from torchbisect.report.causes import explanation
from torchbisect.search.behaviours import ByBehaviour
from torchbisect.search.criterion import FoundChange
from torchbisect.search.evidence import Setup
from torchbisect.session.events import Explaining
from torchbisect.session.session import Session
from torchbisect.tasks.release_task import ReleaseTask
from torchbisect.tasks.turns import Turn


def find_causes(session: Session, task: ReleaseTask) -> None:
    """They go into the task's journal."""
    if not task.options.explain:
        return
    found = task.search.findings()
    if not isinstance(found.criterion, ByBehaviour):
        return
    for change in found.changes:
        if change.after in task.journal.explanations:
            continue
        old, new = sides_of(session, task, change)
        with session.progress.during(Explaining(change.before, change.after)):
            cause = explain(change.kind, old, new, flaky=bool(change.basis.flaky))
        task.journal.add_explanation(change.after, explanation(cause, old, new))


def sides_of(session: Session, task: ReleaseTask, change: FoundChange) -> tuple[Side, Side]:
    return _side(session, task, change, Likeness.OLD), _side(session, task, change, Likeness.NEW)


def _side(session: Session, task: ReleaseTask, change: FoundChange, side: Likeness) -> Side:
    old = side is Likeness.OLD
    version, typical = (
        (change.before, change.sides.old) if old else (change.after, change.sides.new)
    )
    setup = Setup(version, change.basis.seeding)
    # The seed of the typical run, so that a flaky side has its best chance to show itself.
    seed = next((n for n, run in enumerate(task.evidence.of(setup)) if run is typical), 0)
    request = replace(task.request(Turn(setup, seed)), host=typical.setting.host)
    return Side(
        version=version,
        likeness=side,
        sides=change.sides,
        request=request,
        run=session.scheduler.run,
        read=partial(session.runner.read, request),
    )

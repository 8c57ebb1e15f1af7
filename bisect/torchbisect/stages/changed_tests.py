"""Cutting a test run down to the tests that changed."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

from torchbisect.compare.errors import changed_tests
from torchbisect.model.records import Run
from torchbisect.run.request import RunRequest
from torchbisect.schedule.scheduler import Scheduler
from torchbisect.search.evidence import Setup
from torchbisect.session.session import Session
from torchbisect.tasks.release_task import ReleaseTask
from torchbisect.tasks.search_task import SearchTask
from torchbisect.tasks.turns import Turn
from torchbisect.workload import Workload

_log = logging.getLogger(__name__)


def on_changed_tests(session: Session, task: ReleaseTask) -> ReleaseTask:
    """Run the ends of the range. The task that comes back may run fewer tests than `task`."""
    versions = [v for v in task.releases.versions if v not in task.releases.skips]
    if not (task.options.from_ and versions[1:]):
        return task
    fewer = fewer_tests(session, task, versions[0], versions[-1])
    return ReleaseTask(session, task.options, fewer, task.device) if fewer else task


def fewer_tests(session: Session, task: SearchTask[Any], old: str, new: str) -> Workload | None:
    """Run the two ends. If that gives a smaller workload, `task` is to be given up for it."""
    options, workload = task.options, task.workload
    # With these, the ends do not tell which tests matter.
    if options.all or options.predicate or options.metric or options.ask:
        return None
    if not workload.runs_tests or workload.only_tests:
        return None
    ends = Turn(Setup(old), 0), Turn(Setup(new), 0)
    missing = [end for end in ends if not task.evidence.of(end.setup)]
    runs = session.scheduler.run_all([task.request(end) for end in missing])
    for end, run in zip(missing, runs, strict=True):
        task.record(end, run)
    sides = [(task.request(end), run) for end in ends for run in task.evidence.of(end.setup)[:1]]
    fewer = _narrowed(session.scheduler, sides) if len(sides) == 2 else None
    if fewer:
        task.journal.discard()
    return fewer


def _narrowed(scheduler: Scheduler, sides: list[tuple[RunRequest, Run]]) -> Workload | None:
    """The workload with only the changed tests, if alone they do what they did among the others."""
    (request, old), (_, new) = sides
    changed = tuple(changed_tests(old, new))
    if old.skip or new.skip or not changed or len(changed) == len({*old.tests, *new.tests}):
        return None
    workload = replace(request.workload, only_tests=changed)
    alone = scheduler.run_all([replace(each, workload=workload) for each, _ in sides])
    for whole, part in zip((old, new), alone, strict=True):
        if not part.tests or {*changed_tests(whole, part)} & {*changed}:
            _log.debug("the changed tests behave differently alone, so all tests are run")
            return None
    _log.debug("running only %s", changed)
    return workload

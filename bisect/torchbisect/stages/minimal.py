"""The stage that shrinks the workload of each change."""

from __future__ import annotations

import logging

from torchbisect.diagnose.cause.experiments import OutOfTime
from torchbisect.diagnose.shrink.notes import NotShrunk, Shortfall
from torchbisect.diagnose.shrink.shrinking import shrink
from torchbisect.diagnose.shrink.starts import Parting
from torchbisect.diagnose.shrink.trials import Trials
from torchbisect.model.result import Explanation
from torchbisect.search.criterion import FoundChange
from torchbisect.session.events import Shrinking, Shrunk
from torchbisect.session.session import Session
from torchbisect.stages.causes import sides_of
from torchbisect.system.logs import suppressed
from torchbisect.tasks.release_task import ReleaseTask
from torchbisect.workload import Workload
from torchbisect.workload.text import to_text

_log = logging.getLogger(__name__)

_LEAST_SECONDS, _MOST_SECONDS, _RUNS = 240, 1200, 150


def find_minimal(session: Session, task: ReleaseTask) -> None:
    """The smallest script so far goes into the task, where Ctrl-C leaves it."""
    if not task.options.shrink:
        return
    for change in task.search.findings().changes:
        try:
            with session.progress.during(Shrinking(change.before, change.after)):
                _shrink(session, task, change)
        except NotShrunk as problem:
            task.shortfalls[change.after] = problem.shortfall
        except OutOfTime:
            task.shortfalls[change.after] = Shortfall.OUT_OF_TIME
        except Exception:  # the verdict stands whatever happens here
            _log.debug("shrinking failed", exc_info=True)
            task.shortfalls[change.after] = Shortfall.FAILED


def _shrink(session: Session, task: ReleaseTask, change: FoundChange) -> None:
    if task.options.metric:
        raise NotShrunk(Shortfall.COST)
    if change.basis.flaky:
        raise NotShrunk(Shortfall.FLAKY)
    old, new = sides_of(session, task, change)
    explanation = task.journal.explanations.get(change.after, Explanation())
    seconds = min(max(_LEAST_SECONDS, _RUNS * new.seconds), _MOST_SECONDS)
    trials, lines = Trials(old, new, explanation, seconds), 0
    for source in shrink(trials, _site(task.workload, explanation)):
        task.minimal[change.after] = source
        if source.count("\n") != lines:
            lines = source.count("\n")
            session.progress.tell(Shrunk(change.after, lines, trials.count))
    session.progress.tell(Shrunk(change.after, lines, trials.count, done=True))


def _site(workload: Workload, explanation: Explanation) -> Parting | None:
    file, line = explanation.file, explanation.line
    if line and not file and not workload.command:
        return Parting(file, workload.source, line, explanation.operation)
    if line and workload.folder:
        with suppressed(OSError):
            source = to_text((workload.folder / file).read_bytes())[1]
            return Parting(file, source, line, explanation.operation)
    return None

"""Shrinking the workload of a change, within a budget of runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchbisect.compare.comparator import Comparator
from torchbisect.diagnose.case import Case
from torchbisect.diagnose.shrink.notes import NotShrunk, Shortfall
from torchbisect.diagnose.shrink.shrinking import shrink
from torchbisect.diagnose.shrink.starts import Parting
from torchbisect.diagnose.shrink.trials import Trials, is_visible, run_alone
from torchbisect.model.result import Explanation
from torchbisect.search.criterion import FoundChange
from torchbisect.system.logs import suppressed
from torchbisect.system.units import plural
from torchbisect.workload import Workload
from torchbisect.workload.text import to_text

_RUNS = 400


def smaller_scripts(case: Case, explanation: Explanation) -> Iterator[str]:
    """Yield ever smaller scripts that show the change. Raises `NotShrunk` or `OutOfBudget`."""
    if case.options.metric:
        raise NotShrunk(Shortfall.COST)
    if case.change.basis.flaky:
        raise NotShrunk(Shortfall.FLAKY)
    trials, lines = Trials(case.old, case.new, explanation, case.new.affordable(_RUNS)), 0

    def tell(state: str) -> None:
        reached = f"{plural(lines, 'line')} after {plural(trials.count, 'run')}"
        case.lab.queue.progress.tell(f"{case.change.after}: {state} {reached}")

    for source in shrink(trials, _site(case.lab.workload, explanation)):
        yield source
        if case.options.shrink is False:  # --fix needs just one script that shows the change
            return
        if source.count("\n") != lines:
            lines = source.count("\n")
            tell("the repro is down to")
    tell("shrunk to")


def as_shown_by(case: Case, source: str) -> FoundChange | None:
    """Run a smaller script on both sides, and return the change as it shows there."""
    workload = case.lab.workload
    script = replace(workload, source=source, path=None)
    if workload.command:
        script = Workload(name="repro.py", source=source, device=workload.device)
    old, new = (run_alone(side, script) for side in (case.old, case.new))
    found = next(filter(is_visible, Comparator().differences(old, new)), None)
    sides = replace(case.change.sides, old=old, new=new)
    return replace(case.change, sides=sides, difference=found) if found else None


def _site(workload: Workload, explanation: Explanation) -> Parting | None:
    file, line = explanation.file, explanation.line
    if line and not file and not workload.command:
        return Parting(file, workload.source, line, explanation.operation)
    if line and workload.folder:
        with suppressed(OSError):
            source = to_text((workload.folder / file).read_bytes())[1]
            return Parting(file, source, line, explanation.operation)
    return None

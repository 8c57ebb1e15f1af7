"""The steps that follow a confirmed change, in order. None of them can alter the verdict."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import replace

from torchbisect.cli.commands.resources import Resources
from torchbisect.diagnose.advice import find_advice
from torchbisect.diagnose.case import Case, Diagnosis
from torchbisect.diagnose.cause.experiments import OutOfBudget
from torchbisect.diagnose.cause.investigation import explain
from torchbisect.diagnose.commit.notes import HistoryNote, Lack, NoHistory
from torchbisect.diagnose.curves import find_curves
from torchbisect.diagnose.find_commits import find_commits
from torchbisect.diagnose.minimal import smaller_scripts
from torchbisect.diagnose.shrink.notes import NotShrunk, Shortfall
from torchbisect.model.result import Explanation
from torchbisect.report.behaviour import run_text
from torchbisect.report.causes import explanation
from torchbisect.search.behaviours import ByBehaviour
from torchbisect.search.plan import Plan

_log = logging.getLogger(__name__)


def diagnose(resources: Resources, plan: Plan) -> Iterator[tuple[tuple[str, str], Diagnosis]]:
    """Yield each change's diagnosis again whenever it grows, so that Ctrl-C loses little."""
    if plan.options.ask:  # these steps make runs that the person would have to judge
        return
    # An experiment counts like a confirming run, so it does not share the machine either.
    with resources.queue.turn(alone=True):
        for device in plan.devices:
            for change in device.search.findings().changes:
                for diagnosis in _steps(resources, Case(device, change)):
                    yield (device.lab.device, change.after), diagnosis


def _steps(resources: Resources, case: Case) -> Iterator[Diagnosis]:
    during, change = resources.progress.during, f"{case.change.before} → {case.change.after}"
    with during(f"{change}: looking for the cause"):
        cause = _cause(case)
    found = Diagnosis(explanation=cause or Explanation())
    yield found

    found = replace(found, curves=find_curves(case))
    yield found

    try:
        with during(f"{change}: looking for the commit"):
            commits = find_commits(case, found.explanation, resources.cache.histories)
        found = replace(found, commits=commits)
    except NoHistory as problem:
        found = replace(found, why_no_commit=problem.note)
    except Exception as error:
        _log.debug("the search for the commit failed", exc_info=True)
        found = replace(found, why_no_commit=HistoryNote(Lack.READABLE_CLONE, detail=str(error)))
    yield found

    with during(f"{change}: looking for a way round it"):
        found = replace(found, advice=find_advice(case, cause, run_text))
    yield found

    if case.options.shrink:
        with during(f"{change}: shrinking the repro; Ctrl-C keeps the best so far"):
            yield from _shrunk(case, found)


def _cause(case: Case) -> Explanation | None:
    change = case.change
    by_behaviour = isinstance(case.device.search.findings().criterion, ByBehaviour)
    if not case.options.explain or not by_behaviour:
        return None
    cause = explain(change.kind, case.old, case.new, flaky=bool(change.basis.flaky))
    return explanation(cause, case.old, case.new)


def _shrunk(case: Case, found: Diagnosis) -> Iterator[Diagnosis]:
    try:
        for source in smaller_scripts(case, found.explanation):
            found = replace(found, minimal=source)
            yield found
    except NotShrunk as problem:
        yield replace(found, why_not_smaller=problem.shortfall)
    except OutOfBudget:
        yield replace(found, why_not_smaller=Shortfall.OUT_OF_BUDGET)
    except Exception:
        _log.debug("shrinking failed", exc_info=True)
        yield replace(found, why_not_smaller=Shortfall.FAILED)

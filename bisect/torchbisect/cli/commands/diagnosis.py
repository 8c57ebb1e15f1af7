"""The steps that follow a confirmed change, in order. None of them can alter the verdict."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from torchbisect.cli.commands.resources import Resources
from torchbisect.compare.comparator import Comparator
from torchbisect.diagnose.advice import find_advice
from torchbisect.diagnose.case import Case, Diagnosis
from torchbisect.diagnose.cause.cause import Cause
from torchbisect.diagnose.cause.investigation import explain
from torchbisect.diagnose.commit.commits import find_commits
from torchbisect.diagnose.commit.git import Lack, NoHistory
from torchbisect.diagnose.curves import find_curves
from torchbisect.diagnose.fix import handover
from torchbisect.diagnose.fix.handover import Handover, Lacking
from torchbisect.diagnose.life import find_life
from torchbisect.diagnose.shrink.shrinking import shrink
from torchbisect.diagnose.shrink.symptoms import (
    NotShrunk,
    Shortfall,
    SymptomCheck,
    visible_difference,
)
from torchbisect.report.behaviour import run_text, side_texts
from torchbisect.report.causes import explanation
from torchbisect.search.plan import Plan
from torchbisect.system.units import plural
from torchbisect.workload import Workload

_log = logging.getLogger(__name__)


def diagnose(
    resources: Resources, plan: Plan, answered: Callable[[], None] = lambda: None
) -> Iterator[tuple[tuple[str, str], Diagnosis]]:
    """Yield each change's diagnosis again whenever it grows, so that Ctrl-C loses little.

    `answered` is called once all that goes into the headline has been yielded.
    """
    if plan.options.ask:  # these steps make runs that the person would have to judge
        answered()
        return
    cases = {
        (device.lab.device, change.after): Case(device, change)
        for device in plan.devices
        for change in device.search.findings().changes
    }
    lives = {}
    # An experiment counts like a confirming run, so it does not share the machine either.
    with resources.queue.turn(alone=True):
        for key, case in cases.items():
            with resources.progress.during(f"{case.change.after}: trying other releases"):
                lives[key] = Diagnosis(advice=find_life(case, run_text))
            yield key, lives[key]
        answered()
        for key, case in cases.items():
            for diagnosis in _steps(resources, case, lives[key]):
                yield key, diagnosis


def _steps(resources: Resources, case: Case, found: Diagnosis) -> Iterator[Diagnosis]:
    during, change = resources.progress.during, f"{case.change.before} → {case.change.after}"
    cause, flaky = Cause(), bool(case.change.basis.flaky)
    if case.options.explain:
        with during(f"{change}: looking for the cause"):
            cause = explain(case.change.kind, case.old, case.new, flaky=flaky)
        found = replace(found, explanation=explanation(cause, case.old, case.new))
    yield found

    found = replace(found, curves=find_curves(case))
    yield found

    try:
        with during(f"{change}: looking for the commit"):
            commits = find_commits(case, found.explanation, resources.cache.histories)
        found = replace(found, commits=commits)
    except NoHistory as problem:
        found = replace(found, why_no_commit=replace(problem))  # a copy keeps no frames alive
    except Exception as error:
        _log.debug("the search for the commit failed", exc_info=True)
        found = replace(found, why_no_commit=NoHistory(Lack.READABLE_CLONE, detail=str(error)))
    yield found

    with during(f"{change}: looking for a way round it"):
        found = replace(found, advice=find_advice(case, found.explanation, found.advice))
    yield found

    if case.options.fix:
        newer_first = case.options.package in resources.downgraded
        wanted = handover.wanted_release(case, newer_first=newer_first)
        found = replace(found, advice=replace(found.advice, wanted=wanted))
        with during(f"{change}: trying a patch and a shim"):
            files = _guarded(Handover(), partial(handover.patch_and_shim, case, cause, wanted))
        found = resources.fixes.add(case, found, files)
        yield found

    if case.options.shrink or (case.options.fix and not case.options.metric):
        with during(f"{change}: shrinking the repro; Ctrl-C keeps the best so far"):
            for found in _shrunk(case, cause, found):  # noqa: B020 (each is the last one, grown)
                yield found
            if found.minimal:
                found = replace(found, minimal_outcomes=_outcomes(case, found.minimal))
                yield found

    if case.options.fix:
        with during(f"{change}: trying a regression test"):
            files = _guarded(files, partial(handover.with_test, files, case, found.minimal, wanted))
        yield resources.fixes.add(case, found, files)


def _guarded(so_far: Handover, step: Callable[[], Handover]) -> Handover:
    try:
        return step()
    except Exception:
        _log.debug("making the fix failed", exc_info=True)
        return replace(so_far, lacks=[*so_far.lacks, Lacking.FAILED])


def _shrunk(case: Case, cause: Cause, found: Diagnosis) -> Iterator[Diagnosis]:
    if case.options.metric or case.change.basis.flaky:
        why = Shortfall.COST if case.options.metric else Shortfall.FLAKY
        yield replace(found, why_not_smaller=why)
        return
    check, lines = SymptomCheck(case.old, case.new, cause.proof), 0

    def tell(state: str) -> None:
        reached = f"{plural(lines, 'line')} after {plural(check.count, 'run')}"
        case.lab.queue.progress.tell(f"{case.change.after}: {state} {reached}")

    try:
        for source in shrink(check, cause):
            found = replace(found, minimal=source)
            yield found
            if case.options.shrink is False:  # --fix needs just one script that shows the change
                return
            if source.count("\n") != lines:
                lines = source.count("\n")
                tell("the repro is down to")
        tell("shrunk to")
    except NotShrunk as problem:
        yield replace(found, why_not_smaller=problem.shortfall)
    except Exception:
        _log.debug("shrinking failed", exc_info=True)
        yield replace(found, why_not_smaller=Shortfall.FAILED)


def _outcomes(case: Case, source: str) -> list[str]:
    """Run a smaller script on both sides, and say what each did."""
    workload = case.lab.workload
    script = replace(workload, source=source, path=None)
    if workload.command:
        script = Workload(name="repro.py", source=source, device=workload.device)
    old, new = (side.run_alone(script) for side in (case.old, case.new))
    found = visible_difference(Comparator(), old, new)
    sides = replace(case.change.sides, old=old, new=new)
    return side_texts(replace(case.change, sides=sides, difference=found)) if found else []

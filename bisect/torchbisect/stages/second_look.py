"""Searching once more before the answer is "no change", where the runs hint at something missed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from torchbisect.model.records import Metric, Run
from torchbisect.report.remarks import remark_text
from torchbisect.search.remarks import Fact
from torchbisect.session.session import Session
from torchbisect.stages.plan import Plan, make_plan
from torchbisect.workload import Workload
from torchbisect.workload.repairs import TookCode, TookInvocation
from torchbisect.workload.unreached import past_failure

_MOST_ERRORS = _MOST_INVOCATIONS = 3
_MEASURES_ITSELF: dict[Metric, str] = {
    "time": r"\b(time\.time|timeit|perf_counter\w*|Timer|datetime\.now)\b",
    "memory": r"\b(psutil|tracemalloc|getrusage|memory_profiler)\b",
}
_NOTICEABLE: dict[Metric, float] = {"time": 0.1, "memory": 50e6}


def second_look(session: Session, plan: Plan) -> Plan:
    """Another finished plan if that has a change, and else `plan` itself."""
    options = plan.options
    if plan.tasks[1:] or options.predicate or options.metric or options.ask:
        return plan
    for later in _other_plans(session, plan):
        session.scheduler.complete(later.tasks)
        changed = bool(later.tasks[0].search.findings().changes)
        (plan if changed else later).tasks[0].journal.discard()
        if changed:
            return later
    return plan


def _other_plans(session: Session, plan: Plan) -> Iterator[Plan]:
    """Each is searched before the next is made."""
    workload = plan.tasks[0].workload
    for metric, measuring in _MEASURES_ITSELF.items():
        if re.search(measuring, workload.source) and _costs_differ(plan, metric):
            options = replace(session.options, metric=metric)
            measured = session.with_options(options, session.dependencies)
            later = make_plan(measured, plan.reference, workload)
            later.notes.append(remark_text(Fact.ONLY_COST_DIFFERS))
            yield later
    for way in workload.other_invocations[:_MOST_INVOCATIONS] if _agreeing_ends(plan) else ():
        repairs = (*workload.repairs, TookInvocation(way.words))
        invoked = replace(workload, source=way.applied(workload.source), repairs=repairs)
        yield make_plan(session, plan.reference, invoked)
    for _ in range(_MOST_ERRORS):
        if not (rest := _past_shared_error(plan)):
            return
        plan = make_plan(session, plan.reference, rest)
        yield plan


def _agreeing_ends(plan: Plan) -> list[list[Run]]:
    """The runs of each end. Empty unless the answer would be "no change"."""
    task = plan.tasks[0]
    found = task.search.findings()
    if found.changes or found.doubts or not found.tested:
        return []
    return [task.evidence.of(end) for end in (found.tested[0], found.tested[-1])]


def _costs_differ(plan: Plan, metric: Metric) -> bool:
    def rough_cost(run: Run) -> float:
        return run.seconds - run.import_seconds if metric == "time" else run.peak_memory or 0

    best = [min(map(rough_cost, runs)) for runs in _agreeing_ends(plan)]
    return bool(best) and max(best) > max(1.3 * min(best), min(best) + _NOTICEABLE[metric])


def _past_shared_error(plan: Plan) -> Workload | None:
    """Only for code from a text: in someone's own script, an error may guard what follows it."""
    workload, ends = plan.tasks[0].workload, _agreeing_ends(plan)
    if not ends or not any(isinstance(repair, TookCode) for repair in workload.repairs):
        return None
    error = ends[-1][0].error
    outermost = re.search(r"line (\d+), in <module>", error.traceback) if error else None
    return past_failure(workload, int(outermost[1])) if outermost else None

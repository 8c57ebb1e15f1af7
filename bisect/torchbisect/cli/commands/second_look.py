"""Searching once more before the answer is "no change", where the runs hint at something missed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from torchbisect.cli.commands.planning import make_plan
from torchbisect.cli.commands.resources import Resources
from torchbisect.model.records import Metric, Run
from torchbisect.model.skips import Reason
from torchbisect.options import Options
from torchbisect.report.remarks import remark_text
from torchbisect.search.doubts import Incomplete
from torchbisect.search.plan import Plan
from torchbisect.search.remarks import Fact
from torchbisect.workload import Workload
from torchbisect.workload.completing import from_package
from torchbisect.workload.repairs import Repair, Repaired
from torchbisect.workload.unreached import past_failure

_MOST_ERRORS = _MOST_INVOCATIONS = 3
_MEASURES_ITSELF: dict[Metric, str] = {
    "time": r"\b(timeit|perf_counter\w*|Timer)\b",
    "memory": r"\b(psutil|tracemalloc|getrusage|memory_profiler)\b",
}
_TIME_OF_DAY, _SUBTRACTION = r"\b(time\.time|datetime\.now)\b", r"[\w)\]] *-=? *[A-Za-z_(]"
_NOTICEABLE: dict[Metric, float] = {"time": 0.1, "memory": 50e6}


def other_plans(resources: Resources, plan: Plan) -> Iterator[Plan]:
    """The caller searches each before it asks for the next. There are none after a change."""
    reference, options, workload = plan.reference, plan.options, plan.workload
    if plan.devices[1:] or options.predicate or options.metric or options.ask:
        return

    def variant(workload: Workload, options: Options) -> Plan:
        later = make_plan(resources, reference, workload, options, plan.dependencies)
        return replace(later, notes=list(plan.notes))

    for metric in _MEASURES_ITSELF:
        if measures_itself(workload.source, metric) and _costs_differ(plan, metric):
            later = variant(workload, replace(options, metric=metric))
            later.notes.append(remark_text(Fact.ONLY_COST_DIFFERS))
            yield later
    for way in workload.other_invocations[:_MOST_INVOCATIONS] if _agreeing_ends(plan) else ():
        repairs = (*workload.repairs, Repair(Repaired.TOOK_INVOCATION, way.words))
        invoked = replace(workload, source=way.add_to(workload.source), repairs=repairs)
        yield variant(invoked, options)
    is_incomplete = any(isinstance(d, Incomplete) for d in plan.devices[0].search.findings().doubts)
    if (
        is_incomplete
        and _is_from_text(workload)
        and (whole := from_package(workload, options.package))
    ):
        yield variant(whole, options)
    for _ in range(_MOST_ERRORS):
        if not (rest := _past_shared_error(plan)):
            return
        plan = variant(rest, options)
        yield plan


def measures_itself(source: str, metric: Metric) -> bool:
    """A time of day that is never subtracted from another is only a timestamp."""
    if metric == "time" and re.search(_TIME_OF_DAY, source) and re.search(_SUBTRACTION, source):
        return True
    return bool(re.search(_MEASURES_ITSELF[metric], source))


def _agreeing_ends(plan: Plan) -> list[list[Run]]:
    """The runs of each end. Empty unless the answer would be "no change"."""
    search = plan.devices[0].search
    found = search.findings()
    if found.changes or found.doubts or not found.tested:
        return []
    return [search.evidence.of(end) for end in (found.tested[0], found.tested[-1])]


def _costs_differ(plan: Plan, metric: Metric) -> bool:
    def rough_cost(run: Run) -> float:
        return run.seconds - run.import_seconds if metric == "time" else run.peak_memory or 0

    best = [min(map(rough_cost, runs)) for runs in _agreeing_ends(plan)]
    return bool(best) and max(best) > max(1.3 * min(best), min(best) + _NOTICEABLE[metric])


def _is_from_text(workload: Workload) -> bool:
    return any(repair.kind is Repaired.TOOK_CODE for repair in workload.repairs)


def _past_shared_error(plan: Plan) -> Workload | None:
    """Only for code from a text: in someone's own script, an error may guard what follows it."""
    workload, ends = plan.workload, _agreeing_ends(plan)
    if not _is_from_text(workload):
        return None
    skips = plan.devices[0].search.findings().skipped.values()
    if missing := next((s.subject for s in skips if s.reason is Reason.MISSING_IMPORT), ""):
        lines = enumerate(workload.source.split("\n"), 1)
        imports = (n for n, line in lines if re.match(rf"(import|from) {missing}\b", line))
        return past_failure(workload, line) if (line := next(imports, 0)) else None
    if not ends:
        return None
    error = ends[-1][0].error
    outermost = re.search(r"line (\d+), in <module>", error.traceback) if error else None
    return past_failure(workload, int(outermost[1])) if outermost else None

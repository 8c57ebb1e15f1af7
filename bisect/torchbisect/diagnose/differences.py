"""The runs of `torchbisect diff`.

The first pair records only digests. If any differ, a second pair keeps the values at those sites,
and shows which of the differences are steady. The sides take turns, so a clock can't look steady.
A hot line is traced in only some of its repeats. If that may hide an origin, all this is done again
with every repeat of the tests in question.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchbisect.compare.errors import changed_tests
from torchbisect.compare.origins import Origins, differing_sites
from torchbisect.compare.traces import Trace
from torchbisect.model.records import Run
from torchbisect.model.study_messages import EVERY_REPEAT, StudyOrders
from torchbisect.options import Options
from torchbisect.run.queue import RunQueue
from torchbisect.run.request import RunRequest
from torchbisect.workload import Workload

_EFFORT_IN_TESTS, _EFFORT_IN_SCRIPTS = 100, 5000
_TIMEOUT = 3600.0


@dataclass(frozen=True)
class Traced:
    old: Trace
    new: Trace
    origins: Origins | None
    """This is None if every operation did the same on both sides."""
    disturbed: set[str]
    """These tests end otherwise when traced. An empty name stands for the whole workload."""
    shared_draws: bool


def orders_for(workload: Workload, options: Options) -> StudyOrders:
    effort = _EFFORT_IN_TESTS if workload.runs_tests else _EFFORT_IN_SCRIPTS
    return StudyOrders(effort=EVERY_REPEAT if options.all else effort, backend="off")


def trace_sides(queue: RunQueue, old: RunRequest, new: RunRequest, options: Options) -> Traced:
    orders = orders_for(old.workload, options)
    old, new = (replace(side, timeout=options.timeout or _TIMEOUT) for side in (old, new))

    traced = _compare(queue, old, new, orders, options)
    found = traced.origins.found if traced.origins and traced.new.thinned else []
    if tests := sorted({origin.test for origin in found if origin.may_begin_earlier}):
        return _compare(queue, old, new, replace(orders, thorough=tuple(tests)), options)
    return traced


def _compare(
    queue: RunQueue, old: RunRequest, new: RunRequest, orders: StudyOrders, options: Options
) -> Traced:
    def trace(request: RunRequest, orders: StudyOrders, purpose: str) -> Trace:
        activity = f"{request.candidate.title}: {purpose}"
        run = queue.run(replace(request, study=orders), activity)
        queue.progress.tell(activity)
        return Trace(run)

    olds = [trace(old, orders, "tracing")]
    draws = olds[0].run.traces.get("draws")
    old, new = replace(old, draws=draws), replace(new, draws=draws)
    news = [trace(new, orders, "tracing")]
    disturbed = _disturbed(queue, old, olds[0].run) | _disturbed(queue, new, news[0].run)
    keep = differing_sites(olds[0], news[0])
    if not keep or "" in disturbed:
        return Traced(olds[0], news[0], None, disturbed, bool(draws))
    if _minor(olds[0].run) != _minor(news[0].run):
        # Two Pythons may order a set differently, which another hash seed shows to be noise.
        old, new = (replace(side, seed=1, seeding="fixed") for side in (old, new))
    for left in reversed(range(max((options.repeat or 2) - 1, 1))):
        again = orders if left else replace(orders, keep=keep)
        olds.append(trace(old, again, "tracing again"))
        news.append(trace(new, again, "tracing again"))
    origins = Origins(olds, news, options.rtol, left_out=disturbed)
    return Traced(olds[-1], news[-1], origins, disturbed, bool(draws))


def _disturbed(queue: RunQueue, request: RunRequest, traced: Run) -> set[str]:
    """Run the side plainly if anything failed, since code can notice that it is traced."""
    if traced.status in ("ok", "skipped"):
        return set()
    plain = queue.run(request, f"{request.candidate.title}: running untraced")
    if tests := set(changed_tests(plain, traced)):
        return {test for test in tests if test in traced.tests and traced.tests[test].error} or {""}
    return {""} if plain.status != traced.status else set()


def _minor(run: Run) -> str:
    return run.setting.python.rpartition(".")[0]

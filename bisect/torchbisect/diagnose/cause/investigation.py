"""From a change to its cause. The trace proposes, and an experiment decides."""

from __future__ import annotations

import logging
from dataclasses import replace

from torchbisect.diagnose.cause import locations
from torchbisect.diagnose.cause.cause import Cause, Location, Problem
from torchbisect.diagnose.cause.locations import Traces
from torchbisect.diagnose.cause.profiles import explain_cost
from torchbisect.diagnose.cause.proof import StudiedSide, prove
from torchbisect.diagnose.cause.side import Side
from torchbisect.model.records import Run
from torchbisect.model.stacks import frames
from torchbisect.model.study_messages import OperationKey, StudyOrders, StudyRecord

_log = logging.getLogger(__name__)


def explain(kind: str, old: Side, new: Side, *, flaky: bool = False) -> Cause:
    try:
        if old.sides.metric:
            return explain_cost(old, new)
        return Investigation(kind, old, new).run(flaky=flaky)
    except Exception:  # the verdict stands whatever happens here
        _log.debug("the explanation failed", exc_info=True)
        return Cause(problem=Problem.FAILED)


class Investigation:
    def __init__(self, kind: str, old: Side, new: Side) -> None:
        self._kind, self._sides = kind, (old, new)
        self._worse = 0 if _severity(old.typical) > _severity(new.typical) else 1
        numbers = kind not in ("shape", "dtype", "strides", "warnings")
        self._orders = StudyOrders(backend="off", trace=True, numbers=numbers)
        self._surveys: dict[int, StudyRecord] = {}
        self._backends: dict[str, Run] = {}

    def run(self, *, flaky: bool) -> Cause:
        located = (
            locations.of_missing_name(*self._sides)
            or locations.of_failed_kernel(self._sides[self._worse])
            or self._trace()
        )
        detailed = self._trace_calls(located)
        cause = Cause(problem=Problem.FLAKY)
        if not flaky:
            cause = prove(*(self._studied(n, detailed) for n in (self._worse, 1 - self._worse)))
        proof, worse = cause.proof, self._sides[self._worse]
        if isinstance(located, Location):
            location = located
        elif detailed and detailed.origins:
            location = detailed.location(proof, located)
            if proof and (makers := detailed.unseen_makers(proof)):
                traces = self._focused(makers)
                location = (traces and traces.maker(proof, location)) or location
        else:
            location = locations.from_stack(worse, Problem.TRACES_AGREE)
        shown_by = [name for name, run in self._backends.items() if worse.shows(run)]
        return replace(
            cause,
            location=location,
            # A name can be exported in ways that no swap of what ran would reach.
            native=cause.native and not location.missing,
            worse=self._worse,
            backends=self._backends,
            backend=next((name for name in shown_by if name != "off"), ""),
        )

    def studied_sides(self) -> tuple[StudiedSide, StudiedSide]:
        """Trace both sides without going on to a proof."""
        detailed = self._trace_calls(self._trace())
        return self._studied(0, detailed), self._studied(1, detailed)

    def _trace(self) -> Traces | Location:
        """Trace both sides' operations. If that fails, return what is known of the location."""
        worse = self._sides[self._worse]
        if worse.typical.stack:
            if worse.request.workload.compiles:
                off = worse.study(StudyOrders(backend="off"))
                if not worse.shows(off):
                    return self._compiled(self._worse, off, [])
            return locations.of_crash(worse)
        for index in (self._worse, 1 - self._worse):
            side = self._sides[index]
            run = side.study(replace(self._orders, survey=True))
            if not run.study:
                return locations.from_stack(worse, Problem.TRACE_FAILED)
            if run.study.compiled and not side.shows(run):
                return self._compiled(index, run, run.study.compiled)
            if not side.shows(run):
                return locations.from_stack(worse, Problem.TRACE_BEHAVED_DIFFERENTLY)
            self._surveys[index] = run.study
            if run.study.compiled and index == self._worse:
                self._backends["off"] = run
        return Traces(self._surveys[0], self._surveys[1], self._kind)

    def _trace_calls(self, traces: Traces | Location) -> Traces | None:
        """Trace again, with the Python calls beneath the operations that matter."""
        if isinstance(traces, Location):
            return None
        focus = traces.operations_to_focus_on()
        if not focus or (traces.origins and not any(r.functions for r in traces.records)):
            return traces
        detailed = self._focused(focus)
        return detailed if detailed and detailed.origins else traces

    def _focused(self, focus: tuple[OperationKey, ...]) -> Traces | None:
        runs = [side.study(replace(self._orders, focus=focus)) for side in self._sides]
        old, new = (run.study for run in runs)
        if not old or not new or not all(map(Side.shows, self._sides, runs)):
            return None
        return Traces(old, new, self._kind)

    def _compiled(self, index: int, uncompiled: Run, asked: list[str]) -> Location:
        """Try the backends on a side that loses its behaviour with compilation off."""
        self._worse, side = index, self._sides[index]
        self._surveys.clear()
        self._backends = {"off": uncompiled}
        for backend in ("eager", "aot_eager", "inductor"):
            known = set(asked) == {backend}  # it is the workload's own, and Inductor is slow
            run = side.typical if known else side.study(StudyOrders(backend=backend))
            self._backends[backend] = run
            if side.shows(run):
                break
        return replace(locations.from_stack(side), operation="torch.compile", calls=[])

    def _studied(self, index: int, traces: Traces | None) -> StudiedSide:
        side, survey = self._sides[index], self._surveys.get(index)
        if not survey and not side.typical.stack:
            run = side.study(StudyOrders(survey=True))
            survey = run.study or StudyRecord()
            survey.partial |= not run.study or not side.shows(run)
        leads = traces.leads(index) if traces else []
        leads += [(f.file, f.line) for f in reversed(frames(side.typical)) if f.installed]
        return StudiedSide(side, survey or StudyRecord(), leads)


def _severity(run: Run) -> int:
    return {"ok": 0, "raised": 1}.get(run.status, 2)

"""Where in the workload the two sides part, going by their traces or by a stack."""

from __future__ import annotations

import linecache
import re
from dataclasses import replace
from pathlib import Path

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause import divergence
from torchbisect.diagnose.cause.cause import Location, Problem, Proof
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.trace import ALARMS, CallPair, align, call_tree
from torchbisect.envs.torch import LATE_ERROR
from torchbisect.model.records import Run
from torchbisect.model.stacks import frames
from torchbisect.model.study_messages import (
    OperationKey,
    PackageLine,
    Site,
    StudyOrders,
    StudyRecord,
)
from torchbisect.workload.workload import Workload

_MOST_FOCUSED = 20
_MISSING = (
    r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'",
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'",
    r"No module named '(?P<module>[\w.]+)\.(?P<name>\w+)'",
)


class Traces:
    """This holds the old and the new side's traces, aligned with each other."""

    def __init__(self, old: StudyRecord, new: StudyRecord, kind: str) -> None:
        self.records = old, new
        self._root = align(call_tree(old), call_tree(new))
        first = divergence.find(self._root, kind)
        self.origins = [first, *divergence.other_origins(self._root)] if first else []
        """The likeliest comes first. There are others, since an object can hide the true one."""

    def operations_to_focus_on(self) -> tuple[OperationKey, ...]:
        """Return the operations that differ, and late repeats that only one side recorded."""
        old, new = ({n.key for n in r.nodes if n.key and n.late} for r in self.records)
        keys = sorted(old ^ new, key=lambda key: key[::-1])[:_MOST_FOCUSED]
        steps = (origin.pair.step.after.key for origin in self.origins)
        return (*filter(None, steps), *keys)

    def leads(self, side: int) -> list[PackageLine]:
        """Return the functions around the divergence, from the inside out."""
        path = self.origins[0].pair.path() if self.origins else []
        calls = [pair.calls[side] for pair in reversed(path)]
        for pair in reversed(path):
            calls += [inner.calls[side] for inner in pair.walk() if inner.results]
            calls += pair.calls[side].by_depth()
            if pair.after.key:
                break
        for origin in self.origins[1:]:
            calls += origin.pair.calls[side].by_depth()
        return list(dict.fromkeys(call.place for call in calls if call.place))

    def location(self, proof: Proof | None, first: Traces) -> Location:
        """Describe the divergence, or the one among several that the proof bears out.

        Warnings come from `first`, the traces without calls, because following calls can keep a
        package from warning.
        """
        origin = next((o for o in self.origins if proof and _holds(o.pair.step, proof)), None)
        origin = origin or self.origins[0]
        shown, step = origin.pair, origin.pair.step
        while proof and shown is not step and shown.parent and not _holds(shown, proof):
            shown = shown.parent
        # The workload's own words say more than a bare `norm` or `wrapped`.
        bare = shown.parent is step and shown.after.place and "." not in shown.after.node.name
        key, path = step.after.key, [pair.after.node for pair in shown.path()]
        site = self.records[1].sites[key[0] if key else ""]
        old, new = (next((n.warned for n in r.nodes if n.key == key), "") for r in first.records)
        problem = Problem.OTHER_DRAWS if origin.unsure else None
        return replace(
            of_site(site),
            module=next((node.module for node in reversed(path) if node.module), ""),
            operation=site.name if bare and site.name != "call" else path[-1].name,
            calls=[node.name for node in path if not node.key],
            mismatch=origin.of(shown),
            warnings=(old, new),
            only_shows=divergence.only_prints(shown) and origin.mismatch.aspect not in ALARMS,
            problem=problem if origin.inputs_agree else Problem.INPUTS_DIFFER,
        )

    def unseen_makers(self, proof: Proof) -> tuple[OperationKey, ...]:
        """Return the steps to look into, if the proved code ran in none of those that differ."""
        if any(_holds(one.pair.step, proof) for one in self.origins):
            return ()
        makers = divergence.makers_of_objects(self._root, self.origins[0].pair.step)
        return tuple(pair.after.key for pair in makers if pair.after.key)

    def maker(self, proof: Proof, reader: Location) -> Location | None:
        """Return the last step in which the proved code ran, whose effect `reader` shows."""
        steps = [pair for pair in self._root.walk() if pair.after.key and _holds(pair, proof)]
        if not steps or not (key := steps[-1].after.key):
            return None
        site = self.records[1].sites[key[0]]
        return replace(of_site(site), shows_on=reader.line)


def of_site(site: Site) -> Location:
    return Location(file=site.file, line=site.line, code=site.code, operation=site.name)


def from_stack(side: Side, problem: Problem | None = None) -> Location:
    """Return the place where the side's typical run ended."""
    return replace(_end_of(side.typical, side.request.workload), problem=problem)


def of_failed_kernel(side: Side) -> Location | None:
    """Find the launch of a failed GPU kernel, by a run in which every launch waits."""
    if not _kernel_failed(side.typical):
        return None
    variables = (*side.request.variables, ("CUDA_LAUNCH_BLOCKING", "1"))
    run = side.run(replace(side.request, variables=variables))
    # A library that meets the failure words it in its own way, so the message may be another.
    if not _kernel_failed(run):
        return Location(problem=Problem.KERNEL_NOT_FOUND)
    launch, surfaced = _end_of(run, side.request.workload), from_stack(side)
    if (launch.file, launch.line) == (surfaced.file, surfaced.line):
        return launch
    return replace(launch, surfaced=surfaced)


def of_crash(side: Side) -> Location:
    """A crash or a hang takes the trace with it. One more run says which operation it was in."""
    location = from_stack(side)
    unnamed = replace(location, operation="", calls=[], problem=Problem.CRASH_MAY_BE_LATE)
    if side.typical.signal == "SIGABRT":
        return unnamed  # this is how the allocator reports damage that was done earlier
    if not location.line or (location.calls and side.typical.status == "timeout"):
        return location
    run = side.study(StudyOrders(backend="off", trail=True))
    line, _, name = run.stack.partition("\n")[0].strip().partition(" ")
    if not side.shows(run) or not line.isdigit() or abs(int(line) - location.line) > 5:
        return unnamed
    return replace(location, operation=location.operation or name)


def of_missing_name(old: Side, new: Side) -> Location | None:
    """If just one side's module lacks a name, its error says all that a trace could."""
    before, after = _missing_name(old.typical), _missing_name(new.typical)
    if bool(before) == bool(after):
        return None
    location = from_stack(old if before else new)
    return replace(location, operation=before or after, calls=[], missing=True)


def _end_of(run: Run, workload: Workload) -> Location:
    stack = frames(run)
    own = [place for place, frame in enumerate(stack) if not frame.installed]
    if not own:
        return Location()
    frame = stack[own[-1]]
    calls = [inner.function for inner in stack[own[-1] + 1 :]]
    path = Path(frame.file)
    if not workload.command and frame.file == workload.name:
        file, code = "", "".join(workload.source.split("\n")[frame.line - 1 : frame.line])
    elif workload.folder and path.is_relative_to(workload.folder):
        file = path.relative_to(workload.folder).as_posix()
        code = linecache.getline(frame.file, frame.line)
    else:
        file, code = path.name, ""
    operation = calls[-1] if calls else ""
    return Location(file=file, line=frame.line, code=code.strip(), operation=operation, calls=calls)


def _kernel_failed(run: Run) -> bool:
    return bool(run.error and LATE_ERROR.search(run.error.message))


def _missing_name(run: Run) -> str:
    for pattern in _MISSING:
        if run.error and (match := re.match(pattern, run.error.message)):
            return f"{match['module']}.{match['name']}"
    return ""


def _holds(pair: CallPair, proof: Proof) -> bool:
    """Tell whether a function that the proof edits ran in that call."""
    call = pair.before if proof.host.likeness is Likeness.OLD else pair.after
    places = {inner.place for inner in call.walk() if inner.place}
    return any(
        edit.old and file == edit.file.host_path and line - 1 in edit.old.lines
        for edit in proof.edits
        for file, line in places
    )

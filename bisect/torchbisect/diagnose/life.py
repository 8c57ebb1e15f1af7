"""A bug's life beyond the change that was found: when it came, and whether it has gone.

Only releases that the search has run, or that are cheap to install, are looked at.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from packaging.version import Version

from torchbisect.compare.costs import cost
from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.case import Case
from torchbisect.diagnose.cause.side import Side
from torchbisect.model.records import Run, Setup
from torchbisect.model.result import Advice, Newest
from torchbisect.search.criterion import FoundChange
from torchbisect.system import logs


def find_life(case: Case, describe: Callable[[Run], str]) -> Advice:
    """`describe` puts a run into words."""
    change, sides = case.change, case.change.sides
    broke = not sides.predicate.fails(sides.old) and sides.predicate.fails(sides.new)
    advice = Advice(fix=_is_fix(change))
    with logs.suppressed(Exception):  # the verdict stands whatever happens here
        releases = _Releases(case)
        advice = replace(advice, newest=releases.newest(describe))
        if change.flaky or sides.metric:  # one run would not tell
            return advice
        like = advice.newest.like if advice.newest else ""
        # With a project's other packages held, later releases mostly fail for reasons of their own.
        may_be_fixed = broke and like != "new" and not case.lab.workload.has_own_dependencies
        if advice.fix:
            found = releases.last_like(case.old, releases.earlier)
            advice = replace(advice, broke_in=found[0] if found else "")
        elif like == "old" or may_be_fixed:
            found = releases.last_like(case.new, releases.later)
            advice = replace(advice, fixed_in=found[1] if found else "")
    return advice


def _is_fix(change: FoundChange) -> bool:
    sides = change.sides
    if sides.metric:
        return cost(sides.new) < cost(sides.old)
    return sides.predicate.fails(sides.old) and not sides.predicate.fails(sides.new)


class _Releases:
    def __init__(self, case: Case) -> None:
        self._case, self._found = case, case.device.search.findings()
        self._tested = {setup.version: setup for setup in self._found.tested}
        listed = {*case.device.releases.catalog.versions(None, None), *self._found.versions}
        every = sorted((v for v in listed if not Version(v).is_prerelease), key=Version)
        self.earlier = [v for v in every if Version(v) < Version(case.change.before)][::-1]
        self.later = [v for v in every if Version(v) > Version(case.change.after)]
        self._runs: dict[str, Run | None] = {}

    def newest(self, describe: Callable[[Run], str]) -> Newest | None:
        change = self._case.change
        if not self.later:
            is_build = Version(change.after).is_prerelease
            return None if is_build else Newest(version=change.after, like="new")
        version = self.later[-1]
        if change.flaky or change.sides.metric or not (run := self._run(version)):
            return None
        if self._is_like(self._case.new, run):
            return Newest(version=version, like="new")
        if self._case.old.shows(run):
            return Newest(version=version, like="old")
        return Newest(version=version, like="neither", summary=describe(run))

    def last_like(self, side: Side, beyond: Sequence[str]) -> tuple[str, str] | None:
        """Find the last release like `side` and its neighbour, if the bug is gone in that one.

        `beyond` leads away from the change. The steps double, since most bugs are short-lived.
        """
        last, other, stride = side.version, "", 1
        left = [version for version in beyond if self._is_within_reach(version)]
        while left:
            place = len(left) // 2 if other else min(stride, len(left)) - 1
            known = (index for index, version in enumerate(left) if version in self._tested)
            place = next(known, place) if stride == 1 and not other else place
            if not (run := self._run(left[place])):
                del left[place]
            elif self._is_like(side, run):
                last, left, stride = left[place], left[place + 1 :], stride * 2
            else:
                other, left = left[place], left[:place]
        order = [side.version, *beyond]
        if not other or order.index(other) - order.index(last) > 1:
            return None
        runs = self._run(other), self._run(other, again=True)
        return (last, other) if all(run and self._is_sound(side, run) for run in runs) else None

    def _is_like(self, side: Side, run: Run) -> bool:
        """An exception in other words is the same failure."""
        ours, theirs = side.typical.error, run.error
        if ours and theirs and self._case.change.kind in ("exception", "missing-api"):
            other = self._case.old if side is self._case.new else self._case.new
            if not other.typical.error:
                return (ours.type, ours.line) == (theirs.type, theirs.line)
        return side.shows(run)

    def _is_sound(self, side: Side, run: Run) -> bool:
        predicate = side.sides.predicate
        if predicate.fails(side.typical):
            return not predicate.fails(run)
        return side.likeness_of(run) is Likeness.OLD

    def _is_within_reach(self, version: str) -> bool:
        case = self._case
        if version in self._tested and case.runs_of(version):
            return True
        cheap = case.device.releases.is_cheap_to_install
        return case.options.explain and cheap(version, case.new.typical)

    def _run(self, version: str, *, again: bool = False) -> Run | None:
        """Return None if the release can't be tested, or is out of reach."""
        case, criterion = self._case, self._found.criterion
        if not criterion or not self._is_within_reach(version):
            return None
        if version in self._tested and case.runs_of(version):
            return criterion.typical(self._tested[version])
        if again or version not in self._runs:
            candidate = case.lab.candidate(Setup(version, case.change.basis.seeding))
            seed = case.new.request.seed + again
            run = case.new.run(replace(case.new.request, candidate=candidate, seed=seed))
            self._runs[version] = None if criterion.skip(run) else run
        return self._runs[version]

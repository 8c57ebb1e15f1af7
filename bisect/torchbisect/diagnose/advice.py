"""What can be done about a change: a pin, a workaround, or the newest release."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from packaging.version import Version

from torchbisect.compare.costs import cost
from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.case import Case
from torchbisect.diagnose.cause.workarounds import look_for_way_round
from torchbisect.envs.bounds import pin_before, pin_from
from torchbisect.model.records import Run, Setup
from torchbisect.model.result import Advice, Explanation, Newest
from torchbisect.search.criterion import FoundChange
from torchbisect.system import logs


def find_advice(case: Case, cause: Explanation | None, describe: Callable[[Run], str]) -> Advice:
    """`describe` puts a run into words."""
    change, fix = case.change, _is_fix(case.change)
    advice = Advice(fix=fix, pin=_pin(case.options.package, change, fix=fix))
    with logs.suppressed(Exception):  # the verdict stands whatever happens here
        steady = not change.flaky and not change.sides.metric
        if cause and not fix and steady and change.kind != "warnings":
            warned, workaround = look_for_way_round(case.old, case.new, cause, case.strict)
            advice = replace(advice, warned=warned, workaround=workaround)
        advice = replace(advice, newest=_newest(case, describe))
    return advice


def _is_fix(change: FoundChange) -> bool:
    sides = change.sides
    if sides.metric:
        return cost(sides.new) < cost(sides.old)
    return sides.predicate.fails(sides.old) and not sides.predicate.fails(sides.new)


def _pin(package: str, change: FoundChange, *, fix: bool) -> str:
    """The release that an installer would choose under it is one that the search has run."""
    if Version(change.before).is_prerelease or Version(change.after).is_prerelease:
        return ""
    if fix:
        return pin_from(package, change.after)
    return pin_before(package, change.before, change.after, bool(change.untested))


def _newest(case: Case, describe: Callable[[Run], str]) -> Newest | None:
    device, change, new = case.device, case.change, case.new
    releases = device.releases.catalog.versions(None, None)
    newest = max((v for v in releases if not Version(v).is_prerelease), key=Version, default="0")
    if Version(newest) < Version(change.after):
        return None
    if newest == change.after:
        return Newest(version=newest, like="new")
    found, setup = device.search.findings(), Setup(newest, change.basis.seeding)
    if not found.criterion or change.flaky or change.sides.metric:  # one run would not tell
        return None
    if setup in found.tested and case.runs_of(newest):
        run = found.criterion.typical(setup)
    elif case.options.explain and device.releases.is_cheap_to_install(newest, new.typical):
        run = new.run(replace(new.request, candidate=case.lab.candidate(setup)))
    else:
        return None
    if found.criterion.skip(run):
        return None
    match new.likeness_of(run):
        case Likeness.OLD:
            return Newest(version=newest, like="old")
        case Likeness.NEW:
            return Newest(version=newest, like="new")
    return Newest(version=newest, like="neither", summary=describe(run))

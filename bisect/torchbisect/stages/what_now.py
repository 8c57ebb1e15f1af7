"""The stage that checks what can be done about each change."""

from __future__ import annotations

from dataclasses import replace

from packaging.version import Version

from torchbisect.compare import noise
from torchbisect.compare.comparator import KINDS, Comparator
from torchbisect.compare.costs import cost
from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.workarounds import look_for_way_round
from torchbisect.envs.bounds import pin_before, pin_from
from torchbisect.model.result import Advice, Newest
from torchbisect.report.behaviour import run_text
from torchbisect.search.criterion import FoundChange
from torchbisect.search.evidence import Setup
from torchbisect.session.events import Advising
from torchbisect.session.session import Session
from torchbisect.stages.causes import sides_of
from torchbisect.system import logs
from torchbisect.tasks.release_task import ReleaseTask


def find_advice(session: Session, task: ReleaseTask) -> None:
    """It goes into `task.advice`."""
    for change in task.search.findings().changes:
        old, new = sides_of(session, task, change)
        fix = _is_fix(change)
        advice = task.advice[change.after] = Advice(fix=fix, pin=_pin(task, change, fix=fix))
        cause = task.journal.explanations.get(change.after)
        # The verdict stands whatever happens here.
        with (
            session.progress.during(Advising(change.before, change.after)),
            logs.suppressed(Exception),
        ):
            if cause and not fix and not change.flaky and change.kind != "warnings":
                warned, workaround = look_for_way_round(old, new, cause, _strict(task, change))
                advice = replace(advice, warned=warned, workaround=workaround)
            task.advice[change.after] = replace(advice, newest=_newest(task, change, new))


def _is_fix(change: FoundChange) -> bool:
    sides = change.sides
    if sides.metric:
        return cost(sides.new) < cost(sides.old)
    return sides.predicate.fails(sides.old) and not sides.predicate.fails(sides.new)


def _pin(task: ReleaseTask, change: FoundChange, *, fix: bool) -> str:
    """The release that an installer would choose under it is one that the search has run."""
    if Version(change.before).is_prerelease or Version(change.after).is_prerelease:
        return ""
    if fix:
        return pin_from(task.options.package, change.after)
    return pin_before(task.options.package, change.before, change.after, bool(change.untested))


def _strict(task: ReleaseTask, change: FoundChange) -> Comparator:
    """An error that is gone is not enough: the results have to be the old ones too."""
    if change.sides.predicate:
        return Comparator(kinds=())
    sides = (Setup(version, change.basis.seeding) for version in (change.before, change.after))
    old, new = map(task.evidence.of, sides)
    return replace(noise.measure(old, new), kinds=KINDS[: KINDS.index("files") + 1])


def _newest(task: ReleaseTask, change: FoundChange, new: Side) -> Newest | None:
    releases = task.releases.catalog.versions(None, None)
    newest = max((v for v in releases if not Version(v).is_prerelease), key=Version, default="0")
    if Version(newest) < Version(change.after):
        return None
    if newest == change.after:
        return Newest(version=newest, like="new")
    found, setup = task.search.findings(), Setup(newest, change.basis.seeding)
    if not found.criterion or change.flaky or change.sides.metric:  # one run would not tell
        return None
    if setup in found.tested and task.evidence.of(setup):
        run = found.criterion.typical(setup)
    elif task.options.explain and task.releases.cheap_beside(newest, new.typical):
        run = new.run(replace(new.request, candidate=task.candidate(setup)))
    else:
        return None
    if found.criterion.skip(run):
        return None
    match new.likeness_of(run):
        case Likeness.OLD:
            return Newest(version=newest, like="old")
        case Likeness.NEW:
            return Newest(version=newest, like="new")
    return Newest(version=newest, like="neither", summary=run_text(run))

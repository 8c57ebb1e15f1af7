"""Bisecting a culprit's releases, with the other packages held as they were when it was found."""

from __future__ import annotations

import logging
from dataclasses import replace

from packaging.version import Version

from torchbisect.cli.commands.deps_trials import Bench, Trials
from torchbisect.cli.commands.planning import make_plan
from torchbisect.compare.sides import Likeness
from torchbisect.envs.bounds import exact_bound, pin_before, pin_from
from torchbisect.envs.index import Index
from torchbisect.envs.mixes import PYTHON, Mixes
from torchbisect.model.errors import InputError
from torchbisect.model.records import Run, Setup
from torchbisect.options import requirement_name
from torchbisect.report.progress_lines import TellingSearch, outlook
from torchbisect.search import remarks, tracebacks
from torchbisect.search.criterion import FoundChange
from torchbisect.search.doubts import OtherCause, Unconfirmed
from torchbisect.search.failures import Failure
from torchbisect.search.loop import drive
from torchbisect.search.upgrade_plan import Releases
from torchbisect.search.upgrades import Step
from torchbisect.workload.project import held

_log = logging.getLogger(__name__)


def bisect_releases(
    trials: Trials,
    bench: Bench,
    reference: str,
    mixes: Mixes,
    step: Step,
    package: str,
    ends: list[Run],
) -> Releases | None:
    """This is the bisection of `torchbisect run`. `ends` are the runs on both sides of `step`."""
    pins = [side.pins[package] for side in (mixes.old, mixes.new) if package in side.pins]
    if len(pins) < 2 or any(pin.url for pin in pins):
        return None
    old, new = (Version(pin.version) for pin in pins)
    # Packages state their lower bounds, so the resolver can raise what a release needs, and lower
    # what needs a later release. It knows of no upper bounds.
    rest = mixes.pinned(step.before | (step.after - mixes.moving([package])))
    options, resources = trials.options, trials.resources
    if old > new:
        resources.downgraded.add(package)
    span = sorted((old, new))
    if package in mixes.old.sdists | mixes.new.sdists:  # a range has to end at wheels
        wheels = Index(resources.sources, resources.cache.pages, fresh=False).wheels(package)
        versions = sorted({one.parsed.version for one in wheels})
        span = [one for one in versions if span[0] <= one <= span[1]] or span
    others = [text for text in options.with_ if requirement_name(text) != package]
    partners = [rest.pins[name].requirement(name) for name in step.partners if name in rest.pins]
    options = replace(
        options,
        package=package,
        from_=exact_bound(span[0]),
        to=exact_bound(span[-1]),
        python=None if PYTHON in step.after - step.before else rest.version(PYTHON),
        requirements=(trials.sides.old.name, *options.requirements),
        with_=(*others, *partners),
    )
    about_imports = any(map(_failed_to_import, ends))
    workload = replace(bench.lab.workload, requirements=(), judges_imports=about_imports)
    others_held = held.of_pins(rest, package, resources.resolver.excluded)
    try:
        plan = make_plan(resources, reference, workload, options, others_held)
    except InputError as error:  # the index lists no wheels for the range
        _log.debug("the releases of %s can't be bisected: %s", package, error)
        return None
    (device,) = plan.devices
    resources.progress.tell(outlook(device.releases, options))
    if ends[0].status != ends[1].status and options.repeat != 1 and not options.ask:
        # The mixes stand in for the ends. Like a parallel run, each is made again if it matters.
        known = dict(zip((old.public, new.public), ends, strict=True))
        for version in known.keys() & device.releases.usable:
            device.search.evidence.record(Setup(version), replace(known[version], parallel=True))
    telling = TellingSearch(device.search, device.search, device.lab)
    drive(telling, device.lab, telling.first_run)
    changes = device.search.findings().changes
    if old > new:
        changes = [_reversed(change) for change in reversed(changes)]
    return Releases(plan, changes)


def following(releases: Releases, failure: Failure) -> Releases:
    """Keep the change that brings the failure, and those before it if they hide where it begins."""
    kept: list[FoundChange] = []
    for change in releases.changes:
        if failure.likeness(change.sides.old) is Likeness.OLD:
            kept = []
        kept.append(change)
        if failure.likeness(change.sides.new) is Likeness.NEW:
            return replace(releases, changes=kept)
    return replace(releases, changes=[])


def is_alone(releases: Releases, others: tuple[str, ...]) -> bool:
    """Tell whether a release brings the change while `others` stay as they are."""
    facts = (fact for change in releases.changes for fact in change.evidence)
    moved = {name for fact in facts if isinstance(fact, remarks.NotHeld) for name in fact.parts}
    return bool(releases.changes) and moved.isdisjoint(others)


def is_innocent(releases: Releases) -> bool:
    """Tell whether its releases differ only through another package."""
    doubts = releases.plan.devices[0].search.findings().doubts
    causes = (doubt.doubt for doubt in doubts if isinstance(doubt, Unconfirmed))
    return not releases.changes and any(isinstance(cause, OtherCause) for cause in causes)


def pin_short_of(package: str, change: FoundChange) -> str:
    if Version(change.before) > Version(change.after):
        return pin_from(package, change.before)
    return pin_before(package, change.before, change.after, bool(change.untested))


def _failed_to_import(run: Run) -> bool:
    errors = tracebacks.errors_of(run)
    return any(
        one.type == "ModuleNotFoundError" or tracebacks.being_imported(one) for one in errors
    )


def _reversed(change: FoundChange) -> FoundChange:
    sides, difference = change.sides, change.difference
    return replace(
        change,
        before=change.after,
        after=change.before,
        kind="exception" if change.kind == "missing-api" else change.kind,
        sides=replace(sides, old=sides.new, new=sides.old),
        difference=difference and replace(difference, one=difference.other, other=difference.one),
    )

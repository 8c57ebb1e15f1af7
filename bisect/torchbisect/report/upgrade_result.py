"""From the findings of `torchbisect deps`, and each culprit's own bisection, to its result."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from packaging.requirements import Requirement

from torchbisect.diagnose.case import Diagnoses
from torchbisect.envs.mixes import PYTHON, Mixes
from torchbisect.model.records import Run
from torchbisect.model.result import Advice, Change, Command, Culprit, Fix, Probe, Result, TriedMix
from torchbisect.report import findings, headlines, upgrades
from torchbisect.report.behaviour import change_text, run_text, side_texts
from torchbisect.report.release_result import release_result
from torchbisect.search import failures, tracebacks
from torchbisect.search.criterion import FoundChange
from torchbisect.search.upgrade_plan import NEW, OLD, FoundCulprit, UpgradeFindings, UpgradePlan
from torchbisect.workload.project.declared import name_of, pinned_version

_TOOLS = {"uv.lock": "uv", "poetry.lock": "poetry"}
_USES_PYTHON = {"uv": "uv python pin {}\nuv sync", "poetry": "poetry env use {}\npoetry install"}


def upgrade_result(
    plan: UpgradePlan, found: UpgradeFindings, diagnoses: list[Diagnoses], *, interrupted: bool
) -> Result:
    """`diagnoses` go with the culprits, as far as there was time for them."""
    sides = plan.sides
    given = plan.given.name if plan.given else None
    options = replace(plan.lab.options, from_=given, to=sides.new.name)
    workload = replace(plan.lab.workload, only_tests=tuple(dict.fromkeys(found.only_tests)))
    first = {culprit.package: culprit for culprit in reversed(found.culprits)}
    packages = dict.fromkeys(culprit.package for culprit in found.culprits)
    command = options.command_line(plan.reference, "deps")
    result = replace(
        findings.blank(options, workload, [plan.machine], command),
        interrupted=interrupted,
        culprits=[_culprit(first[name], sides.mixes, {*packages}) for name in packages],
        mixes=[*_tried(plan)],
    )
    for culprit, diagnosed in zip_longest(found.culprits, diagnoses):
        result = _with_changes(result, plan, culprit, diagnosed or {})
    if not found.culprits:
        ends = {"old": OLD, "new": NEW}.items()
        probes = [_probe(plan, plan.first_run(name), name, version) for version, name in ends]
        result = replace(result, probes=probes)
    if interrupted:
        result = replace(result, commands=[Command(purpose="Go on from here", text=command)])
    if found.culprits and (found.cleared or not interrupted):
        result = _with_remedy(replace(result, verdict="changed"), plan, found)
    elif found.alike and (plan.first_run(NEW).status == "ok" or options.predicate):
        old, new = plan.first_run(OLD), plan.first_run(NEW)
        result, named = replace(result, verdict="unchanged"), replace(options, from_=sides.old.name)
        result = findings.with_diff_hint(result, old, new, named, plan.reference)
    notes = [] if interrupted else upgrades.notes(plan, found)
    return headlines.concluded(result, upgrades.headline(result, plan, found), notes)


def _culprit(found: FoundCulprit, mixes: Mixes, culprits: set[str]) -> Culprit:
    return Culprit(
        package=found.package,
        from_=mixes.old.version(found.package),
        to=mixes.new.version(found.package),
        partners=list(found.partners),
        inseparable=sorted(found.inseparable),
        forces=[name for name in found.forces if name not in culprits],
    )


def _with_changes(
    result: Result, plan: UpgradePlan, culprit: FoundCulprit, diagnoses: Diagnoses
) -> Result:
    """Add those among its releases or, if none was found there, the one between its versions."""
    package, releases = culprit.package, culprit.releases
    if releases and releases.changes:
        inner = release_result(releases.plan, diagnoses)
        changes = [_from_releases(inner, one) for one in releases.changes]
        probes, notes = inner.probes, inner.notes
        sources = sorted({*result.sources, *inner.sources})
        result = replace(result, commands=[*result.commands, *inner.commands], sources=sources)
        if not result.changes:  # the strip of releases is the first culprit's
            result = replace(result, releases=inner.releases, behaviours=inner.behaviours)
    else:
        change, probes = _between_mixes(plan, culprit, culprit.changes[0])
        changes, notes = [change], upgrades.not_bisected(culprit)
    known = {(change.package, change.after) for change in result.changes}
    confirmed = upgrades.confirmation(culprit)
    changes = [
        _with_line(replace(change, evidence=[confirmed, *change.evidence]), plan, one)
        for change, one in zip(changes, culprit.changes, strict=True)
        if (package, change.after) not in known
    ]
    # Each failure had its own tests, so a release's run is shown beside the change that it is of.
    edges = {version for change in changes for version in (change.before, change.after)}
    shown = {(probe.package, probe.version): probe for probe in result.probes}
    for probe in probes:
        if probe.version in edges or (package, probe.version) not in shown:
            shown[package, probe.version] = replace(probe, package=package)
    return replace(
        result,
        package=result.package or package,
        changes=[*result.changes, *changes],
        probes=list(shown.values()),
        notes=[*result.notes, *notes],
    )


def _from_releases(inner: Result, found: FoundChange) -> Change:
    """A bisection goes from older releases to newer ones, and a downgrade the other way."""
    ends = {found.before, found.after}
    change = next(one for one in inner.changes if {one.before, one.after} == ends)
    if change.after == found.after:
        return change
    cause, witness = change.explanation, change.basis.witness
    witness = witness and replace(witness, before=witness.after, after=witness.before)
    order = f"The cause and the commits are told from {change.before} to {change.after}."
    return replace(
        change,
        before=found.before,
        after=found.after,
        kind=found.kind,
        summary=change_text(found),
        outcomes=side_texts(found),
        explanation=replace(cause, before=cause.after, after=cause.before),
        evidence=[*change.evidence, *([order] if cause.summary or change.commits else [])],
        basis=replace(change.basis, witness=witness),
        pictures=[
            replace(
                one,
                old_png=one.new_png,
                new_png=one.old_png,
                old_size=one.new_size,
                new_size=one.old_size,
            )
            for one in change.pictures
        ],
        curves=[
            replace(c, old=c.new, new=c.old, lowest=c.new, highest=c.new) for c in change.curves
        ],
        advice=Advice(not_written=change.advice.not_written),
        commands=change.commands[:1],
    )


def _between_mixes(
    plan: UpgradePlan, culprit: FoundCulprit, found: FoundChange
) -> tuple[Change, list[Probe]]:
    package, runs = culprit.package, (found.sides.old, found.sides.new)
    ends = culprit.before.pinned, culprit.after.pinned
    before, after = (upgrades.place(side, package) for side in ends)
    untested = []
    if package == PYTHON:
        before, after = (run.setting.python for run in runs)
        low, high = sorted(side.python[1] for side in ends)
        untested = [f"3.{minor}" for minor in range(low + 1, high)]
    change = findings.change_of(found, package, plan.lab.device)
    change = replace(change, before=before, after=after, untested=untested)
    if plan.lab.options.fix:
        why = "There is no patch and no test, because no one release was found to bring it."
        change = replace(change, fix=Fix(), advice=Advice(not_written=[why]))
    sides = zip(runs, (found.before, found.after), (before, after), strict=True)
    return change, [_probe(plan, *side) for side in sides]


def _with_line(change: Change, plan: UpgradePlan, found: FoundChange) -> Change:
    """Where no explanation names the user's line, the traceback does."""
    old, new = found.sides.old, found.sides.new
    if old.tests and not new.tests:  # only one of them was run, so their number would mislead
        outcomes = ["the tests run", run_text(new)]
        change = replace(change, summary=" → ".join(outcomes), outcomes=outcomes)
    errors = failures.regressions(old, new)
    error = next(iter((errors or failures.errors(new)).values()), None)
    if change.explanation.line or not error or not (frames := tracebacks.own_frames(error)):
        return change
    workload, file = plan.lab.workload, frames[-1].file
    if file.startswith("<"):
        return change
    if file == workload.name and not workload.command:
        file = ""
    elif workload.folder and Path(file).is_relative_to(workload.folder):
        file = os.path.relpath(file, workload.folder)
    place = replace(
        change.explanation, file=file, line=frames[-1].line, code=tracebacks.own_code(error)
    )
    return replace(change, explanation=place)


def _with_remedy(result: Result, plan: UpgradePlan, found: UpgradeFindings) -> Result:
    """Give the pins that were run, with what they forced to move."""
    if found.cleared is None:
        return result
    new, kept = plan.sides.mixes.new, found.cleared.pins
    tool = _TOOLS.get(Path(plan.sides.new.name).name)
    pins = [pin for pin in found.pins.values() if pin]
    removed = [name for name, pin in found.pins.items() if not pin]
    python = found.cleared.version(PYTHON) if found.cleared.python != new.python else None
    # uv and Poetry move the others themselves, and would make dependencies of them.
    if not tool and not python:
        moved = (name for name in kept if name in new.pins and kept[name] != new.pins[name])
        pins += (kept[name].requirement(name) for name in moved if name not in found.pins)
    if python and not tool:
        everything = shlex.join(pin.requirement(name) for name, pin in sorted(kept.items()))
        lines = [f"python{python} -m venv .venv-{python}"]
        if everything:
            lines.append(f".venv-{python}/bin/pip install {everything}")
    else:
        lines = [_USES_PYTHON[tool].format(python)] if tool and python else []
        if pins and tool:
            lines.append(f"{tool} add {shlex.join(_with_own_bounds(pin, plan) for pin in pins)}")
        elif pins:
            lines.append(f"pip install {shlex.join(pins)}")
        if removed:
            lines.append(f"pip uninstall {shlex.join(removed)}")
    purpose = upgrades.remedy(python, pins if python and not tool else [], found.remaining)
    return replace(result, pins=pins, remedy=Command(purpose=purpose, text="\n".join(lines)))


def _with_own_bounds(pin: str, plan: UpgradePlan) -> str:
    """`uv add` and `poetry add` replace what the project declares, such as a lower bound."""
    wanted, project = Requirement(pin), plan.lab.workload.project
    old = plan.sides.mixes.old.version(name_of(wanted))
    if not project or not old or wanted.url or pinned_version(wanted):
        return pin
    declared = (one for one in project.required.requirements if name_of(one) == name_of(wanted))
    for one in declared:
        if not one.marker and not pinned_version(one) and one.specifier.contains(old, True):
            wanted.specifier &= one.specifier
    return str(wanted)


def _probe(plan: UpgradePlan, run: Run, name: str, version: str) -> Probe:
    runs = plan.runs(name)
    failed = sum(map(plan.lab.options.predicate.fails, runs))
    return replace(
        findings.probe_of(run, version, plan.lab.device), runs=len(runs), failures=failed
    )


def _tried(plan: UpgradePlan) -> Iterator[TriedMix]:
    sides = plan.sides.mixes
    for name, trial in plan.trials.items():
        if runs := plan.runs(name):
            moved = sorted(Mixes(sides.old, trial.pinned, sides.installs).everything)
            yield TriedMix(name=name, moved=moved, summary=run_text(runs[0]), runs=len(runs))

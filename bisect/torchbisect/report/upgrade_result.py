"""From the findings of `torchbisect deps`, and each culprit's own bisection, to its result."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from torchbisect.envs.mixes import PYTHON, Mixes
from torchbisect.model.records import Setup
from torchbisect.model.result import Advice, Change, Command, Culprit, Fix, Probe, Result, TriedMix
from torchbisect.report import findings, redact, upgrades
from torchbisect.report.behaviour import change_text, run_text
from torchbisect.report.release_result import blank_result
from torchbisect.report.remarks import remark_text
from torchbisect.search.upgrade_plan import UpgradePlan
from torchbisect.search.upgrades import NEW, OLD, FoundCulprit
from torchbisect.workload.project.declared import name_of, pinned_version

_TOOLS = {"uv.lock": "uv", "poetry.lock": "poetry"}
_USES_PYTHON = {"uv": "uv python pin {}\nuv sync", "poetry": "poetry env use {}\npoetry install"}


def upgrade_result(
    plan: UpgradePlan, inner: Mapping[str, Result], side_effects: list[str], *, interrupted: bool
) -> Result:
    """`inner` has each culprit's own bisection, and `side_effects` the tests that a pin changes."""
    found, sides = plan.search.found, plan.sides
    options = replace(plan.lab.options, from_=sides.old.name, to=sides.new.name)
    result = replace(
        blank_result(options, plan.lab.workload, [plan.machine]),
        command=options.command_line(plan.reference, "deps"),
        interrupted=interrupted,
        culprits=[_culprit(culprit, sides.mixes) for culprit in found.culprits],
        mixes=_tried(plan),
    )
    for culprit in found.culprits:
        result = _with_changes(result, plan, culprit, inner.get(culprit.package))
    if not found.culprits:
        ends = (name for name in (OLD, NEW) if plan.search.evidence.of(Setup(name)))
        result = replace(result, probes=[_probe(plan, name, name) for name in ends])
    if found.culprits and not interrupted:
        result = _with_remedy(replace(result, verdict="changed"), plan, side_effects)
    elif found.ends and not found.ends.changes and not found.doubts:
        result = replace(result, verdict="unchanged")
    elif interrupted:
        result = replace(result, commands=[Command(purpose="Go on from here", text=result.command)])
    return redact(
        replace(
            result,
            summary=upgrades.headline(result, found, sides.old.name, sides.new.name),
            notes=[*upgrades.notes(found, sides.mixes, interrupted), *result.notes],
        )
    )


def _culprit(found: FoundCulprit, mixes: Mixes) -> Culprit:
    return Culprit(
        package=found.package,
        from_=mixes.old.version(found.package),
        to=mixes.new.version(found.package),
        partners=list(found.partners),
        inseparable=list(found.inseparable),
        forces=list(found.forces),
    )


def _with_changes(
    result: Result, plan: UpgradePlan, culprit: FoundCulprit, inner: Result | None
) -> Result:
    """Those among its releases or, if none was found there, the one between its two versions."""
    package, found, mixes = culprit.package, culprit.change, plan.sides.mixes
    evidence = upgrades.confirmation(culprit, plan.search.found, plan.search.name)
    if inner and inner.changes:
        changes = [replace(one, evidence=[*evidence, *one.evidence]) for one in inner.changes]
        probes, notes = inner.probes, inner.notes
        result = replace(
            result,
            commands=[*result.commands, *inner.commands],
            sources=sorted({*result.sources, *inner.sources}),
        )
        if not result.changes:  # the strip of releases is the first culprit's
            result = replace(result, releases=inner.releases, behaviours=inner.behaviours)
    else:
        before, after = (upgrades.place(side, package) for side in (mixes.old, mixes.new))
        change = Change(
            package=package,
            before=before,
            after=after,
            kind=found.kind,
            summary=change_text(found),
            device=plan.lab.device,
            evidence=[*evidence, *map(remark_text, found.evidence[1:])],
            basis=found.basis,
        )
        if plan.lab.options.fix:
            why = "There is no patch and no test, because no one release was found to bring it."
            change = replace(change, fix=Fix(), advice=Advice(not_written=[why]))
        changes = [change]
        probes = [_probe(plan, found.before, before), _probe(plan, found.after, after)]
        notes = upgrades.not_bisected(package, mixes, inner) if not result.interrupted else []
    return replace(
        result,
        package=result.package or package,
        changes=[*result.changes, *changes],
        probes=[*result.probes, *(replace(probe, package=package) for probe in probes)],
        notes=list(dict.fromkeys([*result.notes, *notes])),
    )


def _with_remedy(result: Result, plan: UpgradePlan, side_effects: list[str]) -> Result:
    """The pins that were tried or else, exactly, what was held back to clear the new side."""
    found, mixes = plan.search.found, plan.sides.mixes
    if found.cleared is None:
        return result
    old, new = mixes.old.pins, mixes.new.pins
    tool = _TOOLS.get(Path(plan.sides.new.name).name)
    if tried := plan.search.remedies.get(found.remedy):
        ran = plan.search.evidence.of(Setup(found.remedy)) or plan.search.evidence.of(
            Setup(found.remedy, "fixed")
        )
        moved = (
            f"{name}=={version}"
            for name, version in ran[0].setting.packages.items()
            if name in new and version != new[name].version
            if not any(culprit.package == name for culprit in found.culprits)
        )
        # uv and Poetry move the others themselves, and would make dependencies of them.
        pins, removed, python = [*tried, *(() if tool else moved)], [], None
    else:
        back = sorted(mixes.everything - found.cleared)
        pins = [old[name].requirement(name) for name in back if name in old]
        removed = [name for name in back if name not in old and name != PYTHON]
        python = mixes.old.version(PYTHON) if PYTHON in back else None
    if python and not tool:
        kept = mixes.pinned(found.cleared).pins
        everything = shlex.join(pin.requirement(name) for name, pin in kept.items())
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
    remedy = Command(purpose=upgrades.remedy(python, side_effects), text="\n".join(lines))
    return replace(result, pins=pins, remedy=remedy)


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


def _probe(plan: UpgradePlan, name: str, version: str) -> Probe:
    runs, predicate = plan.search.evidence.of(Setup(name)), plan.lab.options.predicate
    runs = runs or plan.search.evidence.of(Setup(name, "fixed"))
    failures = [run for run in runs if predicate.fails(run)]
    probe = findings.probe_of((failures or runs)[0], version)
    return replace(probe, device=plan.lab.device, runs=len(runs), failures=len(failures))


def _tried(plan: UpgradePlan) -> list[TriedMix]:
    names = dict.fromkeys(setup.version for setup, _ in plan.search.evidence.log)
    tried = []
    for name in names:
        runs = [run for setup, run in plan.search.evidence.log if setup.version == name]
        moved = sorted(plan.search.named.get(name, ()))
        tried.append(TriedMix(name=name, moved=moved, summary=run_text(runs[0]), runs=len(runs)))
    return tried

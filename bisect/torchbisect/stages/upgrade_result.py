"""From the findings of `torchbisect deps`, and each culprit's own bisection, to its result."""

from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from torchbisect.envs.machines import Machine
from torchbisect.envs.mixes import PYTHON, Mixes
from torchbisect.model.result import Change, Command, Culprit, Probe, Result, TriedMix
from torchbisect.report import findings, redact, upgrades
from torchbisect.report.behaviour import change_text, run_text
from torchbisect.report.remarks import remark_text
from torchbisect.search.evidence import Setup
from torchbisect.search.upgrades import NEW, OLD, FoundCulprit
from torchbisect.stages.assemble import blank_result
from torchbisect.tasks.upgrade_task import UpgradeTask
from torchbisect.workload.project.declared import name_of, pinned_version

_TOOLS = {"uv.lock": "uv", "poetry.lock": "poetry"}
_USES_PYTHON = {"uv": "uv python pin {}\nuv sync", "poetry": "poetry env use {}\npoetry install"}


def upgrade_result(
    task: UpgradeTask, reference: str, machine: Machine, *, interrupted: bool
) -> Result:
    found, sides = task.search.found, task.sides
    inner = {package: result for package, (_, result) in task.bisections.items()}
    options = replace(task.options, from_=sides.old.name, to=sides.new.name)
    result = replace(
        blank_result(options, task.workload, [machine]),
        command=options.command_line(reference, "deps"),
        interrupted=interrupted,
        culprits=[_culprit(culprit, sides.mixes) for culprit in found.culprits],
        mixes=_tried(task),
    )
    for culprit in found.culprits:
        result = _with_changes(result, task, culprit, inner.get(culprit.package))
    if not found.culprits:
        ends = (name for name in (OLD, NEW) if task.evidence.of(Setup(name)))
        result = replace(result, probes=[_probe(task, name, name) for name in ends])
    if found.culprits and not interrupted:
        result = _with_remedy(replace(result, verdict="changed"), task)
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
    result: Result, task: UpgradeTask, culprit: FoundCulprit, inner: Result | None
) -> Result:
    """Those among its releases or, if none was found there, the one between its two versions."""
    package, found, mixes = culprit.package, culprit.change, task.sides.mixes
    evidence = upgrades.confirmation(culprit, task.search.found, task.search.name)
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
            device=task.device,
            evidence=[*evidence, *map(remark_text, found.evidence[1:])],
            basis=found.basis,
        )
        changes = [change]
        probes = [_probe(task, found.before, before), _probe(task, found.after, after)]
        notes = upgrades.not_bisected(package, mixes, inner) if not result.interrupted else []
    return replace(
        result,
        package=result.package or package,
        changes=[*result.changes, *changes],
        probes=[*result.probes, *(replace(probe, package=package) for probe in probes)],
        notes=list(dict.fromkeys([*result.notes, *notes])),
    )


def _with_remedy(result: Result, task: UpgradeTask) -> Result:
    """The pins that were tried or else, exactly, what was held back to clear the new side."""
    found, mixes = task.search.found, task.sides.mixes
    if found.cleared is None:
        return result
    old, new = mixes.old.pins, mixes.new.pins
    tool = _TOOLS.get(Path(task.sides.new.name).name)
    if tried := task.pins.get(found.remedy):
        ran = task.evidence.of(Setup(found.remedy)) or task.evidence.of(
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
            lines.append(f"{tool} add {shlex.join(_with_own_bounds(pin, task) for pin in pins)}")
        elif pins:
            lines.append(f"pip install {shlex.join(pins)}")
        if removed:
            lines.append(f"pip uninstall {shlex.join(removed)}")
    remedy = Command(purpose=upgrades.remedy(python, task.side_effects), text="\n".join(lines))
    return replace(result, pins=pins, remedy=remedy)


def _with_own_bounds(pin: str, task: UpgradeTask) -> str:
    """`uv add` and `poetry add` replace what the project declares, such as a lower bound."""
    wanted, project = Requirement(pin), task.workload.project
    old = task.sides.mixes.old.version(name_of(wanted))
    if not project or not old or wanted.url or pinned_version(wanted):
        return pin
    declared = (one for one in project.required.requirements if name_of(one) == name_of(wanted))
    for one in declared:
        if not one.marker and not pinned_version(one) and one.specifier.contains(old, True):
            wanted.specifier &= one.specifier
    return str(wanted)


def _probe(task: UpgradeTask, name: str, version: str) -> Probe:
    runs, predicate = task.evidence.of(Setup(name)), task.options.predicate
    runs = runs or task.evidence.of(Setup(name, "fixed"))
    failures = [run for run in runs if predicate.fails(run)]
    probe = findings.probe_of((failures or runs)[0], version)
    return replace(probe, device=task.device, runs=len(runs), failures=len(failures))


def _tried(task: UpgradeTask) -> list[TriedMix]:
    names = dict.fromkeys(setup.version for setup, _ in task.evidence.log)
    tried = []
    for name in names:
        runs = [run for setup, run in task.evidence.log if setup.version == name]
        moved = sorted(task.search.named.get(name, ()))
        tried.append(TriedMix(name=name, moved=moved, summary=run_text(runs[0]), runs=len(runs)))
    return tried

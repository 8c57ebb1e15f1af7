"""From the findings of a plan's searches to its result."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timezone
from importlib.metadata import version as installed_version
from itertools import islice

from packaging.version import Version

from torchbisect.compare import images
from torchbisect.diagnose.case import Diagnoses, Diagnosis
from torchbisect.diagnose.commit import links
from torchbisect.envs.machines import Machine
from torchbisect.model.records import Setup
from torchbisect.model.result import (
    Change,
    Mark,
    Picture,
    Probe,
    Repro,
    Result,
    Verdict,
)
from torchbisect.options import JUDGING, Options
from torchbisect.report import answer, findings, offers, redact
from torchbisect.report.behaviour import change_text, side_texts
from torchbisect.report.diff_hint import with_diff_hint
from torchbisect.report.doubts import doubt_text
from torchbisect.report.history import note_text
from torchbisect.report.remarks import remark_text
from torchbisect.report.repairs import repair_text
from torchbisect.report.shrinking import shortfall_text
from torchbisect.search.criterion import FoundChange
from torchbisect.search.plan import DeviceSearch, Plan
from torchbisect.workload import Workload
from torchbisect.workload.repairs import Repaired

_MOST_PICTURES = 4


def release_result(plan: Plan, diagnoses: Diagnoses, *, interrupted: bool = False) -> Result:
    options, script = plan.options, plan.workload
    unfinished = any(searched.search.next() for searched in plan.devices)
    changes, probes, marks = list[Change](), list[Probe](), list[Mark]()
    behaviours, doubts, notes = list[str](), list[str](), list[str]()
    for searched in plan.devices:
        found = searched.search.findings()
        device = searched.lab.device if len(plan.devices) > 1 else ""
        diagnosed = [
            (change, diagnoses.get((searched.lab.device, change.after), Diagnosis()))
            for change in found.changes
        ]
        changes += (_change(plan, searched, *pair) for pair in diagnosed)
        probes += findings.probes(
            found, searched.search.evidence, options.predicate, searched.lab.device
        )
        marks += findings.marks(found, searched.search.evidence, searched.lab.device, behaviours)
        doubts += (answer.on(device, doubt_text(d, options.package)) for d in found.doubts)
        notes += searched.releases.catalog.notes
        for change, diagnosis in diagnosed:
            if diagnosis.why_no_commit:
                notes.append(note_text(diagnosis.why_no_commit))
            if diagnosis.why_not_smaller:
                notes.append(shortfall_text(change.after, diagnosis.why_not_smaller))
        if not unfinished:
            notes += (answer.on(device, note) for note in findings.notes(found, options.package))
    changes.sort(key=lambda change: Version(change.after))
    verdict: Verdict = "unchanged"
    if unfinished or (doubts and not changes):
        verdict = "inconclusive"
    elif changes:
        verdict = "changed"
    result = replace(
        blank_result(options, script, [searched.machine for searched in plan.devices]),
        verdict=verdict,
        changes=changes,
        probes=probes,
        releases=marks,
        behaviours=behaviours,
        interrupted=interrupted,
        command=options.command_line(plan.reference),
        sources=sorted(
            {s.setting.source for searched in plan.devices for _, s in searched.search.evidence.log}
            - {""}
        ),
    )
    notes += answer.moved_pins(result, plan.dependencies.held)
    # The headline of an inconclusive search already gives its first doubt.
    unsaid = doubts if changes or unfinished else doubts[1:]
    nightly = plan.devices[0].releases.catalog.target.nightly
    notes = [*unsaid, *plan.notes, *answer.notes(result, nightly=nightly), *notes]
    result = replace(
        result,
        summary=answer.headline(result, doubts),
        notes=list(dict.fromkeys(map(answer.sentence, notes))),
        commands=offers.next_steps(plan, result),
    )
    searched = plan.devices[0]
    if ran := [
        probe.version
        for probe in probes
        if probe.status != "skipped" and probe.device == searched.lab.device
    ]:
        old, new = min(ran, key=Version), max(ran, key=Version)
        ends = replace(options, from_=old, to=new, device=options.device[:1])
        first = searched.search.evidence.first
        result = with_diff_hint(result, first(old), first(new), ends, plan.reference)
    return redact(result)


def blank_result(options: Options, workload: Workload, machines: list[Machine]) -> Result:
    """What is known before any search."""
    given = {name: getattr(options, name) for name in JUDGING} | {"only_tests": workload.only_tests}
    given["rtol"] = "" if options.rtol is None else repr(options.rtol)
    given["left_out"] = [r.subject for r in workload.repairs if r.kind is Repaired.LEFT_OUT_FAILING]
    return Result(
        package=options.package,
        verdict="inconclusive",
        changes=[],
        probes=[],
        predicate=str(options.predicate),
        options={k: list(v) if isinstance(v, tuple) else v for k, v in given.items() if v},
        metric=options.metric,
        script=Repro(
            name=workload.name,
            source=workload.source,
            repairs=[*map(repair_text, workload.repairs)],
            link=workload.link,
            is_command=bool(workload.command),
        ),
        platform=", ".join(dict.fromkeys(machine.name for machine in machines)),
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        tool_version=installed_version("torchbisect"),
    )


def _change(plan: Plan, searched: DeviceSearch, found: FoundChange, diagnosis: Diagnosis) -> Change:
    before, after = found.sides.old.setting, found.sides.new.setting
    built_from = {found.before: before.commit, found.after: after.commit}
    history = links.between(plan.options.package, built_from, offline=plan.options.offline)
    return Change(
        package=plan.options.package,
        before=found.before,
        after=found.after,
        kind=found.kind,
        summary=change_text(found),
        outcomes=side_texts(found),
        untested=found.untested,
        explanation=diagnosis.explanation,
        device=searched.lab.device,
        evidence=[*map(remark_text, found.evidence), *map(note_text, history.notes)],
        commits=diagnosis.commits,
        minimal=diagnosis.minimal,
        minimal_outcomes=diagnosis.minimal_outcomes,
        advice=diagnosis.advice,
        fix=diagnosis.fix,
        links=history.links,
        commands=offers.reproduce(plan, searched, found, (before, after), history.ends),
        basis=found.basis,
        pictures=_pictures(searched, found),
        curves=diagnosis.curves,
    )


def _pictures(searched: DeviceSearch, found: FoundChange) -> list[Picture]:
    repeats = searched.search.evidence.of(Setup(found.before, found.basis.seeding))
    return list(islice(images.pictures(found.sides.old, found.sides.new, repeats), _MOST_PICTURES))

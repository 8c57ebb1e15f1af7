"""From the findings of a plan's searches to its result."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timezone
from importlib.metadata import version as installed_version
from itertools import islice

from packaging.version import Version

from torchbisect.compare import images
from torchbisect.diagnose.commit import links
from torchbisect.envs.machines import Machine
from torchbisect.model.result import (
    Advice,
    Change,
    Explanation,
    Mark,
    Picture,
    Probe,
    Repro,
    Result,
    Verdict,
)
from torchbisect.report import answer, findings, redact
from torchbisect.report.behaviour import change_text, side_texts
from torchbisect.report.doubts import doubt_text
from torchbisect.report.history import note_text
from torchbisect.report.remarks import remark_text
from torchbisect.report.repairs import repair_text
from torchbisect.report.shrinking import shortfall_text
from torchbisect.search.criterion import FoundChange
from torchbisect.search.evidence import Setup
from torchbisect.session.options import JUDGING, Options
from torchbisect.stages import offers
from torchbisect.stages.plan import Plan
from torchbisect.tasks.release_task import ReleaseTask
from torchbisect.workload import Workload
from torchbisect.workload.repairs import LeftOutFailing

_MOST_PICTURES = 4


def assemble(plan: Plan, *, interrupted: bool = False) -> Result:
    options, script = plan.options, plan.tasks[0].workload
    unfinished = any(task.wishes() for task in plan.tasks)
    changes, probes, marks = list[Change](), list[Probe](), list[Mark]()
    behaviours, doubts, notes = list[str](), list[str](), list[str]()
    for task in plan.tasks:
        found = task.search.findings()
        device = task.device if len(plan.tasks) > 1 else ""
        changes += (_change(plan, task, change) for change in found.changes)
        probes += findings.probes(found, task.evidence, options.predicate, task.device)
        marks += findings.marks(found, task.evidence, task.device, behaviours)
        doubts += (answer.on(device, doubt_text(d, options.package)) for d in found.doubts)
        notes += task.releases.catalog.notes
        notes += map(note_text, task.history_notes)
        notes += (shortfall_text(*shortfall) for shortfall in task.shortfalls.items())
        if not unfinished:
            notes += (answer.on(device, note) for note in findings.notes(found, options.package))
    changes.sort(key=lambda change: Version(change.after))
    verdict: Verdict = "unchanged"
    if unfinished or (doubts and not changes):
        verdict = "inconclusive"
    elif changes:
        verdict = "changed"
    result = replace(
        blank_result(options, script, [task.machine for task in plan.tasks]),
        verdict=verdict,
        changes=changes,
        probes=probes,
        releases=marks,
        behaviours=behaviours,
        interrupted=interrupted,
        command=options.command_line(plan.reference),
        sources=sorted(
            {s.setting.source for task in plan.tasks for _, s in task.evidence.log} - {""}
        ),
    )
    notes += answer.moved_pins(result, plan.tasks[0].releases.needs.dependencies.held)
    # The headline of an inconclusive search already gives its first doubt.
    unsaid = doubts if changes or unfinished else doubts[1:]
    nightly = plan.tasks[0].releases.catalog.target.nightly
    notes = [*unsaid, *plan.notes, *answer.notes(result, nightly=nightly), *notes]
    result = replace(
        result,
        summary=answer.headline(result, doubts),
        notes=list(dict.fromkeys(map(answer.sentence, notes))),
        commands=offers.next_steps(plan, result),
    )
    return redact(result)


def blank_result(options: Options, workload: Workload, machines: list[Machine]) -> Result:
    """What is known before any search."""
    given = {name: getattr(options, name) for name in JUDGING} | {"only_tests": workload.only_tests}
    given["left_out"] = [str(r.line) for r in workload.repairs if isinstance(r, LeftOutFailing)]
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


def _change(plan: Plan, task: ReleaseTask, found: FoundChange) -> Change:
    before, after = found.sides.old.setting, found.sides.new.setting
    built_from = {found.before: before.commit, found.after: after.commit}
    history = links.between(task.options.package, built_from, offline=task.options.offline)
    return Change(
        package=task.options.package,
        before=found.before,
        after=found.after,
        kind=found.kind,
        summary=change_text(found),
        outcomes=side_texts(found),
        untested=found.untested,
        explanation=task.journal.explanations.get(found.after, Explanation()),
        device=task.device,
        evidence=[*map(remark_text, found.evidence), *map(note_text, history.notes)],
        commits=task.commits.get(found.after, []),
        minimal=task.minimal.get(found.after, ""),
        advice=task.advice.get(found.after, Advice()),
        links=history.links,
        commands=offers.reproduce(plan, task, found, (before, after), history.ends),
        basis=found.basis,
        pictures=_pictures(task, found),
        curves=task.curves.get(found.after, []),
    )


def _pictures(task: ReleaseTask, found: FoundChange) -> list[Picture]:
    repeats = task.evidence.of(Setup(found.before, found.basis.seeding))
    return list(islice(images.pictures(found.sides.old, found.sides.new, repeats), _MOST_PICTURES))

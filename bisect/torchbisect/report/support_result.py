"""From the findings of `torchbisect support` to its result."""

from __future__ import annotations

from dataclasses import replace

from torchbisect.envs.machines import Machine
from torchbisect.model.result import Change, Command, Result
from torchbisect.options import Options
from torchbisect.report import answer, findings, redact, support
from torchbisect.report.behaviour import change_text
from torchbisect.report.release_result import blank_result
from torchbisect.run.lab import Lab
from torchbisect.run.release_range import ReleaseRange
from torchbisect.search.support import SupportSearch
from torchbisect.workload.project.declared import Declared, name_of
from torchbisect.workload.project.project import Project


def support_result(
    search: SupportSearch,
    lab: Lab,
    releases: ReleaseRange,
    machine: Machine,
    reference: str,
    *,
    interrupted: bool,
) -> Result:
    options, found, behaviours = lab.options, search.found, list[str]()
    passes, flaky, broken = search.passes(), search.flaky(), search.broken()
    probes = findings.probes(found, search.evidence, options.predicate, lab.device)
    result = replace(
        blank_result(options, lab.workload, [machine]),
        command=options.command_line(reference, "support"),
        interrupted=interrupted,
        probes=[replace(p, failures=1) if p.version in broken else p for p in probes],
        releases=findings.marks(found, search.evidence, lab.device, behaviours),
        behaviours=behaviours,
    )
    notes = [
        *answer.not_run(result),
        *(support.left_out(result) if passes else ()),
        *answer.notes(replace(result, probes=[]), nightly=False),
        *answer.moved_pins(result, releases.needs.dependencies.held),
    ]
    if passes and not flaky and not interrupted:
        changes = [
            Change(
                package=options.package,
                before=change.before,
                after=change.after,
                kind=change.kind,
                summary=change_text(change),
                untested=change.untested,
                device=lab.device,
            )
            for change in found.changes
        ]
        newest = releases.catalog.versions(None, None)[-1]
        claimed = {version: passes.get(version, False) for version in found.versions}
        result = replace(
            result,
            verdict="changed" if changes else "unchanged",
            changes=changes,
            supported=support.specifier(claimed, reaches_newest=newest in claimed),
            commands=[_explaining(options, reference, change) for change in changes],
        )
        known = {v: claimed[v] for v in claimed if v in passes or v in broken}
        declared = _declared(lab.workload.project, options.package)
        notes[:0] = support.against_declared(options.package, declared, known)
    notes = list(map(answer.sentence, notes))
    return redact(replace(result, summary=support.headline(result, passes, flaky), notes=notes))


def _declared(project: Project | None, package: str) -> str | None:
    parts = [project.required, *project.optional.values()] if project else []
    named = [one for one in Declared.of_all(parts).requirements if name_of(one) == package]
    return str(named[0].specifier) if named else None


def _explaining(options: Options, reference: str, change: Change) -> Command:
    narrowed = replace(options, from_=change.before, to=change.after, all=False)
    return Command(
        purpose=f"Find out why {change.before} and {change.after} differ",
        text=narrowed.command_line(reference),
    )

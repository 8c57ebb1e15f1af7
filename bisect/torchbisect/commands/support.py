"""`torchbisect support`: the releases of one package on which a workload passes."""

from __future__ import annotations

from dataclasses import replace

from torchbisect.envs.candidate import Candidate
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.result import Change, Command, Result
from torchbisect.report import answer, findings, redact, support
from torchbisect.report.behaviour import change_text
from torchbisect.search.evidence import Setup
from torchbisect.search.support import SupportSearch
from torchbisect.session.options import Options
from torchbisect.session.session import Session
from torchbisect.stages.assemble import blank_result
from torchbisect.stages.loading import load_workload, require_command, with_default_project
from torchbisect.stages.outputs import Outputs
from torchbisect.tasks.release_range import ReleaseRange
from torchbisect.tasks.requests import sandboxed
from torchbisect.tasks.search_task import SearchTask, question_for
from torchbisect.workload import Workload
from torchbisect.workload.project.declared import Declared, name_of
from torchbisect.workload.project.project import Project


class SupportTask(SearchTask[SupportSearch]):
    def __init__(self, session: Session, workload: Workload, device: str) -> None:
        options = session.options
        self.machine = session.runner.machine(device, sandboxed(options, workload))
        self.releases = ReleaseRange(session, options, workload, self.machine, device)
        versions, skips = self.releases.versions, self.releases.skips
        searched = ["support", *self.releases.identity]
        search = SupportSearch(versions, question_for(options))
        super().__init__(session, options, workload, device, search, searched, skips)

    def candidate(self, setup: Setup) -> Candidate:
        return self.releases.candidate(setup)


def find_support(reference: str, options: Options, progress: Progress, outputs: Outputs) -> Result:
    """On Ctrl-C the result is partial, and marked as interrupted."""
    options = with_default_project(options.checked())
    if len(options.device) > 1:
        raise InputError("`torchbisect support` runs on one device.", "Give --device once.")
    with Session(options, progress) as session:
        workload = session.in_project(load_workload(reference, options))
        outputs = outputs.with_report_for(workload.name)
        outputs.check(inputs=filter(None, (reference, *options.requirements)))
        task = SupportTask(session, workload, (options.device or [workload.device])[0])
        try:
            session.scheduler.complete([task])
            require_command([run for _, run in task.evidence.log], options.package)
            interrupted = False
        except KeyboardInterrupt:
            interrupted = True
            task.search.next()
        result = _result(task, reference, session.resolver.project, interrupted)
    outputs.write(result)
    task.journal.close(finished=not interrupted)
    return result


def _result(task: SupportTask, reference: str, project: Project | None, cut_short: bool) -> Result:
    options, found, behaviours = task.options, task.search.found, list[str]()
    passes, flaky = task.search.passes(), task.search.flaky()
    result = replace(
        blank_result(options, task.workload, [task.machine]),
        command=options.command_line(reference, "support"),
        interrupted=cut_short,
        probes=findings.probes(found, task.evidence, options.predicate, task.device),
        releases=findings.marks(found, task.evidence, task.device, behaviours),
        behaviours=behaviours,
    )
    notes = [
        *answer.not_run(result),
        *answer.notes(result, nightly=False),
        *answer.moved_pins(result, task.releases.needs.dependencies.held),
    ]
    if passes and not flaky and not cut_short:
        changes = [
            Change(
                package=options.package,
                before=change.before,
                after=change.after,
                kind=change.kind,
                summary=change_text(change),
                untested=change.untested,
                device=task.device,
            )
            for change in found.changes
        ]
        newest = task.releases.catalog.versions(None, None)[-1]
        result = replace(
            result,
            verdict="changed" if changes else "unchanged",
            changes=changes,
            supported=support.specifier(passes, reaches_newest=newest in passes),
            commands=[_explaining(options, reference, change) for change in changes],
        )
        notes[:0] = support.against_declared(
            options.package, _declared(project, options.package), passes
        )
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

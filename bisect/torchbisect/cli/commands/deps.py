"""`torchbisect deps`: which upgrade brought a change, its release, and the pin that undoes it."""

from __future__ import annotations

from dataclasses import replace

from torchbisect.cli.commands.deps_culprits import CulpritSearch
from torchbisect.cli.commands.deps_past import PastSearch
from torchbisect.cli.commands.diagnosis import diagnose
from torchbisect.cli.commands.loading import load_workload, with_default_project
from torchbisect.cli.commands.resources import Resources
from torchbisect.diagnose.case import Diagnoses
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.result import Result
from torchbisect.options import Options, requirement_name
from torchbisect.report.outputs import Outputs
from torchbisect.report.run_files import keep_files
from torchbisect.report.upgrade_result import upgrade_result
from torchbisect.run.lab import sandboxed
from torchbisect.search.upgrade_plan import UpgradePlan
from torchbisect.workload import Workload
from torchbisect.workload.project.states import State, current_state


def find_upgrade(
    reference: str,
    old: str | None,
    new: str | None,
    options: Options,
    progress: Progress,
    outputs: Outputs,
) -> Result:
    """Without `old`, a past in which the workload passed is looked for."""
    options = _checked(options)
    with Resources(options, progress) as resources:
        workload = load_workload(reference, options)
        given = resources.resolver.read(old) if old else None
        new = new or _default_new_side(resources, given)
        outputs = outputs.with_report_for(workload.name)
        outputs.check(filter(None, (reference, old, new, *options.requirements)), workload)
        sides = given, resources.resolver.read(new)
        return trace_upgrade(resources, reference, workload, *sides, options, outputs)


def trace_upgrade(
    resources: Resources,
    reference: str,
    workload: Workload,
    old: State | None,
    new: State,
    options: Options,
    outputs: Outputs,
) -> Result:
    """Search, and write the outputs. On Ctrl-C the result is partial, and marked as interrupted."""
    workload = replace(resources.in_project(workload), judges_imports=True)
    device = options.device[0] if options.device else workload.device
    machine = resources.runner.machine(device, sandboxed(options, workload))
    pasts = PastSearch(resources, options, workload, machine, device)
    trials = pasts.choose(old, new)
    search = CulpritSearch(trials, reference)
    diagnoses: list[Diagnoses] = []
    try:
        search.run()
        for culprit in search.found.culprits:
            diagnoses.append({})
            if culprit.releases and culprit.releases.changes:
                diagnoses[-1].update(diagnose(resources, culprit.releases.plan))
        interrupted = False
    except KeyboardInterrupt:
        interrupted = True
    plan = UpgradePlan(
        reference=reference,
        given=old,
        machine=machine,
        sides=trials.sides,
        passed_over=pasts.passed_over,
        lab=trials.whole.lab,
        trials=trials.named,
        evidence=[bench.evidence for bench in trials.benches.values()],
    )
    result = upgrade_result(plan, search.found, diagnoses, interrupted=interrupted)
    bisected = (one.releases for one in search.found.culprits if one.releases)
    result = keep_files(result, next((one.plan.devices for one in bisected), []), outputs.html)
    resources.fixes.write()
    outputs.write(result)
    trials.close_journals(finished=not interrupted)
    for bisection in search.bisections:
        bisection.close_journals(finished=not interrupted)
    return result


def _checked(options: Options) -> Options:
    if len(set(options.device)) > 1:
        raise InputError("`torchbisect deps` runs on one device.", "Give --device once.")
    # No one package is bisected, so --with may name any.
    for text in options.with_:
        requirement_name(text)
    checked = replace(options, with_=()).checked()
    return with_default_project(replace(checked, with_=options.with_, package=""))


def _default_new_side(resources: Resources, old: State | None) -> str:
    project = resources.resolver.project
    if old and not old.day and not project:
        raise InputError(
            f"There is no project here to tell what came after {old.name}.",
            "Give the new side with --to: a requirements or lock file, a virtualenv, or `today`"
            " for the newest releases of the same packages.",
        )
    return current_state(project)

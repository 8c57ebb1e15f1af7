"""`torchbisect run`: one bisection, from the repro to the result. Start reading here."""

from __future__ import annotations

from collections.abc import Callable

from torchbisect.cli.commands.asking import OldestFirst
from torchbisect.cli.commands.diagnosis import diagnose
from torchbisect.cli.commands.loading import load_workload, require_command, with_default_project
from torchbisect.cli.commands.planning import device_search, plan_for
from torchbisect.cli.commands.resources import Resources
from torchbisect.cli.commands.second_look import other_plans
from torchbisect.diagnose.case import Diagnoses
from torchbisect.diagnose.predicted_search import PredictedSearch
from torchbisect.model.progress import Progress
from torchbisect.model.result import Result
from torchbisect.options import Options
from torchbisect.report.outputs import Outputs
from torchbisect.report.progress_lines import TellingSearch, outlook, telling_runs
from torchbisect.report.release_result import release_result
from torchbisect.report.run_files import keep_files
from torchbisect.search.changed_tests import with_changed_tests
from torchbisect.search.doubts import OnlyAsReported
from torchbisect.search.loop import Search, drive
from torchbisect.search.plan import DeviceSearch, Plan


def bisect(
    reference: str,
    options: Options,
    progress: Progress,
    outputs: Outputs | None = None,
    answered: Callable[[Result], None] | None = None,
) -> Result:
    """`answered` gets the verdict as soon as it is confirmed, before the cause and the commit.

    On Ctrl-C the result holds what is known by then, and is marked as interrupted.
    """
    options = options.checked()
    workload = load_workload(reference, options)
    if workload.command:
        options = with_default_project(options)
    outputs = outputs.with_report_for(workload.name) if outputs else Outputs()
    outputs.check(filter(None, (reference, *options.requirements)), workload)
    with Resources(options, progress, report=outputs.html) as resources:
        plan = plan_for(resources, reference, workload, options)

        def answer(result: Result) -> None:
            if answered and not needs_their_packages(plan):
                answered(result)

        plan, result = carry_out(resources, plan, answer)
        if not result.interrupted and (found := needs_their_packages(plan)):
            from torchbisect.cli.commands.reproducing import blame_a_dependency  # deps needs us

            result = blame_a_dependency(resources, plan, found)
    result = keep_files(result, plan.devices, outputs.html)
    resources.fixes.write()
    outputs.write(result)
    plan.close_journals(finished=not result.interrupted)
    return result


def needs_their_packages(plan: Plan) -> OnlyAsReported | None:
    """With bounds, the question is about those releases, and the answer only points further."""
    if plan.options.from_ or plan.options.to or plan.devices[1:]:
        return None
    doubts = plan.devices[0].search.findings().doubts
    return next((doubt for doubt in doubts if isinstance(doubt, OnlyAsReported)), None)


def carry_out(
    resources: Resources, plan: Plan, answered: Callable[[Result], None] | None = None
) -> tuple[Plan, Result]:
    """Find the changes and diagnose them. Return the result with the plan that gave it."""
    for device in plan.devices:
        if not device.search.is_hinted:  # its range is yet to be found
            resources.progress.tell(outlook(device.releases, plan.options))
    diagnoses: Diagnoses = {}

    def answer() -> None:
        if answered:
            answered(release_result(plan, diagnoses))

    try:
        plan = find_changes(resources, plan)
        diagnoses.update(diagnose(resources, plan, answer))
        return plan, release_result(plan, diagnoses)
    except KeyboardInterrupt:
        return plan, release_result(plan, diagnoses, interrupted=True)


def find_changes(resources: Resources, plan: Plan) -> Plan:
    """Search on each device. Return `plan`, or a variant of it that shows a change it missed."""
    for place, device in enumerate(plan.devices):
        plan.devices[place] = _on_changed_tests(resources, plan, device)
        _search(plan.devices[place], predict=not resources.batch)
    runs = [run for device in plan.devices for _, run in device.search.evidence.log]
    require_command(runs, plan.options.package)
    for variant in other_plans(resources, plan):
        (device,) = variant.devices
        _search(device, predict=False)
        if device.search.findings().changes:
            plan.close_journals(finished=True)
            return variant
        variant.close_journals(finished=True)
    return plan


def _search(device: DeviceSearch, *, predict: bool) -> None:
    search: Search = device.search
    if device.lab.options.ask:
        search = OldestFirst(device)
    elif predict:
        search = PredictedSearch(device)
    telling = TellingSearch(search, device.search, device.lab)
    drive(telling, device.lab, telling.first_run)


def _on_changed_tests(resources: Resources, plan: Plan, device: DeviceSearch) -> DeviceSearch:
    versions, lab = device.releases.usable, device.lab
    if not plan.options.from_ or len(versions) < 2:
        return device
    ends, tell = (versions[0], versions[-1]), telling_runs(lab)
    fewer = with_changed_tests(lab, device.search.evidence, *ends, tell)
    if not fewer:
        return device
    return device_search(resources, plan.options, plan.dependencies, fewer, lab.device)

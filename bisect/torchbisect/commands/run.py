"""`torchbisect run`: one bisection, from the repro to the result."""

from __future__ import annotations

from collections.abc import Callable

from torchbisect.model.progress import Progress
from torchbisect.model.result import Result
from torchbisect.session.options import Options
from torchbisect.session.session import Session
from torchbisect.stages.assemble import assemble
from torchbisect.stages.changed_tests import on_changed_tests
from torchbisect.stages.follow_up import follow_up
from torchbisect.stages.kept_files import keep_files
from torchbisect.stages.loading import load_workload, require_command, with_default_project
from torchbisect.stages.outputs import Outputs
from torchbisect.stages.plan import Plan, make_plan
from torchbisect.stages.predictions import search_with_predictions
from torchbisect.stages.second_look import second_look
from torchbisect.workload import Workload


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
    script = load_workload(reference, options)
    if script.command:
        options = with_default_project(options)
    outputs = outputs.with_report_for(script.name) if outputs else Outputs()
    outputs.check(inputs=filter(None, (reference, *options.requirements)))
    with Session(options, progress, report=outputs.html) as session:
        plan, result = search_releases(session, reference, script, answered)
    result = keep_files(result, plan.tasks, outputs.html)
    outputs.write(result)
    for task in plan.tasks:
        task.journal.close(finished=not result.interrupted)
    return result


def search_releases(
    session: Session,
    reference: str,
    workload: Workload,
    answered: Callable[[Result], None] | None = None,
) -> tuple[Plan, Result]:
    plan = make_plan(session, reference, workload)
    for task in plan.tasks:
        session.progress.tell(task.releases.outlook())
    try:
        plan.tasks = [on_changed_tests(session, task) for task in plan.tasks]
        search_with_predictions(session, plan.tasks)
        runs = [run for task in plan.tasks for _, run in task.evidence.log]
        require_command(runs, plan.options.package)
        plan = second_look(session, plan)
        if answered:
            answered(assemble(plan))
        follow_up(session, plan)
        return plan, assemble(plan)
    except KeyboardInterrupt:
        return plan, assemble(plan, interrupted=True)

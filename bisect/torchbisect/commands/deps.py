"""`torchbisect deps`: which upgrade brought a change, its release, and the pin that undoes it."""

from __future__ import annotations

import logging
from dataclasses import replace

from packaging.version import Version

from torchbisect.commands.run import search_releases
from torchbisect.compare.errors import changed_tests
from torchbisect.envs.bounds import exact_bound
from torchbisect.envs.mixes import Mixes
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.records import Run
from torchbisect.model.result import Result
from torchbisect.search import tracebacks
from torchbisect.search.doubts import OtherCause, Unconfirmed
from torchbisect.search.evidence import Setup
from torchbisect.search.upgrades import NEW, OLD, FoundCulprit
from torchbisect.session.events import Differences, FoundUpgrade
from torchbisect.session.options import Options, requirement_name
from torchbisect.session.session import Session
from torchbisect.stages import remedies
from torchbisect.stages.changed_tests import fewer_tests
from torchbisect.stages.kept_files import keep_files
from torchbisect.stages.loading import load_workload, require_command, with_default_project
from torchbisect.stages.outputs import Outputs
from torchbisect.stages.upgrade_result import upgrade_result
from torchbisect.tasks.requests import sandboxed
from torchbisect.tasks.turns import Turn
from torchbisect.tasks.upgrade_sides import prepare_sides
from torchbisect.tasks.upgrade_task import UpgradeTask
from torchbisect.workload.project import held
from torchbisect.workload.project.states import current_state

_log = logging.getLogger(__name__)


def find_upgrade(
    reference: str,
    old: str,
    new: str | None,
    options: Options,
    progress: Progress,
    outputs: Outputs,
) -> Result:
    """On Ctrl-C the result is partial, and marked as interrupted."""
    options = _checked(options)
    with Session(options, progress) as session:
        workload = session.in_project(load_workload(reference, options))
        workload = replace(workload, judges_imports=True)
        new = new or current_state(session.resolver.project)
        outputs = outputs.with_report_for(workload.name)
        outputs.check(inputs=filter(None, (reference, old, new, *options.requirements)))
        device = options.device[0] if options.device else workload.device
        machine = session.runner.machine(device, sandboxed(options, workload))
        sides = prepare_sides(session, old, new, workload, machine, device)
        progress.tell(Differences(old, new, len(sides.mixes.everything)))
        task = whole = UpgradeTask(session, workload, device, sides)
        try:
            if fewer := fewer_tests(session, whole, OLD, NEW):
                task = UpgradeTask(session, fewer, device, sides)
            session.scheduler.complete([task])
            require_command(task.evidence.of(Setup(NEW)), new)
            require_command(task.evidence.of(Setup(OLD)), old)
            for culprit in task.search.found.culprits:
                progress.tell(FoundUpgrade(culprit.package))
                _search_releases(session, reference, task, culprit)
            _try_pins(session, task)
            if task is not whole:
                task.side_effects = _side_effects(session, task, whole)
            interrupted = False
        except KeyboardInterrupt:
            interrupted = True
            task.search.next()
        result = upgrade_result(task, reference, machine, interrupted=interrupted)
    inner = [each for each, _ in task.bisections.values()]
    result = keep_files(result, inner[:1], outputs.html)
    outputs.write(result)
    for journal in (task.journal, *(each.journal for each in inner)):
        journal.close(finished=not interrupted)
    return result


def _checked(options: Options) -> Options:
    if len(set(options.device)) > 1:
        raise InputError("`torchbisect deps` runs on one device.", "Give --device once.")
    # No one package is bisected, so --with may name any.
    for text in options.with_:
        requirement_name(text)
    checked = replace(options, with_=()).checked()
    return with_default_project(replace(checked, with_=options.with_, package=""))


def _search_releases(
    session: Session, reference: str, task: UpgradeTask, culprit: FoundCulprit
) -> None:
    """The ordinary bisection, in the mix to which the culprit's move brings the change."""
    mixes, package, options = task.sides.mixes, culprit.package, session.options
    if not (ends := _range(mixes, package)):
        return
    rest = mixes.pinned(culprit.without)
    partners = [name for name in culprit.partners if name in rest.pins]
    others = [text for text in options.with_ if requirement_name(text) != package]
    options = replace(
        options,
        package=package,
        from_=ends[0],
        to=ends[1],
        python=f"3.{rest.python[1]}",
        requirements=(task.sides.old.name, *options.requirements),
        with_=(*others, *(rest.pins[name].requirement(name) for name in partners)),
    )
    sides = culprit.change.sides
    about_imports = _failed_to_import(sides.old) or _failed_to_import(sides.new)
    workload = replace(task.workload, requirements=(), judges_imports=about_imports)
    inner = session.with_options(options, held.of_pins(rest, package, session.resolver.excluded))
    try:
        plan, result = search_releases(inner, reference, workload)
    except InputError as error:  # the index lists no wheels for the range
        _log.debug("the releases of %s can't be bisected: %s", package, error)
        return
    task.bisections[package] = plan.tasks[0], result
    if result.interrupted:
        raise KeyboardInterrupt
    doubts = plan.tasks[0].search.findings().doubts
    causes = (doubt.doubt for doubt in doubts if isinstance(doubt, Unconfirmed))
    if not result.changes and any(isinstance(cause, OtherCause) for cause in causes):
        task.clear(package)


def _failed_to_import(run: Run) -> bool:
    errors = tracebacks.errors_of(run)
    return any(
        one.type == "ModuleNotFoundError" or tracebacks.being_imported(one) for one in errors
    )


def _range(mixes: Mixes, package: str) -> list[str] | None:
    pins = [side.pins[package] for side in (mixes.old, mixes.new) if package in side.pins]
    if len(pins) < 2 or any(pin.url for pin in pins):
        return None
    return [exact_bound(version) for version in sorted(Version(pin.version) for pin in pins)]


def _try_pins(session: Session, task: UpgradeTask) -> None:
    found, mixes = task.search.found, task.sides.mixes
    if found.cleared is None:
        return
    changes = {package: result.changes for package, (_, result) in task.bisections.items()}
    for pins in remedies.worth_trying(found.culprits, changes, mixes):
        task.add_remedy(pins, remedies.candidate_with(session, mixes, pins))
    session.scheduler.complete([task])


def _side_effects(session: Session, task: UpgradeTask, whole: UpgradeTask) -> list[str]:
    """The search ran only some tests. What it advises is run with all of them."""
    found, old = task.search.found, Setup(OLD)
    if found.cleared is None:
        return []
    remedied = task.candidate(Setup(found.remedy or task.search.name(found.cleared)))
    run = session.scheduler.run(replace(whole.request(Turn(old, 0)), candidate=remedied))
    return list(changed_tests(whole.evidence.of(old)[0], run))

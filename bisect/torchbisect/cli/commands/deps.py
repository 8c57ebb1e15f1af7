"""`torchbisect deps`: which upgrade brought a change, its release, and the pin that undoes it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from packaging.version import Version

from torchbisect.cli.commands import deps_pins
from torchbisect.cli.commands.deps_sides import candidate_of, prepare_sides
from torchbisect.cli.commands.loading import load_workload, require_command, with_default_project
from torchbisect.cli.commands.planning import make_plan
from torchbisect.cli.commands.resources import Resources
from torchbisect.cli.commands.run import carry_out
from torchbisect.compare.errors import changed_tests
from torchbisect.envs.bounds import exact_bound
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.mixes import Mixes
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.records import Run, Setup
from torchbisect.model.result import Result
from torchbisect.options import Options, requirement_name
from torchbisect.report.outputs import Outputs
from torchbisect.report.progress_lines import telling_runs
from torchbisect.report.run_files import keep_files
from torchbisect.report.upgrade_result import upgrade_result
from torchbisect.run.journal import Journal, identity
from torchbisect.run.lab import Lab, sandboxed
from torchbisect.search import tracebacks
from torchbisect.search.changed_tests import with_changed_tests
from torchbisect.search.doubts import OtherCause, Unconfirmed
from torchbisect.search.loop import drive
from torchbisect.search.plan import Plan
from torchbisect.search.question import question_for
from torchbisect.search.upgrade_plan import UpgradePlan
from torchbisect.search.upgrades import NEW, OLD, FoundCulprit, UpgradeSearch
from torchbisect.system import units
from torchbisect.workload import Workload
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
    with Resources(options, progress) as resources:
        workload = resources.in_project(load_workload(reference, options))
        workload = replace(workload, judges_imports=True)
        new = new or _default_new_side(resources, old)
        outputs = outputs.with_report_for(workload.name)
        outputs.check(filter(None, (reference, old, new, *options.requirements)), workload)
        device = options.device[0] if options.device else workload.device
        machine = resources.runner.machine(device, sandboxed(options, workload))
        sides = prepare_sides(resources, options, old, new, workload, machine, device)
        if not sides.mixes.everything:
            raise InputError(
                f"{old} and {new} give the same packages.",
                "For --from, give a lock file or a date from before the change. If the files pin"
                " nothing, or the index has no upload times, both sides get today's versions.",
            )
        differences = units.plural(len(sides.mixes.everything), "difference")
        progress.tell(f"From {old} (old) to {new} (new): {differences}.")

        def plan_for(workload: Workload) -> UpgradePlan:
            search = UpgradeSearch(sides.mixes, question_for(options), sides.suspects, sides.owners)
            lab = _lab(resources, options, workload, device, sides.mixes, search)
            return UpgradePlan(reference, machine, sides, search, lab)

        plan = whole = plan_for(workload)
        bisections: list[Plan] = []
        results: dict[str, Result] = {}
        side_effects: list[str] = []
        try:
            evidence = whole.search.evidence
            if fewer := with_changed_tests(whole.lab, evidence, OLD, NEW, telling_runs(whole.lab)):
                plan = plan_for(fewer)
            drive(plan.search, plan.lab, telling_runs(plan.lab))
            require_command(plan.search.evidence.of(Setup(NEW)), new)
            require_command(plan.search.evidence.of(Setup(OLD)), old)
            for package, bisection, result in _bisect_culprits(resources, plan):
                bisections.append(bisection)
                results[package] = result
            _try_pins(plan, results)
            if plan is not whole:
                side_effects = _side_effects(plan, whole)
            interrupted = False
        except KeyboardInterrupt:
            interrupted = True
            plan.search.next()
        result = upgrade_result(plan, results, side_effects, interrupted=interrupted)
    result = keep_files(result, bisections[0].devices if bisections else [], outputs.html)
    resources.fixes.write()
    outputs.write(result)
    plan.lab.journal.close(finished=not interrupted)
    for bisection in bisections:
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


def _default_new_side(resources: Resources, old: str) -> str:
    project = resources.resolver.project
    if not project and not resources.resolver.read(old).day:
        raise InputError(
            f"There is no project here to tell what came after {old}.",
            "Give the new side with --to: a requirements or lock file, a virtualenv, or `today`"
            " for the newest releases of the same packages.",
        )
    return current_state(project)


def _lab(
    resources: Resources,
    options: Options,
    workload: Workload,
    device: str,
    mixes: Mixes,
    search: UpgradeSearch,
) -> Lab:
    """A setup's version names a side, a mix of the two, or the new side with some pins."""

    @cache
    def candidate(setup: Setup) -> Candidate:
        name = setup.version
        if name in search.remedies:
            return deps_pins.candidate_with(resources, mixes, search.remedies[name])
        pinned = {OLD: mixes.old, NEW: mixes.new}.get(name) or mixes.pinned(search.named[name])
        return candidate_of(resources, pinned, name)

    sides = [candidate(Setup(name)).key for name in (OLD, NEW)]
    journal = Journal(resources.cache.journals, identity(workload, options, device, sides))
    return Lab(resources.queue, options, workload, device, candidate, journal)


def _bisect_culprits(resources: Resources, plan: UpgradePlan) -> Iterator[tuple[str, Plan, Result]]:
    """Each gets the bisection of `torchbisect run`, which may also show that it is innocent."""
    for culprit in plan.search.found.culprits:
        resources.progress.tell(f"Found a culprit: {culprit.package}.")
        try:
            if not (bisection := _plan_releases(resources, plan, culprit)):
                continue
            bisection, result = carry_out(resources, bisection)
        except InputError as error:  # the index lists no wheels for the range
            _log.debug("the releases of %s can't be bisected: %s", culprit.package, error)
            continue
        yield culprit.package, bisection, result
        if result.interrupted:
            raise KeyboardInterrupt
        doubts = bisection.devices[0].search.findings().doubts
        causes = (doubt.doubt for doubt in doubts if isinstance(doubt, Unconfirmed))
        if not result.changes and any(isinstance(cause, OtherCause) for cause in causes):
            plan.search.innocent.add(culprit.package)
    plan.search.next()


def _plan_releases(resources: Resources, plan: UpgradePlan, culprit: FoundCulprit) -> Plan | None:
    """The releases are tried in the mix to which the culprit's move brings the change."""
    mixes, package, options = plan.sides.mixes, culprit.package, plan.lab.options
    if not (ends := _range(mixes, package)):
        return None
    if Version(mixes.old.pins[package].version) > Version(mixes.new.pins[package].version):
        resources.downgraded.add(package)
    rest = mixes.pinned(culprit.without)
    partners = [name for name in culprit.partners if name in rest.pins]
    others = [text for text in options.with_ if requirement_name(text) != package]
    options = replace(
        options,
        package=package,
        from_=ends[0],
        to=ends[1],
        python=f"3.{rest.python[1]}",
        requirements=(plan.sides.old.name, *options.requirements),
        with_=(*others, *(rest.pins[name].requirement(name) for name in partners)),
    )
    sides = culprit.change.sides
    about_imports = _failed_to_import(sides.old) or _failed_to_import(sides.new)
    workload = replace(plan.lab.workload, requirements=(), judges_imports=about_imports)
    others_held = held.of_pins(rest, package, resources.resolver.excluded)
    return make_plan(resources, plan.reference, workload, options, others_held)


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


def _try_pins(plan: UpgradePlan, results: dict[str, Result]) -> None:
    search = plan.search
    if search.found.cleared is None:
        return
    changes = {package: result.changes for package, result in results.items()}
    for pins in deps_pins.worth_trying(search.found.culprits, changes, plan.sides.mixes):
        search.remedies[deps_pins.name_with(pins)] = pins
    drive(search, plan.lab, telling_runs(plan.lab))


def _side_effects(plan: UpgradePlan, whole: UpgradePlan) -> list[str]:
    """The search ran only some tests. What it advises is run with all of them."""
    found, old = plan.search.found, Setup(OLD)
    if found.cleared is None:
        return []
    remedied = plan.lab.candidate(Setup(found.remedy or plan.search.name(found.cleared)))
    run = whole.lab.queue.run(replace(whole.lab.request(old), candidate=remedied))
    return list(changed_tests(whole.search.evidence.of(old)[0], run))

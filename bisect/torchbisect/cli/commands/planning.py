"""From a workload to the plan of its bisection: the range, the devices, and a lab for each."""

from __future__ import annotations

from dataclasses import replace

from packaging.version import Version

from torchbisect.cli.commands.asking import AskingLab
from torchbisect.cli.commands.inference import named_releases, with_package
from torchbisect.cli.commands.resources import Resources
from torchbisect.envs.bounds import exact_bound
from torchbisect.envs.dependencies import Dependencies
from torchbisect.envs.machines import Machine
from torchbisect.model.errors import InputError
from torchbisect.options import Options
from torchbisect.report import progress_lines
from torchbisect.run.journal import Journal, identity
from torchbisect.run.lab import Lab, sandboxed
from torchbisect.run.release_range import ReleaseRange, needs_of
from torchbisect.search.plan import DeviceSearch, Plan, release_search
from torchbisect.workload import Workload, on_device


def plan_for(resources: Resources, reference: str, workload: Workload, options: Options) -> Plan:
    """Plan the bisection of the package that `options` names, or that the workload is about."""
    chosen = with_package(resources, workload, options)
    held = resources.dependencies_beside(chosen.options.package)
    plan = make_plan(resources, reference, chosen.workload, chosen.options, held)
    return replace(plan, notes=[*filter(None, [chosen.note]), *plan.notes])


def make_plan(
    resources: Resources,
    reference: str,
    workload: Workload,
    options: Options,
    dependencies: Dependencies,
) -> Plan:
    workload = resources.in_project(workload)
    devices = options.device or [workload.device]
    notes = []
    if options.from_ is None and options.to is None and workload.clues.mentions:
        machine = resources.runner.machine(devices[0], False)
        if named := named_releases(resources.releases(options, machine, devices[0])[0], workload):
            options = _within_named(options, named) if options.all or options.ask else options
            notes.append(progress_lines.named_releases(options.package, named))
    searches = []
    for device in devices:
        moved = on_device(workload, device) if options.device else workload
        searches.append(device_search(resources, options, dependencies, moved, device))
    resumed = sum(len(search.lab.journal) for search in searches)
    for line in (*notes, *progress_lines.loaded(searches[0].lab.workload, options, resumed)):
        resources.progress.tell(line)
    reference = workload.link or (workload.name if reference == "-" else reference)
    return Plan(reference, options, dependencies, searches, notes)


def device_search(
    resources: Resources,
    options: Options,
    dependencies: Dependencies,
    workload: Workload,
    device: str,
) -> DeviceSearch:
    machine, releases = release_range(resources, options, dependencies, workload, device)
    if len(releases.versions) < 2:
        raise InputError(
            f"The range holds only {options.package} {releases.versions[0]}.",
            "Widen it with --from and --to, or run that one with `torchbisect exec`.",
        )
    search = release_search(options, workload, releases, named_releases(releases.catalog, workload))
    name = identity(workload, options, device, releases.identity)
    parts = resources.queue, options, workload, device, releases.candidate
    journal = Journal(resources.cache.journals, name)
    if options.ask:
        lab: Lab = AskingLab(*parts, journal, report=resources.report)
    else:
        lab = Lab(*parts, journal, in_batch=resources.batch, supply=releases.supply)
    return DeviceSearch(machine, releases, search, lab)


def release_range(
    resources: Resources,
    options: Options,
    dependencies: Dependencies,
    workload: Workload,
    device: str,
    *,
    wheels_only: bool = False,
) -> tuple[Machine, ReleaseRange]:
    machine = resources.runner.machine(device, sandboxed(options, workload))
    catalog, versions = resources.releases(options, machine, device)
    if options.from_ is None and options.to is None:
        versions = sorted({*versions, *named_releases(catalog, workload)}, key=Version)
    if wheels_only:
        versions = [version for version in versions if not catalog.has_only_source(version)]
    else:
        versions = catalog.with_yanked(versions)
    needs = needs_of(options, dependencies, workload)
    return machine, ReleaseRange(catalog, versions, needs, resources.runner)


def _within_named(options: Options, named: list[str]) -> Options:
    """Where every release is run, or judged by a person, the report's versions are the bounds."""
    first, last = (exact_bound(Version(version)) for version in (named[0], named[-1]))
    return replace(options, from_=first if named[1:] else None, to=last)

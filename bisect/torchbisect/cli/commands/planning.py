"""From a workload to the plan of its bisection: the range, the devices, and a lab for each."""

from __future__ import annotations

from dataclasses import replace

from torchbisect.cli.commands.asking import AskingLab
from torchbisect.cli.commands.resources import Resources
from torchbisect.envs.dependencies import Dependencies
from torchbisect.envs.machines import Machine
from torchbisect.model.errors import InputError
from torchbisect.options import Options
from torchbisect.report import progress_lines
from torchbisect.run.journal import Journal, identity
from torchbisect.run.lab import Lab, sandboxed
from torchbisect.run.release_range import ReleaseRange, needs_of
from torchbisect.search.plan import DeviceSearch, Plan, release_search
from torchbisect.system import logs
from torchbisect.workload import Workload, on_device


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
    if named := _with_named_range(resources, options, workload, devices[0]):
        options = named
        notes.append(progress_lines.named_range(options))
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
    search = release_search(options, workload, releases)
    name = identity(workload, options, device, releases.identity)
    parts = resources.queue, options, workload, device, releases.candidate
    journal = Journal(resources.cache.journals, name)
    if options.ask:
        lab: Lab = AskingLab(*parts, journal, report=resources.report)
    else:
        lab = Lab(*parts, journal, in_batch=resources.batch)
    return DeviceSearch(machine, releases, search, lab)


def release_range(
    resources: Resources,
    options: Options,
    dependencies: Dependencies,
    workload: Workload,
    device: str,
) -> tuple[Machine, ReleaseRange]:
    machine = resources.runner.machine(device, sandboxed(options, workload))
    catalog, versions = resources.releases(options, machine, device)
    needs = needs_of(options, dependencies, workload)
    return machine, ReleaseRange(catalog, versions, needs, resources.runner)


def _with_named_range(
    resources: Resources, options: Options, workload: Workload, device: str
) -> Options | None:
    """Search back from the newest release that the text names, as far as one said to work."""
    if options.from_ is not None or options.to is not None or not workload.releases:
        return None
    machine, real = resources.runner.machine(device, False), []
    for named in workload.releases:
        with logs.suppressed(InputError):
            only = replace(options, from_=named.version, to=named.version)
            resources.releases(only, machine, device)
            real.append(named)
    if not real:
        return None
    start = real[0].version if real[0].works else None
    end = None if all(named.works for named in real) else real[-1].version
    options = replace(options, from_=start, to=end)
    return options if len(resources.releases(options, machine, device)[1]) > 1 else None

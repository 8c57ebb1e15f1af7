"""`torchbisect diff`: every line of the user's code that gets another result after an upgrade."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from torchbisect.cli.commands.deps_sides import candidate_of, prepare_sides
from torchbisect.cli.commands.inference import with_package
from torchbisect.cli.commands.loading import load_workload, require_command, with_default_project
from torchbisect.cli.commands.planning import release_range
from torchbisect.cli.commands.resources import Resources
from torchbisect.diagnose.differences import trace_sides
from torchbisect.envs.candidate import Candidate
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.records import Setup
from torchbisect.model.result import Result
from torchbisect.model.skips import Skipped
from torchbisect.options import Options, requirement_name
from torchbisect.report.diff_result import diff_result
from torchbisect.report.outputs import Outputs
from torchbisect.report.skips import skip_text
from torchbisect.run.lab import request_for, sandboxed
from torchbisect.workload import Workload, on_device
from torchbisect.workload.project.states import current_state

_RELEASE = re.compile(r"v?\d+(\.\d+)*((a|b|rc|\.post|\.dev)\d+)*|latest|newest")


def find_differences(
    reference: str,
    old: str,
    new: str | None,
    options: Options,
    progress: Progress,
    outputs: Outputs,
) -> Result:
    """The sides are releases of one package if they are written as versions."""
    kinds = {
        bool(_RELEASE.fullmatch(s)) and not os.path.lexists(s) for s in filter(None, (old, new))
    }
    if len(kinds) > 1:
        raise InputError(
            f"Only one of {old} and {new} is a release.",
            "Give two releases of --package, or two of lock files, virtualenvs and dates.",
        )
    if len(set(options.device)) > 1:
        raise InputError("`torchbisect diff` runs on one device.", "Give --device once.")
    are_releases = kinds.pop()
    if are_releases:
        options = replace(options, from_=old, to=new).checked()
    elif options.package:
        raise InputError(
            f"{old} is not a release of {options.package}.",
            "Write it like 2.2 or 2.2.3, or leave --package out to compare whole environments.",
        )
    else:
        for text in options.with_:  # no one package is compared, so --with may name any
            requirement_name(text)
        options = replace(replace(options, with_=()).checked(), with_=options.with_)
    workload = load_workload(reference, options)
    if workload.command or not are_releases:
        options = with_default_project(options)
    outputs = outputs.with_report_for(workload.name)
    outputs.check(filter(None, (reference, old, new, *options.requirements)), workload)

    with Resources(options, progress) as resources:
        if are_releases:
            chosen = with_package(resources, workload, options)
            workload, options = chosen.workload, chosen.options
        workload = resources.in_project(workload)
        device = options.device[0] if options.device else workload.device
        workload = on_device(workload, device) if options.device else workload
        machine = resources.runner.machine(device, sandboxed(options, workload))
        if are_releases:
            sides = _releases(resources, options, workload, device)
        else:
            workload = replace(workload, judges_imports=True)
            new = new or current_state(resources.resolver.project)
            mixes = prepare_sides(resources, options, old, new, workload, machine, device).mixes
            pinned = (old, mixes.old), (new, mixes.new)
            sides = [(name, candidate_of(resources, pins, name)) for name, pins in pinned]
        requests = [request_for(options, workload, candidate, device) for _, candidate in sides]
        traced = trace_sides(resources.queue, requests[0], requests[1], options)
        for (name, _), trace in zip(sides, (traced.old, traced.new), strict=True):
            require_command([trace.run], name)
    options = replace(options, from_=sides[0][0], to=sides[1][0])
    result = diff_result(traced, options, workload, machine, reference)
    outputs.write(result)
    return result


def _releases(
    resources: Resources, options: Options, workload: Workload, device: str
) -> list[tuple[str, Candidate]]:
    held = resources.dependencies_beside(options.package)
    _, releases = release_range(resources, options, held, workload, device)
    sides = []
    for version in (releases.versions[0], releases.versions[-1]):
        try:
            sides.append((version, releases.candidate(Setup(version))))
        except Skipped as problem:
            raise InputError(
                f"{options.package} {version} can't be used: {skip_text(problem.skip)}.",
                "`torchbisect releases` shows which can.",
            ) from None
    return sides

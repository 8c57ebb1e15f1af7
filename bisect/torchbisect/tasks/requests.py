"""What the options ask of every run of a workload, and how long a run may take."""

from __future__ import annotations

from collections.abc import Iterable

from torchbisect.envs.candidate import Candidate
from torchbisect.model.records import Run
from torchbisect.run.request import RunRequest
from torchbisect.session.options import Options
from torchbisect.workload import Workload

SHORT_TIMEOUT, LONG_TIMEOUT = 30.0, 300.0


def request_for(
    options: Options, workload: Workload, candidate: Candidate, device: str = "cpu"
) -> RunRequest:
    return RunRequest(
        candidate=candidate,
        workload=workload,
        arguments=tuple(options.arguments),
        device=device,
        default_device=device != "cpu" and not workload.names_device,
        timeout=options.timeout or LONG_TIMEOUT,
        sandbox=sandboxed(options, workload),
        in_place=options.in_place,
        variables=options.variables,
        watch=options.watch,
        expect=options.expect,
        metric=options.metric,
    )


def sandboxed(options: Options, workload: Workload) -> bool:
    return bool(workload.link) if options.sandbox is None else options.sandbox


def timeout_after(runs: Iterable[Run], options: Options, workload: Workload) -> float:
    """With no --timeout, a run gets twenty times as long as the slowest that succeeded."""
    if options.timeout:
        return options.timeout
    if options.metric or workload.compiles:
        return LONG_TIMEOUT
    ran = [run for run in runs if run.status != "skipped"]
    whole = [run for run in ran if run.status == "ok" or run.tests]
    if seconds := [run.seconds - run.import_seconds for run in whole]:
        return min(max(round(20 * max(seconds), -1), SHORT_TIMEOUT), LONG_TIMEOUT)
    merely_slow = len(ran) >= 2 and all(run.status == "timeout" for run in ran[:2])
    return LONG_TIMEOUT if merely_slow or workload.command else SHORT_TIMEOUT

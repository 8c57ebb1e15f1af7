"""The stage that turns a workload into tasks: it settles the range, and the devices."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from torchbisect.model.errors import InputError
from torchbisect.session.events import Loaded
from torchbisect.session.options import Options
from torchbisect.session.session import Session
from torchbisect.system import logs
from torchbisect.tasks.asking import AskingTask
from torchbisect.tasks.release_task import ReleaseTask
from torchbisect.workload import Workload, on_device


@dataclass
class Plan:
    reference: str
    """What a command in the report calls the repro."""
    options: Options
    tasks: list[ReleaseTask]
    notes: list[str] = field(default_factory=list)


def make_plan(session: Session, reference: str, workload: Workload) -> Plan:
    options, notes = session.options, list[str]()
    workload = session.in_project(workload)
    devices = options.device or [workload.device]
    if options.from_ is None and options.to is None and workload.releases:
        options, notes = _named_range(session, workload, devices[0])
    # apache-tvm is imported as tvm.
    unknown = [name for name in workload.unknown_imports if name.lower() not in options.package]
    make_task = AskingTask if options.ask else ReleaseTask
    tasks = [
        make_task(session, options, on_device(workload, d) if options.device else workload, d)
        for d in devices
    ]
    resumed = sum(len(task.journal.runs) for task in tasks)
    named_range = options.flags("from_", "to") if notes else []
    unknown = [] if options.with_ else unknown
    session.progress.tell(Loaded(tasks[0].workload, unknown, named_range, resumed))
    return Plan(
        workload.link or (workload.name if reference == "-" else reference), options, tasks, notes
    )


def _named_range(session: Session, workload: Workload, device: str) -> tuple[Options, list[str]]:
    """Search back from the newest release that the text names, as far as one said to work."""
    machine, real = session.runner.machine(device, False), []
    for named in workload.releases:
        with logs.suppressed(InputError):
            session.releases(machine, device, named.version, named.version)
            real.append(named)
    if not real:
        return session.options, []
    start = real[0].version if real[0].works else None
    end = None if all(named.works for named in real) else real[-1].version
    if len(session.releases(machine, device, start, end)[1]) < 2:
        return session.options, []
    options = replace(session.options, from_=start, to=end)
    flags = " ".join(options.flags("from_", "to"))
    return options, [f"The range is the one that the report names: `{flags}`."]

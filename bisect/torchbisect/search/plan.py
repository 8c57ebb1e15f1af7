"""The searches of one bisection, each with the lab and the releases that it works on."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from torchbisect.envs.bounds import parse_bound
from torchbisect.envs.dependencies import Dependencies
from torchbisect.envs.machines import Machine
from torchbisect.options import Options
from torchbisect.run.lab import Lab
from torchbisect.run.release_range import ReleaseRange
from torchbisect.search.narrowing import ReleaseSearch
from torchbisect.search.question import question_for
from torchbisect.workload import Workload


@dataclass(frozen=True)
class DeviceSearch:
    machine: Machine
    releases: ReleaseRange
    search: ReleaseSearch
    lab: Lab


@dataclass
class Plan:
    reference: str
    """This is what a command in the report calls the repro."""
    options: Options
    dependencies: Dependencies
    devices: list[DeviceSearch]
    notes: list[str] = field(default_factory=list)

    @property
    def workload(self) -> Workload:
        return self.devices[0].lab.workload

    def close_journals(self, *, finished: bool) -> None:
        for device in self.devices:
            device.lab.journal.close(finished=finished)


def release_search(options: Options, workload: Workload, releases: ReleaseRange) -> ReleaseSearch:
    named = {text for one in workload.releases for text in (one.version, f"{one.version}.0")}
    question = replace(
        question_for(options),
        backwards=parse_bound(options.from_) is None and not options.all,
        never_called=workload.never_called,
        named=tuple(version for version in releases.versions if version in named),
        cheap=() if options.metric or options.ask else releases.cheap_to_install(),
    )
    search = ReleaseSearch(options.package, releases.versions, question, releases.can_hold)
    search.evidence.record_skips(releases.skips)
    return search

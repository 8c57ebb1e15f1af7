"""The searches of one bisection, each with the lab and the releases that it works on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.version import Version

from torchbisect.envs.bounds import parse_bound
from torchbisect.envs.dependencies import Dependencies
from torchbisect.envs.machines import Machine
from torchbisect.options import Options, requirement_name
from torchbisect.run import sandbox
from torchbisect.run.lab import Lab, sandboxed
from torchbisect.run.release_range import ReleaseRange
from torchbisect.run.siblings import left_behind
from torchbisect.search.narrowing import ReleaseSearch
from torchbisect.search.question import question_for
from torchbisect.search.reproducing import Reported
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


def release_search(
    options: Options, workload: Workload, releases: ReleaseRange, named: Sequence[str]
) -> ReleaseSearch:
    """`named` are the releases that the workload's report names."""
    named = tuple(version for version in releases.versions if version in named)
    is_open = options.from_ is None and options.to is None
    if workload.clues.errors and is_open and not (named or options.predicate or options.metric):
        named = tuple(releases.usable[-1:])  # The search for its exception starts from there.
    question = replace(
        question_for(options),
        backwards=parse_bound(options.from_) is None and not options.all,
        never_called=workload.never_called,
        left_behind=_left_behind(options, workload),
        named=named,
        hinted=bool(named) and is_open and not (options.all or options.ask),
        reported=_reported(options, workload, releases, named),
        cheap=() if options.metric or options.ask else releases.cheap_to_install(),
    )
    search = ReleaseSearch(options.package, releases.versions, question, releases.can_hold)
    search.evidence.record_skips(releases.skips)
    return search


def _left_behind(options: Options, workload: Workload) -> str:
    if sandboxed(options, workload):
        given = {*sandbox.allowed(os.environ, Path()), *dict(options.variables)}
        return left_behind(workload, os.environ.keys() - given)
    return left_behind(workload, ()) if options.cluster else ""


def _reported(
    options: Options, workload: Workload, releases: ReleaseRange, named: Sequence[str]
) -> Reported:
    clues = workload.clues
    in_title = tuple(one for one in named if Version(one) in map(Version, clues.title_numbers))
    reported = Reported(clues.errors, clues.messages, in_title, clues.text)
    pins = {name: Version(pin).public for name, pin in clues.pins.items()}
    theirs = Version(pins.get(options.package, "0"))
    versions = [one for one in releases.usable if Version(one) == theirs]
    if clues.errors:  # An exception can be recognised, so whatever the text names is worth a try.
        versions = versions or [one for one in reversed(named) if one in releases.usable]
        pins = clues.newest_numbers() | pins
    if not versions or options.ask or options.metric or workload.has_own_dependencies:
        return reported
    for text in (options.package, *options.with_):
        pins.pop(requirement_name(text), None)
    python = ".".join(pins.pop("python", "").split(".")[:2])
    # For a large package, another Python is another large download.
    is_worth_it = not options.python and (clues.errors or releases.is_small(versions[0]))
    if python and is_worth_it and releases.can_hold(versions[0], "python", python):
        pins["python"] = python
    return replace(reported, versions=tuple(versions), pins=pins)

"""Turning ``--from`` and ``--to`` of `torchbisect deps` into two sets of pins."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from datetime import date
from email.parser import HeaderParser
from functools import partial
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchbisect.cli.commands.resources import Resources
from torchbisect.envs import pythons
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.environment import requires_dist
from torchbisect.envs.index import Index
from torchbisect.envs.machines import Machine, Python
from torchbisect.envs.mixes import Mixes, Pin, PinSet, is_test_runner
from torchbisect.envs.resolve import named_in
from torchbisect.model.errors import InputError
from torchbisect.model.skips import Skipped
from torchbisect.options import Options
from torchbisect.report.skips import skip_text
from torchbisect.run.lab import request_for
from torchbisect.run.request import RunRequest
from torchbisect.search.upgrade_plan import UpgradeSides
from torchbisect.system import logs
from torchbisect.workload import Workload
from torchbisect.workload.project.declared import Declared, allows, name_of
from torchbisect.workload.project.states import State

_log = logging.getLogger(__name__)
_METADATA = ["*.dist-info/METADATA", "*.dist-info/RECORD"]


class Installed(NamedTuple):
    versions: dict[str, str]
    requires: dict[str, list[Requirement]]
    owners: dict[str, str]


def prepare_sides(
    resources: Resources,
    options: Options,
    old: str | State,
    new: str | State,
    workload: Workload,
    machine: Machine,
    device: str,
) -> UpgradeSides:
    """Both are installed here, so that one that can't be is named before the search."""
    read = resources.resolver.read
    states = [read(side) if isinstance(side, str) else side for side in (old, new)]
    index = Index(resources.sources, resources.cache.pages, fresh=False)
    pinned = _pin(resources, options, index, _with_pythons(resources, options, *states), workload)
    index = Index(resources.sources, resources.cache.pages, fresh=False)  # now with both sides'

    def install(state: State, side: PinSet) -> Installed:
        request = request_for(options, workload, candidate_of(resources, side, state.name), device)
        try:
            return installed(resources, request)
        except Skipped as problem:
            raise InputError(
                f"{state.name} does not install: {skip_text(problem.skip)}.",
                "Correct its versions, or choose another Python with --python.",
            ) from None

    calls = [partial(install, *side) for side in zip(states, pinned, strict=True)]
    before, after = resources.queue.in_threads(calls)
    owners = before.owners | after.owners
    ends = replace(pinned[0], requires=before.requires), replace(pinned[1], requires=after.requires)

    def installs(name: str, pin: Pin, python: Python) -> bool:
        return bool(pin.url) or any(
            python in dict(pythons.fits(wheel, machine))
            for wheel in index.wheels(name)
            if wheel.filename.split("-")[1] == pin.version
        )

    direct = {owners[word] for word in re.findall(r"\w+", workload.source) if word in owners}
    direct |= workload.project.required.names if workload.project else set()
    return UpgradeSides(states[0], states[1], Mixes(*ends, installs), owners, direct)


def candidate_of(resources: Resources, pinned: PinSet, name: str) -> Candidate:
    return Candidate(
        name=name,
        pythons=(pinned.python,),
        sources=pinned.sources,
        requirements=tuple(pin.requirement(package) for package, pin in pinned.pins.items()),
        sdists=tuple(sorted(pinned.sdists)),
        complete=True,
    )


def _with_pythons(resources: Resources, options: Options, old: State, new: State) -> list[State]:
    """Give each date a Python of its time. A file that names none shares the other side's."""
    resolver = resources.resolver
    if options.interpreter or not (old.day or (new.day and old.declared.python)):
        return [old, new]
    own = resolver.project.required if resolver.project else Declared()
    allowed = [python for python in pythons.PREFERRED if allows(own.requires_python, python)]
    allowed = sorted(allowed or pythons.PREFERRED, reverse=True)

    def of_day(day: date, limit: Python | None) -> Python | None:
        """An installed one serves for today, and where the right one can't be had."""
        newest = min(filter(None, (limit, pythons.of_day(day))))
        if limit and day >= date.today():
            return limit
        ranked = sorted(allowed, key=lambda python: max(python, newest))
        for python in ranked:
            if resolver.has_python(python, fetch=python == ranked[0] and day < date.today()):
                return python
        return None

    def on(state: State, python: Python | None) -> State:
        declared = state.declared
        return replace(state, declared=replace(declared, python=declared.python or python))

    new = on(new, of_day(new.day, own.python) if new.day else resolver.pin([new])[0].python)
    return [on(old, of_day(old.day, new.declared.python)) if old.day else old, new]


def _pin(
    resources: Resources, options: Options, index: Index, states: list[State], workload: Workload
) -> list[PinSet]:
    """A side gets the test tools that it lacks, and whatever else neither side has.

    A package that only one side has is a difference, which must not be filled in.
    """
    resolver = resources.resolver
    required, tools = resolver.own()
    if not resolver.project:  # a date then stands for the packages that the other side names
        required = _listed(sorted({name for state in states for name in state.declared.names}))
    files = Declared.of_all([state.declared for state in resolver.given])
    states = [
        _with(state, _as_of(state.day, required.without(state.declared.names), index))
        if state.day
        else state
        for state in states
    ]
    asked = _listed(options.with_)
    states = [replace(_with(s, asked, force=True), undated=(*sorted(asked.names),)) for s in states]
    pinned = resolver.pin(states)
    everywhere = {name for side in pinned for name in side.pins}
    lacking = Declared.of_all([required, _listed(workload.requirements)]).without(everywhere)
    runners = {n: pin for side in pinned for n, pin in side.pins.items() if is_test_runner(n)}

    def completed(tools: Declared, runner_requirements: list[str]) -> list[PinSet]:
        whole = []
        for state, side in zip(states, pinned, strict=True):
            more = [tools, lacking]
            if workload.runs_tests and "pytest" not in side.pins:
                more.append(_listed(runner_requirements))
            state = _with(state, Declared.of_all(more).without(side.pins))
            whole.append(_with(state, files.without(side.pins), force=True))
        return resolver.pin(whole)

    if sum("pytest" in side.pins for side in pinned) == 1 and pinned[0].python == pinned[1].python:
        with logs.suppressed(InputError):
            equal = completed(tools, [pin.requirement(name) for name, pin in runners.items()])
            if equal[0].python == equal[1].python == pinned[0].python:
                return equal
    while True:
        try:
            return completed(tools, sorted(runners))
        except InputError as error:
            # The project's tools are often stale, and the workload may well do without one.
            if not (stale := named_in(error.message, sorted(tools.names))[:1]):
                raise
            resources.progress.tell(f"The project's tool {stale[0]} does not install: left out.")
            tools = tools.without(stale)


def _as_of(day: date, required: Declared, index: Index) -> Declared:
    """Without today's bounds on a package, where they were met only after that day."""
    requirements = []
    for requirement in required.requirements:
        wheels = index.wheels(name_of(requirement)) if requirement.specifier else []
        days = [w.uploaded or "" for w in wheels if w.parsed.version in requirement.specifier]
        if days and min(days)[:10] > day.isoformat():
            _log.debug("%s is newer than %s, so its bounds are lifted", requirement, day)
            requirement = copy(requirement)
            requirement.specifier = SpecifierSet()
        requirements.append(requirement)
    return replace(required, requirements=tuple(requirements))


def _with(state: State, more: Declared, *, force: bool = False) -> State:
    """A virtualenv stays as it is, unless the user asks for more."""
    declared = state.declared
    if not more.requirements or (declared.complete and not force):
        return state
    added = Declared(requirements=more.requirements, constraints=more.constraints)
    if state.day:
        added = replace(added, overrides=more.overrides)
    elif not force:
        added = replace(added, constraints=())
    kept = replace(declared.without(more.names), complete=False) if force else declared
    return replace(state, declared=Declared.of_all([kept, added]))


def _listed(requirements: Iterable[str]) -> Declared:
    return Declared(requirements=tuple(map(Requirement, requirements)))


def installed(resources: Resources, request: RunRequest) -> Installed:
    """Install the request's candidate, and read its metadata. Raises `Skipped`."""
    found = Installed({}, {}, {})
    for path, text in resources.runner.read(request, _METADATA).items():
        package = canonicalize_name(path.partition("-")[0])
        if path.endswith("METADATA"):
            found.versions[package] = HeaderParser().parsestr(text)["Version"]
            found.requires[package] = requires_dist(text)
        else:
            files = (row[0] for row in csv.reader(text.splitlines()) if row)
            found.owners.update((re.split(r"[/.]", file)[0], package) for file in files)
    return found

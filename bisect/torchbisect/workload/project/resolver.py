"""Reads the user's project and files, and resolves them to exact versions before any search."""

from __future__ import annotations

import logging
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import tomli
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from torchbisect.envs import torch
from torchbisect.envs.cache import Cache
from torchbisect.envs.interpreters import Interpreters
from torchbisect.envs.local_wheels import wheel_of
from torchbisect.envs.machines import Python
from torchbisect.envs.mixes import Pin, PinSet
from torchbisect.envs.resolve import address_of, list_flags, write_lines
from torchbisect.envs.sources import WheelSources
from torchbisect.envs.uv import NotOnIndex, Uv
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.system import units
from torchbisect.workload.project import locks
from torchbisect.workload.project.declared import (
    Declared,
    LocalPackage,
    name_of,
    pinned_version,
    spell,
)
from torchbisect.workload.project.project import Project
from torchbisect.workload.project.pyproject import read_project
from torchbisect.workload.project.states import State, read_state, virtualenv_of

_log = logging.getLogger(__name__)
# A Python that is too old would hold back what is resolved as of today.
_PYTHONS: list[Python] = [(3, minor) for minor in (11, 12, 13, 10, 14, 9, 8, 15, 7)]


class Resolver:
    """Reads and resolves states. Its `sources` grow by the indexes that each file names."""

    def __init__(
        self,
        cache: Cache,
        sources: WheelSources,
        progress: Progress,
        *,
        project: str | None,
        requirements: Sequence[str],
        python: Python | None,
    ) -> None:
        self.sources = sources
        self._python, self._cache, self._progress = python, cache, progress
        self._interpreters = Interpreters(progress)
        self._resolved: dict[object, PinSet | Exception] = {}
        self.project = self._open_project(project) if project else None
        self.given = [self.read(reference) for reference in requirements]
        """What ``-r`` names."""

    def read(self, reference: str) -> State:
        state = read_state(reference, self.project)
        return replace(state, declared=self._installable(state.declared))

    def own(self) -> tuple[Declared, Declared]:
        """Return what the project requires, and what its chosen extras and groups add."""
        if not self.project:
            return Declared(), Declared()
        required = self.project.without_itself(self.project.required)
        if wheel := self.project.wheel:
            required = replace(required, local=(*required.local, LocalPackage(wheel)))
        return self._installable(required), self._installable(self.project.chosen())

    def pin(self, states: Sequence[State], without: str = "") -> list[PinSet]:
        """Resolve all on one Python, unless they name different ones or none suits them all."""
        with self._progress.during(f"resolving {units.listed([state.name for state in states])}"):
            named = {state.declared.python for state in states} - {None}
            agree = len(named) < 2 or self._python
            shared = self._on_one_python(states, without) if agree else None
            return shared or [self._pin_alone(state, without) for state in states]

    @property
    def excluded(self) -> tuple[str, ...]:
        """The project's own name, unless it is installed as a wheel."""
        project = self.project
        return (project.name,) if project and project.name and not project.wheel else ()

    @property
    def _uv(self) -> Uv:
        return Uv(self._cache, self.sources, threading.Event())

    def _open_project(self, reference: str) -> Project:
        project = read_project(reference)
        self.sources = project.required.added_to(self.sources)
        if not project.required.python and (virtualenv := virtualenv_of(project.folder)):
            required = replace(project.required, python=locks.python_of(virtualenv))
            project = replace(project, required=required)
        if project.needs_build:
            project = project.as_built(self._wheel_of(project.folder, project.required.python))
        return project

    def _installable(self, declared: Declared) -> Declared:
        """Build a wheel for each local path, and add a source for each of PyTorch's own builds."""
        pages = tuple(self._torch_pages(declared))
        self.sources = replace(declared, find_links=declared.find_links + pages).added_to(
            self.sources
        )
        requirements = list(declared.requirements)
        for package in declared.local:
            wheel = self._wheel_of(package.path, declared.python)
            name = parse_wheel_filename(wheel.name)[0]
            text = spell(name, package.extras, f"@ {wheel.as_uri()}", package.marker)
            requirements.append(Requirement(text))
        return replace(declared, requirements=tuple(requirements), local=())

    def _torch_pages(self, declared: Declared) -> Iterator[str]:
        """``pip freeze`` writes ``torch==2.5.1+cpu``, and not where that came from."""
        if self.sources.named or declared.index or declared.extra_indexes or declared.find_links:
            return
        for requirement in declared.requirements:
            name, flavour = name_of(requirement), (pinned_version(requirement) or "").partition("+")
            if name in torch.FAMILY and flavour[2]:
                yield f"{torch.index_bases()[0]}/{flavour[2]}/{name}/"

    def _wheel_of(self, source: Path, named: Python | None) -> Path:
        wanted = self._python or named
        python = self._interpreters.get(self._uv, wanted, fetch=False) if wanted else None
        with self._progress.during(f"resolving {source}"):
            return wheel_of(self._uv, source, python.path if python else sys.executable)

    def _on_one_python(self, states: Sequence[State], without: str) -> list[PinSet] | None:
        for python, sdists in self._pythons_to_try(states):
            found = []
            for state in states:
                result = self._attempt(state, python, sdists, without)
                if not isinstance(result, PinSet):
                    break
                found.append(result)
            else:
                return found
        return None

    def _pin_alone(self, state: State, without: str) -> PinSet:
        if found := self._on_one_python([state], without):
            return found[0]
        python = next(self._pythons_to_try([state]))[0]
        reason = self._attempt(state, python, True, without)
        raise InputError(
            f"{state.name} does not install on Python 3.{python[1]}: {str(reason).rstrip('.')}.",
            "Correct its versions, choose a Python with --python, or name their source with"
            " --index or --find-links.",
        )

    def _pythons_to_try(self, states: Sequence[State]) -> Iterator[tuple[Python, bool]]:
        """Yield each Python, and whether packages may be built. Wheels go first."""
        own = self.project.required if self.project else Declared()
        named = [state.declared.python for state in states if state.declared.python]
        if chosen := self._python:
            yield from ((chosen, False), (chosen, True))
            return
        yield from ((python, sdists) for python in named[:1] for sdists in (False, True))
        limits = [state.declared.requires_python for state in states] + [own.requires_python]
        allowed = [
            python
            for python in dict.fromkeys(filter(None, (own.python, *_PYTHONS)))
            if all(allows(limit, python) for limit in limits)
        ] or _PYTHONS
        installed = []
        for python in allowed:
            if self._interpreters.get(self._uv, python, fetch=False):
                installed.append(python)
                yield python, False
        yield from ((python, False) for python in allowed if python not in installed)
        yield from ((python, True) for python in installed or allowed[:1])

    def _attempt(
        self, state: State, python: Python, sdists: bool, without: str
    ) -> PinSet | Exception:
        key = state, python, sdists
        if key not in self._resolved:
            excluded = [*self.excluded, without] if without else self.excluded
            try:
                self._resolved[key] = _pin_all(
                    self._uv,
                    state.declared,
                    python,
                    day=state.day,
                    excluded=excluded,
                    sdists=sdists,
                )
            except NotOnIndex as error:
                _log.debug("%s does not resolve on Python %s: %s", state.name, python, error)
                self._resolved[key] = error
        return self._resolved[key]


def allows(requires_python: str, python: Python) -> bool:
    spelled = f"3.{python[1]}"
    return any(SpecifierSet(requires_python).contains(f"{spelled}.{n}") for n in range(30))


def _pin_all(
    uv: Uv,
    declared: Declared,
    python: Python,
    *,
    day: date | None,
    excluded: Collection[str],
    sdists: bool,
) -> PinSet:
    """Resolve without installing, for a Python that need not be here. Raises `NotOnIndex`."""
    flags = ["--quiet", "--python", sys.executable, f"--python-version=3.{python[1]}.99"]
    flags += [flag for flag in uv.source_flags() if not (sdists and flag == "--no-build")]
    if declared.complete:
        flags.append("--no-deps")
    if day and day < date.today():
        flags.append(f"--exclude-newer={day}T23:59:59Z")
    with tempfile.TemporaryDirectory(prefix="torchbisect-") as scratch:
        folder = Path(scratch)
        write_lines(folder / "wanted.txt", declared.requirements)
        flags += list_flags(folder, declared.constraints, declared.overrides, excluded)
        uv.compile("wanted.txt", "--output-file=pylock.toml", *flags, cwd=folder)
        lock = tomli.loads((folder / "pylock.toml").read_text(encoding="utf-8"))
    entries = lock.get("packages", [])
    pins = {one["name"]: Pin(one.get("version", "0"), address_of(one)) for one in entries}
    unbuilt = (one["name"] for one in entries if not one.get("wheels"))
    return PinSet(
        python=python,
        pins=pins,
        sdists=frozenset(name for name in unbuilt if not pins[name].url.endswith(".whl")),
        extras={name_of(one): one.extras for one in declared.requirements if one.extras},
    )

"""Reads the user's project and files, and resolves them to exact versions before any search."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from torchbisect.envs import torch
from torchbisect.envs.cache import Cache
from torchbisect.envs.index import Index
from torchbisect.envs.interpreters import Interpreters
from torchbisect.envs.local_wheels import wheel_of
from torchbisect.envs.machines import Python
from torchbisect.envs.mixes import PinSet
from torchbisect.envs.resolve import write_lines
from torchbisect.envs.sources import PYPI, WheelSources, label
from torchbisect.envs.uv import NotOnIndex, Uv, UvFailed
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.scratch import temporary_folder
from torchbisect.model.skips import Skipped
from torchbisect.system import units
from torchbisect.workload.project import conda
from torchbisect.workload.project.declared import (
    Binding,
    Declared,
    LocalPackage,
    allows,
    name_of,
    pinned_version,
    spell,
)
from torchbisect.workload.project.markers import pythons_where
from torchbisect.workload.project.pinning import Pinner
from torchbisect.workload.project.project import Project
from torchbisect.workload.project.pyproject import read_project
from torchbisect.workload.project.states import State, read_state
from torchbisect.workload.project.virtualenvs import python_of, virtualenv_of

# A Python that is too old would hold back what is resolved as of today.
_PYTHONS: list[Python] = [(3, minor) for minor in (11, 12, 13, 10, 14, 9, 8, 15, 7)]


class Resolver:
    """Reads and resolves states, each with the project's indexes and its own."""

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
        self._python, self._cache, self._progress = python, cache, progress
        self._interpreters = Interpreters(progress)
        self._pinners: dict[tuple[State, str], Pinner] = {}
        self._built: set[str] = set()
        self._base = self._without_dead_extras(sources)
        self.project: Project | None = None
        if project:
            self._open_project(project)
        self.given = [self.read(reference) for reference in requirements]
        """What ``-r`` names."""
        self.sources = self._sources_of(Declared.of_all([one.declared for one in self.given]))
        """All that the project and ``-r`` name or, after `pin`, the states that it was given."""

    def read(self, reference: str) -> State:
        state = read_state(reference, self.project)
        declared, note = self._without_conda(state.declared, reference)
        return replace(state, declared=self._installable(declared), note=note)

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
            pinned = shared or [self._pin_alone(state, without) for state in states]
        self.sources = functools.reduce(WheelSources.merged, (side.sources for side in pinned))
        return pinned

    def has_python(self, python: Python, *, fetch: bool) -> bool:
        try:
            return bool(self._interpreters.get(self._uv(Declared()), python, fetch=fetch))
        except Skipped:
            return False

    @property
    def excluded(self) -> tuple[str, ...]:
        """The project, unless it is installed as a wheel, and the members that nothing asks for.

        A package of such a name on an index is a stranger's.
        """
        if not (project := self.project):
            return ()
        own = [project.name] if project.name and not project.wheel else []
        return *own, *sorted(project.members.keys() - self._built)

    def _sources_of(self, declared: Declared, python: Python | None = None) -> WheelSources:
        python, project = python or self._python or _PYTHONS[0], self.project
        if not project:
            return declared.added_to(self._base, python, ())
        own = Declared.of_all([project.required, project.chosen()])
        if declared.names_sources:  # then it also says which build of torch it has
            own = own.without_pytorch_indexes()
        inherited = own.added_to(self._base, python, project.chosen_names)
        return declared.added_to(inherited, python, project.chosen_names)

    def _uv(self, declared: Declared, python: Python | None = None) -> Uv:
        return Uv(self._cache, self._sources_of(declared, python), threading.Event())

    def _without_dead_extras(self, sources: WheelSources) -> WheelSources:
        """pip goes on without an extra index that is gone, so such settings stay on machines."""
        index = Index(sources, self._cache.pages, fresh=False)
        alive = tuple(filter(index.answers, sources.extra_indexes))
        for dead in {*sources.extra_indexes} - {*alive}:
            self._progress.tell(
                f"pip's extra index {label(dead)} can't be reached: it is left out."
            )
        return replace(sources, extra_indexes=alive)

    def _open_project(self, reference: str) -> None:
        project = read_project(reference)
        if not project.required.python and (virtualenv := virtualenv_of(project.folder)):
            required = replace(project.required, python=python_of(virtualenv))
            project = replace(project, required=required)
        if project.needs_build:
            project = self._built_or_listed(project)
        required = self._without_conda(project.required, "The project")[0]
        self.project = replace(project, required=required)

    def _built_or_listed(self, project: Project) -> Project:
        """An old ``setup.py`` often fails with today's tools, though the project itself works."""
        try:
            return project.as_built(self._wheel_of(project.folder, project.required))
        except InputError:
            listed = project.folder / "requirements.txt"
            if project.is_compiled or not listed.is_file():
                raise
        self._progress.tell(f"The project can't be built, so {listed.name} says what it needs.")
        declared = read_state(str(listed), None).declared
        required = Declared.of_all([project.required, declared])
        return replace(project, required=required, needs_build=False)

    def _without_conda(self, declared: Declared, name: str) -> tuple[Declared, str]:
        """Put the index's wheels in place of conda's packages, and return a note that says so."""
        if not declared.conda:
            return declared, ""
        index = Index(self._sources_of(declared), self._cache.pages, fresh=False)
        with self._progress.during(f"resolving {name}"):
            declared, note = conda.from_index(declared, index)
        self._progress.tell(f"{name}: {note}")
        return declared, f"{name}: {note}"

    def _installable(self, declared: Declared) -> Declared:
        """Give each path a wheel and each address a name, and each build of torch its index."""
        declared = self._with_local_needs(declared)
        requirements = list(declared.requirements)
        requirements += [self._named(address, declared) for address in declared.addresses]
        for package in declared.local:
            wheel = self._wheel_of(package.path, declared)
            name = parse_wheel_filename(wheel.name)[0]
            self._built.add(name)
            text = spell(name, package.extras, f"@ {wheel.as_uri()}", package.marker)
            requirements.append(Requirement(text))
        declared = replace(declared, requirements=tuple(requirements), local=(), addresses=())
        return declared if declared.names_sources else self._with_torch_index(declared)

    def _with_local_needs(self, declared: Declared) -> Declared:
        """Take members of the workspace from their folders, with the folders that those need."""
        members = self.project.members if self.project else {}

        def folders_in(some: Declared) -> list[LocalPackage]:
            named = (
                LocalPackage(members[name], (*one.extras,), str(one.marker or ""), name)
                for one in some.requirements
                if (name := name_of(one)) in members
            )
            return [one for one in (*some.local, *named) if pythons_where(one.marker)]

        local = folders_in(declared)
        seen = {package.path for package in local}
        if self.project:
            seen.add(self.project.folder)
        for package in local:  # it grows
            if (package.path / "pyproject.toml").is_file():
                other = read_project(str(package.path))
                needs = Declared.of_all([other.required, other.with_extras(package.extras)])
                local += [one for one in folders_in(needs) if one.path not in seen]
                seen |= {one.path for one in local}
        return replace(declared.without(members), local=tuple(local))

    def _named(self, address: str, declared: Declared) -> Requirement:
        uv = self._uv(declared)
        flags = "--quiet", "--no-deps", "--no-header", "--no-annotate", "--python", sys.executable
        with temporary_folder() as scratch:
            write_lines(Path(scratch, "wanted.txt"), [address.partition(" ;")[0]])
            try:
                uv.compile("wanted.txt", "--output-file=named.txt", *flags, cwd=scratch)
            except (NotOnIndex, UvFailed) as error:
                raise InputError(
                    f"{label(address)} can't be read: {error.args[0].rstrip('.')}.",
                    "Check its address, and that you may read it.",
                ) from None
            name = Path(scratch, "named.txt").read_text(encoding="utf-8").split()[0]
        return Requirement(f"{name} @ {address}")

    def _with_torch_index(self, declared: Declared) -> Declared:
        """``pip freeze`` writes ``torch==2.5.1+cpu``, and not where that came from.

        A plain ``torch==2.5.1`` is the default index's, whatever index the project names today.
        """
        sources = self._sources_of(Declared())
        mirrors = filter(torch.is_index_folder, sources.addresses)
        base = next(
            (f"{url.rpartition('/whl')[0]}/whl" for url in mirrors), torch.index_bases()[-1]
        )
        bound, extra = [], []
        for requirement in declared.requirements:
            name, pinned = name_of(requirement), pinned_version(requirement)
            if name not in torch.FAMILY or not pinned:
                continue
            version, marker = Version(pinned), str(requirement.marker or "")
            folder = torch.index_folder(version, base)
            if version.local or version.is_devrelease:
                if torch.is_index_folder(folder) and not sources.named:
                    bound.append(Binding(name, folder, marker))
                    extra.append(folder)  # for its triton
            elif not any(map(torch.is_index_folder, self._base.addresses)):  # as pip is set up
                bound.append(Binding(name, PYPI, marker))
        return replace(declared, bound=tuple(bound), extra_indexes=tuple(dict.fromkeys(extra)))

    def _wheel_of(self, source: Path, declared: Declared) -> Path:
        uv, wanted = self._uv(declared), self._python or declared.python
        python = self._interpreters.get(uv, wanted, fetch=False) if wanted else None
        with self._progress.during(f"resolving {source}"):
            return wheel_of(uv, source, python.path if python else sys.executable)

    def _on_one_python(self, states: Sequence[State], without: str) -> list[PinSet] | None:
        for python, sdists in self._pythons_to_try(states, without):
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
        python = next(self._pythons_to_try([state], without))[0]
        reason = self._attempt(state, python, True, without)
        raise InputError(
            f"{state.name} does not install on Python 3.{python[1]}: {str(reason).rstrip('.')}.",
            "Correct its versions, choose a Python with --python, or name their source with"
            " --index or --find-links.",
        )

    def _pythons_to_try(
        self, states: Sequence[State], without: str
    ) -> Iterator[tuple[Python, bool]]:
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
            if any(self._pinner(state, without).lacks_wheels(python) for state in states):
                continue
            if self._interpreters.get(self._uv(own), python, fetch=False):
                installed.append(python)
                yield python, False
        yield from ((python, False) for python in allowed if python not in installed)
        yield from ((python, True) for python in installed or allowed[:1])

    def _attempt(
        self, state: State, python: Python, sdists: bool, without: str
    ) -> PinSet | Exception:
        uv = self._uv(state.declared, python)
        return self._pinner(state, without).pin(uv, python, build_any=sdists)

    def _pinner(self, state: State, without: str) -> Pinner:
        if (state, without) not in self._pinners:
            excluded = [*self.excluded, without] if without else self.excluded
            self._pinners[state, without] = Pinner(state, excluded)
        return self._pinners[state, without]

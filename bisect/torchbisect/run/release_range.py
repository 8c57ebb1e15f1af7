"""The releases that one workload is to be tried on, each as a candidate."""

from __future__ import annotations

from dataclasses import replace

from packaging.version import Version

from torchbisect.envs import torch
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.catalog import Catalog, WorkloadNeeds
from torchbisect.envs.dependencies import Dependencies
from torchbisect.model.records import Run, Setup
from torchbisect.model.skips import Skip, Skipped
from torchbisect.options import Options, requirement_name
from torchbisect.run.runner import Runner
from torchbisect.workload import Workload

_SMALL_WHEEL = 50_000_000
_TAKEN_FOR_GRANTED = {
    **dict.fromkeys(("pkg_resources", "setuptools", "distutils"), "setuptools"),
    **{"typing_extensions": "typing-extensions", "packaging": "packaging", "six": "six"},
}


def needs_of(
    options: Options, dependencies: Dependencies, workload: Workload | None = None
) -> WorkloadNeeds:
    """Return what the options, the project and the workload ask of every release."""
    given = {*map(requirement_name, options.with_)}
    others = tuple(one for one in dependencies.requirements if requirement_name(one) not in given)
    workload = workload or Workload(name="", source="")
    known = {*given, *map(requirement_name, others)}
    named = (text for text in workload.requirements if requirement_name(text) not in known)
    return WorkloadNeeds(
        requirements=(*options.with_, *named),
        source=workload.source,
        compiles=workload.compiles,
        python=options.interpreter,
        min_python=max(workload.min_python, dependencies.min_python),
        dependencies=replace(dependencies, requirements=others),
    )


class ReleaseRange:
    def __init__(
        self, catalog: Catalog, versions: list[str], needs: WorkloadNeeds, runner: Runner
    ) -> None:
        self.catalog, self.versions, self.needs = catalog, versions, needs
        self._runner = runner
        self._candidates: dict[tuple[str, object], Candidate] = {}
        self._undeclared: dict[str, tuple[str, ...]] = {}
        self.skips: dict[str, Skip] = {}
        """The releases that have no candidate for this machine."""
        for version in self.versions:
            try:
                self.candidate(Setup(version))
            except Skipped as problem:
                self.skips[version] = problem.skip
        self.usable = [version for version in versions if version not in self.skips]

    @property
    def identity(self) -> list[str]:
        """What a journal's runs depend on."""
        project = self.needs.dependencies
        return self.versions if project == Dependencies() else [*self.versions, repr(project)]

    def candidate(self, setup: Setup) -> Candidate:
        key = setup.version, setup.held
        if key not in self._candidates:
            self._candidates[key] = self.catalog.candidate(
                setup.version, self.needs, dict(setup.held)
            )
        candidate = self._candidates[key]
        if undeclared := self._undeclared.get(setup.version):
            return replace(candidate, extras=(*candidate.extras, *undeclared))
        return candidate

    def supply(self, version: str, error: str) -> bool:
        """Give a release a package that it imports without requiring it, and that all users had."""
        known = self._undeclared.get(version, ())
        for module, name in _TAKEN_FOR_GRANTED.items():
            if error.endswith(f"No module named '{module}'") and name not in known:
                self._undeclared[version] = (*known, name)
                return True
        return False

    def can_hold(self, version: str, name: str, value: str) -> bool:
        """Whether the release can have another's Python or flavour."""
        candidate = self.candidate(Setup(version, held=((name, value),)))
        return value in (f"3.{candidate.pythons[0][1]}", candidate.flavour)

    def cheap_to_install(self) -> tuple[str, ...]:
        """Return the cached releases, and the first of each series if its wheel is small."""
        found, series = [], set()
        for version in self.usable:
            candidate, release = self.candidate(Setup(version)), Version(version).release[:2]
            if self._runner.has(candidate) or (_is_small(candidate) and release not in series):
                found.append(version)
            series.add(release)
        return tuple(found)

    def is_small(self, version: str) -> bool:
        return _is_small(self.candidate(Setup(version)))

    def is_cheap_to_install(self, version: str, other: Run) -> bool:
        """The release may be outside the range, and `other` shows what else it would need."""
        try:
            candidate = self.candidate(Setup(version))
        except Skipped:
            return False
        needs_torch = any(name in torch.FAMILY for name in other.setting.packages)
        return self._runner.has(candidate) or (_is_small(candidate) and not needs_torch)

    def not_installed(self) -> list[Candidate]:
        candidates = (self.candidate(Setup(version)) for version in self.usable)
        return [candidate for candidate in candidates if not self._runner.has(candidate)]


def _is_small(candidate: Candidate) -> bool:
    if candidate.package in torch.FAMILY:  # its index may give no sizes
        return False
    return candidate.wheel is not None and (candidate.wheel.size or 0) < _SMALL_WHEEL

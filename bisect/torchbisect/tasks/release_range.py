"""The releases that one workload is to be tried on, each as a candidate."""

from __future__ import annotations

from packaging.version import Version

from torchbisect.envs import torch
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.dependencies import Dependencies
from torchbisect.envs.machines import Machine
from torchbisect.model.records import Run
from torchbisect.model.skips import Skip, Skipped
from torchbisect.search.evidence import Setup
from torchbisect.session.events import Outlook
from torchbisect.session.options import Options
from torchbisect.session.session import Session
from torchbisect.workload import Workload

_SMALL_WHEEL = 50_000_000


class ReleaseRange:
    def __init__(
        self, session: Session, options: Options, workload: Workload, machine: Machine, device: str
    ) -> None:
        self._runner, self._options = session.runner, options
        self.needs = session.needs(workload)
        self.catalog, self.versions = session.releases(machine, device, options.from_, options.to)
        self._candidates: dict[tuple[str, object], Candidate] = {}
        self.skips: dict[str, Skip] = {}
        """The releases that have no candidate for this machine."""
        for version in self.versions:
            try:
                self.candidate(Setup(version))
            except Skipped as problem:
                self.skips[version] = problem.skip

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
        return self._candidates[key]

    def can_hold(self, version: str, name: str, value: str) -> bool:
        """Whether the release can have another's Python or flavour."""
        candidate = self.candidate(Setup(version, held=((name, value),)))
        return value in (f"3.{candidate.pythons[0][1]}", candidate.flavour)

    def cheap(self) -> tuple[str, ...]:
        """Those that are cached, and the first of each series if its wheel is small."""
        found, series = [], set()
        for version in (version for version in self.versions if version not in self.skips):
            candidate, release = self.candidate(Setup(version)), Version(version).release[:2]
            if self._runner.has(candidate) or (_is_small(candidate) and release not in series):
                found.append(version)
            series.add(release)
        return tuple(found)

    def cheap_beside(self, version: str, other: Run) -> bool:
        """Whether a release outside the range is, going by what another's run had installed."""
        try:
            candidate = self.candidate(Setup(version))
        except Skipped:
            return False
        needs_torch = any(name in torch.FAMILY for name in other.setting.packages)
        return self._runner.has(candidate) or (_is_small(candidate) and not needs_torch)

    def outlook(self) -> Outlook:
        usable = [self.candidate(Setup(v)) for v in self.versions if v not in self.skips]
        missing = [candidate for candidate in usable if not self._runner.has(candidate)]
        steps = len(usable) if self._options.all else 2 + max(len(usable) - 2, 0).bit_length()
        downloads = min(steps, len(missing))
        sizes = [candidate.wheel.size or 0 for candidate in missing if candidate.wheel]
        return Outlook(
            package=self._options.package,
            first=self.versions[0],
            last=self.versions[-1],
            releases=len(usable),
            cached=len(usable) - len(missing),
            downloads=downloads,
            download_size=downloads * sum(sizes) / max(len(sizes), 1),
        )


def _is_small(candidate: Candidate) -> bool:
    if candidate.package in torch.FAMILY:  # its index may give no sizes
        return False
    return candidate.wheel is not None and (candidate.wheel.size or 0) < _SMALL_WHEEL

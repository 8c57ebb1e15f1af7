"""The releases in a range, and the candidate for each."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchbisect.envs import pythons, torch
from torchbisect.envs.bounds import Bound, select
from torchbisect.envs.candidate import Candidate, Release
from torchbisect.envs.dependencies import Dependencies
from torchbisect.envs.index import Index, Wheel
from torchbisect.envs.listing import read_listing
from torchbisect.envs.machines import Machine, Python
from torchbisect.envs.sources import label
from torchbisect.model.skips import Reason, Skip, Skipped

_log = logging.getLogger(__name__)
# Packages released alongside, torchvision above all, can lag by some days.
_GRACE = timedelta(days=14)
_FIRST_NIGHTLY = 20180101


@dataclass(frozen=True, kw_only=True)
class WorkloadNeeds:
    """What one workload asks of every release."""

    requirements: tuple[str, ...] = ()
    source: str = ""
    compiles: bool = False
    python: Python | None = None
    min_python: Python = pythons.OLDEST
    dependencies: Dependencies = field(default_factory=Dependencies)


@dataclass(frozen=True, kw_only=True)
class Target:
    package: str
    machine: Machine
    device: str = "cpu"
    variant: str | None = None
    nightly: bool = False


@dataclass(frozen=True)
class _Build:
    wheel: Wheel
    python: Python
    flavour: str


def _with_rocm(candidate: Candidate, index: str) -> Candidate:
    """Add ROCm's packages. They have no dates, and ``rocm`` itself is a source distribution."""
    sources = replace(
        candidate.sources,
        extra_indexes=(*candidate.sources.extra_indexes, index),
        bound=(*candidate.sources.bound, ("rocm", index)),
    )
    requirements, sdists = (*candidate.requirements, "rocm"), (*candidate.sdists, "rocm")
    return replace(candidate, sources=sources, requirements=requirements, sdists=sdists, date=None)


class Catalog:
    def __init__(self, index: Index, target: Target) -> None:
        self.target = target
        self.index, self._sources = index, index.sources
        self._listed: dict[str, list[Wheel]] = {}
        self._in_torch_family = target.package in torch.FAMILY
        folder = target.variant or (None if target.device == "cuda" else "cpu")
        self._listing = read_listing(index, target.package, folder, target.nightly)
        self._builds: dict[Version, tuple[list[_Build], Skip]] = {}
        self.notes = self._listing.notes
        # The flavour that spans the most releases changes least often along the history.
        self._releases_per_flavour = Counter(
            flavour
            for wheels in (self._listing.pytorch or self._listing.general).values()
            for flavour in {self._flavour(wheel)[0] for wheel in wheels}
            if flavour
        )

    def versions(self, first: Bound | None, last: Bound | None) -> list[str]:
        """A release without any wheel is listed only between two others, never as an end."""
        listing = self._listing
        bounds = [bound for bound in (first, last) if bound]

        def listed(version: Version) -> bool:
            if any(bound.names(version) for bound in bounds):
                return True
            if version.is_prerelease and not (self.target.nightly and version.is_devrelease):
                return False
            wheels = listing.general.get(version) or listing.pytorch[version]
            return not all(wheel.yanked for wheel in wheels)

        known = sorted({*listing.general, *listing.pytorch})
        chosen = select(self.target.package, list(filter(listed, known)) or known, first, last)
        # A post-release is often one platform's re-upload, and no release at all for the others.
        chosen = [
            v
            for v in chosen
            if not v.is_postrelease or self._options(v)[0] or any(b.names(v) for b in bounds)
        ]
        if not all(v.is_devrelease for v in chosen):
            chosen += [v for v in listing.source_only if chosen[0] < v < chosen[-1]]
        return [str(v) for v in sorted(chosen)]

    def with_yanked(self, versions: list[str]) -> list[str]:
        """Add the withdrawn releases between the ends. Many were withdrawn for a regression."""
        yanked = (
            str(version)
            for version, wheels in self._listing.general.items()
            if Version(versions[0]) < version < Version(versions[-1]) and not version.is_prerelease
            if wheels and all(wheel.yanked for wheel in wheels)
        )
        return sorted({*versions, *yanked}, key=Version)

    def has_only_source(self, version: str) -> bool:
        return Version(version) in self._listing.source_only

    def candidate(
        self, version: str, needs: WorkloadNeeds, held: Mapping[str, str] | None = None
    ) -> Candidate:
        """`held` maps ``python``, ``build`` and package names to values to keep if possible."""
        release, project = Version(version), needs.dependencies
        pins = {**dict(project.held), **(held or {})}
        builds = self._usable(release, needs)
        python, flavour = pins.pop("python", ""), pins.pop("build", "")
        builds = [b for b in builds if python == f"3.{b.python[1]}"] or builds
        builds = [b for b in builds if b.flavour == flavour] or builds
        builds = [b for b in builds if b.flavour == builds[0].flavour]
        is_torch = self.target.package == "torch"
        requirements = (*needs.requirements, *project.requirements)
        names = {canonicalize_name(Requirement(text).name) for text in requirements}
        constraints = torch.constraints(release, self.target.machine) if is_torch else ()
        pages = self._pages(release, builds[0], with_companions=bool(requirements))
        if is_torch and requirements:  # any of them may bring a companion
            limits, preferred = self._companions(builds[0], dict(pages))
            constraints, pins = (*constraints, *limits), preferred | pins
        uses_torch = self._in_torch_family or "torch" in names
        extras = torch.extras(release if is_torch else None, needs.source, needs.compiles)
        day = self._date(release, builds[0])
        _log.debug("chose %s, with the dependencies of %s", builds[0].wheel.filename, day)
        candidate = Candidate(
            pythons=tuple(build.python for build in builds),
            release=Release(
                package=self.target.package,
                version=version,
                flavour=builds[0].flavour,
                wheels={build.python: build.wheel for build in builds},
                date=day,
            ),
            sources=replace(self._sources, bound=project.bound),
            pages=pages,
            requirements=requirements,
            extras=extras if uses_torch else (),
            constraints=(*constraints, *project.constraints),
            overrides=project.overrides,
            excluded=project.excluded,
            sdists=project.sdists,
            held=tuple(sorted(f"{name}=={pin}" for name, pin in pins.items())),
            date=day,
        )
        is_rocm = torch.needs_rocm_packages(builds[0].flavour)
        if is_rocm and self._from_pytorch_index(release, builds[0]):
            return _with_rocm(candidate, self._folder_of(release, builds[0]))
        return candidate

    def _usable(self, release: Version, needs: WorkloadNeeds) -> list[_Build]:
        if release in self._listing.source_only:
            raise Skipped(Skip(Reason.ONLY_SOURCE))
        builds, problem = self._options(release)
        if not builds:
            raise Skipped(problem)
        has = ", ".join(f"3.{minor}" for _, minor in sorted({build.python for build in builds}))
        if needs.python and not (builds := [b for b in builds if b.python == needs.python]):
            raise Skipped(Skip(Reason.NO_WHEEL_FOR_PYTHON, f"3.{needs.python[1]}", has))
        if not (builds := [build for build in builds if build.python >= needs.min_python]):
            raise Skipped(Skip(Reason.NO_WHEEL_FOR_SYNTAX, f"3.{needs.min_python[1]}", has))
        return builds

    def _options(self, release: Version) -> tuple[list[_Build], Skip]:
        """List the ways to install `release` here, best first, with the reason if there is none."""
        if release not in self._builds:
            builds, problems = self._rank(self._listing.pytorch.get(release, []))
            if not builds:
                builds, more = self._rank(self._listing.general.get(release, []))
                problems += more
            # That other flavours were passed over is news only if there is no better reason.
            problems = sorted(dict.fromkeys(problems), key=lambda skip: skip.build)
            telling = [skip for skip in problems if skip.reason is not Reason.NO_SUCH_BUILD]
            first, *others = (
                telling or problems or [Skip(Reason.NO_WHEEL, self.target.machine.name)]
            )
            self._builds[release] = builds, replace(first, others=tuple(others))
        return self._builds[release]

    def _rank(self, wheels: list[Wheel]) -> tuple[list[_Build], list[Skip]]:
        target, problems = self.target, []
        ranked = []
        live = [wheel for wheel in wheels if not wheel.yanked] or wheels
        for wheel in sorted(live, key=lambda wheel: wheel.parsed.build_tag, reverse=True):
            flavour, problem = self._flavour(wheel)
            for python, rank in pythons.fits(wheel, target.machine):
                if problem:
                    problems.append(problem)
                    continue
                version = wheel.parsed.version
                avoided = target.package == "torch" and torch.avoids_python(version, python)
                order = (
                    flavour != "cpu",
                    bool(version.local) and target.device != "cuda",
                    -self._releases_per_flavour[flavour],
                    flavour,
                    avoided or pythons.too_new(wheel, python),
                    pythons.PREFERRED.index(python),
                    rank,
                )
                ranked.append((order, _Build(wheel, python, flavour)))
        best: dict[tuple[str, Python], _Build] = {}
        for _, build in sorted(ranked, key=lambda pair: pair[0]):
            best.setdefault((build.flavour, build.python), build)
        return list(best.values()), problems

    def _flavour(self, wheel: Wheel) -> tuple[str, Skip | None]:
        """Return the wheel's flavour, and the reason if it does not suit the target."""
        target = self.target
        flavour, problem = wheel.parsed.version.local or "", None
        if self._in_torch_family:
            flavour = torch.flavour(wheel, target.machine)
            version = wheel.parsed.version if target.package == "torch" else None
            problem = torch.device_problem(version, flavour, target.device, target.machine)
        if target.variant and flavour != target.variant:
            problem = Skip(Reason.NO_SUCH_BUILD, target.variant)
        return flavour, problem

    def _date(self, release: Version, build: _Build) -> str | None:
        if release.is_devrelease and self._listing.pytorch_base:
            return None
        uploaded = build.wheel.uploaded
        if self._from_pytorch_index(release, build):
            # PyTorch's index dates a file by its last copy, which says nothing of the release.
            dates = (wheel.uploaded for wheel in self._listing.general.get(release, []))
            uploaded = min(filter(None, dates), default=None)
        return (date.fromisoformat(uploaded) + _GRACE).isoformat() if uploaded else None

    def _pages(
        self, release: Version, build: _Build, *, with_companions: bool
    ) -> tuple[tuple[str, str], ...]:
        if not self._from_pytorch_index(release, build):
            return ()
        root, package = self._listing.pytorch_base, self.target.package
        family = torch.FAMILY if with_companions else ("torch",)
        projects = [name for name in family if name != package]
        projects += torch.triton_names(build.flavour, nightly=release.is_devrelease)
        if root != label(root):
            projects.append(package)  # from this uv learns the credentials for the wheel
        folder = self._folder_of(release, build)
        pages = {name: f"{folder}/{name}/" for name in projects}
        for name, address in pages.items():
            if address not in self._listed:
                self._listed[address] = self.index.page(folder, name)
        # uv gives up if a page is missing.
        return tuple((name, address) for name, address in pages.items() if self._listed[address])

    def _folder_of(self, release: Version, build: _Build) -> str:
        nightly = "/nightly" if release.is_devrelease else ""
        return f"{self._listing.pytorch_base}{nightly}/{build.flavour or 'cpu'}"

    def _companions(self, build: _Build, pages: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        """Return constraints on torchvision and torchaudio, and the versions to prefer."""
        version, limits, preferred = build.wheel.parsed.version, [], {}
        for name in torch.COMPANIONS:
            if not version.dev:
                same_tag = name in pages and self.target.machine.name.endswith("x86_64")
                limits.append(torch.companion_constraint(name, version, same_tag=same_tag))
            elif version.dev > _FIRST_NIGHTLY:
                listed = self._listed[pages[name]] if name in pages else self._archived(name)
                limit, preferred[name] = torch.nightly_companion(name, version.dev, listed)
                limits.append(limit)
        return limits, {name: pin for name, pin in preferred.items() if pin}

    def _archived(self, name: str) -> list[Wheel]:
        """Only sources that the user named can have nightly builds."""
        if name not in self._listed:
            self._listed[name] = self.index.wheels(name) if self._sources.named else []
        return self._listed[name]

    def _from_pytorch_index(self, release: Version, build: _Build) -> bool:
        return build.wheel in self._listing.pytorch.get(release, [])

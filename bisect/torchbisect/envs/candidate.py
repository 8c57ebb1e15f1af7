"""An exact environment to try: a Python and packages."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property

from torchbisect.envs.index import Wheel
from torchbisect.envs.machines import Python
from torchbisect.envs.sources import WheelSources, label


@dataclass(frozen=True, kw_only=True)
class Release:
    package: str
    version: str
    flavour: str
    wheels: dict[Python, Wheel]
    date: str | None
    """The day whose dependencies suit it, if the index has dates."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A set of pins, or one `release` with what it needs."""

    pythons: tuple[Python, ...]
    """Best first. A later one serves if an earlier one is missing or lacks dependencies."""
    sources: WheelSources
    release: Release | None = None
    name: str = "the environment"
    """What to call it when it is not a release."""
    requirements: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    """Installed if the sources have them."""
    constraints: tuple[str, ...] = ()
    held: tuple[str, ...] = ()
    """Pins that are kept wherever the requirements allow."""
    pages: tuple[tuple[str, str], ...] = ()
    """(project, address) of dependencies that come from beside the wheel, not from `sources`."""
    date: str | None = None
    """What is not pinned is resolved as of this day."""
    overrides: tuple[str, ...] = ()
    """These replace what other packages require."""
    excluded: tuple[str, ...] = ()
    """Never installed, whatever requires them."""
    sdists: tuple[str, ...] = ()
    """The only packages that may be built from source."""
    complete: bool = False
    """The requirements are all that is installed, whether or not they fit together."""

    @property
    def package(self) -> str:
        return self.release.package if self.release else ""

    @property
    def flavour(self) -> str:
        return self.release.flavour if self.release else ""

    @property
    def wheel(self) -> Wheel | None:
        return self.wheel_for(self.pythons[0])

    def wheel_for(self, python: Python) -> Wheel | None:
        return self.release.wheels[python] if self.release else None

    @property
    def title(self) -> str:
        return f"{self.package} {self.release.version}" if self.release else self.name

    @cached_property
    def key(self) -> str:
        """Name the environment's folder after all that decides its contents.

        Stored caches are found by this name, so the parts and their order must not change.
        """
        sources = self.sources
        parts: list[object] = [
            [self._wheel_identity(python) for python in self.pythons],
            [label(source) for source in (sources.index or "", *sources.folders)],
            [sorted(set(texts)) for texts in (self.requirements, self.extras, self.constraints)],
            sorted(self.held),
            [(project, label(address)) for project, address in self.pages],
            self.date,
        ]
        from_project = [
            [label(index) for index in sources.extra_indexes],
            [label(index) for index in sources.preferred_indexes],
            self.overrides,
            self.excluded,
            self.sdists,
            self.complete,
        ]
        if any(from_project):
            parts += from_project
        if sources.bound or sources.build_settings:
            parts += [
                [(name, label(index)) for name, index in sources.bound],
                sources.build_settings,
            ]
        prefix = f"{self.package}-{self.release.version}" if self.release else "pins"
        return f"{prefix}-{hashlib.sha256(repr(tuple(parts)).encode()).hexdigest()[:10]}"

    def _wheel_identity(self, python: Python) -> object:
        wheel = self.wheel_for(python)
        if wheel is None:
            return python
        return wheel.filename, wheel.sha256 or (wheel.url, wheel.size), python

"""What a project, a requirements file, a lock file or a virtualenv asks to have installed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.envs.machines import Python
from torchbisect.envs.sources import PYPI, WheelSources, label

Table = dict[str, Any]
"""A table of a TOML file."""


@dataclass(frozen=True)
class LocalPackage:
    """A source folder or an archive on this machine."""

    path: Path
    extras: tuple[str, ...] = ()
    marker: str = ""
    name: str = ""
    """Empty where only building it would tell."""


@dataclass(frozen=True, kw_only=True)
class Declared:
    requirements: tuple[Requirement, ...] = ()
    constraints: tuple[Requirement, ...] = ()
    """Versions for packages that are installed only if something requires them."""
    overrides: tuple[Requirement, ...] = ()
    """These replace what other packages require."""
    local: tuple[LocalPackage, ...] = ()
    index: str = ""
    """Takes the place of the default index."""
    extra_indexes: tuple[str, ...] = ()
    """Equal to the default index, as in pip."""
    preferred_indexes: tuple[str, ...] = ()
    """A package that one of these has is taken from no other, as in uv."""
    find_links: tuple[str, ...] = ()
    python: Python | None = None
    requires_python: str = ""
    complete: bool = False
    """The requirements are all that is installed, whether or not they fit together."""

    @staticmethod
    def of_all(parts: Sequence[Declared]) -> Declared:
        """Merge all that `parts` ask for. Where only one value can hold, the first part's does."""
        merged: dict[str, Any] = {}
        for field in fields(Declared):
            values = [getattr(part, field.name) for part in parts]
            if field.default == ():
                merged[field.name] = tuple(dict.fromkeys(chain.from_iterable(values)))
            else:
                merged[field.name] = next(filter(None, values), field.default)
        return Declared(**merged)

    @property
    def names(self) -> set[str]:
        local = {canonicalize_name(package.name) for package in self.local if package.name}
        return {*local, *map(name_of, self.requirements)}

    def added_to(self, sources: WheelSources) -> WheelSources:
        """The default index is replaced only where the command line did not name one."""
        index = sources.index
        if self.index and not (sources.named or is_pypi(self.index)):
            index = index if _same_index(self.index, index) else self.index.rstrip("/")

        def joined(known: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
            others = (one for one in more if not is_pypi(one) and not _same_index(one, index))
            return tuple(dict.fromkeys((*known, *others)))

        return replace(
            sources,
            index=index,
            folders=joined(sources.folders, self.find_links),
            extra_indexes=joined(sources.extra_indexes, self.extra_indexes),
            preferred_indexes=joined(sources.preferred_indexes, self.preferred_indexes),
        )

    def without(self, names: Collection[str]) -> Declared:
        return replace(
            self,
            requirements=tuple(one for one in self.requirements if name_of(one) not in names),
            local=tuple(one for one in self.local if canonicalize_name(one.name) not in names),
        )


def is_pypi(index: str) -> bool:
    """Tell whether an index is PyPI, in place of which a user may have a mirror."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import

    return index == PYPI or urlsplit(index).hostname == urlsplit(PYPI_SIMPLE_ENDPOINT).hostname


def _same_index(one: str, other: str | None) -> bool:
    return label(one).rstrip("/") == label(other or "").rstrip("/")


def name_of(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def pinned_version(requirement: Requirement) -> str | None:
    exact = (part.version for part in requirement.specifier if part.operator in ("==", "==="))
    return next((version for version in exact if not version.endswith("*")), None)


def spell(name: str, extras: Iterable[str] = (), version: str = "", marker: object = "") -> str:
    """Write a requirement from its parts. `version` is such as ``>=1`` or ``@ URL``."""
    chosen = ",".join(sorted(extras))
    text = f"{name}[{chosen}]{version}" if chosen else name + version
    return f"{text} ; {marker}" if marker else text


def python_in(text: str) -> Python | None:
    """Return the first version of Python 3 that `text` names."""
    match = re.search(r"(?<![\d.])3\.(\d+)", text)
    return (3, int(match[1])) if match else None

"""What a project, a requirements file, a lock file or a virtualenv asks to have installed."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchbisect.envs import torch
from torchbisect.envs.machines import Python
from torchbisect.envs.sources import PYPI, WheelSources, label, local_path, url_of
from torchbisect.workload.project.markers import holds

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


class Binding(NamedTuple):
    """Where `marker` holds, a package comes from this index alone. `PYPI` is the default one."""

    name: str
    index: str  # type: ignore[assignment]
    marker: str = ""


class CondaPackage(NamedTuple):
    requirement: Requirement
    is_pinned: bool
    """It stands for one version: the newest that fits, and that was out when it was `built`."""
    built: date = date.max


@dataclass(frozen=True, kw_only=True)
class Declared:
    requirements: tuple[Requirement, ...] = ()
    constraints: tuple[Requirement, ...] = ()
    """Versions for packages that are installed only if something requires them."""
    overrides: tuple[Requirement, ...] = ()
    """These replace what other packages require."""
    local: tuple[LocalPackage, ...] = ()
    addresses: tuple[str, ...] = ()
    """Repositories and archives of which only a build tells the package's name."""
    conda: tuple[CondaPackage, ...] = ()
    index: str = ""
    """Takes the place of the default index."""
    extra_indexes: tuple[str, ...] = ()
    """Equal to the default index, as in pip."""
    preferred_indexes: tuple[str, ...] = ()
    """A package that one of these has is taken from no other, as in uv."""
    find_links: tuple[str, ...] = ()
    bound: tuple[Binding, ...] = ()
    logins: tuple[str, ...] = ()
    """Addresses of indexes with their credentials."""
    build_settings: tuple[str, ...] = ()
    """Tables of uv's settings for building, as JSON."""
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

    @property
    def names_sources(self) -> bool:
        named = self.index, self.extra_indexes, self.preferred_indexes, self.find_links, self.bound
        return any(named)

    def bound_for(self, python: Python, chosen: Collection[str]) -> dict[str, str]:
        """Map packages to their index, with `python` and the `chosen` extras and groups."""
        return {
            binding.name: binding.index
            for binding in reversed(self.bound)
            if holds(binding.marker, python, chosen)
        }

    def added_to(
        self, sources: WheelSources, python: Python, chosen: Collection[str]
    ) -> WheelSources:
        """The default index is replaced only where the command line did not name one."""
        sources = replace(sources, logins=tuple(dict.fromkeys(sources.logins + self.logins)))
        # PyTorch's index has little but torch, so it can't stand in for the default one.
        pytorch = tuple(filter(torch.is_index_folder, (*self.preferred_indexes, self.index)))
        index = sources.index
        kept = sources.named or is_pypi(self.index) or same_index(self.index, index)
        if self.index and self.index not in pytorch and not kept:
            index = sources.logged_in(self.index).rstrip("/")

        def joined(known: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
            others = (one for one in more if not is_pypi(one) and not same_index(one, index))
            return tuple(dict.fromkeys((*known, *map(sources.logged_in, others))))

        preferred = (one for one in self.preferred_indexes if one not in pytorch)
        settings = json.loads(sources.build_settings or "{}")
        for table in self.build_settings:
            settings |= json.loads(table)
        sources = replace(
            sources,
            index=index,
            folders=joined(sources.folders, self.find_links),
            extra_indexes=joined(sources.extra_indexes, (*self.extra_indexes, *pytorch)),
            preferred_indexes=joined(sources.preferred_indexes, preferred),
            build_settings=json.dumps(settings) if settings else "",
        )
        family = dict.fromkeys(torch.FAMILY, pytorch[0]) if pytorch else {}
        return _with_bindings(sources, family | self.bound_for(python, chosen))

    def without_pytorch_indexes(self) -> Declared:
        is_pytorch = torch.is_index_folder
        return replace(
            self,
            index="" if is_pytorch(self.index) else self.index,
            extra_indexes=tuple(filterfalse(is_pytorch, self.extra_indexes)),
            preferred_indexes=tuple(filterfalse(is_pytorch, self.preferred_indexes)),
            bound=tuple(binding for binding in self.bound if not is_pytorch(binding.index)),
        )

    def without(self, names: Collection[str]) -> Declared:
        return replace(
            self,
            requirements=tuple(one for one in self.requirements if name_of(one) not in names),
            local=tuple(one for one in self.local if canonicalize_name(one.name) not in names),
        )


def _with_bindings(sources: WheelSources, bindings: dict[str, str]) -> WheelSources:
    """A binding to the default index is left out where there is no other source."""
    bound = dict(sources.bound)
    folders = () if sources.named else sources.folders
    has_others = sources.extra_indexes or sources.preferred_indexes or folders
    for name, index in bindings.items():
        if not is_pypi(index) and not same_index(index, sources.index):
            bound[name] = sources.logged_in(index).rstrip("/")
        elif has_others and sources.index:
            bound[name] = sources.index
        else:
            bound.pop(name, None)
    return replace(sources, bound=tuple(sorted(bound.items())))


def is_pypi(index: str) -> bool:
    """Tell whether an index is PyPI, in place of which a user may have a mirror."""
    return bool(index) and urlsplit(url_of(index)).hostname == urlsplit(url_of(PYPI)).hostname


def same_index(one: str, other: str | None) -> bool:
    return label(one).rstrip("/") == label(other or "").rstrip("/")


def from_address(name: str, url: str, marker: str = "") -> Declared:
    if url.startswith("file:"):
        return Declared(local=(LocalPackage(local_path(url).resolve(), (), marker, name),))
    return Declared(requirements=(Requirement(spell(name, (), f"@ {url}", marker)),))


def git_address(url: str, revision: str | None, subdirectory: str | None) -> str:
    url = re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", url.removeprefix("git+"))
    address = f"git+{url}@{revision}" if revision else f"git+{url}"
    return f"{address}#subdirectory={subdirectory}" if subdirectory else address


def allows(requires_python: str, python: Python) -> bool:
    spelled = f"3.{python[1]}"
    return any(SpecifierSet(requires_python).contains(f"{spelled}.{n}") for n in range(30))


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

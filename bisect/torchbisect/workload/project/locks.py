"""The lock files whose own tool is not at hand: pylock.toml, Poetry's, PDM's and Pipenv's.

Each lists packages for every platform, extra and group, of which only those that apply are kept.
"""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchbisect.envs import pythons, torch
from torchbisect.envs.machines import Python
from torchbisect.envs.resolve import address_of
from torchbisect.envs.sources import PYPI
from torchbisect.workload.project import poetry
from torchbisect.workload.project.declared import (
    Binding,
    Declared,
    LocalPackage,
    Table,
    allows,
    from_address,
    git_address,
    is_pypi,
    name_of,
    python_in,
    same_index,
    spell,
)
from torchbisect.workload.project.markers import holds, marker_for, pythons_where
from torchbisect.workload.project.project import Project, default_extras


def from_pylock(lock: Table, folder: Path, selected: Collection[str]) -> Declared:
    offered = [*lock.get("extras", ()), *lock.get("dependency-groups", ())]
    chosen = [*lock.get("default-groups", ()), *(selected or default_extras(offered))]
    parts = [Declared(requires_python=lock.get("requires-python", ""))]
    for package, marker in _applying(lock.get("packages", []), "marker", chosen):
        name, direct = package["name"], package.get("directory") or package.get("archive") or {}
        if place := direct.get("path") or address_of(package):
            parts.append(_at(name, place, folder, marker))
        else:
            index = package.get("index", "")
            parts.append(from_index(name, package["version"], index, folder, marker))
    return joined(parts)


def from_pipfile_lock(lock: Table, folder: Path) -> Declared:
    meta = lock["_meta"]
    indexes = {one["name"]: os.path.expandvars(one["url"]) for one in meta.get("sources", [])}
    parts = [Declared(python=python_in(" ".join(meta.get("requires", {}).values())))]
    listed = lock.get("develop", {}) | lock.get("default", {})
    for package, marker in _applying(({"name": n, **p} for n, p in listed.items()), "markers"):
        name = package["name"]
        if place := _place_of(package):
            parts.append(_at(name, place, folder, marker))
        else:
            index = indexes.get(package.get("index"), next(iter(indexes.values()), ""))
            version, extras = package["version"].lstrip("="), package.get("extras", ())
            parts.append(from_index(name, version, index, folder, marker, extras))
    return joined(parts)


def from_pdm_lock(lock: Table, folder: Path, selected: Collection[str]) -> Declared:
    """An older one has no groups or markers, so the resolver is left to say what is needed."""
    chosen = {"default", *(selected or default_extras(lock["metadata"].get("groups", ())))}
    packages = [package for package in lock["package"] if not package.get("extras")]
    texts = (text for package in packages for text in package.get("dependencies", ()))
    indirect = {name_of(Requirement(text)) for text in texts if not text.startswith("-e")}
    parts = []
    for package, marker in _applying(packages, "marker"):
        name = canonicalize_name(package["name"])
        if place := _place_of(package):
            locked = _at(name, place, folder, marker)
        else:
            locked = from_index(name, package["version"], "", folder, marker)
        if chosen & {*package.get("groups", ())}:
            parts.append(locked)
        else:
            parts.append(
                _as_constraint(locked) if "groups" in package or name in indirect else locked
            )
    return joined(parts)


def from_poetry_lock(lock: Table, folder: Path, project: Project | None) -> Declared:
    """Poetry 1 wrote no markers, so the project requires whatever no other package does."""
    packages, extras = lock["package"], lock.get("extras", {})
    chosen = (project and project.selected) or default_extras(extras)
    if all("groups" in package for package in packages):
        marked = ({**package, "markers": _poetry_marker(package)} for package in packages)
        applying = _applying(marked, "markers", chosen)
        return joined([_poetry_package(package, folder, marker) for package, marker in applying])

    own = project.required if project else Declared()
    wanted: dict[str, list[str]] = defaultdict(list)
    versions: dict[str, list[Table]] = defaultdict(list)
    for package in packages:
        versions[canonicalize_name(package["name"])].append(package)
        for name, spec in package.get("dependencies", {}).items():
            wanted[canonicalize_name(name)] += poetry.requirements({name: spec})
    in_extras = {canonicalize_name(name) for extra in chosen for name in extras.get(extra, ())}
    parts = []
    for name, locked in versions.items():
        indirect = name in wanted or locked[0].get("optional")
        for package, marker in _by_python(name, locked, wanted.get(name, []), own, chosen):
            part = _poetry_package(package, folder, marker)
            parts.append(_as_constraint(part) if indirect and name not in in_extras else part)
    return joined(parts)


def _by_python(
    name: str, locked: list[Table], wanted: list[str], own: Declared, chosen: Collection[str]
) -> Iterator[tuple[Table, str]]:
    """Yield each locked version of a package, with a marker for the Pythons that it suits best."""
    if len(locked) == 1:
        yield locked[0], ""
        return
    direct = [requirement for requirement in own.requirements if name_of(requirement) == name]

    def suitability(package: Table, python: Python) -> tuple[bool, bool, int, int, Version]:
        version = Version(package["version"])

        def broken(requirements: Iterable[Requirement]) -> int:
            applying = (one for one in requirements if holds(one.marker, python, chosen))
            return sum(not one.specifier.contains(version, prereleases=True) for one in applying)

        index = own.bound_for(python, chosen).get(name, "")
        return (
            same_index(index, package.get("source", {}).get("url", "")),
            allows(poetry.specifier(package.get("python-versions", "*")), python),
            -broken(direct),
            -broken(map(Requirement, wanted)),
            version,
        )

    best = {
        python: max(locked, key=lambda package: suitability(package, python))
        for python in sorted(pythons.PREFERRED)
    }
    for package in locked:
        if suited := [python for python in best if best[python] is package]:
            yield package, marker_for(suited)


def _poetry_marker(package: Table) -> str:
    markers: str | dict[str, str] = package.get("markers", "")
    if isinstance(markers, str):
        return markers
    everywhere = len(markers) < len(package["groups"])
    return "" if everywhere else " or ".join(f"({text})" for text in markers.values())


def _poetry_package(package: Table, folder: Path, marker: str) -> Declared:
    name, source = package["name"], package.get("source", {})
    kind, url = source.get("type"), source.get("url", "")
    if kind == "git":
        url = git_address(url, source["resolved_reference"], source.get("subdirectory"))
    if kind in ("directory", "file", "git", "url"):
        return _at(name, url, folder, marker)
    return from_index(name, package["version"], url or PYPI, folder, marker)


def _applying(
    packages: Iterable[Table], key: str, chosen: Collection[str] = ()
) -> Iterator[tuple[Table, str]]:
    """Yield the packages whose marker can hold here, each with a marker on Python alone."""
    for package in packages:
        if some := pythons_where(package.get(key), chosen):
            yield package, marker_for(some)


def from_index(
    name: str, version: str, index: str, folder: Path, marker: str, extras: Iterable[str] = ()
) -> Declared:
    """`index` is empty if the lock does not say."""
    locked = Declared(requirements=(Requirement(spell(name, extras, f"=={version}", marker)),))
    if not index:
        return locked
    if index != PYPI and "://" not in index:
        return replace(locked, find_links=(str((folder / index).resolve()),))
    binding = Binding(canonicalize_name(name), PYPI if is_pypi(index) else index, marker)
    return replace(locked, bound=(binding,))


def _place_of(package: Table) -> str | None:
    """Return the path or the address that Pipenv or PDM gives in place of an index."""
    if "git" in package:
        revision = package.get("revision") or package.get("ref")
        return git_address(package["git"], revision, package.get("subdirectory"))
    return package.get("path") or package.get("file") or package.get("url")


def _at(name: str, place: str, folder: Path, marker: str) -> Declared:
    if "://" in place:
        return from_address(name, place, marker)
    return Declared(local=(LocalPackage((folder / place).resolve(), (), marker, name),))


def joined(parts: list[Declared]) -> Declared:
    """If nothing comes from PyPI, the index with the most packages has taken its place."""
    declared = Declared.of_all(parts)
    used = Counter(one.index for one in declared.bound if not torch.is_index_folder(one.index))
    main = used.most_common(1)[0][0] if used and PYPI not in used else ""
    bound = [one._replace(index=PYPI) if one.index == main else one for one in declared.bound]
    # uv keeps to a binding only for a package that is asked for by name.
    indirect = {name_of(constraint) for constraint in declared.constraints}
    extra = (one.index for one in bound if one.name in indirect and one.index != PYPI)
    return replace(
        declared, index=main, bound=tuple(bound), extra_indexes=tuple(dict.fromkeys(extra))
    )


def _as_constraint(locked: Declared) -> Declared:
    return replace(locked, requirements=(), constraints=locked.requirements)

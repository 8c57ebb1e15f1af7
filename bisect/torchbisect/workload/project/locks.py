"""Lock files and virtualenvs.

A lock file holds packages for every platform and extra. So it becomes what its project requires,
with a constraint for each locked version, and the resolver picks those that apply.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.envs.machines import Python
from torchbisect.envs.sources import PYPI, local_path
from torchbisect.workload.project.declared import (
    Declared,
    LocalPackage,
    Table,
    is_pypi,
    python_in,
    spell,
)
from torchbisect.workload.project.project import default_extras
from torchbisect.workload.project.project_file import ProjectFile


def from_uv_lock(lock: Table, folder: Path, selected: Collection[str]) -> Declared:
    parts = [Declared(requires_python=lock.get("requires-python", ""))]
    packages = lock.get("package", [])
    own = [package for package in packages if _uv_folder(package)]
    roots = [package for package in own if _uv_folder(package) == "."] or own
    for root in roots:
        optional = [root.get(key, {}) for key in ("optional-dependencies", "dev-dependencies")]
        chosen = selected or default_extras([name for table in optional for name in table])
        listed = [root.get("dependencies", []), *(t.get(n, []) for t in optional for n in chosen)]
        wanted = (
            spell(entry["name"], entry.get("extra", ()), "", entry.get("marker"))
            for entries in listed
            for entry in entries
        )
        parts.append(Declared(requirements=tuple(map(Requirement, wanted))))
    for package in packages:
        if package not in roots:
            forks = " or ".join(f"({text})" for text in package.get("resolution-markers", []))
            locked = _uv_package(package, folder, forks)
            parts.append(_as_constraint(locked) if roots else locked)
    overridden = {entry["name"] for entry in lock.get("manifest", {}).get("overrides", [])}
    declared = _joined(parts)
    overrides = tuple(pin for pin in declared.constraints if pin.name in overridden)
    return replace(declared, overrides=overrides)


def _uv_folder(package: Table) -> str | None:
    source = package.get("source", {})
    found: str | None = source.get("editable") or source.get("virtual")
    return found


def _uv_package(package: Table, folder: Path, marker: str) -> Declared:
    source, name = package.get("source", {}), package["name"]
    if "virtual" in source:
        return Declared()
    if path := source.get("editable") or source.get("directory") or source.get("path"):
        return _local(name, folder / path, marker)
    if git := source.get("git"):
        address, _, commit = git.partition("#")
        return _from_address(name, f"git+{address.partition('?')[0]}@{commit}", marker)
    if url := source.get("url"):
        return _from_address(name, url, marker)
    return _from_index(name, package["version"], source.get("registry", ""), folder, marker)


def from_pylock(lock: Table, folder: Path) -> Declared:
    parts = [Declared(requires_python=lock.get("requires-python", ""))]
    for package in lock.get("packages", []):
        name, marker = package["name"], package.get("marker", "")
        if "extras" in marker or "dependency_groups" in marker:
            # Only an installer of lock files can evaluate these.
            parts.append(_as_constraint(_pylock_package(name, package, folder, "")))
        else:
            parts.append(_pylock_package(name, package, folder, marker))
    return _joined(parts)


def _pylock_package(name: str, package: Table, folder: Path, marker: str) -> Declared:
    direct = package.get("directory") or package.get("archive") or {}
    if vcs := package.get("vcs"):
        return _from_address(name, f"{vcs['type']}+{vcs['url']}@{vcs['commit-id']}", marker)
    if "path" in direct:
        return _local(name, folder / direct["path"], marker)
    if "url" in direct:
        return _from_address(name, direct["url"], marker)
    return _from_index(name, package["version"], package.get("index", ""), folder, marker)


def from_poetry_lock(lock: Table, folder: Path) -> Declared:
    """It doesn't say what the project requires, so that is whatever no other package does."""
    packages, parts = lock.get("package", []), []
    required = {
        canonicalize_name(n) for package in packages for n in package.get("dependencies", {})
    }
    for package in packages:
        markers = package.get("markers", "")
        if isinstance(markers, dict):
            everywhere = len(markers) < len(package.get("groups", []))
            markers = "" if everywhere else " or ".join(f"({text})" for text in markers.values())
        locked = _poetry_package(package, folder, "" if "extra" in markers else markers)
        indirect = canonicalize_name(package["name"]) in required and "groups" not in package
        parts.append(_as_constraint(locked) if indirect or package.get("optional") else locked)
    return _joined(parts)


def _poetry_package(package: Table, folder: Path, marker: str) -> Declared:
    name, source = package["name"], package.get("source", {})
    kind, url = source.get("type"), source.get("url", "")
    if kind in ("directory", "file"):
        return _local(name, folder / url, marker)
    if kind == "git":
        return _from_address(name, f"git+{url}@{source['resolved_reference']}", marker)
    if kind == "url":
        return _from_address(name, url, marker)
    return _from_index(name, package["version"], url, folder, marker)


def is_virtualenv(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def from_virtualenv(folder: Path) -> Declared:
    """Its files are only read. Nothing in it is run."""
    sites = [*folder.glob("lib/python3.*/site-packages"), *folder.glob("Lib/site-packages")]
    found = distributions(path=list({str(site.resolve()) for site in sites}))
    installed = [_installed(one) for one in found if one.name and not _came_with_python(one)]
    return Declared.of_all([Declared(python=python_of(folder), complete=True), *installed])


def python_of(virtualenv: Path) -> Python | None:
    if sites := [site.resolve() for site in virtualenv.glob("lib/python3.*/site-packages")]:
        return python_in(sites[0].parent.name)
    settings = virtualenv / "pyvenv.cfg"
    lines = ProjectFile(settings).text().splitlines() if settings.is_file() else []
    return python_in(" ".join(line for line in lines if line.startswith("version")))


def _came_with_python(distribution: Distribution) -> bool:
    return canonicalize_name(distribution.name) in ("pip", "pkg-resources")


def _installed(distribution: Distribution) -> Declared:
    name = distribution.name
    direct = json.loads(distribution.read_text("direct_url.json") or "{}")
    url = direct.get("url", "")
    if vcs := direct.get("vcs_info"):
        return _from_address(name, f"{vcs['vcs']}+{url}@{vcs['commit_id']}", "")
    # conda's packages name the folder in which they were built.
    if url and (not url.startswith("file:") or local_path(url).exists()):
        return _from_address(name, url, "")
    return Declared(requirements=(Requirement(f"{name}=={distribution.version}"),))


def _from_index(name: str, version: str, index: str, folder: Path, marker: str) -> Declared:
    locked = Declared(requirements=(Requirement(spell(name, (), f"=={version}", marker)),))
    if not index or "://" in index:
        return replace(locked, index=index or PYPI)
    return replace(locked, find_links=(str((folder / index).resolve()),))


def _from_address(name: str, url: str, marker: str) -> Declared:
    if url.startswith("file:"):
        return _local(name, local_path(url), marker)
    return Declared(requirements=(Requirement(spell(name, (), f"@ {url}", marker)),))


def _local(name: str, path: Path, marker: str) -> Declared:
    return Declared(local=(LocalPackage(path.resolve(), (), marker, name),))


def _joined(parts: list[Declared]) -> Declared:
    """The index with the most packages is the default one, unless PyPI has any."""
    used = Counter(part.index for part in parts if part.index)
    main, *others = sorted(used, key=lambda index: (not is_pypi(index), -used[index])) or [""]
    extra = tuple(index for index in others if not is_pypi(index))
    return replace(Declared.of_all(parts), index=main, extra_indexes=extra)


def _as_constraint(locked: Declared) -> Declared:
    return replace(locked, requirements=(), constraints=locked.requirements)

"""Reads a project's folder. Nothing in it is run or written."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.envs.project_settings import BUILD_SETTINGS
from torchbisect.envs.sources import uv_index_url
from torchbisect.model.errors import InputError
from torchbisect.workload.project import poetry
from torchbisect.workload.project.declared import (
    Binding,
    Declared,
    LocalPackage,
    Table,
    git_address,
    name_of,
    python_in,
    spell,
)
from torchbisect.workload.project.markers import pythons_where
from torchbisect.workload.project.project import Project
from torchbisect.workload.project.project_file import ProjectFile, parse_toml
from torchbisect.workload.project.requirements_txt import parse_requirement, parse_requirements

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile")
_TOOL_FILES = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt")
_SCRIPTS = {"scripts": "console_scripts", "gui-scripts": "gui_scripts"}
_COMPILING_BACKENDS = ("maturin", "mesonpy", "scikit_build_core")


def around(folder: Path) -> Path | None:
    """Find the project that `folder` is in. The search ends at the top of a repository."""
    for parent in (folder, *folder.parents):
        if any((parent / name).is_file() for name in _PROJECT_FILES):
            return parent
        if (parent / ".git").exists() or parent == Path.home():
            break
    return None


def read_project(reference: str) -> Project:
    """`reference` is a folder, with extras and groups as pip takes them: ``.[test,plots]``."""
    match = None if Path(reference).exists() else re.fullmatch(r"(.+)\[(.*)\]", reference)
    folder = Path(match[1] if match else reference).expanduser().resolve()
    if folder.name in _PROJECT_FILES and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise InputError(f"--project {reference} is not a folder.", "Give the project's folder.")
    file = ProjectFile(folder / "pyproject.toml")
    with malformed(file):
        project = parse_project(_read_toml(file), file)
    selected = re.findall(r"[\w.-]+", match[2]) if match else []
    return replace(project, selected=tuple(map(canonicalize_name, selected)))


def _read_toml(file: ProjectFile) -> Table:
    return parse_toml(file.text(), file) if file.path.is_file() else {}


@contextlib.contextmanager
def malformed(file: ProjectFile) -> Iterator[None]:
    """Whatever goes wrong in reading valid TOML means that it is not laid out as it should be."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "exceptions", [error])[0]
        reason = f"it lacks {cause}" if isinstance(cause, KeyError) else str(cause)
        raise InputError(
            f"{file} is malformed: {' '.join(' '.join(reason.splitlines()[:2]).split())}.",
            "Repair it, or write it again with the tool that made it.",
        ) from None


def parse_project(data: Table, file: ProjectFile) -> Project:
    folder, tool = file.path.parent.resolve(), data.get("tool", {})
    table = poetry.project_table(tool.get("poetry", {})) | data.get("project", {})
    name, uv = canonicalize_name(table.get("name", "")), tool.get("uv", {})
    root, root_uv, members = _workspace(folder, uv)
    sources = _uv_sources(root_uv, root) | _uv_sources(uv, folder)
    for member, listed_sources in sources.items():
        if member not in members and any(one.get("workspace") for one in listed_sources):
            raise ValueError(f"its workspace has no member {member}")

    def declared(texts: Iterable[str]) -> Declared:
        parts = [parse_requirement(text.removeprefix("-e "), file) for text in texts]
        return Declared.of_all([_from_uv_source(part, sources) for part in parts])

    groups = data.get("dependency-groups", {})
    optional: dict[str, list[str]] = {}
    for key, texts in (
        *table.get("optional-dependencies", {}).items(),
        *((group, resolve_dependency_groups(groups, group)) for group in groups),
        *poetry.groups(tool.get("poetry", {})).items(),
        *tool.get("pdm", {}).get("dev-dependencies", {}).items(),
        *([("dev", uv["dev-dependencies"])] if "dev-dependencies" in uv else []),
    ):
        optional.setdefault(canonicalize_name(key), []).extend(texts)
    is_compiled, is_hidden = _needs_build(data, table, folder)
    needs_build = is_compiled or is_hidden
    chosen = ProjectFile(folder / ".python-version")
    python = Declared(
        python=python_in(chosen.text()) if chosen.path.is_file() else None,
        requires_python=table.get("requires-python", ""),
    )
    required = [
        declared(table.get("dependencies", [])),
        python,
        _uv_bindings(sources, [*root_uv.get("index", []), *uv.get("index", [])]),
        _uv_settings(uv, folder),
        _uv_settings(root_uv, root),
        poetry.indexes(tool.get("poetry", {})),
        _pdm_indexes(tool.get("pdm", {})),
    ]
    listed = file.beside("requirements.txt")
    if "dependencies" not in table and not needs_build and listed.path.is_file():
        required.append(parse_requirements(listed.text(), listed))
    extras = {key: declared(texts) for key, texts in optional.items()}
    if "dependencies" not in table and not extras:
        extras = dict(_tool_files(file))
    points = table.get("entry-points", {}) | {_SCRIPTS[k]: table.get(k, {}) for k in _SCRIPTS}
    return Project(
        folder=folder,
        root=root,
        members={member: path for member, path in members.items() if member != name},
        name=name,
        version=table.get("version", "0"),
        import_roots=_import_roots(folder, name, tool.get("setuptools", {})),
        entry_points=tuple(
            (group, key, value) for group, named in points.items() for key, value in named.items()
        ),
        required=Declared.of_all(required),
        optional=extras,
        needs_build=needs_build,
        is_compiled=is_compiled,
    )


def _tool_files(file: ProjectFile) -> Iterator[tuple[str, Declared]]:
    """A project without groups keeps its test tools in a file such as requirements-dev.txt."""
    for name in ("test", "dev"):
        for spelling in _TOOL_FILES:
            if (listed := file.beside(spelling.format(name))).path.is_file():
                yield name, parse_requirements(listed.text(), listed)


def _needs_build(data: Table, table: Table, folder: Path) -> tuple[bool, bool]:
    """Tell whether it has compiled modules, and whether only a build shows its dependencies."""
    backend = data.get("build-system", {}).get("build-backend", "")
    files = [ProjectFile(folder / name) for name in ("setup.py", "setup.cfg")]
    setup = "".join(file.text() for file in files if file.path.is_file())
    hidden = "dependencies" in table.get("dynamic", []) or "install_requires" in setup
    is_compiled = backend.startswith(_COMPILING_BACKENDS) or "ext_modules" in setup
    return is_compiled, hidden and "dependencies" not in table


def _workspace(folder: Path, own: Table) -> tuple[Path, Table, dict[str, Path]]:
    """Find the top of the project's uv workspace, its ``[tool.uv]``, and the members by name."""
    for root in (folder, *folder.parents):
        file = ProjectFile(root / "pyproject.toml")
        uv = own if root == folder else _read_toml(file).get("tool", {}).get("uv", {})
        if "workspace" not in uv:
            continue
        listed, excluded = (
            {
                path.resolve()
                for pattern in uv["workspace"].get(key, [])
                for path in root.glob(pattern)
            }
            for key in ("members", "exclude")
        )
        if folder not in (paths := {root, *(listed - excluded)}):
            break
        tables = {path: _read_toml(ProjectFile(path / "pyproject.toml")) for path in sorted(paths)}
        names = {path: data.get("project", {}).get("name") for path, data in tables.items()}
        return root, uv, {canonicalize_name(name): path for path, name in names.items() if name}
    return folder, {}, {}


def _uv_settings(uv: Table, folder: Path) -> Declared:
    shared = [index for index in uv.get("index", []) if not index.get("explicit")]
    preferred = [index["url"] for index in shared if not index.get("default")]
    building = {key: uv[key] for key in BUILD_SETTINGS if key in uv}
    return Declared(
        constraints=tuple(map(Requirement, uv.get("constraint-dependencies", []))),
        overrides=tuple(map(Requirement, uv.get("override-dependencies", []))),
        index=next((one["url"] for one in shared if one.get("default")), uv.get("index-url", "")),
        preferred_indexes=(*preferred, *uv.get("extra-index-url", [])),
        find_links=tuple(
            one if "://" in one else str(folder / one) for one in uv.get("find-links", [])
        ),
        logins=tuple(map(uv_index_url, uv.get("index", []))),
        build_settings=(json.dumps(building),) if building else (),
    )


def _uv_sources(uv: Table, folder: Path) -> dict[str, list[Table]]:
    """Read ``[tool.uv.sources]``, with each path made absolute."""
    return {
        canonicalize_name(name): [
            {**source, "path": (folder / source["path"]).resolve()} if "path" in source else source
            for source in (listed if isinstance(listed, list) else [listed])
        ]
        for name, listed in uv.get("sources", {}).items()
    }


def _uv_bindings(sources: dict[str, list[Table]], indexes: list[Table]) -> Declared:
    urls, bound = {index.get("name"): index["url"] for index in indexes}, []
    for name, listed in sources.items():
        for source in (source for source in listed if "index" in source):
            markers = [f"extra == {source[key]!r}" for key in ("extra", "group") if key in source]
            markers += [f"({source['marker']})"] if "marker" in source else []
            bound.append(Binding(name, urls[source["index"]], " and ".join(markers)))
    return Declared(bound=tuple(bound))


def _from_uv_source(declared: Declared, sources: dict[str, list[Table]]) -> Declared:
    """Follow a path or an address in `sources` for the one requirement in `declared`."""
    if not declared.requirements:
        return declared
    wanted = declared.requirements[0]
    name, marker = name_of(wanted), str(wanted.marker or "")
    for source in sources.get(name, []):
        if not pythons_where(source.get("marker")):
            continue
        if "path" in source:
            return Declared(local=(LocalPackage(source["path"], (*wanted.extras,), marker, name),))
        url = source.get("url")
        if "git" in source:
            revision = source.get("rev") or source.get("tag") or source.get("branch")
            url = git_address(source["git"], revision, source.get("subdirectory"))
        if url:
            text = spell(name, wanted.extras, f"@ {url}", marker)
            return Declared(requirements=(Requirement(text),))
    return declared


def _pdm_indexes(pdm: Table) -> Declared:
    parts = []
    for source in pdm.get("source", []):
        url = os.path.expandvars(source.get("url", ""))
        if source.get("type") == "find_links":
            parts.append(Declared(find_links=(url,)))
        elif source.get("name") == "pypi":
            parts.append(Declared(index=url))
        elif url:
            parts.append(Declared(extra_indexes=(url,)))
    return Declared.of_all(parts)


def _import_roots(folder: Path, name: str, setuptools: Table) -> tuple[str, ...]:
    packages = setuptools.get("packages")
    named = packages.get("find", {}).get("where", []) if isinstance(packages, dict) else []
    named = [*named, setuptools.get("package-dir", {}).get("", "src")]
    roots = [root for root in named if (folder / root).is_dir()]
    module = name.replace("-", "_")
    if module and not roots and not (folder / module).is_dir():
        found = (init.parents[1].name for init in sorted(folder.glob(f"*/{module}/__init__.py")))
        roots = [root for root in found if root not in ("build", "test", "tests")][:1]
    return tuple(dict.fromkeys([*roots, "."]))

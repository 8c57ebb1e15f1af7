"""Reading a project's folder. Nothing in it is run or written."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.model.errors import InputError
from torchbisect.workload.project import poetry
from torchbisect.workload.project.declared import Declared, LocalPackage, name_of, python_in, spell
from torchbisect.workload.project.files import ProjectFile, parse_toml
from torchbisect.workload.project.project import Project
from torchbisect.workload.project.requirements import parse_requirement, parse_requirements

_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_TOOL_FILES = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt")
_SCRIPTS = {"scripts": "console_scripts", "gui-scripts": "gui_scripts"}
_COMPILING = ("maturin", "mesonpy", "scikit_build_core")


def around(folder: Path) -> Path | None:
    """The project that `folder` is in. The search ends at the top of a repository."""
    for parent in (folder, *folder.parents):
        if any((parent / name).is_file() for name in _MARKS):
            return parent
        if (parent / ".git").exists() or parent == Path.home():
            break
    return None


def read_project(reference: str) -> Project:
    """`reference` is a folder, with extras and groups as pip takes them: ``.[test,plots]``."""
    match = None if Path(reference).exists() else re.fullmatch(r"(.+)\[(.*)\]", reference)
    folder = Path(match[1] if match else reference).expanduser().resolve()
    if folder.name in _MARKS and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise InputError(f"--project {reference} is not a folder.", "Give the project's folder.")
    file = ProjectFile(folder / "pyproject.toml")
    project = parse_project(parse_toml(file.text(), file) if file.path.is_file() else {}, file)
    selected = re.findall(r"[\w.-]+", match[2]) if match else []
    return replace(project, selected=tuple(map(canonicalize_name, selected)))


def parse_project(data: dict[str, Any], file: ProjectFile) -> Project:
    with malformed(file):
        return _parse_project(data, file)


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


def _parse_project(data: dict[str, Any], file: ProjectFile) -> Project:
    folder, tool = file.path.parent.resolve(), data.get("tool", {})
    table = poetry.as_standard(tool.get("poetry", {})) | data.get("project", {})
    name, uv = canonicalize_name(table.get("name", "")), tool.get("uv", {})

    def declared(texts: Iterable[str]) -> Declared:
        parts = [parse_requirement(text, file) for text in texts]
        return Declared.of_all([_from_uv_source(part, uv, folder) for part in parts])

    groups = data.get("dependency-groups", {})
    optional: dict[str, list[str]] = {}
    for key, texts in (
        *table.get("optional-dependencies", {}).items(),
        *((group, resolve_dependency_groups(groups, group)) for group in groups),
        *poetry.groups(tool.get("poetry", {})).items(),
        *([("dev", uv["dev-dependencies"])] if "dev-dependencies" in uv else []),
    ):
        optional.setdefault(canonicalize_name(key), []).extend(texts)
    needs_build = _needs_build(data, table, folder)
    required = [declared(table.get("dependencies", [])), _settings(table, tool, folder)]
    listed = file.beside("requirements.txt")
    if "dependencies" not in table and not needs_build and listed.path.is_file():
        required.append(parse_requirements(listed.text(), listed))
    extras = {key: declared(texts) for key, texts in optional.items()}
    if "dependencies" not in table and not extras:
        extras = dict(_tool_files(file))
    points = table.get("entry-points", {}) | {_SCRIPTS[k]: table.get(k, {}) for k in _SCRIPTS}
    return Project(
        folder=folder,
        name=name,
        version=table.get("version", "0"),
        import_roots=_import_roots(folder, name, tool.get("setuptools", {})),
        entry_points=tuple(
            (group, key, value) for group, named in points.items() for key, value in named.items()
        ),
        required=Declared.of_all(required),
        optional=extras,
        needs_build=needs_build,
    )


def _tool_files(file: ProjectFile) -> Iterator[tuple[str, Declared]]:
    """A project without groups keeps its test tools in a file such as requirements-dev.txt."""
    for name in ("test", "dev"):
        for spelling in _TOOL_FILES:
            if (listed := file.beside(spelling.format(name))).path.is_file():
                yield name, parse_requirements(listed.text(), listed)


def _needs_build(data: dict[str, Any], table: dict[str, Any], folder: Path) -> bool:
    if data.get("build-system", {}).get("build-backend", "").startswith(_COMPILING):
        return True
    files = [ProjectFile(folder / name) for name in ("setup.py", "setup.cfg")]
    setup = "".join(file.text() for file in files if file.path.is_file())
    hidden = "dependencies" in table.get("dynamic", []) or "install_requires" in setup
    return "ext_modules" in setup or (hidden and "dependencies" not in table)


def _settings(table: dict[str, Any], tool: dict[str, Any], folder: Path) -> Declared:
    uv, chosen = tool.get("uv", {}), ProjectFile(folder / ".python-version")
    shared = [index for index in uv.get("index", []) if not index.get("explicit")]
    preferred = [index["url"] for index in shared if not index.get("default")]
    return Declared(
        constraints=tuple(map(Requirement, uv.get("constraint-dependencies", []))),
        overrides=tuple(map(Requirement, uv.get("override-dependencies", []))),
        index=next((index["url"] for index in shared if index.get("default")), ""),
        preferred_indexes=(*preferred, *uv.get("extra-index-url", [])),
        find_links=(
            *(one if "://" in one else str(folder / one) for one in uv.get("find-links", [])),
            *poetry.pages(tool.get("poetry", {})),
        ),
        python=python_in(chosen.text()) if chosen.path.is_file() else None,
        requires_python=table.get("requires-python", ""),
    )


def _from_uv_source(declared: Declared, uv: dict[str, Any], folder: Path) -> Declared:
    """Follow ``[tool.uv.sources]`` for the one requirement in `declared`."""
    if not declared.requirements:
        return declared
    wanted = declared.requirements[0]
    name, marker = name_of(wanted), str(wanted.marker or "")
    sources = {canonicalize_name(key): value for key, value in uv.get("sources", {}).items()}
    listed = sources.get(canonicalize_name(name), [])
    for source in listed if isinstance(listed, list) else [listed]:
        if "marker" in source and not Marker(source["marker"]).evaluate():
            continue
        if "index" in source:
            urls = (one["url"] for one in uv["index"] if one.get("name") == source["index"])
            return replace(declared, find_links=tuple(f"{url.rstrip('/')}/{name}/" for url in urls))
        if path := source.get("path") or (source.get("workspace") and _member(name, uv, folder)):
            local = LocalPackage((folder / path).resolve(), tuple(wanted.extras), marker, name)
            return Declared(local=(local,))
        if url := source.get("url") or _git_address(source):
            text = spell(name, wanted.extras, f"@ {url}", marker)
            return Declared(requirements=(Requirement(text),))
    return declared


def _git_address(source: dict[str, str]) -> str:
    if "git" not in source:
        return ""
    revision = source.get("rev") or source.get("tag") or source.get("branch")
    return f"git+{source['git']}@{revision}" if revision else f"git+{source['git']}"


def _member(name: str, uv: dict[str, Any], folder: Path) -> Path:
    """The folder of a workspace's member, which may be the project's child or its sibling."""
    patterns = uv.get("workspace", {}).get("members", [])
    members = [member for pattern in patterns for member in folder.glob(pattern)]
    for member in members or folder.parent.iterdir():
        file = ProjectFile(member / "pyproject.toml")
        table = parse_toml(file.text(), file).get("project", {}) if file.path.is_file() else {}
        if canonicalize_name(table.get("name", "")) == name:
            return member
    raise ValueError(f"its workspace has no member {name}")


def _import_roots(folder: Path, name: str, setuptools: dict[str, Any]) -> tuple[str, ...]:
    packages = setuptools.get("packages")
    named = packages.get("find", {}).get("where", []) if isinstance(packages, dict) else []
    named = [*named, setuptools.get("package-dir", {}).get("", "src")]
    roots = [root for root in named if (folder / root).is_dir()]
    module = name.replace("-", "_")
    if module and not roots and not (folder / module).is_dir():
        found = (init.parents[1].name for init in sorted(folder.glob(f"*/{module}/__init__.py")))
        roots = [root for root in found if root not in ("build", "test", "tests")][:1]
    return tuple(dict.fromkeys([*roots, "."]))

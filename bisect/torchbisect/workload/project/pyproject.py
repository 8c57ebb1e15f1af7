"""Reads a project's folder. Nothing in it is run or written."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.model.errors import InputError
from torchbisect.workload.project.declared import (
    Declared,
    LocalPackage,
    Table,
    name_of,
    python_in,
    spell,
)
from torchbisect.workload.project.project import Project
from torchbisect.workload.project.project_file import ProjectFile, parse_toml
from torchbisect.workload.project.requirements_txt import parse_requirement, parse_requirements

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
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
    table = _poetry_project(tool.get("poetry", {})) | data.get("project", {})
    name, uv = canonicalize_name(table.get("name", "")), tool.get("uv", {})

    def declared(texts: Iterable[str]) -> Declared:
        parts = [parse_requirement(text, file) for text in texts]
        return Declared.of_all([_from_uv_source(part, uv, folder) for part in parts])

    groups = data.get("dependency-groups", {})
    optional: dict[str, list[str]] = {}
    for key, texts in (
        *table.get("optional-dependencies", {}).items(),
        *((group, resolve_dependency_groups(groups, group)) for group in groups),
        *_poetry_groups(tool.get("poetry", {})).items(),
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


def _needs_build(data: Table, table: Table, folder: Path) -> bool:
    if data.get("build-system", {}).get("build-backend", "").startswith(_COMPILING_BACKENDS):
        return True
    files = [ProjectFile(folder / name) for name in ("setup.py", "setup.cfg")]
    setup = "".join(file.text() for file in files if file.path.is_file())
    hidden = "dependencies" in table.get("dynamic", []) or "install_requires" in setup
    return "ext_modules" in setup or (hidden and "dependencies" not in table)


def _settings(table: Table, tool: Table, folder: Path) -> Declared:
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
            *_poetry_pages(tool.get("poetry", {})),
        ),
        python=python_in(chosen.text()) if chosen.path.is_file() else None,
        requires_python=table.get("requires-python", ""),
    )


def _from_uv_source(declared: Declared, uv: Table, folder: Path) -> Declared:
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


def _member(name: str, uv: Table, folder: Path) -> Path:
    """Find the folder of a workspace's member, which may be the project's child or its sibling."""
    patterns = uv.get("workspace", {}).get("members", [])
    members = [member for pattern in patterns for member in folder.glob(pattern)]
    for member in members or folder.parent.iterdir():
        table = _read_toml(ProjectFile(member / "pyproject.toml")).get("project", {})
        if canonicalize_name(table.get("name", "")) == name:
            return member
    raise ValueError(f"its workspace has no member {name}")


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


def _poetry_project(poetry: Table) -> Table:
    """Translate ``[tool.poetry]`` to what the ``[project]`` table would hold."""
    table: Table = {key: poetry[key] for key in ("name", "version") if key in poetry}
    scripts = poetry.get("scripts", {})
    table["scripts"] = {name: value for name, value in scripts.items() if isinstance(value, str)}
    if listed := dict(poetry.get("dependencies", {})):
        table["requires-python"] = _poetry_specifier(listed.pop("python", "*"))
        optional = {
            n for n, spec in listed.items() if isinstance(spec, dict) and spec.get("optional")
        }
        table["dependencies"] = _poetry_requirements(
            {n: listed[n] for n in listed if n not in optional}
        )
        table["optional-dependencies"] = {
            extra: _poetry_requirements({name: listed.get(name, "*") for name in names})
            for extra, names in poetry.get("extras", {}).items()
        }
    return table


def _poetry_groups(poetry: Table) -> dict[str, list[str]]:
    tables = {name: one.get("dependencies", {}) for name, one in poetry.get("group", {}).items()}
    if "dev-dependencies" in poetry:
        tables["dev"] = tables.get("dev", {}) | poetry["dev-dependencies"]
    return {name: _poetry_requirements(table) for name, table in tables.items()}


def _poetry_pages(poetry: Table) -> list[str]:
    """List the index page of each dependency that names its source."""
    urls = {source["name"]: source.get("url") for source in poetry.get("source", [])}
    return [
        f"{url.rstrip('/')}/{canonicalize_name(name)}/"
        for name, spec in poetry.get("dependencies", {}).items()
        if isinstance(spec, dict) and (url := urls.get(spec.get("source")))
    ]


def _poetry_requirements(table: Table) -> list[str]:
    return [_poetry_requirement(name, spec) for name, spec in table.items()]


def _poetry_requirement(name: str, spec: str | Table | list[Table]) -> str:
    if isinstance(spec, list):  # one for each Python or platform, of which the resolver finds one
        return name
    if isinstance(spec, str):
        return name + _poetry_specifier(spec)
    markers = [f"({spec['markers']})"] if "markers" in spec else []
    if "platform" in spec:
        markers.append(f"sys_platform == {spec['platform']!r}")
    for operator, version in re.findall(
        r"([<>=!~]+)([^,]+)", _poetry_specifier(spec.get("python", "*"))
    ):
        markers.append(f"python_full_version {operator} {version!r}")
    version = _poetry_specifier(spec.get("version", "*"))
    if address := _git_address(spec) or spec.get("url") or spec.get("path"):
        version = f"@ {address}"
    return spell(name, spec.get("extras", ()), version, " and ".join(markers))


def _poetry_specifier(text: str) -> str:
    """``^1.2`` is ``>=1.2,<2``, and ``~1.2`` is ``>=1.2,<1.3``. Alternatives have no spelling."""
    if "|" in text:
        return ""
    parts = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!]*)", text):
        if operator not in ("^", "~"):
            parts.append(("==" if operator in ("", "=") else operator) + version)
            continue
        numbers = [int(number) for number in re.findall(r"(?:^|\.)(\d+)", version)]
        kept = next((n for n, number in enumerate(numbers) if number), len(numbers) - 1)
        if operator == "~":
            kept = min(1, len(numbers) - 1)
        limit = ".".join(map(str, [*numbers[:kept], numbers[kept] + 1]))
        parts += [f">={version}", f"<{limit}"]
    return ",".join(parts)

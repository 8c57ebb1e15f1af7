"""What ``--from``, ``--to`` and ``-r`` name: the state of a project's dependencies at one time."""

from __future__ import annotations

import ast
import configparser
import json
import os
import re
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from packaging.requirements import Requirement

from torchbisect.model.errors import InputError
from torchbisect.system import logs
from torchbisect.workload.project import conda, locks
from torchbisect.workload.project.declared import Declared, Table, python_in
from torchbisect.workload.project.listings import read_listing
from torchbisect.workload.project.project import Project
from torchbisect.workload.project.project_file import ProjectFile, git, parse_toml
from torchbisect.workload.project.pyproject import malformed, parse_project
from torchbisect.workload.project.requirements_txt import parse_requirements
from torchbisect.workload.project.uv_lock import from_uv_lock
from torchbisect.workload.project.virtualenvs import (
    COMES_WITH_PYTHON,
    from_virtualenv,
    is_virtualenv,
    virtualenv_of,
)

_HINT = (
    "Give a requirements or lock file, environment.yml, the output of `pip list`, a virtualenv,"
    " REV:FILE from git, or a date such as 2024-04-15."
)
_TOML = re.compile(r"(?m)^(\[[\[\w.\]-]+\]|version = \d+)\s*$")
_LISTING = re.compile(
    r"(?m)^\s*(Package\s+Version\b|#\s*Name\s+Version\b|PyTorch version:|\[pip3?\] )"
)
_CONDA_EXPORT = re.compile(r"(?m)^# \$ conda create .*--file|^[\w.-]+=[\w.]+=[\w.]+\s*$")
_UNUSABLE = (
    (r"^version: \d+\s[\s\S]*^environments:", "pixi's lock file", "pixi run pip list"),
    (r"^version: \d+\s[\s\S]*^package:", "conda-lock's lock file", "conda env export"),
    (r"^@EXPLICIT", "a list of conda's addresses", "conda env export"),
    (r"^\[(dev-)?packages\]", "a Pipfile", "pipenv requirements"),
    (
        r"^\s*(setuptools\.)?setup\(|^\[options\]",
        "setuptools' description of a project",
        "pip freeze",
    ),
)
"""Patterns of files that can't be used, each with its kind and a command whose output can."""


@dataclass(frozen=True)
class State:
    name: str
    """As the user would type it."""
    declared: Declared
    day: date | None = None
    """The project's own requirements are resolved as of this day."""
    undated: tuple[str, ...] = ()
    """Packages that are exempt from `day`, with whatever they need that was not out by then."""
    note: str = ""
    """What a report has to say of how it was read."""


def read_state(reference: str, project: Project | None) -> State:
    path = Path(reference).expanduser()
    if path.is_dir() and is_virtualenv(path):
        declared = from_virtualenv(path)
    elif path.is_dir():
        raise InputError(f"{reference} is a folder, but not a virtualenv.", _HINT)
    elif path.exists():
        declared = _read_file(ProjectFile(path), project)
    elif day := _parse_day(reference):
        return State(reference, Declared(), day)
    elif match := re.fullmatch(r"([^-].*):([^:\\]+)", reference):
        declared = _read_file(_at_revision(match[1], match[2]), project)
    else:
        raise InputError(f"{reference} does not exist.", _HINT)
    return State(reference, _with_project(declared, project) if project else declared)


def current_state(project: Project | None) -> str:
    """Name the project's lock file, else its virtualenv, else today."""
    found = project.lock_file or virtualenv_of(project.folder) if project else None
    return os.path.relpath(found) if found else "today"


def _with_project(declared: Declared, project: Project) -> Declared:
    """A line such as ``-e .[test]`` stands for what the project requires."""
    others = project.without_itself(declared)
    if others == declared or declared.complete:
        return others
    own = Declared.of_all([project.required, project.with_extras(project.extras_in(declared))])
    # Today's bounds need not fit the pins of an earlier day.
    own = own.without(others.names)
    return Declared.of_all([others, Declared(requirements=own.requirements, local=own.local)])


def _parse_day(text: str) -> date | None:
    if text == "today":
        return date.today()
    if not (match := re.fullmatch(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?", text.strip())):
        return None
    try:
        return date(int(match[1]), int(match[2]), int(match[3] or 1))
    except ValueError as error:
        raise InputError(f"{text} is not a date: {error}.", "Write it like 2024-04-15.") from None


def _at_revision(revision: str, name: str) -> ProjectFile:
    """git starts from the top of the repository, and people from where they are."""
    about = f"{revision}:{name}"
    here = ProjectFile(Path(name), revision)
    if name.startswith("../") or git("ls-tree", revision, "--", name, about=about):
        return here
    top = git("rev-parse", "--show-cdup", about=about).decode().strip()
    return replace(here, path=Path(top, name))


def _read_file(file: ProjectFile, project: Project | None) -> Declared:
    """Its kind is told from its content, since an earlier copy is saved under another name."""
    text = file.text()
    if listed := _install_requires(text):
        return parse_requirements(listed, file)
    for pattern, kind, command in _UNUSABLE:
        if re.search(pattern, text, re.MULTILINE):
            raise InputError(
                f"{file} is {kind}, which torchbisect can't read.",
                f"Save the output of `{command}`, and give that file.",
            )
    with malformed(file):
        if text.lstrip().startswith("{"):
            return locks.from_pipfile_lock(json.loads(text), _folder_of(file, project))
        if re.search(r"(?m)^dependencies:", text):
            return _from_environment_yml(text, file)
        if _LISTING.search(text):
            return _from_listing(text)
        if _CONDA_EXPORT.search(text):
            return conda.from_specs(re.findall(r"(?m)^[^#\s]\S+", text))
        if file.path.suffix == ".toml" or _TOML.search(text):
            return _from_toml(parse_toml(text, file), file, project)
    return parse_requirements(text, file)


def _install_requires(text: str) -> str:
    """Return the requirements that a ``setup.py`` or ``setup.cfg`` spells out. Nothing is run."""
    if "install_requires" not in text:
        return ""
    with logs.suppressed(SyntaxError, ValueError, TypeError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.keyword) and node.arg == "install_requires":
                return "\n".join(ast.literal_eval(node.value))
    settings = configparser.RawConfigParser()
    with logs.suppressed(configparser.Error):
        settings.read_string(text)
    return settings.get("options", "install_requires", fallback="")


def _folder_of(file: ProjectFile, project: Project | None) -> Path:
    """A lock file's paths start from the project, wherever a copy of it is kept."""
    return project.folder if project else file.path.parent.resolve()


def _from_toml(data: Table, file: ProjectFile, project: Project | None) -> Declared:
    selected = project.selected if project else ()
    if "lock-version" in data:
        return locks.from_pylock(data, file.path.parent.resolve(), selected)
    if "package" in data and "metadata" not in data:
        return from_uv_lock(data, file, project)
    if "package" in data and "lock_version" in data["metadata"]:
        return locks.from_pdm_lock(data, _folder_of(file, project), selected)
    if "package" in data:
        return locks.from_poetry_lock(data, _folder_of(file, project), project)
    if "project" not in data and "poetry" not in data.get("tool", {}):
        raise InputError(f"{file} lists no packages.", _HINT)
    named = replace(parse_project(data, file), selected=selected)
    return Declared.of_all([named.required, named.chosen()])


def _from_environment_yml(text: str, file: ProjectFile) -> Declared:
    import yaml  # slow to import

    specs, pip = conda.specs_and_pip_lines(yaml.safe_load(text))
    return Declared.of_all([parse_requirements("\n".join(pip), file), conda.from_specs(specs)])


def _from_listing(text: str) -> Declared:
    listing = read_listing(text)
    specs = (f"{name}={version}" for name, version in listing.conda.items())
    pins = tuple(Requirement(f"{name}=={version}") for name, version in listing.pins.items())
    declared = Declared(requirements=pins, python=python_in(listing.python))
    return Declared.of_all([declared.without(COMES_WITH_PYTHON), conda.from_specs(specs)])

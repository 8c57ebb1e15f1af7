"""What ``--from``, ``--to`` and ``-r`` name: the state of a project's dependencies at one time."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from torchbisect.model.errors import InputError
from torchbisect.workload.project import locks
from torchbisect.workload.project.declared import Declared
from torchbisect.workload.project.project import Project
from torchbisect.workload.project.project_file import ProjectFile, git, parse_toml
from torchbisect.workload.project.pyproject import malformed, parse_project
from torchbisect.workload.project.requirements_txt import parse_requirements

_HINT = (
    "Give a requirements file, uv.lock, pylock.toml, poetry.lock, a virtualenv, REV:FILE from git,"
    " or a date such as 2024-04-15."
)


@dataclass(frozen=True)
class State:
    name: str
    """As the user would type it."""
    declared: Declared
    day: date | None = None
    """The project's own requirements are resolved as of this day."""


def read_state(reference: str, project: Project | None) -> State:
    path = Path(reference).expanduser()
    if path.is_dir() and locks.is_virtualenv(path):
        declared = locks.from_virtualenv(path)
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


def virtualenv_of(folder: Path) -> Path | None:
    places = (folder / name for name in (".venv", "venv", "env"))
    return next(filter(locks.is_virtualenv, places), None)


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
    if file.path.suffix != ".toml" and not re.search(
        r"(?m)^(\[[\[\w.\]-]+\]|version = \d+)\s*$", text
    ):
        return parse_requirements(text, file)
    data = parse_toml(text, file)
    # A lock file's paths start from the project, wherever a copy of it is kept.
    folder = project.folder if project else file.path.parent.resolve()
    selected = project.selected if project else ()
    with malformed(file):
        if "lock-version" in data:
            return locks.from_pylock(data, file.path.parent.resolve())
        if "package" in data and "metadata" not in data:
            return locks.from_uv_lock(data, folder, selected)
        if "package" in data:
            return locks.from_poetry_lock(data, folder)
        if "project" not in data and "poetry" not in data.get("tool", {}):
            raise InputError(f"{file} lists no packages.", _HINT)
        named = replace(parse_project(data, file), selected=selected)
    return Declared.of_all([named.required, named.chosen()])

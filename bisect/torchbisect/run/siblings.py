"""What a workload takes along to a sandbox or a worker.

For a script, that is the modules beside it that it imports. For a command, it is its folder.
The modules of its project go along too.
"""

from __future__ import annotations

import ast
import fnmatch
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from torchbisect.model.errors import InputError
from torchbisect.run.workspace import entries
from torchbisect.workload import syntax
from torchbisect.workload.project.project import Project
from torchbisect.workload.workload import Workload

MOST_FILES, _MOST_BYTES = 10_000, 200_000_000
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from\s+(\w+)|import\s+([\w., ]+))", re.M)


def siblings(workload: Workload) -> dict[str, bytes]:
    """Return the contents of the files to take along, by path relative to the script's folder."""
    found, project = _beside(workload), workload.project
    if project and (place := project_place(workload)) != ".":
        for file in _modules_of(project):
            found[f"{place}/{file.relative_to(project.folder).as_posix()}"] = file.read_bytes()
    return found


def left_behind(workload: Workload, variables: Collection[str]) -> str:
    """Return a file or one of `variables` that a script spells, and that does not go along."""
    if workload.command or not workload.folder or syntax.syntax_error(workload.source):
        return ""
    taken = {name.partition("/")[0] for name in _beside(workload)}
    present = {path.name for folder in (workload.folder, Path.cwd()) for path in entries(folder)}
    missing = sorted({*variables, *present} - {workload.name, *taken})
    for node in ast.walk(syntax.parse(workload.source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            first = node.value.removeprefix("./").partition("/")[0]
            if first.strip("*?") and (found := fnmatch.filter(missing, first)):
                return found[0]
    return ""


def project_place(workload: Workload) -> str:
    """Return where the project is among the files that are taken along."""
    at_its_top = workload.project and workload.project.folder == workload.folder
    return "." if workload.command and at_its_top else "_project"


def moved(workload: Workload, folder: Path) -> Workload:
    """Return the workload once its siblings have been placed in `folder`."""
    project = workload.project
    project = project and replace(project, folder=folder / project_place(workload))
    return replace(workload, folder=folder, project=project)


def _modules_of(project: Project) -> Iterator[Path]:
    for path in project.modules().values():
        yield from visible_files(path) if path.is_dir() else [path]


def _beside(workload: Workload) -> dict[str, bytes]:
    if workload.command:
        return _whole_folder(workload.folder) if workload.folder else {}
    folder, found, sources = workload.folder, dict[str, bytes](), [workload.source]
    for source in sources:
        names = re.findall(r"\w{1,200}", " ".join(map(" ".join, _IMPORT.findall(source))))
        for name in dict.fromkeys(names):
            for file in _module_files(folder, name) if folder else []:
                relative = file.relative_to(folder or "").as_posix()
                if relative not in found and file.is_file() and not file.is_symlink():
                    found[relative] = file.read_bytes()
                    sources.append(found[relative].decode(errors="replace"))
    return found


def visible_files(folder: Path) -> Iterator[Path]:
    """Yield all files but links, environments and hidden files, which is where secrets are kept."""
    for parent, folders, files in os.walk(folder):
        if "pyvenv.cfg" in files or "conda-meta" in folders or "CACHEDIR.TAG" in files:
            folders[:] = files[:] = []
        folders[:] = sorted(n for n in folders if n[0] != "." and n != "__pycache__")
        paths = (Path(parent, name) for name in sorted(files) if name[0] != ".")
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def _whole_folder(folder: Path) -> dict[str, bytes]:
    found, room = dict[str, bytes](), _MOST_BYTES
    for file in visible_files(folder):
        room -= file.stat().st_size
        if room < 0 or len(found) == MOST_FILES:
            raise InputError(
                f"{folder} is too large to copy into a sandbox or to a worker.",
                "Run the command from a folder with at most 200 MB in 10,000 files.",
            )
        found[file.relative_to(folder).as_posix()] = file.read_bytes()
    return found


def place(files: dict[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            if content.startswith(b"#!"):
                (folder / name).chmod(0o755)


def _module_files(folder: Path, name: str) -> list[Path]:
    package = folder / name
    if package.is_symlink() or not package.is_dir():
        return [folder / f"{name}.py"]
    # Without an __init__.py it may be any folder at all, so its depths are not searched.
    return sorted(package.glob("**/*.py" if (package / "__init__.py").is_file() else "*.py"))

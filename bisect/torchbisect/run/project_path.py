"""Making the user's project importable in a run, without installing it or writing to its folder."""

from __future__ import annotations

import os
import re
import shlex
import sys
from itertools import groupby
from pathlib import Path

from torchbisect.envs.environment import Environment
from torchbisect.workload.project.project import Project

_SCRIPT = """#!/bin/sh
'''exec' {python} "$0" "$@"
' '''
import sys
from {module} import {first}
sys.exit({function}())
"""


def exposed(
    project: Project, root: Path, scratch: Path, env: Environment, variables: dict[str, str]
) -> dict[str, str]:
    """`variables` with the project on both paths. `root` is its folder as the run sees it.

    What an installer would add goes into `scratch`. A folder that would hide another module is
    left off ``PYTHONPATH``, which comes before the environment's own.
    """
    if project.wheel:
        return variables
    _write_scripts(project, scratch / "bin", env.interpreter)
    if project.name:
        _write_metadata(project, scratch)
    taken = {
        *sys.stdlib_module_names,
        *(path.name.partition(".")[0] for path in env.site.glob("*")),
    }
    hiding = {path.parent for name, path in project.modules().items() if name in taken}
    roots = (root / name for name in project.import_roots if project.folder / name not in hiding)
    entries = [variables.get("PYTHONPATH"), *map(str, roots), str(scratch)]
    return variables | {
        "PATH": os.pathsep.join([str(scratch / "bin"), variables["PATH"]]),
        "PYTHONPATH": os.pathsep.join(filter(None, entries)),
    }


def _write_scripts(project: Project, folder: Path, python: Path) -> None:
    folder.mkdir(parents=True)
    for group, name, value in project.entry_points:
        module, _, function = re.sub(r"\s|\[.*", "", value).partition(":")
        if group in ("console_scripts", "gui_scripts") and function:
            script = folder / Path(name).name
            text = _SCRIPT.format(
                python=shlex.quote(str(python)),
                module=module,
                first=function.partition(".")[0],
                function=function,
            )
            script.write_text(text, encoding="utf-8")
            script.chmod(0o755)


def _write_metadata(project: Project, scratch: Path) -> None:
    info = scratch / f"{project.name.replace('-', '_')}-0.dist-info"
    info.mkdir()
    metadata = f"Metadata-Version: 2.1\nName: {project.name}\nVersion: {project.version}\n"
    (info / "METADATA").write_text(metadata, encoding="utf-8")
    lines = []
    for group, points in groupby(sorted(project.entry_points), key=lambda point: point[0]):
        lines += [f"[{group}]", *(f"{name} = {value}" for _, name, value in points)]
    (info / "entry_points.txt").write_text("\n".join(lines), encoding="utf-8")

"""uv's lock file. uv itself says what it would install from it."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from torchbisect.envs.project_settings import write_toml
from torchbisect.envs.uv import reason_in
from torchbisect.model.errors import InputError
from torchbisect.model.scratch import temporary_folder
from torchbisect.workload.project.declared import Declared, LocalPackage, Table, spell
from torchbisect.workload.project.locks import from_index, joined
from torchbisect.workload.project.project import Project, default_extras
from torchbisect.workload.project.project_file import ProjectFile

_EXPORT = "export --frozen --offline --no-config --no-cache --quiet --output-file=exported.txt"
_PLAINLY = "--no-hashes --no-header --no-annotate --no-editable --no-default-groups"


def from_uv_lock(lock: Table, file: ProjectFile, project: Project | None) -> Declared:
    # Its paths start from the workspace, wherever a copy of it is kept.
    folder = project.workspace if project else file.path.parent.resolve()
    packages, manifest = lock["package"], lock.get("manifest", {})
    local = {_path_of(package): package for package in packages if _path_of(package)}
    named = (one for one in local.values() if project and one["name"] == project.name)
    root = next(named, local.get(".", {}))
    extras = {entry["name"]: entry.get("extra", ()) for entry in root.get("dependencies", [])}
    registries = {
        (one["name"], one.get("version")): one["source"].get("registry") for one in packages
    }
    parts = [Declared(requires_python=lock.get("requires-python", ""))]
    for line in _exported(file, root, manifest, project.selected if project else ()):
        target, _, marker = line.partition(" ; ")
        name, _, version = target.partition("==")
        if package := local.get(os.path.normpath(target.removeprefix("file://"))):
            path = (folder / _path_of(package)).resolve()
            parts.append(Declared(local=(LocalPackage(path, (), marker, package["name"]),)))
        elif index := registries.get((name, version)):
            parts.append(from_index(name, version, index, folder, marker, extras.get(name, ())))
        else:
            parts.append(Declared(requirements=(Requirement(line),)))
    declared = joined(parts).without([root.get("name", "")])
    overridden = {entry["name"] for entry in manifest.get("overrides", [])}
    overrides = [pin for pin in declared.requirements if pin.name in overridden]
    # A requirement that never applies is how an override leaves a package out.
    dropped = (overridden | {*manifest.get("excludes", ())}) - declared.names
    overrides += [Requirement(spell(name, marker="python_version < '0'")) for name in dropped]
    metadata = manifest.get("dependency-metadata")
    settings = (json.dumps({"dependency-metadata": metadata}),) if metadata else ()
    return replace(declared, overrides=tuple(overrides), build_settings=settings)


def _path_of(package: Table) -> str:
    source = package["source"]
    paths = (source[key] for key in ("editable", "virtual", "directory", "path") if key in source)
    return next(map(os.path.normpath, paths), "")


def _exported(
    file: ProjectFile, root: Table, manifest: Table, selected: tuple[str, ...]
) -> list[str]:
    """List what `root` installs or, if there is none, the whole workspace.

    The project's own ``pyproject.toml`` may be of another time than the lock, so a stub stands in.
    """
    extras = root.get("optional-dependencies", {})
    groups = root.get("dev-dependencies", {}) if root else manifest.get("dependency-groups", {})
    chosen = selected or default_extras([*extras, *groups])
    flags = [f"--extra={name}" for name in chosen if name in extras]
    flags += [f"--group={name}" for name in chosen if name in groups]
    stub: Table = {"dependency-groups": {name: [] for name in groups}}
    stub["tool"] = {"uv": {"workspace": {"members": []}}}
    if root:
        optional: Table = {name: [] for name in extras}
        stub["project"] = {"name": root["name"], "version": "0", "optional-dependencies": optional}
    else:
        flags.append("--all-packages")
    with temporary_folder() as scratch:
        write_toml(Path(scratch, "pyproject.toml"), stub)
        Path(scratch, "uv.lock").write_text(file.text(), encoding="utf-8", newline="")
        done = subprocess.run(
            [find_uv_bin(), *_EXPORT.split(), *_PLAINLY.split(), *flags],
            cwd=scratch,
            env={name: value for name, value in os.environ.items() if not name.startswith("UV_")},
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        if done.returncode:
            raise InputError(
                f"uv can't read {file}: {reason_in(done.stderr).rstrip('.')}.",
                "Choose extras that go together, as in --project '.[cpu]', or lock it again.",
            )
        return Path(scratch, "exported.txt").read_text(encoding="utf-8").splitlines()

"""What a virtualenv has installed. Its files are only read, and nothing in it is run."""

from __future__ import annotations

import json
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.envs.machines import Python
from torchbisect.envs.sources import local_path
from torchbisect.workload.project.declared import Declared, from_address, git_address, python_in
from torchbisect.workload.project.project_file import ProjectFile

COMES_WITH_PYTHON = ("pip", "pkg-resources")


def is_virtualenv(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def virtualenv_of(project: Path) -> Path | None:
    places = (project / name for name in (".venv", "venv", "env"))
    return next(filter(is_virtualenv, places), None)


def from_virtualenv(folder: Path) -> Declared:
    sites = [*folder.glob("lib/python3.*/site-packages"), *folder.glob("Lib/site-packages")]
    found = distributions(path=list({str(site.resolve()) for site in sites}))
    installed = [
        _installed(one)
        for one in found
        if one.name and canonicalize_name(one.name) not in COMES_WITH_PYTHON
    ]
    return Declared.of_all([Declared(python=python_of(folder), complete=True), *installed])


def python_of(virtualenv: Path) -> Python | None:
    if sites := [site.resolve() for site in virtualenv.glob("lib/python3.*/site-packages")]:
        return python_in(sites[0].parent.name)
    settings = virtualenv / "pyvenv.cfg"
    lines = ProjectFile(settings).text().splitlines() if settings.is_file() else []
    return python_in(" ".join(line for line in lines if line.startswith("version")))


def _installed(distribution: Distribution) -> Declared:
    name = distribution.name
    direct = json.loads(distribution.read_text("direct_url.json") or "{}")
    url = direct.get("url", "")
    if vcs := direct.get("vcs_info"):
        address = git_address(url, vcs["commit_id"], direct.get("subdirectory"))
        return from_address(name, address)
    # conda's packages name the folder in which they were built.
    if url and (not url.startswith("file:") or local_path(url).exists()):
        return from_address(name, url)
    return Declared(requirements=(Requirement(f"{name}=={distribution.version}"),))

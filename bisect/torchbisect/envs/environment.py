"""A finished environment, as its manifest describes it."""

from __future__ import annotations

import contextlib
import csv
import hashlib
import json
import os
import re
import shutil
from collections import Counter
from dataclasses import asdict, dataclass, field
from email.parser import HeaderParser
from pathlib import Path
from typing import ClassVar, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchbisect.system import logs
from torchbisect.system.files import long_path, write_whole

MANIFEST = "manifest.json"


class InstalledFile(NamedTuple):
    """A row of a package's RECORD. The path is relative to site-packages."""

    path: str
    digest: str
    size: int


@dataclass(frozen=True, kw_only=True)
class Environment:
    """The manifest is written last, so a folder without one was never finished."""

    venv: str
    """New for each attempt, so that an installer that outlived its command can't touch it."""
    python: str
    home: str
    """The prefix of the interpreter that the virtualenv links to."""
    packages: dict[str, str]
    seal: str
    package: str = ""
    """This and what follows describe the candidate's release, and are empty if it has none."""
    version: str = ""
    module: str = ""
    """What the package is imported as."""
    wheel: str = ""
    flavour: str = ""
    source: str = ""
    pinned: list[str] = field(default_factory=list)
    """Dependencies of which the package accepts one version only."""
    isolated: ClassVar[bool] = True
    """The package has to come from here, whatever else is on the path."""

    @property
    def interpreter(self) -> Path:
        return venv_python(Path(self.venv))

    @property
    def site(self) -> Path:
        return site_packages(Path(self.venv))

    def save(self) -> None:
        write_whole(Path(self.venv).parent / MANIFEST, json.dumps(asdict(self)))

    def intact(self) -> bool:
        configured = Path(self.venv, "pyvenv.cfg").is_file() and Path(self.home).is_dir()
        return configured and self.interpreter.exists() and self.sealed()

    def sealed(self) -> bool:
        """Return whether the packages' files are as they were installed."""
        with logs.suppressed(OSError, StopIteration, ValueError):
            return seal(self.site) == self.seal
        return False


def load(folder: Path) -> Environment | None:
    if not (folder / MANIFEST).exists():
        return None
    with logs.suppressed(OSError, ValueError, KeyError, TypeError):
        data = json.loads((folder / MANIFEST).read_bytes())
        data["venv"] = str(folder / Path(data["venv"]).name)  # the cache may have been moved
        return Environment(**data)
    return None


def venv_python(venv: Path) -> Path:
    return venv / "Scripts" / "python.exe" if os.name == "nt" else venv / "bin" / "python"


def site_packages(venv: Path) -> Path:
    return next(venv.glob("Lib/site-packages" if os.name == "nt" else "lib/python*/site-packages"))


def distributions(folder: Path) -> dict[str, tuple[str, Path]]:
    """Map the name of each package in `folder` to its version and its metadata folder."""
    found = {}
    for info in sorted(folder.glob("*.dist-info")):
        name, _, version = info.name.removesuffix(".dist-info").partition("-")
        found[str(canonicalize_name(name))] = version, info
    return found


def seal(site: Path) -> str:
    """Digest the size and time of every installed file, bytecode aside.

    Some wheels list a file twice or list one that they lack, and work all the same.
    """
    digest = hashlib.sha256()
    for _, info in distributions(site).values():
        for name, _, _ in files_of(info):
            if name.endswith(".pyc"):
                continue
            try:
                status = os.stat(long_path(f"{site}/{name}"))  # noqa: PTH116 (Path is slower)
                digest.update(b"%d %d " % (status.st_size, status.st_mtime_ns))
            except FileNotFoundError:
                digest.update(b"missing ")
    return digest.hexdigest()


def import_name(package: str, info: Path) -> str:
    """Return the top-level module most like the name, else the largest: tvm for apache-tvm."""
    tops = Counter(
        re.split(r"[/.]", name)[0]
        for name, _, _ in files_of(info)
        if name.endswith((".py", ".so", ".pyd"))
    )
    wanted = package.replace("-", "_")
    names = [top for top in tops if top.isidentifier()] or [wanted]
    return max(names, key=lambda top: (top.lower() == wanted, top.lower() in wanted, tops[top]))


def requires_dist(metadata: str) -> list[Requirement]:
    """Read the requirements in the text of a METADATA file, leaving out malformed ones."""
    requirements = []
    for line in HeaderParser().parsestr(metadata).get_all("Requires-Dist", []):
        with logs.suppressed(InvalidRequirement):
            requirements.append(Requirement(line))
    return requirements


def exact_pins(info: Path) -> list[str]:
    """Name the dependencies of which a package accepts one version only, extras aside."""
    metadata = (info / "METADATA").read_text(encoding="utf-8", errors="replace")
    return [
        canonicalize_name(requirement.name)
        for requirement in requires_dist(metadata)
        if "extra" not in str(requirement.marker)
        and any(s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier)
    ]


def files_of(info: Path) -> list[InstalledFile]:
    with (info / "RECORD").open(encoding="utf-8", newline="") as record:
        rows = ([*row, "", ""] for row in csv.reader(record) if row)
        return [InstalledFile(row[0], row[1], int(row[2] or 0)) for row in rows]


def link_packages(donor: Environment, packages: list[str], site: Path) -> list[str]:
    """Hard-link the files of `packages` from `donor` into `site`, and return those that worked.

    A package is left out if another one in the donor has overwritten one of its files.
    """
    files = {name: files_of(info) for name, (_, info) in distributions(donor.site).items()}
    contents = {(file.path, file.digest) for listed in files.values() for file in listed}
    writers = Counter(path for path, _ in contents)
    linked = []
    for package in packages:
        paths = [file.path for file in files[package] if "__pycache__/" not in file.path]
        if all(writers[path] == 1 for path in paths):
            with logs.suppressed(OSError):  # it was just evicted, or the disk has no hard links
                _link_all(paths, donor.site, site)
                linked.append(package)
    return linked


def _link_all(paths: list[str], source: Path, target: Path) -> None:
    """Link all of the files or none."""
    made = []
    try:
        for folder in {path.rpartition("/")[0] for path in paths}:
            Path(long_path(target / folder)).mkdir(parents=True, exist_ok=True)
        for path in paths:
            with contextlib.suppress(FileExistsError):  # packages may share an __init__.py
                os.link(long_path(f"{source}/{path}"), long_path(f"{target}/{path}"))
                made.append(path)
    except OSError:
        for path in made:
            Path(long_path(target / path)).unlink()
        for info in {path.partition("/")[0] for path in paths if ".dist-info/" in path}:
            shutil.rmtree(target / info, ignore_errors=True)
        raise

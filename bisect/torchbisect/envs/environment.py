"""A finished environment, as its manifest describes it."""

from __future__ import annotations

import csv
import hashlib
import json
import os
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import ClassVar

from packaging.utils import canonicalize_name, canonicalize_version

from torchbisect.system import logs
from torchbisect.system.files import long_path, write_whole

MANIFEST = "manifest.json"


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
        """Whether the packages' files are as they were installed."""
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
    """Name → version and metadata folder, for what is installed or unpacked in `folder`."""
    found = {}
    for info in sorted(folder.glob("*.dist-info")):
        name, _, version = info.name.removesuffix(".dist-info").partition("-")
        found[str(canonicalize_name(name))] = version, info
    return found


def pin(name: str, version: str) -> str:
    """``name==version``, spelled alike whether it comes from a lock file or a folder's name."""
    return f"{name}=={canonicalize_version(version, strip_trailing_zero=False)}"


def seal(site: Path) -> str:
    """A digest of every installed file's size and time. Bytecode written later is not covered."""
    digest = hashlib.sha256()
    for _, info in distributions(site).values():
        for name in files_of(info):
            if not name.endswith(".pyc"):
                status = os.stat(long_path(f"{site}/{name}"))  # noqa: PTH116 (Path is slower)
                digest.update(b"%d %d " % (status.st_size, status.st_mtime_ns))
    return digest.hexdigest()


def import_name(package: str, info: Path) -> str:
    """``tvm`` for apache-tvm: the top-level module most like the name, else the largest."""
    tops = Counter(
        re.split(r"[/.]", name)[0]
        for name in files_of(info)
        if name.endswith((".py", ".so", ".pyd"))
    )
    wanted = package.replace("-", "_")
    names = [top for top in tops if top.isidentifier()] or [wanted]
    return max(names, key=lambda top: (top.lower() == wanted, top.lower() in wanted, tops[top]))


def exact_pins(info: Path) -> list[str]:
    text = (info / "METADATA").read_text(encoding="utf-8", errors="replace")
    names = re.findall(
        r"^Requires-Dist: *([\w.-]+)(?:\[.*?\])? *\(?==[^*;\n]*(?:;(?!.*extra).*)?$", text, re.M
    )
    return [canonicalize_name(name) for name in names]


def files_of(info: Path) -> list[str]:
    with (info / "RECORD").open(encoding="utf-8", newline="") as record:
        return [row[0] for row in csv.reader(record) if row]

"""Keeping what a run computed and wrote."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from torchbisect.model import blobs
from torchbisect.model.blobs import Blob
from torchbisect.model.output import Shortener
from torchbisect.model.records import Variable, WrittenFile
from torchbisect.run import workspace
from torchbisect.system import logs
from torchbisect.workload.workload import Workload

MOST_FILES, MOST_FILE_BYTES = 2000, 4_000_000_000
_CACHE_TAG = "CACHEDIR.TAG"
_USERS_CACHES = (".cache", ".nv", "Library/Caches", "AppData/Local")
_HOLDS_APPLICATIONS = (".config", "share", "state", "Application Support")


class Results:
    """Tells a run's results from what libraries and tools keep for themselves, and names them."""

    def __init__(
        self, place: workspace.Workspace, workload: Workload, packages: Iterable[str]
    ) -> None:
        self._start, self._temporary, self._home = place.start, place.temporary, place.home
        self._own = [place.start, *map(Path, place.folders.originals if place.folders else ())]
        self._packages = set(map(_owner, packages))
        code = workload.source + workload.named_code
        words = re.findall(r"""(?<=['"/\\])[^\s'"/\\]+(?=['"/\\])""", code)
        self._mentioned = {*words, *map(os.path.basename, workload.command)} - self._packages
        """The names that the workload itself gives, which are those of no library's cache."""
        self._caches = [self._home / name for name in _USERS_CACHES]
        self._caches += [Path(os.getenv("XDG_CACHE_HOME") or self._caches[0])]

    def name(self, path: Path, tagged: set[Path]) -> str | None:
        """Return None for a cache's file. `tagged` are the folders that the run marked as such."""
        # What lies above the working folder, such as a hidden folder, says nothing of the file.
        known = self._start, self._temporary, self._home
        steps = [s for s in (path, *path.parents) if not any(k.is_relative_to(s) for k in known)]
        if any(step.name in ("__pycache__", ".git") for step in steps):
            return None
        unnamed = [step for step in steps if not {step.name, path.name} & self._mentioned]
        if any(self._is_cache(step, tagged) for step in unnamed):
            return None
        if path.is_relative_to(self._temporary):
            return f"<run>/tmp/{path.relative_to(self._temporary).as_posix()}"
        own = any(map(path.is_relative_to, self._own))
        above = self._start.parent
        beside = path.is_relative_to(above) and above != Path(above.anchor)
        if path.is_relative_to(self._home) and self._home.is_relative_to(above) and not own:
            beside = False
        if (own or beside) and path.drive == self._start.drive:
            return Path(os.path.relpath(path, self._start)).as_posix()
        if path.is_relative_to(self._home):
            return f"~/{path.relative_to(self._home).as_posix()}"
        return path.as_posix()

    def _is_cache(self, step: Path, tagged: set[Path]) -> bool:
        if step.parent in self._caches or step in tagged or os.path.lexists(step / _CACHE_TAG):
            return True
        if step.parent == self._home != self._start and step not in self._caches:
            return step.name.startswith(".")
        tucked_away = step.parent == self._temporary or step.parent.name in _HOLDS_APPLICATIONS
        return (tucked_away or step.name.startswith(".")) and _owner(step.name) in self._packages


def _owner(name: str) -> str:
    """``.pytest_cache`` and ``pytest-of-ada`` are both pytest's."""
    return re.split(r"[-_.]", name.lstrip(".").lower())[0]


@dataclass
class Artifacts:
    """Takes values and files out of a run's folders, before those are removed."""

    paths: dict[str, str]
    """Short forms for the paths of the run."""
    values: dict[str, Blob] = field(default_factory=dict)
    """The agent's files ``array``, ``container``, ``value`` and ``floats``, and its variables."""
    files: list[WrittenFile] = field(default_factory=list)
    cut: list[str] = field(default_factory=list)
    _room: int = MOST_FILE_BYTES

    @property
    def variables(self) -> dict[str, Variable]:
        """`agent/held.py` names their files."""
        found: dict[str, Variable] = {}
        for file in sorted(self.values):
            if match := re.fullmatch(r"(variable-\d+-((?:[0-9a-f]{2})+))\.(txt|bin)", file):
                text, arrays = (self.values.get(f"{match[1]}.{end}") for end in ("txt", "bin"))
                found[bytes.fromhex(match[2]).decode("utf-8", "replace")] = Variable(text, arrays)
        return found

    def take_from_agent(self, folder: Path) -> None:
        for path, _ in workspace.walk(folder):
            if path.is_symlink() or not path.is_file():
                continue
            if path.suffix == ".png":
                self.take_file(path.name, path)
            elif blobs.has_room(path.stat().st_size):
                text = path.name == "value" or path.suffix == ".txt"
                self.values[path.name] = self._stored(path, text=text)
            else:
                self.cut.append("values")

    def take_written(self, written: Iterable[tuple[Path, Path | None]], results: Results) -> None:
        """Keep them in the order of their writing, by which files with random names are matched."""
        files = [
            (content.stat().st_mtime_ns if content else 0, path, content)
            for path, content in written
            if not content or (not content.is_symlink() and content.is_file())
        ]
        tagged = {path.parent for _, path, _ in files if path.name == _CACHE_TAG}
        for _, path, content in sorted(files, key=lambda file: file[:2]):
            if name := results.name(path, tagged):
                self.take_file(name, content)

    def take_file(self, name: str, content: Path | None) -> None:
        name = name.encode("utf-8", "replace").decode()
        with logs.suppressed(OSError):
            size = content.stat().st_size if content else 0
            if len(self.files) == MOST_FILES or size > self._room or not blobs.has_room(size):
                if len(self.cut) < MOST_FILES:
                    self.cut.append(name)
            elif content:
                self._room -= size
                text = _is_text(content)
                self.files.append(WrittenFile(name, self._stored(content, text=text), text))
            else:
                self.files.append(WrittenFile(name, None))

    def _stored(self, path: Path, *, text: bool) -> Blob:
        with path.open("rb") as file:
            if not text:
                return blobs.put(blobs.chunks(file))
            return blobs.put(Shortener(self.paths).all(blobs.chunks(file)))


def _is_text(path: Path) -> bool:
    decode = codecs.getincrementaldecoder("utf-8")().decode
    with path.open("rb") as file:
        try:
            return all("\0" not in decode(chunk) for chunk in blobs.chunks(file))
        except UnicodeDecodeError:
            return False

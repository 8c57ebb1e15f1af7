"""Keeping what a run computed and wrote."""

from __future__ import annotations

import codecs
import os
from dataclasses import dataclass, field
from pathlib import Path

from torchbisect.model import blobs
from torchbisect.model.blobs import Blob
from torchbisect.model.output import Shortener
from torchbisect.model.records import WrittenFile
from torchbisect.run import workspace
from torchbisect.system import logs

MOST_FILES, MOST_FILE_BYTES = 2000, 4_000_000_000


@dataclass
class Artifacts:
    """Takes values and files out of a run's folders, before those are removed."""

    paths: dict[str, str]
    """Short forms for the paths of the run."""
    values: dict[str, Blob] = field(default_factory=dict)
    """The agent's files ``array``, ``container`` and ``value``."""
    files: list[WrittenFile] = field(default_factory=list)
    cut: list[str] = field(default_factory=list)
    _room: int = MOST_FILE_BYTES

    def take_from_agent(self, folder: Path) -> None:
        for path, _ in workspace.walk(folder):
            if path.is_symlink() or not path.is_file():
                continue
            if path.suffix == ".png":
                self.take_file(path.name, path)
            elif blobs.has_room(path.stat().st_size):
                self.values[path.name] = self._stored(path, text=path.name == "value")
            else:
                self.cut.append("values")

    def take_from_workspace(self, place: workspace.Workspace) -> None:
        for path, content in sorted(place.written(), key=lambda pair: pair[0]):
            name = (
                Path(os.path.relpath(path, place.start))
                if path.drive == place.start.drive
                else path
            )
            if workspace.is_result(name):
                self.take_file(name.as_posix(), content)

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

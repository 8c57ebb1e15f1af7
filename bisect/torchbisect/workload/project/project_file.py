"""A project's file on disk, or as it was at a git revision."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli

from torchbisect.model.errors import InputError
from torchbisect.workload.text import to_text

MAX_BYTES = 50 * 2**20


@dataclass(frozen=True)
class ProjectFile:
    path: Path
    """Relative to the current folder, if it has a revision."""
    revision: str = ""

    def __str__(self) -> str:
        return f"{self.revision}:{self.path.as_posix()}" if self.revision else str(self.path)

    def beside(self, name: str) -> ProjectFile:
        return replace(self, path=Path(os.path.normpath(self.path.parent / name)))

    def text(self) -> str:
        data = self._from_git() if self.revision else self._from_disk()
        if len(data) > MAX_BYTES:
            raise InputError(f"{self} is larger than 50 MB.", "Give a requirements or lock file.")
        return to_text(data)[1].lstrip("\ufeff").rstrip("\0\x1a")

    def _from_disk(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                return file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(
                f"{self} can't be read: {error.strerror}.", "Check its path."
            ) from None

    def _from_git(self) -> bytes:
        return git("cat-file", "blob", f"{self.revision}:./{self.path.as_posix()}", about=self)


def git(*arguments: str, about: object) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, check=False)
    except OSError:
        raise InputError(f"Reading {about} needs git.", "Install it, or give a file.") from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(
            f"git can't read {about}: {reason.removeprefix('fatal: ').rstrip('.')}.",
            "Write it like HEAD~5:uv.lock, and run the command inside the repository.",
        )
    return done.stdout


def parse_toml(text: str, file: ProjectFile) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.", "Repair that line.") from None

"""Choosing how each run is kept from the user's files and from the other runs."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from pathlib import Path

from torchbisect.envs.environment import Environment
from torchbisect.model.errors import InputError
from torchbisect.model.messages import Folders
from torchbisect.model.progress import Progress
from torchbisect.run import overlayfs
from torchbisect.run.compiled import CompiledCode
from torchbisect.run.downloads import Downloads
from torchbisect.run.request import RunRequest
from torchbisect.run.workspace import Private, Workspace

_CONSENT = "TORCHBISECT_UNPROTECTED"
_SHARED = "TORCHBISECT_SHARED_FOLDERS"
_UNPROTECTED = "This machine can't stop native code or a child process from changing your files."


class Isolation:
    """One lasts for a command, and holds the little that a run passes on to the next."""

    def __init__(self, progress: Progress) -> None:
        self.refused: set[Path] = set()
        """The real files that runs could not change, which a copy can be made ready for."""
        self.compiled = CompiledCode()
        self._progress, self._asking = progress, threading.Lock()
        self._consent: bool | None = True if os.getenv(_CONSENT) == "1" else None
        self._downloads: dict[tuple[str, Path | None], Downloads] = defaultdict(Downloads)

    def downloads(self, request: RunRequest) -> Downloads:
        return self._downloads[request.workload.name, request.workload.folder]

    def learned(self, request: RunRequest) -> int:
        """Return a number that changes when later runs will not start as earlier ones did."""
        return len(self.refused) + len(self.downloads(request))

    def workspace(
        self, env: Environment, request: RunRequest, run: Path, compiled: Path
    ) -> Workspace:
        """`run` is the run's own folder, which holds ``work`` and ``tmp``."""
        workload, start = request.workload, run / "work"
        if request.sandbox:
            private = Private(start, run / "tmp", start, run / "home")
            private.home = run / "home"
            return private
        if workload.folder:
            start = workload.folder if workload.command else Path.cwd()
        if request.in_place:
            self._consent = True
            return Workspace(start, run / "tmp")
        project = workload.project
        others = (workload.folder, project and project.folder)
        needed = [path.resolve() for path in (start, *others) if path]
        own = [path for path in needed if not path.is_relative_to(run)]
        chosen = filter(os.path.isdir, os.getenv(_SHARED, "").split(os.pathsep))
        # The runs write bytecode into the first two, which the next can use.
        shared = [
            os.path.realpath(path) for path in (env.venv, str(standard_library(env)), *chosen)
        ]
        shared = [folder for folder in shared if not any(p.is_relative_to(folder) for p in own)]
        folders = Folders(str(run), originals=sorted(set(map(str, own))), shared=shared)
        folders.shared.append(str(compiled))
        if not self.refused and (plan := overlayfs.mount_plan(own)):
            return overlayfs.Mounted(plan, needed, folders)

        from torchbisect.run import copies

        if not copies.guard() and (workload.source or workload.command):
            self._require_consent()
        return copies.Copy(needed, folders, set(self.refused))

    def close(self) -> None:
        self.compiled.close()
        for downloads in list(self._downloads.values()):
            downloads.give_up()

    def _require_consent(self) -> None:
        with self._asking:
            if self._consent is None:
                question = f"{_UNPROTECTED} The workload runs many times, each in a copy. Go on?"
                self._consent = self._progress.confirm(question)
        if not self._consent:
            raise InputError(
                _UNPROTECTED,
                f"Set {_CONSENT}=1 to run in a copy all the same, or pass --in-place to use"
                " the real folders.",
            )


def standard_library(env: Environment) -> Path:
    return Path(env.home, "lib", "python" + env.python.rpartition(".")[0])

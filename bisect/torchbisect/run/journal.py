"""The runs of an unfinished bisection, kept so that the same command goes on from there."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import threading
import time
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

from torchbisect.compare.comparator import alike
from torchbisect.model import blobs
from torchbisect.model.records import Run, Setup
from torchbisect.options import Options
from torchbisect.run.siblings import MOST_FILES, siblings, visible_files
from torchbisect.system import logs
from torchbisect.workload import Workload

_KEPT_SECONDS = 7 * 24 * 3600
_MOST_FILES = 20_000


def identity(workload: Workload, options: Options, device: str, versions: list[str]) -> object:
    """Return what has to be equal for two commands to be the same bisection."""
    settings = options.flags(), tuple(options.arguments), options.variables, options.cluster
    beside: object = None
    if workload.command and workload.folder:
        listed = islice(visible_files(workload.folder), MOST_FILES)
        code = [(file, file.stat().st_mtime_ns) for file in listed if file.suffix == ".py"]
        beside = code, workload.only_tests
    files = workload.source, workload.folder, workload.name, beside or siblings(workload)
    return *files, device, versions, settings


class Journal:
    """One JSON line for each run. A line that a kill cut short is ignored."""

    def __init__(self, folder: Path, identity: object) -> None:
        self._file = folder / f"{hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]}.jsonl"
        self._writing = threading.Lock()
        self._blobs = self._file.with_suffix(".blobs")
        self._runs: dict[Setup, list[Run]] = {}
        self.failed_imports: list[tuple[str, str]] = []
        """Each release that an earlier command supplied with a package, and its error."""
        with logs.suppressed(OSError):
            self._written = self._file.stat().st_mtime
            if time.time() - self._written < _KEPT_SECONDS:
                self._read()
            else:
                self.discard()

    def __len__(self) -> int:
        return sum(map(len, self._runs.values()))

    def has(self, setup: Setup) -> bool:
        return bool(self._runs.get(setup))

    def take(self, setup: Setup) -> Run | None:
        """Return the next run of this setup that an earlier command made, each only once."""
        return self._runs[setup].pop(0) if self.has(setup) else None

    def add_run(self, setup: Setup, run: Run) -> None:
        # A skip or an incomplete workload may be mended by the time of the next command.
        if run.answer or (run.status != "skipped" and not run.omission):
            self._blobs.mkdir(exist_ok=True)
            for blob in run.blobs:
                blobs.copy(blob.path, self._blobs / blob.digest)
            self._append({"run": [asdict(setup), asdict(run)]})

    def add_failed_import(self, version: str, error: str) -> None:
        self._append({"failed_import": [version, error]})

    def in_doubt(self, workload: Workload) -> dict[Setup, Run]:
        """Return a run for each behaviour that the user may have mended since."""
        if not self._runs:
            return {}
        edited = _edited_since(self._written, {workload.folder or Path.cwd(), Path.cwd()})
        doubted: dict[Setup, Run] = {}
        for setup, (run, *_) in self._runs.items():
            new = not any(alike(run, other) for other in doubted.values())
            if new and setup == Setup(setup.version) and (edited or run.status == "raised"):
                doubted[setup] = run
        return doubted

    def close(self, *, finished: bool) -> None:
        if finished:
            self.discard()
        elif self._file.exists():
            self._file.touch()  # or the reports just written would look like the user's edits

    def discard(self) -> None:
        self._runs = {}
        self._file.unlink(missing_ok=True)
        shutil.rmtree(self._blobs, ignore_errors=True)

    def _append(self, entry: object) -> None:
        with self._writing, self._file.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))

    def _read(self) -> None:
        from pydantic import TypeAdapter

        runs = TypeAdapter(tuple[Setup, Run])
        for line in self._file.read_bytes().strip().splitlines():
            with logs.suppressed(ValueError, KeyError, TypeError, OSError):
                entry = json.loads(line)
                if "failed_import" in entry:
                    version, error = entry["failed_import"]
                    self.failed_imports.append((version, error))
                    continue
                setup, run = runs.validate_python(entry["run"])
                if not run.source and not run.answer:
                    continue  # version 0.1 kept fewer of a run's results, so its runs would differ
                for blob in run.blobs:
                    blobs.copy(self._blobs / blob.digest, blob.path)
                run = replace(run, setting=replace(run.setting, cached=True))
                self._runs.setdefault(setup, []).append(run)


def _edited_since(moment: float, folders: set[Path]) -> bool:
    """Whether a file there is newer. Of too many to look at, one may be."""
    count = 0
    for folder in folders:
        for parent, children, names in os.walk(folder):
            count += len(names) + 1
            if count > _MOST_FILES:
                return True
            if "CACHEDIR.TAG" in names:
                children.clear()
                continue
            for name in names:
                with logs.suppressed(OSError):
                    if Path(parent, name).stat().st_ctime > moment:
                        return True
    return False

"""Keeping the files that each release wrote, in a folder beside the report."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from torchbisect.model.blobs import Blob
from torchbisect.model.records import Run
from torchbisect.model.result import Result
from torchbisect.search.plan import DeviceSearch
from torchbisect.system import logs

_MOST_BYTES = 1_000_000_000
_MARK = ".torchbisect"
"""Only a folder that holds this file is ever replaced."""


def keep_files(result: Result, devices: Iterable[DeviceSearch], report: str | None) -> Result:
    """Returns the result with a note on where they are. The sides of a change come first."""
    sides = {version for change in result.changes for version in (change.before, change.after)}
    files = dict(
        _files(devices, several_devices=len({probe.device for probe in result.probes}) > 1)
    )
    room = _MOST_BYTES
    with logs.suppressed(OSError):
        if (stale := _folder(report)) and (stale / _MARK).exists():
            shutil.rmtree(stale)
        if files and (folder := claim(report)):
            for name in sorted(files, key=lambda name: name.parts[0] not in sides):
                room -= files[name].size
                if room >= 0:
                    copy(files[name], folder / name)
            which = "The files" if room >= 0 else "As many as fitted of the files"
            note = f"{which} that each release wrote are in {folder.name}, beside the report."
            return replace(result, notes=[*result.notes, note])
    return result


def claim(report: str | None) -> Path | None:
    """The folder beside the report. None if there can be none, or if it is not ours."""
    if not (folder := _folder(report)):
        return None
    with logs.suppressed(OSError):
        folder.mkdir()
        (folder / _MARK).touch()
    return folder if (folder / _MARK).exists() else None


def copy(blob: Blob, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(blob.path, path)


def files_of(run: Run) -> Iterator[tuple[Path, Blob]]:
    """One from outside the working folder moves inside."""
    for file in run.files:
        parts = PurePosixPath(file.name.replace("\\", "/").replace(":", "")).parts
        if file.content:
            yield Path(*(part for part in parts if part.strip("./"))), file.content


def _folder(report: str | None) -> Path | None:
    if not report or report == "-" or (Path(report).exists() and not Path(report).is_file()):
        return None
    return Path(report).absolute().with_name(f"{Path(report).stem}-files")


def _files(
    devices: Iterable[DeviceSearch], *, several_devices: bool
) -> Iterator[tuple[Path, Blob]]:
    """Those of each release's first run."""
    for device in devices:
        log = device.search.evidence.log
        first = {setup.version: run for setup, run in reversed(log) if not setup.held}
        for version, run in first.items():
            top = Path(version, device.lab.device) if several_devices else Path(version)
            yield from ((top / path, blob) for path, blob in files_of(run))

"""Keeping the files that each release wrote, in a folder beside the report."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath

from torchbisect.model import blobs
from torchbisect.model.blobs import Blob
from torchbisect.model.records import Run
from torchbisect.model.result import Result
from torchbisect.search.plan import DeviceSearch
from torchbisect.system import logs

_MOST_BYTES = 1_000_000_000
_UNPORTABLE = str.maketrans("", "", ":<>")
_MARK = ".torchbisect"
"""Lists what torchbisect put into the folder, with digests. Nothing else there is touched."""


def keep_files(result: Result, devices: Iterable[DeviceSearch], report: str | None) -> Result:
    """Returns the result with a note on where they are. The sides of a change come first."""
    sides = {version for change in result.changes for version in (change.before, change.after)}
    files, several = dict[Path, Blob](), len({probe.device for probe in result.probes}) > 1
    for device in devices:
        log = device.search.evidence.log
        first_runs = {setup.version: run for setup, run in reversed(log) if not setup.held}
        for version, run in first_runs.items():
            top = Path(version, device.lab.device if several else "")
            files |= {top / path: blob for path, blob in files_of(run)}
    room, fitting = _MOST_BYTES, {}
    for name in sorted(files, key=lambda name: name.parts[0] not in sides):
        room -= files[name].size
        if room >= 0:
            fitting[name] = files[name]
    with logs.suppressed(OSError):
        if not (folder := folder_beside(report, fitting)):
            return result
        _clear(folder)
        if add(folder, fitting):
            which = "The files" if room >= 0 else "As many as fitted of the files"
            note = f"{which} that each release wrote are in {folder.name}, beside the report."
            return replace(result, notes=[*result.notes, note])
    return result


def folder_beside(report: str | None, names: Collection[Path]) -> Path | None:
    """Return the first folder that can take these names without the loss of a user's file."""
    if not report or report == "-" or (Path(report).exists() and not Path(report).is_file()):
        return None
    first = Path(report).absolute().with_name(f"{Path(report).stem}-files")
    folders = (first.with_name(f"{first.name}-{n}") if n > 1 else first for n in count(1))
    return next(folder for folder in folders if _can_take(folder, names))


def add(folder: Path, files: Mapping[Path, Blob]) -> list[Path]:
    """Copy the files into the folder, and return their paths there."""
    if files:
        folder.mkdir(exist_ok=True)
        listed = _listed(folder) | {name.as_posix(): blob.digest for name, blob in files.items()}
        (folder / _MARK).write_text(json.dumps(listed), encoding="ascii")
    for name, blob in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(blob.path, folder / name)
    return [folder / name for name in files]


def files_of(run: Run) -> Iterator[tuple[Path, Blob]]:
    """One from outside the working folder moves inside."""
    for file in run.files:
        parts = PurePosixPath(file.name.replace("\\", "/").translate(_UNPORTABLE)).parts
        if file.content:
            yield Path(*(part for part in parts if part.strip("./"))), file.content


def _can_take(folder: Path, names: Collection[Path]) -> bool:
    if not (folder / _MARK).exists():
        return not folder.exists()
    listed = _listed(folder)
    taken = (name for name in names if (folder / name).exists())
    return all(_has_digest(folder / name, listed.get(name.as_posix())) for name in taken)


def _clear(folder: Path) -> None:
    """Remove what an earlier command put there, unless it has been edited since."""
    for name, digest in _listed(folder).items():
        if ".." not in Path(name).parts and _has_digest(folder / name, digest):
            (folder / name).unlink()
            with contextlib.suppress(OSError):  # it ends at the first folder that is not empty
                for parent in Path(name).parents:
                    (folder / parent).rmdir()
    if (folder / _MARK).exists() and len(list(folder.iterdir())) == 1:
        (folder / _MARK).unlink()
        folder.rmdir()


def _listed(folder: Path) -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        listed = dict(json.loads((folder / _MARK).read_bytes()))
        return {name: digest for name, digest in listed.items() if not Path(name).anchor}
    return {}


def _has_digest(path: Path, expected: str | None) -> bool:
    if not expected or path.is_symlink() or not path.is_file():
        return False
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for chunk in blobs.chunks(file):
            digest.update(chunk)
    return digest.hexdigest().startswith(expected)

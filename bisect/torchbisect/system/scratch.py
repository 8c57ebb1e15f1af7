"""One temporary folder for all that a command needs, which the next removes if it was killed."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from torchbisect.model import blobs
from torchbisect.system import logs

LINK_PREFIX = "tb-link-"
"""Of a folder in ``/tmp`` that only holds ``tmp``, a short link to a run's temporary folder."""
_LOCK, _READY = "torchbisect.lock", "torchbisect.ready"


@contextlib.contextmanager
def for_command() -> Iterator[None]:
    """Make `tempfile` use the command's own folder until the block ends."""
    from filelock import FileLock

    outer = tempfile.gettempdir()
    _remove_abandoned(Path(outer))
    folder = Path(tempfile.mkdtemp(prefix="tb-"))
    try:
        with FileLock(folder / _LOCK):
            (folder / _READY).touch()
            tempfile.tempdir = str(folder)
            yield
    finally:
        tempfile.tempdir = outer
        blobs.clear()
        remove(folder)


def lasting_folder() -> Path:
    """Make a temporary folder that outlives the command."""
    current = Path(tempfile.gettempdir())
    outer = current.parent if (current / _READY).exists() else current
    return Path(tempfile.mkdtemp(prefix="torchbisect-", dir=outer))


def remove(folder: Path) -> None:
    """Remove it even where a run or an overlay has taken permissions away. No link is followed."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, files in os.walk(folder):
        for path in (
            Path(parent, name) for name in (*folders, *(files if os.name == "nt" else ()))
        ):
            if not path.is_symlink():
                with logs.suppressed(OSError):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(outer: Path) -> None:
    from filelock import FileLock

    with logs.suppressed(OSError):
        for folder in outer.glob("tb-*"):
            with logs.suppressed(OSError):  # the lock of a running command raises one too
                if (folder / _READY).exists() and not folder.is_symlink():
                    with FileLock(folder / _LOCK, blocking=False):
                        pass
                    remove(folder)
        for folder in Path("/tmp").glob(f"{LINK_PREFIX}*"):
            with logs.suppressed(OSError):
                if (folder / "tmp").is_symlink() and not (
                    folder / "tmp"
                ).readlink().parent.exists():
                    remove(folder)

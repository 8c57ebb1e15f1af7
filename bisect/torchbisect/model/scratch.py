"""One temporary folder for all that a process needs, which the next removes if it was killed."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

_LOCK, _READY = "torchbisect.lock", "torchbisect.ready"
_LINK_PREFIX = "tb-link-"
_making, _cleanup = threading.Lock(), contextlib.ExitStack()
_current: list[Path] = []


def folder() -> Path:
    """Return the folder, which lasts until `clear` or the end of the process."""
    with _making:
        if not _current:
            from filelock import FileLock

            _remove_abandoned()
            made = Path(tempfile.mkdtemp(prefix="tb-")).resolve()
            _cleanup.callback(remove, made)
            _cleanup.enter_context(FileLock(made / _LOCK, thread_local=False))
            (made / _READY).touch()
            _current.append(made)
        return _current[0]


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="", dir=folder()))


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    made = new_folder()
    try:
        yield made
    finally:
        remove(made)


@contextlib.contextmanager
def short_link(target: Path) -> Iterator[Path]:
    """Give `target` a second name in ``/tmp`` until the block ends."""
    with tempfile.TemporaryDirectory(prefix=_LINK_PREFIX, dir="/tmp") as holder:
        Path(holder, "tmp").symlink_to(target)
        yield Path(holder, "tmp")


def lasting_folder() -> Path:
    """Make a temporary folder that outlives the process."""
    return Path(tempfile.mkdtemp(prefix="torchbisect-", dir=folder().parent))


@contextlib.contextmanager
def for_command() -> Iterator[None]:
    """Make `tempfile` use the folder too. A process that is not ours alone must not do this."""
    outer, tempfile.tempdir = tempfile.tempdir, str(folder())
    try:
        yield
    finally:
        tempfile.tempdir = outer
        clear()


@atexit.register
def clear() -> None:
    with _making:
        _current.clear()
        _cleanup.close()


def remove(top: Path) -> None:
    """Remove it even where a run or an overlay has taken permissions away. No link is followed."""
    shutil.rmtree(top, ignore_errors=True)
    if top.is_symlink() or not top.exists():
        return
    for parent, folders, files in os.walk(top):
        for name in (*folders, *(files if os.name == "nt" else ())):
            with contextlib.suppress(OSError):
                if not Path(parent, name).is_symlink():
                    Path(parent, name).chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)


def _remove_abandoned() -> None:
    from filelock import FileLock

    for other in Path(tempfile.gettempdir()).glob("tb-*"):
        with contextlib.suppress(OSError):  # the lock of a running process raises one too
            if (other / _READY).exists() and not other.is_symlink():
                with FileLock(other / _LOCK, blocking=False):
                    pass
                remove(other)
    for holder in Path("/tmp").glob(f"{_LINK_PREFIX}*"):
        with contextlib.suppress(OSError):
            if not (holder / "tmp").readlink().parent.exists():
                remove(holder)

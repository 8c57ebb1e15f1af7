"""uv's cache, where each wheel is unpacked once. No other module knows how it is laid out."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from uv import find_uv_bin

from torchbisect.envs import environment
from torchbisect.envs.usage import usage
from torchbisect.system import logs, processes

_log = logging.getLogger(__name__)
_PATIENCE, _LEAST_GROWTH = 90, 100_000


class UvCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def copies(self) -> dict[Path, str]:
        """The unpacked wheels, each with its ``name==version``."""
        return {
            copy: environment.pin(name, version)
            for copy in self.folder.glob("archive-v*/*")
            for name, (version, _) in environment.distributions(copy).items()
        }

    def sound(self, wheels: Iterable[str], stop: threading.Event) -> set[str]:
        """Those of `wheels` that need no download. One edited through a link is forgotten."""
        wanted = {copy: wheel for copy, wheel in self.copies().items() if wheel in wheels}
        self.forget({w.partition("==")[0] for copy, w in wanted.items() if _edited(copy)}, stop)
        return {wheel for copy, wheel in wanted.items() if copy.exists()}

    def forget_lost(self) -> None:
        """For a wheel on disk, uv points to its copy and fails for good once that has gone."""
        pointers = {}
        for wheels in self.folder.glob("wheels-v*"):
            for folder, _, names in os.walk(wheels):
                for pointer in (Path(folder, name) for name in names if name.endswith(".rev")):
                    with logs.suppressed(OSError):
                        pointers[pointer] = pointer.read_bytes()
        # Listed last, because uv makes a copy before it points to it.
        copies = [copy.name.encode() for copy in self.folder.glob("archive-v*/*")]
        for pointer, content in pointers.items():
            if not any(copy in content for copy in copies):
                with logs.suppressed(OSError):
                    pointer.unlink()

    def forget(self, packages: Iterable[str], stop: threading.Event) -> None:
        """Drop every version of `packages`, once the installs that are under way have ended."""
        if names := sorted(packages):
            self._run("clean", *names, wait=3600, stop=stop)

    def watch(self) -> Callable[[], bool]:
        """Tells when the cache has stopped growing. uv has no deadline for a server that drips."""
        measured, size = time.monotonic(), None

        def stalled() -> bool:
            nonlocal measured, size
            if time.monotonic() - measured < _PATIENCE:
                return False
            earlier, size, measured = size, usage(self.folder), time.monotonic()
            return earlier is not None and abs(size - earlier) < _LEAST_GROWTH

        return stalled

    def clean(self) -> None:
        self._run("clean", wait=10, stop=threading.Event())

    def drop_leftovers(self) -> None:
        """Remove what interrupted downloads have left."""
        if any(self.folder.glob(".tmp*")):
            self._run("prune", wait=1, stop=threading.Event())

    def _run(self, *arguments: str, wait: int, stop: threading.Event) -> None:
        command = [find_uv_bin(), "cache", *arguments, "--no-config", f"--cache-dir={self.folder}"]
        env = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        done = processes.run(command, env=env | {"UV_LOCK_TIMEOUT": str(wait)}, stop=stop)
        _log.debug("uv cache %s: %s", arguments[0], done.stderr.strip())


def _edited(copy: Path) -> bool:
    """uv moves the folder into place once it is full, so nothing in it should be newer."""
    if os.name == "nt":  # where a move leaves no time behind
        return False
    try:
        moved = copy.stat().st_ctime_ns
        return any(
            os.lstat(f"{folder}/{name}").st_mtime_ns > moved
            for folder, _, names in os.walk(copy)
            for name in names
        )
    except OSError as error:
        _log.debug("%s was evicted while it was being checked: %s", copy, error)
        return False

"""The cache folder: who is using what, how large it is, and what to evict."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from torchbisect import units
from torchbisect.envs import environment
from torchbisect.errors import InputError, MachineError
from torchbisect.files import write_whole
from torchbisect.processes import Cancelled

DEFAULT_LIMIT = 30 * 10**9
_LEFT_FREE = 10**9
_PLAN = "plan.json"


@dataclass(frozen=True)
class Entry:
    key: str
    last_used: float
    finished: bool
    in_use: bool


class Cache:
    """Everything lives in one subfolder, so that the user's folder may hold other things.

    uv unpacks each wheel once and hard-links environments to that copy. Space comes back only when
    both are gone, so each environment lists its wheels in a plan, and a copy that no plan lists is
    deleted.
    """

    def __init__(self, folder: Path | None, limit: int | None = None) -> None:
        base = folder or platformdirs.user_cache_path("torchbisect")
        self.root = base.expanduser().absolute() / "torchbisect-1"
        self.limit = limit or DEFAULT_LIMIT
        self.envs, self.uv, self.pythons, self.pages, self.journals, self._locks = (
            self.root / name for name in ("envs", "uv", "pythons", "pages", "journals", "locks")
        )
        try:
            for part in (self.envs, self.pythons, self.pages, self.journals, self._locks):
                part.mkdir(parents=True, exist_ok=True)
        except (NotADirectoryError, FileExistsError, PermissionError) as error:
            raise InputError(
                f"The cache can't be kept in {base}: {error.strerror}.",
                "Choose another folder with --cache-dir.",
            ) from None

    @contextlib.contextmanager
    def locked(self, name: str, stop: threading.Event | None = None) -> Iterator[None]:
        lock = FileLock(self._locks / f"{name}.lock")
        while not _acquire(lock, 0.1):
            if stop and stop.is_set():
                raise Cancelled
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def lease(self, key: str) -> Iterator[None]:
        """Keeps `key` from eviction. The lock dies with the process, so a lease never goes stale."""
        file = self._locks / f"{key}.{uuid.uuid4().hex}.lease"
        lock = FileLock(file)
        with self.locked("cache"):
            lock.acquire()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                os.utime(self.envs / key)
            lock.release()
            with contextlib.suppress(OSError):
                file.unlink()

    def entries(self) -> list[Entry]:
        """Least recently used first."""
        leased = set()
        for file in self._locks.glob("*.lease"):
            lock = FileLock(file)
            if _acquire(lock, 0):
                lock.release()
                with contextlib.suppress(OSError):
                    file.unlink()
            else:
                leased.add(file.name.rsplit(".", 2)[0])
        entries = [
            Entry(f.name, f.stat().st_mtime, (f / environment.MANIFEST).exists(), f.name in leased)
            for f in self.envs.iterdir()
            if f.is_dir()
        ]
        return sorted(entries, key=lambda entry: entry.last_used)

    def unpacked(self) -> dict[Path, str]:
        """uv's copies of wheels, each with its ``name==version``."""
        return {
            folder: f"{name}=={version}"
            for folder in self.uv.glob("archive-v*/*")
            for name, (version, _) in environment.distributions(folder).items()
        }

    def reserve(
        self, key: str, wheels: list[str], least: int, likely: int, stop: threading.Event
    ) -> None:
        """Make room for an environment that will add at `least` and `likely` that many bytes."""
        while True:
            with self.locked("cache", stop):
                self._plan(key, wheels, 0)
                building = [e.key for e in self.entries() if e.in_use and not e.finished]
                promised = sum(self._read_plan(other)[1] for other in building)
                room = self._evict(promised + likely, hopeless=least)
                # Whatever others hold will be given up before long. Builders waiting here hold
                # nothing, or they would wait for each other.
                held = promised or any(e.in_use and e.finished for e in self.entries())
                if room >= promised + likely or (not held and room >= least):
                    return self._plan(key, wheels, max(likely, 1))
                self._plan(key, [], 0)
                if not held:
                    raise self._no_room(key, likely, room)
            if stop.wait(0.5):
                raise Cancelled

    def settle(self, key: str) -> None:
        """After a build, whose size was only an estimate: get back under the limit."""
        with self.locked("cache"):
            room = self._evict(0)
            if room < 0 and [e.key for e in self.entries() if e.in_use] == [key]:
                needed = usage(self.envs / key)
                self._remove(key)
                raise self._no_room(key, needed, self._evict(0))

    def discard(self, key: str, *, damaged: bool) -> None:
        """Remove an environment that the caller holds. Damage reaches uv's copies through the links."""
        with self.locked("cache"):
            suspect = self._read_plan(key)[0] if damaged else []
            for folder, wheel in self.unpacked().items():
                if wheel in suspect:
                    _delete(folder)
            self._remove(key)

    def prune(self) -> None:
        """Remove leftovers and damaged environments, then the oldest until the limit holds."""
        with self.locked("cache"):
            for entry in self.entries():
                env = environment.load(self.envs / entry.key)
                if not entry.in_use and not (env and env.intact()):
                    self._remove(entry.key)
            self._evict(0)

    def clean(self) -> int:
        """Remove everything that is not in use. Returns how many environments were."""
        with self.locked("cache"):
            entries = self.entries()
            for entry in entries:
                if not entry.in_use:
                    self._remove(entry.key)
            self._sweep()
            if not (busy := sum(entry.in_use for entry in entries)):
                for folder in (self.uv, self.pythons, self.pages, self.journals):
                    for child in folder.glob("*"):
                        _delete(child)
            return busy

    def _evict(self, wanted: int, hopeless: int = 0) -> int:
        """Evict until `wanted` bytes are free, and return how many are."""
        self._sweep()
        # Unfinished ones first: nothing will ever use them.
        idle = sorted((e for e in self.entries() if not e.in_use), key=lambda e: e.finished)
        while True:
            used, free = usage(self.root), shutil.disk_usage(self.root).free
            spare = min(_LEFT_FREE, (used + free) // 10)
            room = min(self.limit - used, free - spare)
            if room >= wanted or not idle or hopeless > room + used:
                return room
            self._remove(idle.pop(0).key)
            self._sweep()

    def _remove(self, key: str) -> None:
        (self.envs / key / environment.MANIFEST).unlink(missing_ok=True)
        _delete(self.envs / key)

    def _sweep(self) -> None:
        entries = self.entries()
        wanted = {wheel for entry in entries for wheel in self._read_plan(entry.key)[0]}
        for folder, wheel in self.unpacked().items():
            if wheel not in wanted and wheel.partition("+")[0] not in wanted:
                _delete(folder)
        if not any(entry.in_use and not entry.finished for entry in entries):
            for leftover in self.uv.glob(".tmp*"):
                _delete(leftover)
        for leftover in self.uv.glob("archive-v*/.tmp*"):
            _delete(leftover)

    def _plan(self, key: str, wheels: list[str], promised: int) -> None:
        (self.envs / key).mkdir(exist_ok=True)
        write_whole(self.envs / key / _PLAN, json.dumps({"wheels": wheels, "bytes": promised}))

    def _read_plan(self, key: str) -> tuple[list[str], int]:
        with contextlib.suppress(OSError, ValueError, KeyError):
            plan = json.loads((self.envs / key / _PLAN).read_bytes())
            return plan["wheels"], plan["bytes"]
        return [], 0

    def _no_room(self, key: str, needed: int, room: int) -> MachineError:
        title = " ".join(key.rsplit("-", 2)[:2])
        if shutil.disk_usage(self.root).free - _LEFT_FREE > needed:
            return MachineError(
                f"{title} needs about {units.size(needed)}, which won't fit in the cache's limit"
                f" of {units.size(self.limit)}.",
                "Raise --cache-limit.",
            )
        return MachineError(
            f"{title} needs about {units.size(needed)}, and the disk has room for"
            f" {units.size(max(room, 0))}.",
            "Free some space, or point --cache-dir at another disk.",
        )


def usage(folder: Path) -> int:
    """Bytes on disk as `du` counts them: hard links once, symbolic links not followed."""
    total, seen, pending = 0, set(), [str(folder)]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as children:
            for child in children:
                with contextlib.suppress(OSError):
                    if child.inode() not in seen:
                        seen.add(child.inode())
                        status = child.stat(follow_symlinks=False)
                        total += getattr(status, "st_blocks", status.st_size // 512 + 1) * 512
                        if child.is_dir(follow_symlinks=False):
                            pending.append(child.path)
    return total


def _acquire(lock: FileLock, timeout: float) -> bool:
    try:
        lock.acquire(timeout=timeout, poll_interval=0.02)
    except Timeout:
        return False
    return True


def _delete(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    # Renamed first, so that a kill half-way leaves nothing that uv would take for a whole wheel.
    doomed = path.with_name(f".tmp{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        path = path.rename(doomed)
    shutil.rmtree(path, ignore_errors=True)

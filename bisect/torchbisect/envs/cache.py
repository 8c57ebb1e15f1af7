"""The cache folder: who is using what, how large it is, and what to evict."""

from __future__ import annotations

import contextlib
import errno
import json
import logging
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from torchbisect.envs import environment
from torchbisect.envs.usage import DiskGauge, usage
from torchbisect.envs.uv_cache import UvCache
from torchbisect.model.errors import InputError, MachineError
from torchbisect.system import logs, units
from torchbisect.system.files import long_path, write_whole
from torchbisect.system.processes import Cancelled

_log = logging.getLogger(__name__)
DEFAULT_LIMIT = 30 * 10**9
_LEFT_FREE = 10**9
_ROOMY = 16 * 10**9
"""Free space for two of the largest environments."""
_PLAN = "plan.json"
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"  # backup tools skip a folder with this


@dataclass(frozen=True)
class CachedEnvironment:
    key: str
    last_used: float
    finished: bool
    in_use: bool


@dataclass(frozen=True)
class Reservation:
    """An environment about to be built, which will add at `least` and `likely` that many bytes."""

    key: str
    title: str
    wheels: list[str]
    least: int
    likely: int
    guess: bool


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
        self.histories = self.root / "histories"
        self.envs, self.pythons, self.pages, self.journals, self._locks = (
            self.root / name for name in ("envs", "pythons", "pages", "journals", "locks")
        )
        self.uv = UvCache(self.root / "uv")
        self._opened = time.time() - 0.1  # file times come from a coarser clock
        self._trash = self.root / "trash"
        self._gauge = DiskGauge()
        try:
            for part in (
                self.envs,
                self.pythons,
                self.pages,
                self.journals,
                self._locks,
                self._trash,
            ):
                part.mkdir(parents=True, exist_ok=True)
            write_whole(self.root / "CACHEDIR.TAG", _TAG)  # also proves that it can be written
        except OSError as error:
            kind = MachineError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
            raise kind(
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
        """Keeps `key` from eviction. The lock dies with the process, so it never goes stale."""
        file = self._locks / f"{key}.{uuid.uuid4().hex}.lease"
        lock = FileLock(file)
        with self.locked("cache"):
            lock.acquire()
        try:
            yield
        finally:
            with logs.suppressed(OSError):
                os.utime(self.envs / key)
            lock.release()
            with logs.suppressed(OSError):
                file.unlink(missing_ok=True)

    def entries(self) -> list[CachedEnvironment]:
        """Least recently used first."""
        with self.locked("cache"):
            return self._entries()

    def _entries(self) -> list[CachedEnvironment]:
        leased = set()
        for file in self._locks.glob("*.lease"):
            lock = FileLock(file)
            if _acquire(lock, 0):
                lock.release()
                with logs.suppressed(OSError):
                    file.unlink()
            else:
                leased.add(file.name.rsplit(".", 2)[0])
        entries = [
            CachedEnvironment(
                f.name, f.stat().st_mtime, (f / environment.MANIFEST).exists(), f.name in leased
            )
            for f in self.envs.iterdir()
            if f.is_dir()
        ]
        return sorted(entries, key=lambda entry: entry.last_used)

    def claim(self, key: str, wheel: str) -> None:
        """Keeps uv's copy of `wheel`, which may be made before the rest of the plan is known."""
        with self.locked("cache"):
            self._plan(key, [wheel], 1)  # any promise makes others wait for room, and not give up

    def reserve(self, need: Reservation, stop: threading.Event) -> bool:
        """Make room. False if that has to wait until others give up what they hold."""
        self._used()  # the slow first walk, while nobody waits for the lock
        with self.locked("cache", stop):
            self._plan(need.key, need.wheels, 0)
            used = [entry for entry in self._entries() if entry.in_use]
            promised = sum(self._read_plan(e.key)[1] for e in used if not e.finished)
            # A guess must not push out what this command has used: it will be wanted again.
            before = self._opened if need.guess else float("inf")
            room = self._evict(promised + need.likely, hopeless=need.least, before=before)
            # Builders that wait hold nothing, or they would wait for each other.
            held = promised or any(entry.finished for entry in used)
            worth_a_try = not held and not need.guess and room >= need.least
            if room >= promised + need.likely or worth_a_try:
                self._plan(need.key, need.wheels, max(need.likely, 1))
                self._empty_trash_soon()
                return True
            self._plan(need.key, [], 0)
            if not held or need.guess or need.least > self.limit:
                raise self._no_room(need.title, need.likely, room)
            return False

    def settle(self, key: str, title: str) -> None:
        """After a build, whose size was only an estimate: get back under the limit."""
        self._used()
        with self.locked("cache"):
            room = self._evict(0)
            if room < 0 and [e.key for e in self._entries() if e.in_use] == [key]:
                needed = usage(self.envs / key)
                self._remove(key)
                room = self._evict(0)
                self.empty_trash()
                raise self._no_room(title, needed, room)
        self._empty_trash_soon()

    def discard(self, key: str) -> None:
        """Remove an environment that the caller holds."""
        with self._tidying():
            self._remove(key)

    def prune(self) -> None:
        """Remove leftovers and damaged environments, then the oldest until the limit holds."""
        with self._tidying():
            for entry in self._entries():
                env = environment.load(self.envs / entry.key)
                if not entry.in_use and not (env and env.intact()):
                    self._remove(entry.key)
            self._evict(0)

    def clean(self) -> int:
        """Remove everything that is not in use. Returns how many environments were."""
        with self._tidying():
            entries = self._entries()
            for entry in entries:
                if not entry.in_use:
                    self._remove(entry.key)
            self._sweep()
            if not (busy := sum(entry.in_use for entry in entries)):
                self.uv.clean()
                for folder in (self.pythons, self.pages, self.journals, self.histories):
                    self._delete(folder)
                    folder.mkdir(exist_ok=True)
            return busy

    @contextlib.contextmanager
    def _tidying(self) -> Iterator[None]:
        """Every run takes the lock for its lease, so the slow part comes after its release."""
        try:
            with self.locked("cache"):
                yield
        finally:
            self.empty_trash()

    def _empty_trash_soon(self) -> None:
        """Deleting an environment takes seconds. Only a disk that needs the space waits for it."""
        if shutil.disk_usage(self.root).free < _ROOMY:
            self.empty_trash()
        else:
            threading.Thread(target=self.empty_trash, daemon=True).start()

    def empty_trash(self) -> None:
        for folder in self._trash.glob("*"):
            shutil.rmtree(long_path(folder), ignore_errors=True)

    def _evict(self, wanted: int, hopeless: int = 0, before: float = float("inf")) -> int:
        """Evict what was last used `before` until `wanted` bytes are free. Returns how many are."""
        disk = self._used() + shutil.disk_usage(self.root).free
        capacity = min(self.limit, disk - min(_LEFT_FREE, disk // 10))
        idle = [e for e in self._entries() if not e.in_use and e.last_used < before]
        idle.sort(key=lambda entry: entry.finished)  # nothing will ever use an unfinished one
        while True:
            self._sweep()
            room = capacity - self._used()
            if room >= wanted or not idle or hopeless > capacity:
                return room
            self._remove(idle.pop(0).key)

    def _used(self) -> int:
        # uv's copies never change, and the end of a lease touches the environment's folder.
        finished = (file.parent for file in self.envs.glob(f"*/{environment.MANIFEST}"))
        rest = (
            folder for folder in self.root.iterdir() if folder.is_dir() and folder != self._trash
        )
        return self._gauge.read([*self.uv.copies(), *finished], rest)

    def _remove(self, key: str) -> None:
        _log.debug("removing the environment %s", key)
        (self.envs / key / environment.MANIFEST).unlink(missing_ok=True)
        self._delete(self.envs / key)

    def _sweep(self) -> None:
        """Delete uv's copies that no plan lists.

        `uv cache clean` can't do this: it takes every version of a package, and waits until no
        install is running.
        """
        entries = self._entries()
        wanted = {wheel for entry in entries for wheel in self._read_plan(entry.key)[0]}
        copies = self.uv.copies()
        for copy, wheel in copies.items():
            if wheel not in wanted and wheel.partition("+")[0] not in wanted:
                _log.debug("removing uv's copy of %s", wheel)
                self._delete(copy)
        if not all(copy.exists() for copy in copies):
            self.uv.forget_lost()
        if not any(entry.in_use and not entry.finished for entry in entries):
            self.uv.drop_leftovers()

    def _delete(self, folder: Path) -> None:
        """It is moved first, so that a kill leaves nothing that could be taken for whole."""
        with logs.suppressed(OSError):
            folder.rename(self._trash / uuid.uuid4().hex)
        shutil.rmtree(long_path(folder), ignore_errors=True)  # in case it could not be moved

    def _plan(self, key: str, wheels: list[str], promised: int) -> None:
        (self.envs / key).mkdir(exist_ok=True)
        write_whole(self.envs / key / _PLAN, json.dumps({"wheels": wheels, "bytes": promised}))

    def _read_plan(self, key: str) -> tuple[list[str], int]:
        with logs.suppressed(OSError, ValueError, KeyError):
            plan = json.loads((self.envs / key / _PLAN).read_bytes())
            return plan["wheels"], plan["bytes"]
        return [], 0

    def _no_room(self, title: str, needed: int, room: int) -> MachineError:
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


def _acquire(lock: FileLock, timeout: float) -> bool:
    try:
        lock.acquire(timeout=timeout, poll_interval=0.02)
    except Timeout:
        return False
    return True

"""The cache folder: which environments are in use, and which to evict."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import shutil
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout
from uv import find_uv_bin

from torchbisect.envs import environment, ledger
from torchbisect.envs.ledger import Copies, Copy, Ledger
from torchbisect.model.errors import InputError, MachineError
from torchbisect.model.progress import Progress
from torchbisect.system import logs, processes, units
from torchbisect.system.files import disk_usage, long_path, write_whole

_log = logging.getLogger(__name__)
DEFAULT_LIMIT = 30 * 10**9
_LEFT_FREE = 10**9
_LARGEST_UV_CACHE = 10**9
_REMEASURE_SECONDS = 3600
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"  # backup tools skip a folder with this


@dataclass(frozen=True)
class CachedEnvironment:
    key: str
    last_used: float
    finished: bool
    in_use: bool


@dataclass(frozen=True)
class Donor:
    """An environment whose copy of a wheel a new one can link to."""

    key: str
    copy: Copy
    finished: bool


class Cache:
    """Everything lives in one subfolder, so that the user's folder may hold other things."""

    def __init__(
        self, folder: Path | None, limit: int | None = None, progress: Progress | None = None
    ) -> None:
        self._progress = progress or Progress()
        base = folder or platformdirs.user_cache_path("torchbisect")
        self.root = base.expanduser().absolute() / "torchbisect-1"
        self.limit = limit or DEFAULT_LIMIT
        self.envs = self.root / "envs"
        self.pythons = self.root / "pythons"
        self.pages = self.root / "pages"
        self.journals = self.root / "journals"
        self.histories = self.root / "histories"
        self.built_wheels = self.root / "built"
        self.uv = self.root / "uv"
        """uv's cache for resolving. Each install downloads into a cache of its own."""
        self._locks = self.root / "locks"
        self._trash = self.root / "trash"
        self._opened = time.time() - 0.1  # file times come from a coarser clock
        folders = self.envs, self.pythons, self.pages, self.journals, self._locks, self._trash
        try:
            for part in folders:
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
        if not _acquire(lock, 0.5):
            with self._progress.during("waiting for another install's lock on the cache"):
                while not _acquire(lock, 0.1):
                    if stop and stop.is_set():
                        raise processes.Cancelled
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def lease(self, key: str) -> Iterator[None]:
        """Keep `key` from eviction. The lock dies with the process, so it never goes stale."""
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

    def is_finished(self, key: str) -> bool:
        return (self.envs / key / environment.MANIFEST).exists()

    def is_building(self, origin: str) -> bool:
        """Return whether a live command is still installing into the virtualenv `origin`."""
        with self.locked("cache"):
            return self._is_building(origin, self._leased())

    def entries(self) -> list[CachedEnvironment]:
        """List the environments, least recently used first."""
        with self.locked("cache"):
            return self._entries()

    def sizes(self) -> tuple[dict[str, int], int]:
        """Return the size of each environment, and that of the cache, where shares count once."""
        with self._ledger() as book:
            each = {key: book.total([key]) - book.other_bytes for key in book.environments}
            return each, book.total(book.environments)

    def reserve(
        self, key: str, title: str, estimates: Copies, *, minimum_bytes: int, guess: bool
    ) -> dict[str, Donor] | None:
        """Set room aside for a build, and return a donor for each wheel that needs no download.

        Returns None if the build has to wait until others are done, and raises `MachineError` if
        that would not help. Nothing is evicted until `record` is called.
        """
        with self._ledger() as book:
            book.environments.pop(key, None)
            kept = book.environments.keys() & self._leased()
            if guess:  # what this command has used will be wanted again
                kept |= {e.key for e in self._entries() if e.last_used >= self._opened}
            donors = self._donors(book, estimates.keys() - {ledger.UNSHARED})
            copies = estimates | {wheel: donor.copy for wheel, donor in donors.items()}
            capacity, kept_bytes = self._capacity(book), book.total(kept)
            book.environments[key] = copies
            if book.total({*kept, key}) <= capacity:
                return donors
            if guess or book.other_bytes + minimum_bytes > capacity:
                needed = sum(copy.size for copy in copies.values())
                raise self._no_room(title, needed, capacity - kept_bytes)
            if not kept:  # the estimate may be too high, so it is worth a try
                return donors
            del book.environments[key]  # a build that waits holds nothing, so none waits for it
            return None

    def record(self, key: str, title: str, copies: Copies, *, is_final: bool = False) -> None:
        """Note what an environment holds, and evict others until the limit holds.

        Raises `MachineError` if the sizes are final, and it passes the limit by itself.
        """
        with self._ledger() as book:
            book.environments[key] = copies
            capacity = self._capacity(book, written=key if is_final else None)
            if is_final and book.total([key]) > capacity:
                needed = sum(copy.size for copy in copies.values())
                raise self._no_room(title, needed, capacity - book.other_bytes)
            self._evict(book, capacity)

    def discard(self, key: str) -> None:
        """Remove an environment whose lease and lock the caller holds."""
        with self._ledger() as book:
            self._remove(book, key)

    def prune(self) -> None:
        """Remove leftovers and damaged environments, then the oldest until the limit holds."""
        self.measure_other_folders()
        for entry in self.entries():
            env = environment.load(self.envs / entry.key)
            if not (env and env.intact()):
                with self._ledger() as book:
                    if entry.key not in self._leased():
                        self._remove(book, entry.key)
        with self._ledger() as book:
            self._evict(book, self._capacity(book))

    def clean(self) -> int:
        """Remove everything that is not in use, and return how many environments are in use."""
        with self._ledger() as book:
            entries = self._entries()
            for entry in entries:
                if not entry.in_use:
                    self._remove(book, entry.key)
            busy = sum(entry.in_use for entry in entries)
            if not busy:
                self.clean_uv(wait_seconds=10)
                kept_for_all = self.pythons, self.pages, self.journals, self.histories
                for folder in (*kept_for_all, self.built_wheels):
                    self._move_to_trash(folder)
                    folder.mkdir(exist_ok=True)
        self.measure_other_folders()
        return busy

    def clean_uv(self, *, wait_seconds: int) -> bool:
        """Empty uv's cache, unless other calls of uv keep it busy for `wait_seconds`."""
        command = [find_uv_bin(), "cache", "clean", "--no-config", f"--cache-dir={self.uv}"]
        env = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        env["UV_LOCK_TIMEOUT"] = str(wait_seconds)
        return processes.run(command, env=env, stop=threading.Event()).code == 0

    def measure_other_folders(self, *, only_if_stale: bool = False) -> None:
        """Measure all but the environments, and empty uv's cache if it has grown large.

        It does so when wheels without a hash were resolved, and version 0.1 kept every wheel there.
        """
        with self._ledger() as book:
            if only_if_stale and 0 <= time.time() - book.other_measured_at < _REMEASURE_SECONDS:
                return
        largest = min(_LARGEST_UV_CACHE, self.limit // 10)
        uv_bytes = disk_usage(self.uv, stop_at=largest)
        if uv_bytes >= largest and self.clean_uv(wait_seconds=1):
            uv_bytes = 0
        others = self.pythons, self.pages, self.journals, self.histories, self.built_wheels
        size = uv_bytes + sum(map(disk_usage, others))
        with self._ledger() as book:
            book.other_bytes = size
            book.other_measured_at = time.time() if uv_bytes < largest else 0

    def empty_trash(self) -> None:
        for folder in self._trash.glob("*"):
            shutil.rmtree(long_path(folder), ignore_errors=True)

    @contextlib.contextmanager
    def _ledger(self) -> Iterator[Ledger]:
        """Lock the cache, and give its ledger, which is saved unless the block raises."""
        file = self.root / "sizes.json"
        with self.locked("cache"):
            book = ledger.load(file)
            self._reconcile(book)
            yield book
            with logs.suppressed(OSError):  # on a full disk, removal must still work
                book.save(file)
        self.empty_trash()  # every run needs the lock for its lease, so this comes after it

    def _reconcile(self, book: Ledger) -> None:
        """Forget environments that were deleted by hand, and adopt those that are not recorded."""
        present = {entry.name for entry in os.scandir(self.envs) if entry.is_dir()}
        for key in book.environments.keys() - present:
            del book.environments[key]
        for key in present - book.environments.keys():
            with logs.suppressed(OSError, StopIteration, ValueError):
                if env := environment.load(self.envs / key):
                    book.environments[key] = ledger.adopt(env)
            if key not in book.environments and key not in self._leased():
                self._remove(book, key)

    def _donors(self, book: Ledger, wheels: set[str]) -> dict[str, Donor]:
        """Prefer a finished environment to one that is still downloading the wheel."""
        donors: dict[str, Donor] = {}
        leased = self._leased()
        for key, copies in reversed(book.environments.items()):
            for wheel in wheels & copies.keys():
                copy = copies[wheel]
                if wheel in donors and donors[wheel].finished:
                    continue
                if self.is_finished(key):
                    donors[wheel] = Donor(key, copy, finished=True)
                elif copy.origin.startswith(f"{key}/") and self._is_building(copy.origin, leased):
                    donors[wheel] = Donor(key, copy, finished=False)
        return donors

    def _capacity(self, book: Ledger, written: str | None = None) -> int:
        """Return the limit, or less if the disk has no room for that much.

        Unfinished builds are taken to have nothing on disk yet, but for the one that is `written`.
        """
        unfinished = {key for key in self._leased() if not self.is_finished(key)} - {written}
        disk = book.total(book.environments.keys() - unfinished) + shutil.disk_usage(self.root).free
        return min(self.limit, disk - min(_LEFT_FREE, disk // 10))

    def _evict(self, book: Ledger, capacity: int) -> None:
        """Remove idle environments until the rest fit: unfinished ones first, then the oldest."""
        excess = book.total(book.environments) - capacity
        if excess <= 0:
            return
        links = Counter(
            (wheel, copy.origin)
            for copies in book.environments.values()
            for wheel, copy in copies.items()
        )
        for entry in sorted(self._entries(), key=lambda entry: entry.finished):
            if excess > 0 and not entry.in_use:
                for wheel, copy in book.environments.get(entry.key, {}).items():
                    links[wheel, copy.origin] -= 1
                    if not links[wheel, copy.origin]:
                        excess -= copy.size
                self._remove(book, entry.key)

    def _entries(self) -> list[CachedEnvironment]:
        leased = self._leased()
        entries = [
            CachedEnvironment(f.name, f.stat().st_mtime, self.is_finished(f.name), f.name in leased)
            for f in self.envs.iterdir()
            if f.is_dir()
        ]
        return sorted(entries, key=lambda entry: entry.last_used)

    def _leased(self) -> set[str]:
        """Return the keys that are in use, and delete the leases of commands that have died."""
        keys = set()
        for file in self._locks.glob("*.lease"):
            lock = FileLock(file)
            if _acquire(lock, 0):
                lock.release()
                with logs.suppressed(OSError):
                    file.unlink(missing_ok=True)
            else:
                keys.add(file.name.rsplit(".", 2)[0])
        return keys

    def _is_building(self, origin: str, leased: set[str]) -> bool:
        key = origin.partition("/")[0]
        return key in leased and (self.envs / origin).exists() and not self.is_finished(key)

    def _remove(self, book: Ledger, key: str) -> None:
        _log.debug("removing the environment %s", key)
        book.environments.pop(key, None)
        (self.envs / key / environment.MANIFEST).unlink(missing_ok=True)
        self._move_to_trash(self.envs / key)

    def _move_to_trash(self, folder: Path) -> None:
        with logs.suppressed(OSError):
            folder.rename(self._trash / uuid.uuid4().hex)
        shutil.rmtree(long_path(folder), ignore_errors=True)  # in case it could not be moved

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

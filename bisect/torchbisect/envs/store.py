"""Handing out environments: from the cache if they are whole, else newly built."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from torchbisect.envs import bytecode, environment
from torchbisect.envs.builder import Builder
from torchbisect.envs.cache import Cache
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.environment import Environment
from torchbisect.envs.interpreters import Interpreters
from torchbisect.envs.resolve import Entry
from torchbisect.envs.sources import WheelSources
from torchbisect.envs.uv import NotCached, Uv
from torchbisect.model.progress import Progress
from torchbisect.model.skips import Reason, Skip, Skipped
from torchbisect.system import logs


class Store:
    """One command's view of the cache. What it learns of unusable releases ends with it."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        self.cache = cache
        self.built: set[str] = set()
        self._progress = progress
        self._pythons = Interpreters(progress)
        self._checked: dict[str, Environment] = {}
        """By virtualenv, with the one that was used last at the end."""
        self._unusable: dict[str, Skip] = {}
        self._absent: set[tuple[WheelSources, str]] = set()
        self._known: dict[object, dict[str, Entry]] = {}

    def has(self, candidate: Candidate) -> bool:
        return self.cache.is_finished(candidate.key)

    @contextlib.contextmanager
    def use(
        self, candidate: Candidate, stop: threading.Event, *, guess: bool = False
    ) -> Iterator[Environment]:
        """Give the environment, safe from eviction until the block ends. Raises `Skipped`.

        A `guess` may never be needed, so it does not wait for room or evict what this command used.
        """
        with self.cache.lease(candidate.key):
            with self.cache.locked(candidate.key, stop):
                env = self._existing(candidate, stop) or self._build(candidate, stop, guess)
                self._checked.pop(env.venv, None)
                self._checked[env.venv] = env
            yield env

    def distrust(self, env: Environment) -> bool:
        """Return whether `env` was damaged since its check. If so, its next use rebuilds it."""
        if env.intact():
            return False
        self._checked.pop(env.venv, None)
        return True

    def _existing(self, candidate: Candidate, stop: threading.Event) -> Environment | None:
        folder, title = self.cache.envs / candidate.key, candidate.title
        if env := environment.load(folder):
            built_at = (folder / environment.MANIFEST).stat().st_mtime
            wheels = candidate.release.wheels.values() if candidate.release else ()
            if any(wheel.replaced_since(built_at) for wheel in wheels):
                self._progress.tell(f"{title}: its wheel has changed, and will be installed again")
            elif env.venv in self._checked and env.interpreter.exists():
                return env
            elif env.intact():
                bytecode.delete_damaged(env, stop)
                return env
            else:
                self._progress.tell(f"{title}: its environment is damaged, and will be rebuilt")
        if folder.exists():
            self.cache.discard(candidate.key)
        return None

    def _build(self, candidate: Candidate, stop: threading.Event, guess: bool) -> Environment:
        if candidate.key not in self._unusable:
            uv = Uv(self.cache, candidate.sources, stop, absent=self._absent, known=self._known)
            try:
                env = Builder(uv, candidate, self._progress, guess=guess).build(self._pythons)
            except Skipped as problem:
                self._unusable[candidate.key] = problem.skip
            except NotCached:
                self._unusable[candidate.key] = Skip(Reason.NOT_CACHED)
            else:
                self.built.add(candidate.key)
                with logs.suppressed(OSError, StopIteration):  # another has just been evicted
                    bytecode.inherit(env, list(self._checked.values()))
                return env
        raise Skipped(self._unusable[candidate.key])

"""Handing out environments: from the cache if they are whole, else newly built."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from packaging.requirements import Requirement

from torchbisect.envs import builder, bytecode, environment, resolve
from torchbisect.envs.cache import Cache
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.environment import Environment
from torchbisect.envs.interpreters import Interpreters
from torchbisect.envs.uv import NotCached, Uv
from torchbisect.model.progress import Progress
from torchbisect.model.skips import Reason, Skip, Skipped


class Store:
    """One command's view of the cache. What it learns of unusable releases dies with it."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        self.cache = cache
        self.built: set[str] = set()
        self._progress = progress
        self._pythons = Interpreters(progress)
        self._checked: set[str] = set()
        self._unusable: dict[str, Skip] = {}

    def key(self, candidate: Candidate) -> str:
        """The candidate's folder: one under its former key serves if what it holds still suits."""
        former = candidate.former_key
        env = environment.load(self.cache.envs / former) if former else None
        return former if former and env and _suits(env, candidate) else candidate.key

    def has(self, candidate: Candidate) -> bool:
        return (self.cache.envs / self.key(candidate) / environment.MANIFEST).exists()

    @contextlib.contextmanager
    def use(
        self, candidate: Candidate, stop: threading.Event, *, guess: bool = False
    ) -> Iterator[Environment]:
        """The environment, safe from eviction until the block ends. Raises `Skipped`.

        A `guess` may never be needed, so it does not wait for room or evict what this command used.
        """
        key = self.key(candidate)
        with self.cache.lease(key):
            with self.cache.locked(key, stop):
                uv = Uv(self.cache, candidate.sources, stop)
                env = self._existing(uv, candidate, key) or self._build(uv, candidate, key, guess)
            yield env

    def distrust(self, env: Environment) -> bool:
        """Whether `env` has been damaged since it was checked. If so, its next use rebuilds it."""
        if env.intact():
            return False
        self._checked.discard(env.venv)
        return True

    def _existing(self, uv: Uv, candidate: Candidate, key: str) -> Environment | None:
        folder = self.cache.envs / key
        if env := environment.load(folder):
            built = (folder / environment.MANIFEST).stat().st_mtime
            wheels = candidate.release.wheels.values() if candidate.release else ()
            if any(wheel.replaced_since(built) for wheel in wheels):
                self._progress.tell(
                    f"{candidate.title}: its wheel has changed, and will be installed again"
                )
            elif env.venv in self._checked and env.interpreter.exists():
                return env
            elif env.intact():
                bytecode.drop_damaged(env, uv.stop)
                self._checked.add(env.venv)
                return env
            else:
                self._progress.tell(
                    f"{candidate.title}: its environment is damaged, and will be rebuilt"
                )
                if not env.sealed():  # damage reaches uv's copies through the links
                    self.cache.uv.forget(env.packages, uv.stop)
        if folder.exists():
            self.cache.discard(key)
        return None

    def _build(self, uv: Uv, candidate: Candidate, key: str, guess: bool) -> Environment:
        if candidate.key not in self._unusable:
            try:
                env = builder.build(uv, candidate, key, self._pythons, self._progress, guess=guess)
            except Skipped as problem:
                self._unusable[candidate.key] = problem.skip
            except NotCached:
                self._unusable[candidate.key] = Skip(Reason.NOT_CACHED)
            else:
                bytecode.drop_damaged(env, uv.stop)  # it may have borrowed some
                self.built.add(candidate.key)
                self._checked.add(env.venv)
                return env
        raise Skipped(self._unusable[candidate.key])


def _suits(env: Environment, candidate: Candidate) -> bool:
    if env.python.split(".")[:2] not in [["3", str(minor)] for _, minor in candidate.pythons]:
        return False
    return all(
        limit.specifier.contains(env.packages[limit.name], prereleases=True)
        for limit in map(Requirement, resolve.limits(candidate))
        if limit.name in env.packages
    )

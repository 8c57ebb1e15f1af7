"""Handing out environments: from the cache if they are whole, else newly built."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from torchbisect import processes
from torchbisect.envs import builder, environment
from torchbisect.envs.cache import Cache
from torchbisect.envs.environment import Environment
from torchbisect.envs.interpreters import Interpreters
from torchbisect.envs.uv import NotCached, Uv
from torchbisect.events import Events
from torchbisect.releases.catalog import Unusable
from torchbisect.releases.recipe import Recipe

_BUSY = 0.6


class Store:
    """One command's view of the cache. What it learns of unusable releases dies with it."""

    def __init__(self, cache: Cache, events: Events) -> None:
        self.cache = cache
        self.built: set[str] = set()
        self.script_runs = threading.Event()
        self._events = events
        self._pythons = Interpreters(events)
        self._checked: set[str] = set()
        self._building: dict[str, Callable[[], bool]] = {}
        self._unusable: dict[str, str] = {}

    def has(self, recipe: Recipe) -> bool:
        return (self.cache.envs / recipe.key / environment.MANIFEST).exists()

    @contextlib.contextmanager
    def use(
        self, recipe: Recipe, stop: threading.Event, *, idle: Callable[[], bool] = lambda: False
    ) -> Iterator[Environment]:
        """The environment, safe from eviction until the block ends. Raises `Unusable`."""
        with self.cache.lease(recipe.key):
            with self.cache.locked(recipe.key, stop):
                env = self._existing(recipe) or self._build(recipe, stop, idle)
            yield env

    def distrust(self, env: Environment) -> bool:
        """Whether `env` has been damaged since it was checked. If so, its next use rebuilds it."""
        if env.intact():
            return False
        self._checked.discard(env.venv)
        return True

    def _existing(self, recipe: Recipe) -> Environment | None:
        folder = self.cache.envs / recipe.key
        env = environment.load(folder)
        built = (folder / environment.MANIFEST).stat().st_mtime if env else 0
        if env and any(build.wheel.replaced_since(built) for build in recipe.builds):
            self._events.say(f"{recipe.title}: its wheel has changed, and will be installed again")
            self.cache.discard(recipe.key, damaged=True)
            return None
        if env and ((env.venv in self._checked and env.interpreter.exists()) or env.intact()):
            self._checked.add(env.venv)
            return env
        if folder.exists():
            if env:
                self._events.say(f"{recipe.title}: its environment is damaged, and will be rebuilt")
            self.cache.discard(recipe.key, damaged=env is not None)
        return None

    def _bandwidth_to_spare(self) -> bool:
        """Downloads that keep a core busy with unpacking are not waiting for the network."""
        needed = sum(not idle() for idle in list(self._building.values()))
        return not needed or processes.cores_used("pip", "install") > _BUSY * needed

    def _nice(self, recipe: Recipe) -> int:
        """Scripts run one at a time and so set the pace: installs give way to them.

        Of two that then share a core, the older goes first, so that one of them is ready sooner.
        """
        behind = not recipe.held and [*self._building][:1] != [recipe.key]
        return self.script_runs.is_set() * (16 if behind else 8)

    def _build(
        self, recipe: Recipe, stop: threading.Event, idle: Callable[[], bool]
    ) -> Environment:
        if recipe.key not in self._unusable:
            try:
                self._building[recipe.key] = idle
                pace = idle, self._bandwidth_to_spare, lambda: self._nice(recipe)
                uv = Uv(self.cache, recipe.sources, stop, *pace)
                env = builder.build(uv, recipe, self._pythons, self._events)
            except Unusable as problem:
                self._unusable[recipe.key] = str(problem)
            except NotCached:
                self._unusable[recipe.key] = "not in the cache, and --offline is set"
            else:
                self.built.add(recipe.key)
                self._checked.add(env.venv)
                return env
            finally:
                del self._building[recipe.key]
        raise Unusable(self._unusable[recipe.key])

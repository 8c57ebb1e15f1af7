"""Where jobs run. The rest of the program sees only `Lab`, so a cluster can stand in."""

from __future__ import annotations

import contextlib
import math
import re
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from torchbisect.envs.cache import Cache
from torchbisect.envs.environment import Environment
from torchbisect.envs.store import Store
from torchbisect.errors import Failure, InputError
from torchbisect.events import Events
from torchbisect.probe import reading, sandbox
from torchbisect.probe.checkups import Checkup, Checkups
from torchbisect.probe.launch import Outcome, launch
from torchbisect.probe.observation import Job, Observation, Setting
from torchbisect.releases.catalog import Unusable
from torchbisect.releases.machines import Machine, this_machine
from torchbisect.releases.recipe import Recipe

_LARGEST_SOURCE = 2_000_000
_PAUSE_SECONDS, _UNUSED_SECONDS = 1, 30


class Lab(Protocol):
    width: int
    """How many scripts can run at once."""

    def machine(self, device: str, sandboxed: bool) -> Machine:
        """The machine that will run jobs for `device`. Raises `InputError` if there is none."""

    def has(self, recipe: Recipe) -> bool:
        """Whether its environment exists already."""

    def preparing(self, recipe: Recipe) -> bool:
        """Whether it is known that a run would have to wait for `prepare`."""

    def prepare(self, needed: Sequence[Job], guesses: Sequence[Job]) -> None:
        """Start on environments in the background. Guesses that are in neither are given up."""

    def run(self, job: Job) -> Observation: ...

    def read(self, job: Job, files: Sequence[str]) -> dict[str, str]:
        """Those of `files`, relative to site-packages, that the job's environment has."""

    def close(self) -> None: ...


@dataclass
class _Errand:
    guess: bool
    stop: threading.Event = field(default_factory=threading.Event)
    done: threading.Event = field(default_factory=threading.Event)
    built: bool = False
    failure: Failure | None = None

    def wait(self) -> None:
        while not self.done.wait(0.2):  # in slices, or Windows would not deliver Ctrl-C
            pass


class LocalLab:
    width = 1

    def __init__(self, cache: Cache, events: Events) -> None:
        self._store = Store(cache, events)
        self._events = events
        self._stop = threading.Event()
        self._errands: dict[str, _Errand] = {}
        self._threads: list[threading.Thread] = []
        self._last_runs: dict[str, float] = {}
        self._checkups = Checkups(events)

    def machine(self, device: str, sandboxed: bool) -> Machine:
        if sandboxed:
            sandbox.require()
        machine = this_machine(with_gpu=device == "cuda")
        if not machine.has(device):
            lack = (
                "no NVIDIA GPU that nvidia-smi can see"
                if device == "cuda"
                else "no MPS, which needs a Mac"
            )
            raise InputError(
                f"The script is to run on {device}, and this machine has {lack}.",
                "Pass --device cpu to move it to the CPU, or --cluster to use another machine.",
            )
        return machine

    def has(self, recipe: Recipe) -> bool:
        return self._store.has(recipe)

    def preparing(self, recipe: Recipe) -> bool:
        errand = self._errands.get(recipe.key)
        return bool(errand and not errand.done.is_set())

    def prepare(self, needed: Sequence[Job], guesses: Sequence[Job]) -> None:
        for job in needed:
            self._start(job, guess=False)
        wanted = {job.recipe.key for job in guesses}
        for key, errand in list(self._errands.items()):
            if errand.guess and key not in wanted:
                errand.stop.set()
                errand.wait()
                del self._errands[key]
        for job in guesses:
            self._start(job, guess=True)

    def run(self, job: Job) -> Observation:
        if job.metric:
            for errand in list(self._errands.values()):
                errand.wait()
        try:
            seen = self._run(job)
            newest = max(job.recipe.builds, key=lambda build: build.python)
            if seen.reason.startswith(reading.TOO_NEW) and newest != job.recipe.builds[0]:
                return self._run(replace(job, recipe=replace(job.recipe, builds=(newest,))))
            return seen
        except Unusable as problem:
            return Observation(status="skipped", reason=str(problem))

    def read(self, job: Job, files: Sequence[str]) -> dict[str, str]:
        found = {}
        with self._store.use(job.recipe, self._stop) as env:
            site = env.site.resolve()
            for name in files:
                with contextlib.suppress(OSError, ValueError):
                    file = (site / name).resolve()
                    if file.is_relative_to(site) and file.stat().st_size < _LARGEST_SOURCE:
                        found[name] = file.read_text(encoding="utf-8", errors="replace")
        return found

    @contextlib.contextmanager
    def environment(self, recipe: Recipe) -> Iterator[Environment]:
        with self._store.use(recipe, self._stop) as env:
            yield env

    def close(self) -> None:
        self._stop.set()
        for errand in list(self._errands.values()):
            errand.stop.set()
        for thread in self._threads:
            thread.join()

    def _run(self, job: Job) -> Observation:
        key = job.recipe.key
        if errand := self._errands.get(key):
            errand.guess = False
            errand.wait()
            del self._errands[key]
            if errand.failure:
                raise errand.failure
        for last_try in (False, True):
            with self._store.use(job.recipe, self._stop) as env:
                seen = self._observe(env, job)
                if seen.status == "ok" or last_try or not self._store.distrust(env):
                    break
        return seen

    def _observe(self, env: Environment, job: Job) -> Observation:
        checkups, outcome = self._checkups, None
        if checkups.left_to(env, job):
            first = self._launch(env, job, grace=0, first=True)
            self._store.cache.grew(job.recipe.key)
            outcome = first if checkups.learn(env, job, first) else None
        checkup = checkups.get(env, job, self._stop)
        setting = self._setting(env, job.recipe.key, checkup)
        if "skip" not in checkup:
            seconds = checkup["import_seconds"]
            outcome = outcome or self._launch(env, job, grace=seconds, first=False)
            seen = replace(reading.observe(outcome, job, setting), import_seconds=seconds)
            died = seen.status != "ok" and "error" not in outcome.record
            checkup = checkups.get(env, job, self._stop, alone=died)
            if "skip" not in checkup:
                return seen
        return Observation(status="skipped", reason=str(checkup["skip"])[:600], setting=setting)

    def _launch(self, env: Environment, job: Job, *, grace: float, first: bool) -> Outcome:
        self._events.begin("run", f"{job.recipe.title}: running {job.script.name}")
        self._last_runs[job.recipe.key] = math.inf
        self._store.script_runs.set()
        try:
            return launch(env, job, self._stop, checkup=False, grace=grace, first=first)
        finally:
            self._store.script_runs.clear()
            self._last_runs[job.recipe.key] = time.monotonic()
            self._events.end("run")

    def _start(self, job: Job, *, guess: bool) -> None:
        errand = self._errands.get(job.recipe.key)
        # A guess may have been refused for lack of room, and what was built may be evicted by now.
        spent = errand and errand.done.is_set() and (errand.guess or errand.built) and not guess
        if (not errand or spent) and not self.has(job.recipe):
            errand = self._errands[job.recipe.key] = _Errand(guess)
            self._threads.append(threading.Thread(target=self._go, args=(errand, job), daemon=True))
            self._threads[-1].start()
        elif errand:
            errand.guess &= guess

    def _go(self, errand: _Errand, job: Job) -> None:
        key, was_guess = job.recipe.key, errand.guess
        try:
            with self._store.cache.lease(key, uses=False):
                with self._store.use(job.recipe, errand.stop, idle=lambda: errand.guess) as env:
                    # While another script runs, compiling the bytecode here keeps nobody waiting.
                    busy = self._store.script_runs.is_set() and not job.recipe.held
                    if errand.guess or busy or not self._checkups.left_to(env, job):
                        self._checkups.get(env, job, errand.stop)
                errand.built = True
                errand.done.set()
                if not errand.guess:
                    self._linger(key)
        except Failure as failure:
            errand.failure = None if was_guess else failure
        except Exception:
            pass  # the run that needs it will meet the same, and report it
        finally:
            errand.done.set()

    def _linger(self, key: str) -> None:
        """Or, in a small cache, the next install would evict it before each script had its turn."""
        built = time.monotonic()
        while not self._stop.wait(0.05):
            pause = time.monotonic() - max([built, *self._last_runs.values()])
            unused = time.monotonic() - max(built, self._last_runs.get(key, 0))
            if pause > _PAUSE_SECONDS or unused > _UNUSED_SECONDS:
                return

    def _setting(self, env: Environment, key: str, checkup: Checkup) -> Setting:
        commit, cuda = str(checkup.get("commit", "")), str(checkup.get("cuda", ""))
        return Setting(
            python=env.python,
            module=env.module,
            packages=env.packages,
            pinned=env.pinned,
            wheel=env.wheel,
            flavour=env.flavour or (cuda and "cu" + "".join(cuda.split(".")[:2])),
            source=env.source,
            commit=commit if re.fullmatch(r"[0-9a-f]{7,40}", commit) else "",
            cached=key not in self._store.built,
        )

"""Running on this machine."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchbisect.envs.cache import Cache
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.environment import Environment
from torchbisect.envs.machines import Machine, this_machine
from torchbisect.envs.store import Store
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.records import Run
from torchbisect.model.skips import Reason, Skipped
from torchbisect.run import sandbox
from torchbisect.run.launcher import Launcher
from torchbisect.run.request import RunRequest
from torchbisect.system import logs

_LARGEST_SOURCE = 2_000_000


class LocalRunner:
    workers = 1

    def __init__(
        self, cache: Cache, progress: Progress, variables: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`variables` are the user's for every run, which may choose the GPU."""
        self._variables = os.environ | dict(variables)
        self._store = Store(cache, progress)
        self._stop = threading.Event()
        self._launcher = Launcher(progress)

    def machine(self, device: str, sandboxed: bool) -> Machine:
        if sandboxed:
            sandbox.require()
        machine = this_machine(with_gpu=device == "cuda", variables=self._variables)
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

    def has(self, candidate: Candidate) -> bool:
        return self._store.has(candidate)

    @contextlib.contextmanager
    def installed(
        self, request: RunRequest, stop: threading.Event, *, guess: bool
    ) -> Iterator[Environment]:
        with self._store.use(request.candidate, stop, guess=guess) as env:
            if guess or not self._launcher.left_to_workload(env, request):
                self._launcher.check(env, request, stop)
            yield env

    def run(self, request: RunRequest) -> Run:
        try:
            run = self._run(request)
            newest = max(request.candidate.pythons)
            too_new = run.skip and run.skip.reason is Reason.SYNTAX_TOO_NEW
            if too_new and newest != request.candidate.pythons[0]:
                return self._run(
                    replace(request, candidate=replace(request.candidate, pythons=(newest,)))
                )
            return run
        except Skipped as problem:
            return Run(status="skipped", skip=problem.skip)

    def read(self, request: RunRequest, files: Sequence[str]) -> dict[str, str]:
        found = {}
        with self._store.use(request.candidate, self._stop) as env:
            site = env.site.resolve()
            matches = (site.glob(name) for name in files if "*" in name)
            found_names = (path.relative_to(site).as_posix() for paths in matches for path in paths)
            for name in (*files, *found_names):
                with logs.suppressed(OSError, ValueError):
                    file = (site / name).resolve()
                    present = file.is_relative_to(site) and file.exists()
                    if present and file.stat().st_size < _LARGEST_SOURCE:
                        found[name] = file.read_text(encoding="utf-8", errors="replace")
        return found

    @contextlib.contextmanager
    def environment(self, candidate: Candidate) -> Iterator[Environment]:
        with self._store.use(candidate, self._stop) as env:
            yield env

    def close(self) -> None:
        self._stop.set()
        self._launcher.close()

    def _run(self, request: RunRequest) -> Run:
        for last_try in (False, True):
            with self._store.use(request.candidate, self._stop) as env:
                run = self._launch(env, request)
                if run.status == "ok" or last_try or not self._store.distrust(env):
                    break
        return run

    def _launch(self, env: Environment, request: RunRequest) -> Run:
        run, key = self._launcher.run(env, request, self._stop), request.candidate.key
        return replace(run, setting=replace(run.setting, cached=key not in self._store.built))

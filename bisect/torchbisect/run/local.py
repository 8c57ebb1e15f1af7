"""Running on this machine, where a release whose package does not import is a skip."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchbisect.envs.cache import Cache
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.environment import Environment
from torchbisect.envs.machines import Machine, this_machine
from torchbisect.envs.store import Store
from torchbisect.model.errors import InputError
from torchbisect.model.messages import Import, Record, encode
from torchbisect.model.progress import Progress
from torchbisect.model.records import Run
from torchbisect.model.skips import Reason, Skip, Skipped
from torchbisect.run import outcome, sandbox
from torchbisect.run.isolation import Isolation
from torchbisect.run.launch import TOOL, launch, setting
from torchbisect.run.request import RunRequest
from torchbisect.system import logs, processes
from torchbisect.system.files import write_whole
from torchbisect.workload.workload import Workload

_log = logging.getLogger(__name__)
_LARGEST_SOURCE = 2_000_000
_IMPORT_FILE = "import.json"
_IMPORT_TIMEOUT = 600
_QUICK_TIMEOUT = 60
_MOST_REPEATS = 2


class LocalRunner:
    workers = 1

    def __init__(
        self, cache: Cache, progress: Progress, variables: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`variables` are the user's for every run, which may choose the GPU."""
        self._variables = os.environ | dict(variables)
        self._store = Store(cache, progress)
        self._stop = threading.Event()
        self._isolation = Isolation(progress)
        self._progress = progress
        self._imports: dict[tuple[str, str], Import | Skip] = {}
        self._first_run_timed_out = False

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
            if (guess and env.module) or self._checks_import_first(env, request):
                self._check_import(env, request, stop)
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
        self._isolation.close()

    def _run(self, request: RunRequest) -> Run:
        for last_try in (False, True):
            with self._store.use(request.candidate, self._stop) as env:
                run = self._run_in(env, request)
                if run.status == "ok" or last_try or not self._store.distrust(env):
                    break
        cached = request.candidate.key not in self._store.built
        return replace(run, setting=replace(run.setting, cached=cached))

    def _checks_import_first(self, env: Environment, request: RunRequest) -> bool:
        """Most workloads can show by themselves that the package imports, which saves a process."""
        special = request.sandbox or request.metric or request.device != "cpu"
        costly_to_repeat = request.timeout > _QUICK_TIMEOUT or self._first_run_timed_out
        return bool(special or (costly_to_repeat and env.module))

    def _run_in(self, env: Environment, request: RunRequest) -> Run:
        known = self._recall_import(env, request)
        if self._checks_import_first(env, request):
            known = self._check_import(env, request, self._stop)
        if isinstance(known, Skip) and not outcome.is_behaviour(known, request):
            return Run(status="skipped", skip=known, setting=setting(env))

        run, record = self._typical_launch(env, request, known)
        if not known and env.module:
            if run.status == "timeout":  # the import took some of its time
                self._first_run_timed_out = True
                return self._run_in(env, request)
            explained = run.status == "ok" or record.error
            known = record.imported if explained else None
            known = known or self._check_import(env, request, self._stop)
        if isinstance(known, Skip) and not outcome.is_behaviour(known, request):
            return Run(status="skipped", skip=known, setting=setting(env))
        return _with_build(run, known) if isinstance(known, Import) else run

    def _typical_launch(
        self, env: Environment, request: RunRequest, known: Import | Skip | None
    ) -> tuple[Run, Record]:
        """Repeat a run that had to download or was refused a write, which later runs are not."""
        isolation, downloads = self._isolation, self._isolation.downloads(request)
        seconds = known.import_seconds if isinstance(known, Import) else 0
        start = partial(launch, env, request, self._stop, isolation, extra_seconds=seconds)
        learned = isolation.learned(request)
        run, record = start()
        for _ in range(_MOST_REPEATS):
            if isolation.learned(request) == learned:
                break
            learned = isolation.learned(request)
            repeat, its_record = start()
            if downloads.have_spoiled(repeat, run):
                downloads.give_up()
                break
            run, record = repeat, its_record
        return run, record

    def _recall_import(self, env: Environment, request: RunRequest) -> Import | Skip | None:
        """A success is stored with the environment, for the CPU only, since a device can change."""
        key, file = (env.venv, request.device), Path(env.venv, _IMPORT_FILE)
        if key not in self._imports and request.device == "cpu" and file.exists():
            with logs.suppressed(OSError, ValueError, TypeError):
                self._imports[key] = Import(**json.loads(file.read_bytes()))
        return self._imports.get(key)

    def _check_import(
        self, env: Environment, request: RunRequest, stop: threading.Event
    ) -> Import | Skip:
        """Import the package in a process of its own, where no script can work around a fault."""
        if known := self._recall_import(env, request):
            return known
        nothing = Workload(name="import-check.py", source="")
        bare = replace(request, workload=nothing, overlay={}, study=None, timeout=_IMPORT_TIMEOUT)
        with self._progress.during(f"{request.candidate.title}: first import"):
            run, record = launch(env, bare, stop, self._isolation, import_only=True)
            if request.sandbox and record.imported:
                _compile(env, record.loaded, stop)
        if record.imported:
            write_whole(Path(env.venv, _IMPORT_FILE), encode(record.imported))
        died = Skip(Reason.IMPORT_FAILED, env.module, run.signal or run.stderr.strip()[-300:])
        found = record.imported or (run.skip if run.skip and record.skip else died)
        _log.debug("import of %s in %s: %s", env.module, env.venv, found)
        self._imports[env.venv, request.device] = found
        return found


def _with_build(run: Run, imported: Import) -> Run:
    """Add what the package said of itself when it was imported."""
    flavour = run.setting.flavour
    if not flavour and imported.cuda:
        flavour = "cu" + "".join(imported.cuda.split(".")[:2])
    commit = imported.commit if re.fullmatch(r"[0-9a-f]{7,40}", imported.commit) else ""
    described = replace(run.setting, flavour=flavour, commit=commit)
    return replace(run, setting=described, import_seconds=imported.import_seconds)


def _compile(env: Environment, loaded: list[str], stop: threading.Event) -> None:
    """An import in the sandbox can't write bytecode. With -S no package's start-up hook runs."""
    ours = env.venv + os.sep, f"{TOOL}{os.sep}"
    listing = Path(env.venv, "loaded.txt")
    write_whole(listing, "\n".join(f for f in loaded if f.startswith(ours) and ".." not in f))
    flags = "-I", "-S", "-m", "compileall", "-qq", "-i"
    processes.run([env.interpreter, *flags, listing], env=os.environ, stop=stop)

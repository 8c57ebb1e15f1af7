"""Running requests in environments that are known to work, so that a broken one is a skip."""

from __future__ import annotations

import json
import logging
import os
import re
import threading
import time
from dataclasses import replace
from pathlib import Path

from torchbisect.envs.environment import Environment
from torchbisect.model.messages import Import, Record, encode
from torchbisect.model.progress import Progress
from torchbisect.model.records import Run
from torchbisect.model.skips import Reason, Skip
from torchbisect.run import reading
from torchbisect.run.forks import Forks
from torchbisect.run.launch import RawRun, launch
from torchbisect.run.request import RunRequest
from torchbisect.system import logs, processes
from torchbisect.system.files import write_whole

_log = logging.getLogger(__name__)
_FILE = "checkup.json"
_QUICK_TIMEOUT = 60


class Launcher:
    """A passed import is remembered with the environment. A device can change, and is not."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._known: dict[tuple[str, str], Import | Skip] = {}
        self._wasted_a_run = False
        self._forks = Forks()
        self._since: float | None = None
        self._written_outside: dict[tuple[str, str], set[str]] = {}

    def run(self, env: Environment, request: RunRequest, stop: threading.Event) -> Run:
        self._since = self._since or time.time()
        raw = self._first_run(env, request, stop) if self.left_to_workload(env, request) else None
        checkup = self.check(env, request, stop)
        if isinstance(checkup, Skip) and reading.is_behaviour(checkup, request):
            checkup = Import(import_seconds=0)
        if isinstance(checkup, Import):
            raw, run = self._counted_run(env, request, stop, checkup, raw)
            run = self._with_leftovers(run, raw, request)
            if checkup.by_script and run.status != "ok" and not (raw.record and raw.record.error):
                # The script that vouched for the import may have had a workaround.
                checkup = self._check_alone(env, request, stop)
            if isinstance(checkup, Import):
                return run
        return Run(status="skipped", skip=checkup, setting=reading.setting(env))

    def close(self) -> None:
        self._forks.close()

    def check(self, env: Environment, request: RunRequest, stop: threading.Event) -> Import | Skip:
        return self._recall(env, request) or self._check_alone(env, request, stop)

    def left_to_workload(self, env: Environment, request: RunRequest) -> bool:
        """Whether the script's own import is to be the checkup, which saves one import."""
        special = request.sandbox or request.metric or request.study or request.overlay
        plain = request.device == "cpu" and not special
        statement = rf"^(import ([\w., ]+, )?|from ){env.module}\b"
        imports = re.search(statement, request.workload.source, re.M)
        cheap = request.timeout <= _QUICK_TIMEOUT and not self._wasted_a_run
        return bool(plain and imports and cheap and not self._recall(env, request))

    def _counted_run(
        self,
        env: Environment,
        request: RunRequest,
        stop: threading.Event,
        imported: Import,
        first: RawRun | None,
    ) -> tuple[RawRun, Run]:
        fork = None if first else self._forks.starter(env, request, stop)
        grace, since = imported.import_seconds, self._since
        raw = first or launch(env, request, stop, grace=grace, since=since, starter=fork)
        forked = bool(fork and fork.forked)
        run = reading.read(
            raw, request, replace(imported, import_seconds=0) if forked else imported
        )
        if self._forks.counts(request, raw, run, fork):
            return raw, run
        return self._counted_run(env, request, stop, imported, None)

    def _with_leftovers(self, run: Run, raw: RawRun, request: RunRequest) -> Run:
        """A run that leaves alone what an earlier one wrote may have seen that it is there."""
        key = request.workload.name, request.workload.source
        earlier = self._written_outside.get(key, set())
        written = set(raw.record.written_outside if raw.record else ())
        if len(written) >= len(earlier):  # the names may well be new each time
            self._written_outside[key] = written
        elif run.status == "ok" and not (request.study or request.metric):
            left = filter(os.path.exists, earlier - written)
            return replace(run, escaped=sorted({*run.escaped, *left}))
        return run

    def _first_run(
        self, env: Environment, request: RunRequest, stop: threading.Event
    ) -> RawRun | None:
        """None if it does not count. A timeout does not: the import took some of its time."""
        raw = launch(env, request, stop, since=self._since)
        record = raw.record or Record()
        other_copy = record.skip and record.skip.reason is Reason.OTHER_COPY_IMPORTED
        if not record.imported or other_copy or raw.process.timed_out:
            _log.debug("the first run in %s does not show that its package imports", env.venv)
            self._wasted_a_run = True
            return None
        self._remember(env, request, replace(record.imported, by_script=True))
        return raw

    def _check_alone(
        self, env: Environment, request: RunRequest, stop: threading.Event
    ) -> Import | Skip:
        with self._progress.during(f"{request.candidate.title}: first import"):
            raw = launch(env, request, stop, checkup=True)
            record = raw.record or Record()
            if request.sandbox and record.imported:
                _compile(env, record.loaded, stop)
        how = reading.signal_name(raw, request) or raw.process.stderr.strip()[-300:]
        skip = record.skip or Skip(Reason.IMPORT_FAILED, env.module, how)
        return self._remember(env, request, record.imported or reading.shortened(skip, raw))

    def _recall(self, env: Environment, request: RunRequest) -> Import | Skip | None:
        key, file = (env.venv, request.device), Path(env.venv, _FILE)
        if key not in self._known and request.device == "cpu" and file.exists():
            with logs.suppressed(OSError, ValueError, TypeError):
                self._known[key] = Import(**json.loads(file.read_bytes()))
        return self._known.get(key)

    def _remember(
        self, env: Environment, request: RunRequest, checkup: Import | Skip
    ) -> Import | Skip:
        _log.debug("import of %s in %s: %s", env.module, env.venv, checkup)
        if isinstance(checkup, Import):
            write_whole(Path(env.venv, _FILE), encode(checkup))
        self._known[env.venv, request.device] = checkup
        return checkup


def _compile(env: Environment, loaded: list[str], stop: threading.Event) -> None:
    """An import in the sandbox can't write bytecode. With -S no package's start-up hook runs."""
    own = [file for file in loaded if file.startswith(env.venv) and ".." not in file]
    listing = Path(env.venv, "loaded.txt")
    write_whole(listing, "\n".join(own))
    flags = "-I", "-S", "-m", "compileall", "-qq", "-i"
    processes.run([env.interpreter, *flags, listing], env=os.environ, stop=stop)

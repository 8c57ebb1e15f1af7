"""Starting a workload's repeats as forks of a process that has made its imports already."""

from __future__ import annotations

import ast
import functools
import json
import logging
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path

from torchbisect.agent.fork_server import LARGEST_REQUEST, READY
from torchbisect.envs.environment import Environment
from torchbisect.model.records import Run
from torchbisect.run.launch import TEMPORARY, RawRun
from torchbisect.run.request import RunRequest
from torchbisect.system import logs, processes
from torchbisect.workload.siblings import is_beside
from torchbisect.workload.workload import Workload

_log = logging.getLogger(__name__)
_MOST_SERVERS = 4
_LONGEST_IMPORT = 60
_LONGEST_SECONDS = 10
"""A longer script gains too little from a fork."""


@dataclass
class _Standing:
    """Of one workload in one environment."""

    fresh: Run
    forkable: bool
    agreed: bool = False
    fixed_runs: int = 0


class Forks:
    """Decides which runs are forked. A workload's first run in an environment never is."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._servers: dict[object, _Server] = {}
        self._standings: dict[object, _Standing] = {}

    def starter(self, env: Environment, request: RunRequest, stop: threading.Event) -> Fork | None:
        standing = self._standings.get(_key(env, request))
        if not standing or not standing.forkable or not _may_fork(env, request):
            return None
        if request.study and not standing.agreed:
            return None
        if request.seeding == "fixed" and not request.study:
            # Only these runs can show a change in random values, so one of them has to be fresh.
            standing.fixed_runs += 1
            if standing.fixed_runs == 2:
                return None
        return Fork(self, env, request, stop, on_trial=not standing.agreed)

    def counts(self, request: RunRequest, raw: RawRun, run: Run, fork: Fork | None) -> bool:
        """False for a first fork that does not do what the fresh process did."""
        if request.study or not _may_fork(raw.env, request):
            return True
        gains = run.seconds < _LONGEST_SECONDS + run.import_seconds * 5
        first = _Standing(run, forkable=gains and run.status in ("ok", "raised"))
        standing = self._standings.setdefault(_key(raw.env, request), first)
        if not fork or not fork.forked:
            return True
        agrees = _agree(standing.fresh, run)
        place = raw.record.follows_hashes if raw.record else ""
        if agrees and not place:
            standing.agreed = True
        else:
            why = f"{place} goes by hashes" if agrees else "one differed"
            _log.debug("no more forks for %s in %s: %s", request.workload.name, raw.env.venv, why)
            standing.forkable = False
        return agrees or not fork.on_trial

    def server(self, command: Sequence[str], variables: dict[str, str], folder: str) -> _Server:
        """The one for runs like this, whose own `folder` is in some of its `variables`."""
        each_run = (processes.MARK, "PYTHONHASHSEED", *TEMPORARY)
        shared = {k: v.replace(folder, "") for k, v in variables.items() if k not in each_run}
        key = *command, *sorted(shared.items())
        with self._lock:
            server = self._servers.pop(key, None) or _Server(command, variables, folder)
            self._servers[key] = server
            if len(self._servers) > _MOST_SERVERS:
                self._servers.pop(next(iter(self._servers))).close()
        return server

    def close(self) -> None:
        with self._lock:
            while self._servers:
                self._servers.popitem()[1].close()


@dataclass
class Fork:
    """Starts one run, for `processes.run`. If it can't be forked, it gets a fresh process."""

    forks: Forks
    env: Environment
    request: RunRequest
    stop: threading.Event
    on_trial: bool
    """No fork has agreed with the fresh process yet."""
    forked: bool = False

    def __call__(
        self, command: Sequence[str | Path], variables: Mapping[str, str], folder: Path | None
    ) -> processes.Child:
        python, boot, orders = map(str, command)
        if "PYTHONPATH" in variables:  # it names what this run is to load as Python starts
            return processes.start(command, variables, folder)
        imports = chain.from_iterable(_imports(self.request.workload))
        serve = python, boot, "--serve", self.env.module, *imports
        server = self.forks.server(serve, dict(variables), str(Path(orders).parent))
        with logs.suppressed(OSError, ValueError):
            if server.ready(self.stop, self.request.timeout + _LONGEST_IMPORT):
                child = server.fork(orders, variables, folder or Path.cwd(), self.on_trial)
                _log.debug("forked it as process %d", child.pid)
                self.forked = True
                return child
        return processes.start(command, variables, folder)


class _Server:
    """It ends when its socket is closed, which happens even if this process gets SIGKILL."""

    def __init__(self, command: Sequence[str], variables: dict[str, str], folder: str) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="tb-")).resolve()
        self._variables = {k: v.replace(folder, str(self._folder)) for k, v in variables.items()}
        self._variables |= dict.fromkeys(TEMPORARY, str(self._folder / "tmp"))
        self._variables[processes.MARK] = "0" * len(variables[processes.MARK])
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._answer: bytes | None = None
        self._waiting = threading.Lock()
        (self._folder / "tmp").mkdir()
        _log.debug("starting a fork server for %s", "; ".join(command[5::2]))
        with theirs:
            self._process = subprocess.Popen(
                command,
                env=self._variables,
                cwd=self._folder / "tmp",
                stdin=theirs.fileno(),
                # Python takes note of what these are, and a run's are pipes.
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def ready(self, stop: threading.Event, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        with self._waiting:
            while self._answer is None and time.monotonic() < deadline:
                if stop.is_set():
                    raise processes.Cancelled
                if select.select([self._socket], [], [], 0.1)[0]:
                    self._answer = self._socket.recv(100)
                    _log.debug("the fork server answers: %s", self._answer.decode() or "nothing")
        return self._answer == READY

    def fork(self, orders: str, variables: Mapping[str, str], folder: Path, watch: bool) -> _Forked:
        changed = {k: v for k, v in variables.items() if v != self._variables.get(k)}
        mark = processes.MARK, variables[processes.MARK]
        request = {
            "orders": orders,
            "variables": changed,
            "folder": str(folder),
            "mark": mark,
            "watch": watch,
        }
        ours, theirs = zip(*(os.pipe() for _ in range(3)), strict=True)
        child = _Forked(*ours)
        try:
            socket.send_fds(self._socket, [json.dumps(request).encode()[:LARGEST_REQUEST]], theirs)
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        child.pid = int(child.answers.readline())
        return child

    def close(self) -> None:
        """Runs that are under way go on."""
        with self._process:
            self._process.kill()
        self._socket.close()
        shutil.rmtree(self._folder, ignore_errors=True)


class _Forked:
    """A `processes.Child` that is not this process's child."""

    def __init__(self, answers: int, stdout: int, stderr: int) -> None:
        self.answers, self.stdout, self.stderr = (
            os.fdopen(descriptor, "rb") for descriptor in (answers, stdout, stderr)
        )
        self.pid = 0
        self.returncode: int | None = None
        self._waiting = threading.Lock()

    def wait(self) -> int:
        with self._waiting:
            if self.returncode is None:
                with self.answers:
                    self.returncode = int(self.answers.readline() or -signal.SIGKILL)
            return self.returncode


def _key(env: Environment, request: RunRequest) -> object:
    workload = request.workload
    return env.venv, workload.name, workload.source, request.arguments, request.variables


def _may_fork(env: Environment, request: RunRequest) -> bool:
    """Forking is not safe on macOS or with a GPU, and a compiler's caches must start empty."""
    workload = request.workload
    if sys.platform != "linux" or request.device != "cpu" or workload.command or workload.compiles:
        return False
    if request.sandbox or request.metric or request.overlay or not env.isolated:
        return False
    return any(module == env.module for module, _ in _imports(workload))


def _agree(fresh: Run, forked: Run) -> bool:
    """The two had different seeds, for hashing too."""

    def ending(run: Run) -> object:
        return run.status, run.exit_code, run.error and (run.error.type, run.error.line)

    def results(run: Run) -> object:
        printed = run.output and (run.output.stdout, run.output.stderr, run.output.value)
        return printed, run.array, run.container, run.files, run.warnings, run.chance

    by_chance = bool(fresh.chance)
    return ending(fresh) == ending(forked) and (by_chance or results(fresh) == results(forked))


def _imports(workload: Workload) -> list[tuple[str, str]]:
    """Those that the script begins with, up to one of its own: top module and statement."""
    first = _first_imports(workload.source)
    return list(takewhile(lambda one: not is_beside(workload, one[0]), first))


@functools.lru_cache(maxsize=64)
def _first_imports(source: str) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    with logs.suppressed(SyntaxError, ValueError, RecursionError, MemoryError):
        tree = ast.parse(source)
        for statement in tree.body[1:] if ast.get_docstring(tree) else tree.body:
            if isinstance(statement, ast.Import):
                imports = [(alias.name, f"import {alias.name}") for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom) and not statement.level:
                imports = [(statement.module or "", ast.unparse(statement))]
            else:
                break
            found += [(module.partition(".")[0], text) for module, text in imports]
    return found

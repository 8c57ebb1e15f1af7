"""Child processes that can always be stopped, with everything they started."""

from __future__ import annotations

import logging
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from torchbisect.system import logs

_log = logging.getLogger(__name__)
KEPT_BYTES = 24_000
"""Of each stream's head, and again of its tail."""
MARK = "TORCHBISECT_PROCESS"
"""A variable by which a process's descendants are recognised."""
_UNUSED_LIMIT = 10
"""Linux ignores ``RLIMIT_LOCKS``, so it can carry the mark to a child that gets no variables."""
Filter = Callable[[bytes], bytes]
"""Sees each piece of a stream, and an empty one at its end. Returns what is to stand for it."""


class Cancelled(Exception):
    """The work is no longer wanted."""


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str
    seconds: float
    timed_out: bool


class _Drain(threading.Thread):
    def __init__(self, pipe: IO[bytes] | None, through: Filter) -> None:
        super().__init__(daemon=True)
        self._through = through
        self._pipe, self._head, self._tail, self._total = pipe, b"", b"", 0
        self.start()

    def run(self) -> None:
        assert self._pipe
        with self._pipe as pipe:
            while chunk := os.read(pipe.fileno(), 1 << 16):
                self._keep(self._through(chunk))
                if len(chunk) < 1024:  # or each word that is printed unbuffered wakes this thread
                    time.sleep(0.002)
        self._keep(self._through(b""))

    def _keep(self, chunk: bytes) -> None:
        self._total += len(chunk)
        room = KEPT_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-KEPT_BYTES:]

    def text(self) -> str:
        self.join(2)
        head, tail = self._head, self._tail
        if self._total > 2 * KEPT_BYTES:
            head, tail = head.rpartition(b"\n")[0] or head, tail.partition(b"\n")[2] or tail
            head += b"\n[... %d bytes left out ...]\n" % (self._total - len(head) - len(tail))
        return (head + tail).decode("utf-8", "replace").replace("\r\n", "\n")


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    stop: threading.Event,
    cwd: Path | None = None,
    timeout: float | None = None,
    on_timeout: Callable[[list[psutil.Process]], None] | None = None,
    filters: tuple[Filter, Filter] = (bytes, bytes),
    stalled: Callable[[], bool] | None = None,
    confine: Callable[[], None] | None = None,
    stdin: IO[bytes] | None = None,
) -> Finished:
    """Run `command`. Nothing that it started outlives this call.

    `confine` restricts the thread that calls it, and the command inherits that.
    """
    _log.debug("running %s", shlex.join(map(str, command)))
    mark = str(int.from_bytes(os.urandom(7), "big"))
    older = set(psutil.pids())

    def start() -> subprocess.Popen[bytes]:
        if confine:
            confine()
        return subprocess.Popen(
            command,
            env={**env, MARK: mark},
            cwd=cwd,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    with ThreadPoolExecutor(1) as disposable:
        child = disposable.submit(start).result() if confine else start()
    if sys.platform == "linux":
        with logs.suppressed(psutil.Error, OSError, ValueError):
            psutil.Process(child.pid).rlimit(_UNUSED_LIMIT, (int(mark), -1))
    started, timed_out, watchdog = time.perf_counter(), False, None
    try:
        watchdog = _watchdog(child.pid)
        out, err = _Drain(child.stdout, filters[0]), _Drain(child.stderr, filters[1])
        waiter = threading.Thread(target=child.wait, daemon=True)
        waiter.start()
        while waiter.is_alive() and not timed_out:
            if stop.is_set():
                raise Cancelled
            waiter.join(0.1)
            seconds = time.perf_counter() - started
            late = timeout is not None and seconds > timeout
            timed_out = waiter.is_alive() and (late or bool(stalled and stalled()))
        seconds = time.perf_counter() - started
        if timed_out and on_timeout:
            on_timeout(_family(child.pid, mark, older))
    finally:
        _kill(child, mark, older)
        if watchdog:
            with watchdog:
                watchdog.kill()
    _log.debug("%s ended with %d after %.1f s", Path(command[0]).name, child.wait(), seconds)
    return Finished(child.wait(), out.text(), err.text(), seconds, timed_out)


def _watchdog(group: int) -> subprocess.Popen[bytes] | None:
    """Kills the group when its input closes, which happens even if this process gets SIGKILL."""
    if os.name != "posix":
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read line; kill -s KILL -- -{group}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _kill(child: subprocess.Popen[bytes], mark: str, older: set[int]) -> None:
    for _ in range(10):  # a process can fork between the search and the kill
        family = _family(child.pid if child.returncode is None else None, mark, older)
        if sys.platform != "win32":
            with logs.suppressed(OSError):
                os.killpg(child.pid, signal.SIGKILL)
        for process in family:
            with logs.suppressed(psutil.Error):
                process.kill()
        child.wait()
        if not family:
            return
        time.sleep(0.01)


def _family(pid: int | None, mark: str, older: set[int]) -> list[psutil.Process]:
    """The process and its descendants, also those that left its group and lost their parent."""
    found = []
    with logs.suppressed(psutil.Error):
        found += [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)] if pid else []
    for other in set(psutil.pids()) - older:
        with logs.suppressed(psutil.Error, OSError):
            process = psutil.Process(other)
            if _is_marked(process, mark):
                found.append(process)
    return list(dict.fromkeys(found))


def _is_marked(process: psutil.Process, mark: str) -> bool:
    if sys.platform == "linux" and process.rlimit(_UNUSED_LIMIT)[0] == int(mark):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return bool(process.environ().get(MARK) == mark)

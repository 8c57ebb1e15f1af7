"""A process that makes a script's imports once, and then forks a process for each run.

Its standard input is a socket. A request is JSON, with three descriptors: one for the answers,
which are the process id and later the exit status, and the run's two output streams.
"""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import json
import os
import random
import signal
import socket
import sys
import threading
import time
from array import array
from pathlib import Path
from typing import Any, Iterator

from ..model.messages import BEGIN, END
from . import hashing

READY = b"ready"
LARGEST_REQUEST = 200_000
_CHEAP_SECONDS = 0.15
_unseeded: list[random.Random] = []
"""Generators that the imports seeded from the system, as each fresh process would do anew."""
_ballast: list[bytes] = []


def serve(package: str, imports: list[str]) -> str:
    """Returns only in a forked process, with the file of its orders."""
    requests = socket.socket(fileno=os.dup(0))
    files = [Path(os.devnull), Path.cwd().with_name("stdout"), Path.cwd().with_name("stderr")]
    for number, path in enumerate(files):
        with path.open("wb" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    obstacle = _import(package, imports)
    requests.send(obstacle.encode() or READY)
    if obstacle:
        os._exit(0)
    printed = [path.read_bytes() for path in files[1:]]
    gc.freeze()  # or each collection would copy the pages that the forks share
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, attached, _, _ = requests.recvmsg(LARGEST_REQUEST, socket.CMSG_SPACE(12))
        if not request:
            os._exit(0)
        answers, *streams = array("i", attached[0][2])
        if not os.fork():
            requests.close()
            _fork_and_wait(answers, streams)
            return _become(json.loads(request), streams, printed)
        for descriptor in (answers, *streams):
            os.close(descriptor)


def _import(package: str, imports: list[str]) -> str:
    """Returns what a fork would not inherit properly, if there is any such thing."""
    before = random.getstate(), _open_files()
    started = time.process_time()
    hashing.WATCH.start()
    # Each run will meet the same error, and report it.
    with contextlib.suppress(Exception), _noting_unseeded():
        for module, statement in zip(imports[::2], imports[1::2]):
            if not _is_installed(module):
                break
            exec(statement, {"__name__": "__main__"})
    # Every large package goes through some set as it is imported, so there this tells nothing.
    if hashing.WATCH.stop() and time.process_time() - started < _CHEAP_SECONDS:
        return "sets"
    hashing.WATCH.seen = ""
    if package not in sys.modules:
        return "no import"
    if random.getstate() != before[0] or _has_numpy_generators():
        return "random numbers"
    if _open_files() != before[1]:
        return "open files"
    if threading.active_count() > 1:
        return "threads"
    # A library that is ready for forks, as OpenBLAS is, stops its threads at the first one.
    trial = os.fork()
    if not trial:
        os._exit(0)
    os.waitpid(trial, 0)
    return "threads" if len(list(Path("/proc/self/task").iterdir())) > 1 else ""


def _is_installed(module: str) -> bool:
    """The user's own code is imported only where its writes are kept apart."""
    spec = importlib.util.find_spec(module)
    homes = sys.prefix, sys.base_prefix
    return spec is not None and (not spec.has_location or str(spec.origin).startswith(homes))


@contextlib.contextmanager
def _noting_unseeded() -> Iterator[None]:
    seed = random.Random.seed

    def noting(generator: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            _unseeded.append(generator)
        seed(generator, a, version)

    random.Random.seed = noting  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        random.Random.seed = seed  # type: ignore[method-assign]


def _has_numpy_generators() -> bool:
    """Besides the global one, which each run seeds."""
    kind = getattr(sys.modules.get("numpy.random"), "BitGenerator", None)
    return bool(kind and sum(issubclass(type(one), kind) for one in gc.get_objects()) > 1)


def _open_files() -> set[str]:
    """Forks would share their positions. Devices and libraries have none that matters."""
    found = set()
    for descriptor in list(Path("/proc/self/fd").iterdir()):
        with contextlib.suppress(OSError):
            found.add(os.readlink(descriptor))
    return {name for name in found if not name.startswith(("/dev/", "/proc/", sys.prefix))}


def _fork_and_wait(answers: int, streams: list[int]) -> None:
    """Returns in the child. The parent stays to report how that ends."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    child = os.fork()
    if not child:
        os.setsid()
        os.write(answers, b"%d\n" % os.getpid())
        os.close(answers)
        return
    try:
        for stream in streams:
            os.close(stream)
        status = os.waitpid(child, 0)[1]
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        os.write(answers, b"%d\n" % code)
    finally:
        os._exit(0)


def _become(request: dict[str, Any], streams: list[int], printed: list[bytes]) -> str:
    for number, stream in enumerate(streams, start=1):
        os.dup2(stream, number)
        os.close(stream)
    os.write(1, printed[0])
    os.write(2, BEGIN + printed[1] + END)
    os.chdir(request["folder"])
    _overwrite(*request["mark"])
    os.environ.update(request["variables"])
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = None
    for generator in _unseeded:
        random.Random.seed(generator)
    _shift_addresses()
    if request["watch"]:
        hashing.WATCH.start()
    return str(request["orders"])


def _shift_addresses() -> None:
    """Otherwise the objects of each fork would lie at the same addresses, equally aligned."""
    chance = random.Random()
    blocks = [bytes(chance.randrange(2 ** chance.randrange(4, 14))) for _ in range(1000)]
    _ballast.extend(chance.sample(blocks, 500))


def _overwrite(name: str, value: str) -> None:
    """Other processes see a variable only as it stands in the memory that this one began with."""
    with contextlib.suppress(ImportError):
        import ctypes

        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_void_p
        if len(os.environ.get(name, "")) == len(value):
            ctypes.memmove(getenv(name.encode()), value.encode(), len(value))

"""Choosing a worker for each request, and going on when one is lost."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from torchbisect.envs.candidate import Candidate
from torchbisect.envs.machines import Machine
from torchbisect.model import blobs
from torchbisect.model.blobs import Blob
from torchbisect.model.errors import CommandError, InputError, MachineError
from torchbisect.model.progress import Progress
from torchbisect.model.records import Run
from torchbisect.run import worker
from torchbisect.run.request import RunRequest
from torchbisect.run.siblings import siblings
from torchbisect.system import logs
from torchbisect.system.processes import Cancelled

T = TypeVar("T")
_log = logging.getLogger(__name__)
_CONNECT_SECONDS = 8
_RESTART_SECONDS = 8
_MOST_LOSSES = 3
_TLS_FILES = ("CA_FILE", "CLIENT__CERT", "CLIENT__KEY")


class ClusterRunner:
    """Dask moves the requests. Where each goes is decided here: Dask can't know of environments."""

    def __init__(self, address: str, devices: Sequence[str], progress: Progress) -> None:
        self._client = _connect(address)
        self._devices, self._progress = devices, progress
        self._session, self._lock = uuid.uuid4().hex, threading.RLock()
        self._machines: dict[tuple[str, bool], Machine] = {}
        self._answers: dict[tuple[str, str, bool], Machine | str] = {}
        self._environments: dict[str, set[str]] = {}
        self._building: dict[str, str] = {}
        self._busy: Counter[str] = Counter()
        self._closed = False
        self.workers = max(len(self._workers()), 1)

    def machine(self, device: str, sandboxed: bool) -> Machine:
        if (device, sandboxed) not in self._machines:
            answers = self._ask(device, sandboxed)
            able = {name: found for name, found in answers.items() if isinstance(found, Machine)}
            if not able:
                start = "dask worker ADDRESS"
                if device != "cpu":
                    start += f" --resources {device}=1"
                raise InputError(
                    " ".join(
                        [f"No worker can run scripts on {device}.", *map(str, answers.values())]
                    ),
                    f"Install torchbisect[cluster] on a machine that can, and start `{start}`.",
                )
            # To compare devices, the CPU should be that of the machine with the other device.
            workers = self._workers()
            both = [
                m for n, m in able.items() if all(_has(workers.get(n), d) for d in self._devices)
            ]
            self._machines[device, sandboxed] = max(
                both or able.values(), key=lambda m: sum(_serves(o, m) for o in able.values())
            )
        return self._machines[device, sandboxed]

    def has(self, candidate: Candidate) -> bool:
        return any(candidate.key in keys for keys in list(self._environments.values()))

    @contextlib.contextmanager
    def installed(
        self, request: RunRequest, stop: threading.Event, *, guess: bool
    ) -> Iterator[None]:
        """A worker's cache evicts by age alone."""
        name, reply = self._submit(request, worker.install, guess)
        self._note(name, request, reply)
        yield

    def run(self, request: RunRequest) -> Run:
        name, reply = self._submit(request, worker.run, siblings(request.workload))
        self._note(name, request, reply)
        assert reply.run
        for blob in reply.run.blobs:
            if not blob.path.exists():
                blobs.put(self._pieces(name, blob))
        return replace(reply.run, setting=replace(reply.run.setting, host=name))

    def read(self, request: RunRequest, files: Sequence[str]) -> dict[str, str]:
        return self._submit(request, worker.read, list(files))[1]

    def close(self) -> None:
        self._closed = True
        with logs.suppressed(Exception):
            self._on([*self._environments.keys() & self._workers()], worker.leave)
        with logs.suppressed(Exception):
            self._client.close(timeout=5)

    def _pieces(self, name: str, blob: Blob) -> Iterator[bytes]:
        for start in range(0, blob.size, worker.PIECE_BYTES):
            piece = None
            with logs.suppressed(OSError):
                piece = self._on([name], worker.piece, blob, start).get(name)
            if not isinstance(piece, bytes):
                raise MachineError(
                    f"The worker {name} was lost while it sent a run's output.",
                    "Run the same command: it goes on from here.",
                )
            yield piece

    def _note(self, name: str, request: RunRequest, reply: worker.WorkerReply) -> None:
        with self._lock:
            self._environments[name] = reply.environments
            self._building.pop(request.candidate.key, None)
        for line in reply.lines:
            self._progress.tell(f"{line} (on {name})")

    def _submit(
        self, request: RunRequest, function: Callable[..., T], extra: object
    ) -> tuple[str, T]:
        from distributed import KilledWorker

        for _ in range(_MOST_LOSSES + 1):
            with self._lock:
                name = self._choose(request)
                self._busy[name] += 1
            resource = _resource(self._workers().get(name), request.device)
            future = self._client.submit(
                # Dask would take dataclasses apart if they were the task's own arguments.
                partial(function, self._session, _portable(request), extra),
                key=f"torchbisect-{uuid.uuid4().hex}",
                workers=[name],
                resources={resource: 1} if resource and function is worker.run else None,
            )
            try:
                # A task that is tied to a lost worker would wait for ever.
                while not self._closed and name in self._workers():
                    with contextlib.suppress(asyncio.TimeoutError):
                        return name, future.result(timeout=1)
            except (KilledWorker, CancelledError) as error:
                _log.debug("%s did not answer: %r", name, error)
            finally:
                self._busy[name] -= 1
                future.release()
            if self._closed:
                raise Cancelled
            self._progress.tell(
                f"The worker {name} was lost: {request.candidate.title} will run again."
            )
        raise MachineError(
            f"Each worker that ran {request.candidate.title} was lost.",
            "Look at the workers' logs.",
        )

    def _choose(self, request: RunRequest) -> str:
        key, machine = request.candidate.key, self.machine(request.device, request.sandbox)
        deadline = time.monotonic() + _RESTART_SECONDS
        while True:
            answers = self._ask(request.device, request.sandbox).items()
            if pool := [n for n, m in answers if isinstance(m, Machine) and _serves(m, machine)]:
                break
            if time.monotonic() > deadline:
                raise MachineError(
                    f"No {machine.name} worker for {request.device} is left.",
                    "Start one, then run the same command: it goes on from here.",
                )
            time.sleep(0.5)
        name = min(
            pool,
            key=lambda name: (
                name != request.host,
                key not in self._environments[name] and self._building.get(key) != name,
                self._busy[name] + list(self._building.values()).count(name),
                -len(self._environments[name]),
            ),
        )
        if key not in self._environments[name]:
            self._building[key] = name
        return name

    def _ask(self, device: str, sandboxed: bool) -> dict[str, Machine | str]:
        """Each worker that advertises the device, with its machine or why it can't be used."""
        names = [name for name, facts in self._workers().items() if _has(facts, device)]
        new = [name for name in names if (name, device, sandboxed) not in self._answers]
        replies = self._on(new, worker.join, version("torchbisect"), device, sandboxed)
        for name, reply in replies.items():
            if isinstance(reply, tuple):
                self._answers[name, device, sandboxed], self._environments[name] = reply
            else:
                problem = reply.message if isinstance(reply, CommandError) else f"{reply}."
                self._answers[name, device, sandboxed] = f"{name}: {problem}"
        return {name: self._answers[name, device, sandboxed] for name in names}

    def _on(self, names: list[str], function: Callable[..., object], *arguments: object) -> Any:
        if not names:
            return {}
        return self._client.run(
            function, self._session, *arguments, workers=names, on_error="return"
        )

    def _workers(self) -> dict[str, Any]:
        try:
            return dict(
                self._client.sync(
                    self._client.scheduler.identity, n_workers=-1, callback_timeout=30
                )["workers"]
            )
        except (OSError, AttributeError, RuntimeError, asyncio.TimeoutError):
            raise MachineError(
                "The connection to the scheduler was lost.",
                "When it is back, run the same command: it goes on from here.",
            ) from None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--cluster needs Dask, which is not installed.", "Install torchbisect[cluster]."
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    # One that failed to start would, when collected, wait long and then print a traceback.
    client: Any = type("Client", (Client,), {"__del__": lambda _: None})
    try:
        return client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as error:
        hint = "Give an address like tcp://host:8786."
        if address.startswith("tls://"):
            names = (f"DASK_DISTRIBUTED__COMM__TLS__{end}" for end in _TLS_FILES)
            hint = f"Name your certificates in {', '.join(names)}."
        raise InputError(f"--cluster {address} can't be used: {error}", hint) from None
    except OSError:
        raise MachineError(
            f"No Dask scheduler answers at {address}.",
            "Check the address and the TLS settings, and that `dask scheduler` is running.",
        ) from None


def _resource(facts: Any, device: str) -> str:
    """The name under which a worker advertises the device. ``GPU`` is Dask's usual one."""
    names = (device, "gpu") if device == "cuda" else (device,)
    offered = facts["resources"] if facts else {}
    return next((name for name in offered if name.lower() in names and offered[name] >= 1), "")


def _has(facts: Any, device: str) -> bool:
    return device == "cpu" or bool(_resource(facts, device))


def _serves(one: Machine, chosen: Machine) -> bool:
    """Whether `one` can run the wheels that are picked for `chosen`."""
    alike = replace(one, platforms=()) == replace(chosen, platforms=())
    return alike and set(chosen.platforms) <= set(one.platforms)


def _portable(request: RunRequest) -> RunRequest:
    workload = replace(request.workload, path=None, folder=None)
    return replace(
        request,
        workload=workload,
        inherited=worker.variables_to_send(os.environ),
        overlay=dict(request.overlay),  # its texts may be on this machine's disk
    )

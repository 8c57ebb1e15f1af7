"""Letting the runs of one command take turns on its machines."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import TypeVar

from torchbisect.model.progress import Progress
from torchbisect.model.records import Run
from torchbisect.run.installs import POLL_SECONDS, Installs
from torchbisect.run.request import RunRequest
from torchbisect.run.runner import Runner
from torchbisect.system.processes import Cancelled

T = TypeVar("T")
_log = logging.getLogger(__name__)


class RunQueue:
    """Any thread may ask for a run, and waits for its environment and for one of `jobs` slots."""

    def __init__(
        self, runner: Runner, progress: Progress, jobs: int | None, *, on_cluster: bool
    ) -> None:
        self.runner, self.progress = runner, progress
        self.jobs = min(jobs or runner.workers, runner.workers) if on_cluster else jobs or 1
        self._on_cluster = on_cluster
        self._threads = ThreadPoolExecutor(max_workers=10_000)  # the slots are the real limit
        self.installs = Installs(runner, self._threads)
        self._changed = threading.Condition()
        self._free = self.jobs
        self._holders: set[int] = set()
        self._turns_taken = 0
        self._closed = False

    def run(self, request: RunRequest, activity: str = "", *, alone: bool = True) -> Run:
        """A measurement or a run on a GPU is always alone."""
        activity = activity or f"{request.candidate.title}: running {request.workload.name}"
        alone = alone or bool(request.metric) or request.device != "cpu"
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.installs.installed(request))
            stack.enter_context(self.turn(alone=alone))
            if request.metric:
                stack.enter_context(self.installs.paused())
            stack.enter_context(self.progress.during(activity))
            _log.debug("running %s in %s", request.workload.name, request.candidate.key)
            turns_before, others = self._turns_taken, len(self._holders) > 1
            (run,) = self.in_threads([partial(self.runner.run, request)])
            overlapped = others or self._turns_taken != turns_before
        run = replace(run, parallel=overlapped and not self._on_cluster)
        if run.parallel and not alone and run.escaped and run.status != "ok":
            return self.run(request, activity)  # the file may have been the other run's
        return run

    def in_threads(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """Make the calls side by side. Ctrl-C leaves them going until `close`."""
        futures = [self._threads.submit(call) for call in calls]
        while wait(futures, POLL_SECONDS).not_done:
            pass
        return [future.result() for future in futures]

    @contextlib.contextmanager
    def turn(self, *, alone: bool) -> Iterator[None]:
        """Hold one slot, or the whole machine. A thread that holds a turn needs no other."""
        thread = threading.get_ident()
        if thread in self._holders:
            yield
            return
        # A worker of a cluster makes one run at a time, so there every run is alone.
        slots = self.jobs if alone and not self._on_cluster else 1
        with self._changed:
            while self._free < slots and not self._closed:
                self._changed.wait(POLL_SECONDS)
            if self._closed:
                raise Cancelled
            self._free -= slots
            self._holders.add(thread)
            self._turns_taken += 1
        try:
            yield
        finally:
            with self._changed:
                self._free += slots
                self._holders.remove(thread)
                self._changed.notify_all()

    def close(self) -> None:
        """Stop the installs and the runs. Whoever waits for one gets `Cancelled`."""
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._changed.notify_all()
        self.installs.close()
        self.runner.close()
        self._threads.shutdown()

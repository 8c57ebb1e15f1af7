"""Where runs happen: on this machine (`local.py`) or on a Dask cluster (`cluster.py`)."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from torchbisect.envs.candidate import Candidate
from torchbisect.envs.machines import Machine
from torchbisect.model.records import Run
from torchbisect.run.request import RunRequest


class Runner(Protocol):
    """Installs and runs what it is given, from any thread. `RunQueue` decides when."""

    workers: int
    """How many machines it has."""

    def machine(self, device: str, sandboxed: bool) -> Machine:
        """The machine that will run requests for `device`. Raises `InputError` if there is none."""

    def has(self, candidate: Candidate) -> bool:
        """Whether its environment exists already."""

    def installed(
        self, request: RunRequest, stop: threading.Event, *, guess: bool
    ) -> AbstractContextManager[object]:
        """Builds the environment, and keeps it from eviction until the block ends."""

    def run(self, request: RunRequest) -> Run:
        """Builds the environment first, if need be."""

    def read(self, request: RunRequest, files: Sequence[str]) -> dict[str, str]:
        """Those of `files`, relative to site-packages, that the request's environment has."""

    def close(self) -> None:
        """Stops the runs that are under way."""

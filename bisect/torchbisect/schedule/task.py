"""What the scheduler asks of a piece of work."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from torchbisect.model.records import Run
from torchbisect.run.request import RunRequest
from torchbisect.session.events import Event

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Wish(Generic[Key]):
    """One run that a task wants."""

    choices: Mapping[Key, float]
    """Any one will do. Each comes with how much the task would learn from it."""
    guess: bool = False
    """It may be wanted later, so it is installed if there is time, and not run."""
    can_wait: bool = False
    """No install depends on its result, so other runs go first."""
    alone: bool = False
    """It must not share the machine with another run."""


class Task(Protocol[Key]):
    """Names its runs by keys of its own. It is only ever called from one thread."""

    def wishes(self) -> Sequence[Wish[Key]]:
        """What it could use now, in any order or all at once. With none left, it is finished.

        A guess never comes alone.
        """

    def request(self, key: Key) -> RunRequest: ...

    def activity(self, key: Key) -> Event:
        """What to show during that run."""

    def record(self, key: Key, run: Run) -> None: ...


@dataclass(frozen=True)
class Choice:
    """One way to meet a wish, as the scheduler weighs it."""

    task: Task[Any]
    wish: Wish[Any]
    key: Any
    request: RunRequest
    ready: bool
    worth: float

    @property
    def environment(self) -> str:
        return self.request.candidate.key


class FixedRuns:
    """The simplest task: each of some requests, once."""

    def __init__(self, requests: Sequence[RunRequest]) -> None:
        self._requests = requests
        self.runs: dict[int, Run] = {}

    def wishes(self) -> list[Wish[int]]:
        return [Wish({key: 1}) for key in range(len(self._requests)) if key not in self.runs]

    def request(self, key: int) -> RunRequest:
        return self._requests[key]

    def activity(self, key: int) -> Event:
        return f"{self._requests[key].candidate.title}: running {self._requests[key].workload.name}"

    def record(self, key: int, run: Run) -> None:
        self.runs[key] = run

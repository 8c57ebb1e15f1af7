"""What the commands tell `Progress`. `cli/progress.py` has the words."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from torchbisect.model.records import Run
from torchbisect.search.groups import Behaviour
from torchbisect.search.purposes import Purpose
from torchbisect.workload import Workload


class Event:
    pass


@dataclass(frozen=True)
class ReadingIndex(Event):
    package: str


@dataclass(frozen=True)
class Resolving(Event):
    names: list[str]


@dataclass(frozen=True)
class Differences(Event):
    old: str
    new: str
    count: int


@dataclass(frozen=True)
class FoundUpgrade(Event):
    package: str


@dataclass(frozen=True)
class NoSuchDevice(Event):
    device: str


@dataclass(frozen=True)
class Loaded(Event):
    workload: Workload
    unknown_imports: list[str]
    named_range: list[str]
    """The flags for the range that the report names, if that is the one in use."""
    resumed_runs: int


@dataclass(frozen=True)
class Outlook(Event):
    package: str
    first: str
    last: str
    releases: int
    cached: int
    downloads: int
    download_size: float


@dataclass(frozen=True)
class Subject:
    """What is run, and where. The workload is named only in a batch."""

    candidate: str
    device: str = "cpu"
    workload: str = ""


@dataclass(frozen=True)
class Running(Event):
    subject: Subject
    purpose: Purpose
    number: int


@dataclass(frozen=True)
class Ran(Event):
    subject: Subject
    run: Run
    metric: str | None = None
    steps_left: int | None = None
    behaviour: Behaviour | None = None


@dataclass(frozen=True)
class Asking(Event):
    subject: Subject
    held: dict[str, str]
    """Parts of its environment that are set to another release's."""
    run: Run
    files: list[Path]


@dataclass(frozen=True)
class StartingAgain(Event):
    subject: Subject


@dataclass(frozen=True)
class Predicting(Event):
    before: str
    after: str


@dataclass(frozen=True)
class Explaining(Event):
    before: str
    after: str


@dataclass(frozen=True)
class FindingCommit(Event):
    before: str
    after: str


@dataclass(frozen=True)
class Shrinking(Event):
    before: str
    after: str


@dataclass(frozen=True)
class Shrunk(Event):
    after: str
    lines: int
    runs: int
    done: bool = False


@dataclass(frozen=True)
class Advising(Event):
    before: str
    after: str


@dataclass(frozen=True)
class ReproDone(Event):
    name: str
    outcome: str

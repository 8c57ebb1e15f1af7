"""Why a search gives no verdict, or blames no release. `report/doubts.py` has the words."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from torchbisect.model.records import Run
from torchbisect.model.skips import Skip
from torchbisect.search.groups import Flakiness


class PlainDoubt(Enum):
    OUTPUT_TOO_NOISY = auto()
    OTHER_DRAWS = auto()
    NOISY_MACHINE = auto()
    RAN_ELSEWHERE = auto()
    MAY_BE_VERSION = auto()
    MAY_BE_TIME = auto()


@dataclass(frozen=True)
class NothingToJudge:
    run: Run


@dataclass(frozen=True)
class Incomplete:
    """Both ends fail for something that the workload lacks."""

    run: Run


@dataclass(frozen=True)
class NotImported:
    others: list[str]
    """The packages that the workload imports in its place."""


@dataclass(frozen=True)
class NeverCalled:
    name: str


@dataclass(frozen=True)
class LeftBehind:
    name: str


@dataclass(frozen=True)
class TooLarge:
    name: str


@dataclass(frozen=True)
class FlakyAtBothEnds:
    old: Flakiness
    new: Flakiness


@dataclass(frozen=True)
class MayBeChance:
    flakiness: Flakiness


@dataclass(frozen=True)
class NearTimeout:
    """One side timed out, and the other took `seconds`, which is not far short of it."""

    seconds: float


@dataclass(frozen=True)
class BothTimedOut:
    seconds: float


@dataclass(frozen=True)
class Gradual:
    metric: str
    old: float
    new: float


@dataclass(frozen=True)
class FlakyWhenHeld:
    version: str
    held: dict[str, str]


@dataclass(frozen=True)
class OtherCause:
    """With `held` in place of `usual`, the release `version` behaves like `like`."""

    version: str
    like: str
    held: dict[str, str]
    usual: dict[str, str]


@dataclass(frozen=True)
class OnlyAsReported:
    """`version` ends well with the packages of its time, and not so with the report's `held`."""

    version: str
    held: dict[str, str]
    usual: Run
    theirs: Run


@dataclass(frozen=True)
class NotReproduced:
    """None of the releases that were `tried` raises any of the report's `errors`."""

    errors: list[str]
    tried: list[str]
    held: dict[str, str]
    """The report's other packages, if they were tried too."""


@dataclass(frozen=True)
class Untestable:
    """`version` can't be tested, and those that can, `tested`, show no change."""

    version: str
    skip: Skip
    tested: tuple[str, ...]


@dataclass(frozen=True)
class Unconfirmed:
    before: str
    after: str
    doubt: Doubt


Doubt = (
    PlainDoubt
    | NothingToJudge
    | Incomplete
    | NotImported
    | NeverCalled
    | LeftBehind
    | TooLarge
    | FlakyAtBothEnds
    | MayBeChance
    | NearTimeout
    | BothTimedOut
    | Gradual
    | FlakyWhenHeld
    | OtherCause
    | OnlyAsReported
    | NotReproduced
    | Untestable
    | Unconfirmed
)

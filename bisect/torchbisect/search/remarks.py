"""What a verdict rests on. `report/remarks.py` has the words."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from torchbisect.compare.comparator import Channel
from torchbisect.search.groups import Flakiness


class Fact(Enum):
    VALUES_NOT_COMPARED = auto()
    FEW_RUNS = auto()
    HANG_MAY_BE_SLOW = auto()
    SAME_DRAWS = auto()
    STAYS_WITH_OTHER_SEEDS = auto()
    SAME_ENVIRONMENT = auto()
    JUDGED_BY_A_PERSON = auto()
    ONLY_COST_DIFFERS = auto()


@dataclass(frozen=True)
class Repeated:
    """How often each release ran. `stray` of those runs failed and were left out."""

    counts: dict[str, int]
    differed: bool = False
    stray: int = 0


@dataclass(frozen=True)
class Measured:
    metric: str
    turns: int = 0


@dataclass(frozen=True)
class NotCompared:
    channels: list[Channel]


@dataclass(frozen=True)
class Masked:
    """Lines that differ between the ends only in noise."""

    lines: list[tuple[str, str]]


@dataclass(frozen=True)
class Rounded:
    """Floats differ between the ends, by at most this share of their size."""

    size: float


@dataclass(frozen=True)
class StaysWhenHeld:
    version: str
    other: str
    held: dict[str, str]


@dataclass(frozen=True)
class NotHeld:
    parts: dict[str, tuple[str, str]]


Remark = (
    Fact
    | Repeated
    | Measured
    | NotCompared
    | Masked
    | Rounded
    | StaysWhenHeld
    | NotHeld
    | Flakiness
)

"""How what runs differs from what was handed over. `report/repairs.py` has the sentences."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class Tidied(Enum):
    COLOUR_CODES = auto()
    TYPOGRAPHY = auto()
    INLINE_PROGRAM = auto()
    INDENTATION = auto()
    MAGICS = auto()
    TRANSCRIPT = auto()
    NOTEBOOK = auto()
    ECHO = auto()
    LINE_NUMBERS = auto()
    EVENT_LOOP = auto()


@dataclass(frozen=True)
class AssumedEncoding:
    encoding: str


@dataclass(frozen=True)
class TookCode:
    lines: tuple[int, ...]


@dataclass(frozen=True)
class JoinedModule:
    name: str


@dataclass(frozen=True)
class LeftOutExcerpt:
    line: int


@dataclass(frozen=True)
class LeftOutCell:
    magic: str


@dataclass(frozen=True)
class ShownFailing:
    error: str
    kept: bool
    """Whether the statement still runs, with its error caught."""


@dataclass(frozen=True)
class LeftOutFailing:
    line: int


@dataclass(frozen=True)
class TookInvocation:
    words: str


@dataclass(frozen=True)
class AddedImport:
    statement: str


@dataclass(frozen=True)
class CalledTest:
    name: str


@dataclass(frozen=True)
class LeftItsFolder:
    hidden_module: str


@dataclass(frozen=True)
class IgnoredDependency:
    requirement: str


@dataclass(frozen=True)
class MovedToDevice:
    origins: tuple[str, ...]
    device: str


Repair = (
    Tidied
    | AssumedEncoding
    | TookCode
    | JoinedModule
    | LeftOutExcerpt
    | LeftOutCell
    | ShownFailing
    | LeftOutFailing
    | TookInvocation
    | AddedImport
    | CalledTest
    | LeftItsFolder
    | IgnoredDependency
    | MovedToDevice
)

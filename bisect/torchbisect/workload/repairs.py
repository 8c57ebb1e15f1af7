"""How what runs differs from what was handed over. `report/repairs.py` has the sentences."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class Repaired(Enum):
    ENCODING = auto()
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
    TOOK_CODE = auto()
    TOOK_INVOCATION = auto()
    JOINED_MODULE = auto()
    LEFT_OUT_EXCERPT = auto()
    LEFT_OUT_CELL = auto()
    LEFT_OUT_TYPO = auto()
    LEFT_OUT_FAILING = auto()
    CAUGHT_ERROR = auto()
    ADDED_IMPORT = auto()
    CALLED_TEST = auto()
    LEFT_ITS_FOLDER = auto()
    IGNORED_DEPENDENCY = auto()
    DEVICE = auto()


@dataclass(frozen=True)
class Repair:
    kind: Repaired
    subject: str = ""
    """What it was about, such as a line, a statement or a name."""

"""The reasons why a repro is not as small as was asked for."""

from enum import Enum, auto


class Shortfall(Enum):
    COST = auto()
    FLAKY = auto()
    NOT_ISOLATED = auto()
    """A command has no script to cut down, and no part of its code shows the change alone."""
    NOT_SHOWN = auto()
    """Nothing that the script could print under plain Python differs."""
    DELETES = auto()
    OUT_OF_BUDGET = auto()
    NEEDS_FILES = auto()
    FAILED = auto()


class NotShrunk(Exception):
    def __init__(self, shortfall: Shortfall) -> None:
        super().__init__(shortfall)
        self.shortfall = shortfall

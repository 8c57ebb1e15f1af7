"""Why a search wants a run. `cli/` has the words for each."""

from enum import Enum, auto


class Purpose(Enum):
    END_OF_RANGE = auto()
    NARROWING = auto()
    FIRST_RUN = auto()
    MEASURING_NOISE = auto()
    MEASURING_COST = auto()
    OTHER_SEEDS = auto()
    COMPARING_DRAWS = auto()
    COUNTING_FLAKY_RUNS = auto()
    LOOKING_FOR_FLAKINESS = auto()
    CONFIRMING = auto()
    HOLDING_ENVIRONMENT_EQUAL = auto()

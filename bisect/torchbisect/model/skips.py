"""Why a candidate can't be tested. `report/skips.py` has the sentence for each reason.

The agent imports this too, so it keeps to the standard library of Python 3.7.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class Reason(Enum):
    # Known from the index.
    NO_WHEEL = auto()
    NO_WHEEL_FOR_PYTHON = auto()
    NO_WHEEL_FOR_SYNTAX = auto()
    NO_SUCH_BUILD = auto()
    NO_MPS_YET = auto()
    MACOS_TOO_OLD = auto()
    DRIVER_TOO_OLD = auto()
    NO_CODE_FOR_GPU = auto()
    # Met while installing.
    NO_PYTHON = auto()
    NO_COMPANION = auto()
    UNSOLVABLE = auto()
    INSTALL_FAILED = auto()
    WRONG_HASH = auto()
    NOT_CACHED = auto()
    # Met while running.
    PYTHON_DID_NOT_START = auto()
    NOT_IMPORTABLE = auto()
    IMPORT_FAILED = auto()
    KERNEL_FAILED = auto()
    SYNTAX_TOO_NEW = auto()
    NO_DEFAULT_DEVICE = auto()
    COMPILE_UNSUPPORTED = auto()
    MISSING_IMPORT = auto()
    OTHER_COPY_IMPORTED = auto()
    NO_COMPILER = auto()
    COMMAND_NOT_FOUND = auto()
    NO_TESTS = auto()
    NO_GPU = auto()
    # The run took place, and can't answer the question.
    EXITED_125 = auto()
    ANSWERED_SKIP = auto()
    NOT_MEASURED = auto()
    NOT_IMPORTED = auto()
    ALL_TESTS_SKIPPED = auto()
    OTHER_DRAWS = auto()
    # Known from the index.
    ONLY_SOURCE = auto()


_OF_THE_WORKLOAD = (
    Reason.MISSING_IMPORT,
    Reason.OTHER_COPY_IMPORTED,
    Reason.NO_COMPILER,
    Reason.COMMAND_NOT_FOUND,
    Reason.NO_TESTS,
    Reason.NO_GPU,
    Reason.NOT_IMPORTED,
)


@dataclass(frozen=True)
class Skip:
    reason: Reason
    subject: str = ""
    """What is lacking or failed, such as a module, a build or a Python."""
    detail: str = ""
    """What there is in its place, or another program's own words."""
    build: str = ""
    others: tuple[Skip, ...] = ()
    """Why the release's other builds won't do either."""

    @property
    def stops_search(self) -> bool:
        """The workload lacks something, so other candidates will do no better."""
        return self.reason in _OF_THE_WORKLOAD


class Skipped(Exception):
    def __init__(self, skip: Skip) -> None:
        super().__init__(skip)
        self.skip = skip

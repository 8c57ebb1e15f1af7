"""What was found out about the cause of a change."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

from torchbisect.diagnose.cause.edits import Edit
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.trace import Mismatch
from torchbisect.model.records import Overlay, Run
from torchbisect.model.result import Gain


class Problem(Enum):
    """Each member is a reason why there is no explanation, or only part of one."""

    FAILED = auto()
    # Of the location.
    TRACE_FAILED = auto()
    TRACE_BEHAVED_DIFFERENTLY = auto()
    TRACES_AGREE = auto()
    INPUTS_DIFFER = auto()
    OTHER_DRAWS = auto()
    CRASH_MAY_BE_LATE = auto()
    KERNEL_NOT_FOUND = auto()
    # Of the proof.
    FLAKY = auto()
    NO_SWAP_FLIPS = auto()
    NOT_ALL_SEEN = auto()
    OUT_OF_BUDGET = auto()
    NOT_NARROWED = auto()
    SWAP_NOT_REPEATED = auto()
    COST_NOT_REPEATED = auto()
    NOT_IN_CODE = auto()


@dataclass(frozen=True, kw_only=True)
class Location:
    """This is the place in the workload where the two sides first differ."""

    file: str = ""
    """This is one of the workload's own files, or empty for the script."""
    line: int | None = None
    code: str = ""
    module: str = ""
    operation: str = ""
    calls: list[str] = field(default_factory=list)
    mismatch: Mismatch | None = None
    """This is what the operation did on each side, if a trace shows it."""
    warnings: tuple[str, str] = ("", "")
    """These are the warnings that the line gave on each side."""
    missing: bool = False
    """The operation is a name that one side's module lacks."""
    shows_on: int | None = None
    """The operation made or changed an object, whose difference is seen only on this line."""
    only_shows: bool = False
    """The operation merely prints a value, so it is the symptom and no cause."""
    surfaced: Location | None = None
    """A failed kernel that nothing waits for raises its error on this later line."""
    problem: Problem | None = None


@dataclass(frozen=True)
class Proof:
    """With these edits from the other side, the host behaves like the other side."""

    host: Side
    edits: list[Edit]
    needs: list[Edit]
    """The edits use these definitions and imports, which the host lacks."""
    files: Overlay
    cost: float | None
    """With a metric, this is what the host costs with the edits."""


@dataclass(frozen=True, kw_only=True)
class Cause:
    location: Location = field(default_factory=Location)
    proof: Proof | None = None
    native: bool = False
    """Swapping all the Python that ran left the behaviour alone."""
    worse: int = 1
    """This is the index of the side that misbehaves. For a fix it is 0, the old side."""
    backends: dict[str, Run] = field(default_factory=dict)
    """These are that side's runs under each ``torch.compile`` backend."""
    backend: str = ""
    """This is the first backend that shows its behaviour."""
    problem: Problem | None = None
    """This says why there is neither a proof nor evidence for native code."""
    gains: list[Gain] = field(default_factory=list)

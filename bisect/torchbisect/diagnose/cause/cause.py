"""What was found out about a change. `report/causes.py` puts it into words."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

from torchbisect.diagnose.cause.edits import Edit
from torchbisect.diagnose.cause.mismatches import Mismatch
from torchbisect.diagnose.cause.side import Side
from torchbisect.model.records import Run


class Problem(Enum):
    """Why there is no explanation, or only part of one."""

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
    OUT_OF_TIME = auto()
    NOT_NARROWED = auto()
    SWAP_NOT_REPEATED = auto()
    NOT_IN_CODE = auto()


@dataclass(frozen=True, kw_only=True)
class Location:
    """Where the two sides part."""

    file: str = ""
    """One of the workload's own. Empty for the script."""
    line: int | None = None
    code: str = ""
    module: str = ""
    operation: str = ""
    calls: list[str] = field(default_factory=list)
    mismatch: Mismatch | None = None
    """What the operation did on each side. None if all that is known is how the runs ended."""
    warnings: tuple[str, str] = ("", "")
    """What that line warned of on each side."""
    missing: bool = False
    """The operation is a name that one side's module lacks."""
    surfaced: Location | None = None
    """The later line at which a kernel's failure is raised, when nothing waits for the kernel."""
    problem: Problem | None = None


@dataclass(frozen=True, kw_only=True)
class Proof:
    """With these edits from the other side, the host behaves like the other side."""

    host: Side
    edits: list[Edit]
    needs: list[Edit]
    """The definitions and imports that they use and the host lacks."""


@dataclass(frozen=True, kw_only=True)
class Cause:
    location: Location = field(default_factory=Location)
    proof: Proof | None = None
    native: bool = False
    """Swapping all the Python that ran left the behaviour alone."""
    worse: int = 1
    """The side that misbehaves, which for a fix is 0, the older."""
    backends: dict[str, Run] = field(default_factory=dict)
    """What that side did under each ``torch.compile`` backend."""
    backend: str = ""
    """The first of them that shows its behaviour."""
    problem: Problem | None = None
    """Why there is neither a proof nor evidence for native code."""

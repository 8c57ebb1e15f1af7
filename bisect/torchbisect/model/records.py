"""What one run did."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from torchbisect.model.blobs import Blob
from torchbisect.model.messages import FailedExpression, Omission
from torchbisect.model.result import Raised, Status, Watched
from torchbisect.model.skips import Skip
from torchbisect.model.study_messages import StudyRecord

Seeding = Literal["varied", "fixed", "shifted"]
Control = Literal["renamed", "disturbed"]
"""`agent/disguise.py` says what each changes."""
CONTROLS: tuple[Control, ...] = ("renamed", "disturbed")
Answer = Literal["old", "new", "skip"]
Metric = Literal["time", "memory"]
Overlay = Mapping[str, str | None]
"""Source to lay over the installed files, by path in site-packages. None hides a module."""


@dataclass(frozen=True)
class Setup:
    """A search names each way to run the workload with one of these. Its nth run has the seed n."""

    version: str
    """This is a release, or the name of a mix of pins."""
    seeding: Seeding = "varied"
    held: tuple[tuple[str, str], ...] = ()
    """These parts of the environment are set to another release's."""
    against: str = ""
    """Measurements take turns with those of this release."""
    control: Control | None = None


Choices = dict[Setup, float]
"""Any one will do. Each comes with the bits of information that it is expected to give."""


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Where a run took place."""

    python: str = ""
    module: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    pinned: list[str] = field(default_factory=list)
    wheel: str = ""
    flavour: str = ""
    source: str = ""
    commit: str = ""
    cached: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    host: str = ""


@dataclass(frozen=True)
class Output:
    """All that a run printed. `output.lines` reads it."""

    stdout: Blob
    stderr: Blob
    """Only what the workload wrote there."""
    chatter: Blob
    """The rest of standard error: warnings, what imports print, and the final traceback."""
    value: Blob


@dataclass(frozen=True)
class TestResult:
    status: str
    """``passed``, ``skipped``, ``failed``, or ``blocked`` for a module or class that ran none."""
    error: Raised | None = None


@dataclass(frozen=True)
class WrittenFile:
    name: str
    """Relative to the working folder. A figure that was shown is ``figure-1.png`` and so on."""
    content: Blob | None
    """None if the run deleted the file."""
    text: bool = False


@dataclass(frozen=True)
class Variable:
    """This is what a variable of the script held in the end, or what one ``print`` was given."""

    text: Blob | None = None
    """This has a line for each thing in it. What was printed has none."""
    arrays: Blob | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """Paths that differ from run to run or from release to release are already shortened."""

    status: Status
    setting: Setting = field(default_factory=Setting)
    skip: Skip | None = None
    exit_code: int | None = None
    signal: str | None = None
    error: Raised | None = None
    """For a bare exit status, a ``SystemExit`` with no message."""
    long_error: str = ""
    """This is the whole message, if `error` has only its start."""
    omission: Omission | None = None
    """Set if the error shows that the workload is incomplete."""
    failed_tests: list[str] = field(default_factory=list)
    tests: dict[str, TestResult] = field(default_factory=dict)
    """By test id. Where there are any, they are compared and the output is not."""
    stack: str = ""
    stdout: str = ""
    stderr: str = ""
    value: str = ""
    """The repr of the script's last expression, if that is not a tensor."""
    output: Output | None = None
    """The whole of the three texts above, which are excerpts."""
    warnings: list[str] = field(default_factory=list)
    watched: Watched | None = None
    values: list[float] | None = None
    """A sample of the watched array."""
    array: Blob | None = None
    container: Blob | None = None
    """Every element of the watched array, and of a list or the like, for `compare/values.py`."""
    variables: dict[str, Variable] | None = None
    """They are in the order of the script. None if they were not recorded."""
    printed_floats: Blob | None = None
    """These doubles are the floats that it printed, before they were rounded."""
    source: Blob | None = None
    """This is the script, whose own words a report may quote."""
    files: list[WrittenFile] = field(default_factory=list)
    cut: list[str] = field(default_factory=list)
    """What passed a limit and was not kept whole: a stream, ``values``, or a file's name."""
    escaped: list[str] = field(default_factory=list)
    """Files whose writing could not be kept apart from the user's files or from other runs."""
    graph_breaks: int | None = None
    """None if nothing was compiled."""
    expected: bool | None = None
    failed_expression: FailedExpression | None = None
    chance: list[str] | None = None
    """Which of ``random``, ``numpy``, ``torch`` and ``entropy`` it used. None if unknown."""
    draws: str | None = None
    """With fixed seeds, equal for two runs only if they drew the same numbers."""
    imported: bool | None = None
    """Whether it imported the bisected package. None if that is unknown."""
    elsewhere: bool = False
    """The command ended without having started any program of the environment."""
    modules: list[str] = field(default_factory=list)
    """The top-level modules that it imported from the environment."""
    known_strings: dict[str, str] = field(default_factory=dict)
    """How the environment spells its versions, by names such as ``torch.__version__``."""
    private_variables: list[tuple[str, str]] = field(default_factory=list)
    """The run set these itself, and their values are to be hidden."""
    seconds: float = 0
    own_seconds: float = 0
    """These are those of the workload itself, without the imports of installed packages."""
    import_seconds: float = 0
    """What the package took to import when it was checked. The timeout does not count that."""
    timeout: float = 0
    peak_memory: int | None = None
    cost: float | None = None
    """The metric's seconds or bytes, imports excluded."""
    study: StudyRecord | None = None
    traces: dict[str, Blob] = field(default_factory=dict)
    """Under `diff`, these are the files of `agent/operations.py`, by name."""
    parallel: bool = False
    """Another run shared the machine."""
    answer: Answer | None = None
    """What a person made of it."""

    @property
    def blobs(self) -> set[Blob]:
        """What has to go with the run to another process."""
        streams = vars(self.output).values() if self.output else ()
        held = self.array, self.container, *streams, *(file.content for file in self.files)
        kept = (blob for one in (self.variables or {}).values() for blob in vars(one).values())
        return {blob for blob in (*held, *kept, self.printed_floats, self.source) if blob}

"""What the tool and the agent tell each other, as JSON. Both sides import this module.

The tool has dataclasses, and validates what it reads. The agent only fills them in, and gets by
with the few lines below: real ones would take longer to load than Python takes to start.
"""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING or __package__ == "torchbisect.model":
    from dataclasses import dataclass, field
    from typing import Any, Literal

    from .study_messages import StudyRecord
else:

    def field(default_factory):
        return default_factory

    def dataclass(cls=None, frozen=False):
        def initialise(self, *values, **named):
            for name in cls.__annotations__:
                default = getattr(cls, name, None)
                setattr(self, name, default() if callable(default) else default)
            vars(self).update(zip(cls.__annotations__, values), **named)

        if cls is None:
            return dataclass
        cls.__init__ = initialise
        return cls


BEGIN, END = b"\x1e\x02tb\x1e", b"\x1e\x03tb\x1e"
"""The marks around what reaches standard error without the workload having written it."""

TEXT, UNREAD = "text", "unread"
"""A part of a value has one of these encodings or a numpy type string. Text is a list in JSON."""

LONGEST_TEXT = 100_000
"""Of a message. The tool cuts it further, once it has shortened the paths in it."""


@dataclass
class Folders:
    """How the run's writes are kept apart from the user's files."""

    run: str
    originals: list[str] = field(default_factory=list)
    """The user's folders, which must not change."""
    shared: list[str] = field(default_factory=list)
    """The paths that runs do change, such as the environment."""
    layers: dict[str, str] = field(default_factory=dict)
    """For `mounts.enter`."""
    copy: str = ""
    """If there is no overlay, the folder that holds the copy."""
    supervised: bool = False
    """The tool sees the run's system calls, and gets the copy ready for each."""
    open_to_new_files: list[str] = field(default_factory=list)
    """Outside the copy, the run may add files here, which are removed when it ends."""


@dataclass
class Orders:
    """`RunRequest` describes the fields that it shares with this."""

    script: str | None
    command: list[str]
    import_only: bool
    """Check that the package imports, and run nothing."""
    only_tests: list[str]
    arguments: list[str]
    path_before: list[str]
    path_after: list[str]
    """These two surround ``sys.path``."""
    module: str
    """What the bisected package is imported as. Empty if no one package is bisected."""
    isolated: bool
    """The package has to come from the environment."""
    has_torch: bool
    device: str
    default_device: bool
    timeout: float
    watch: str | None
    expect: str | None
    metric: str | None
    seed: int
    seeding: str
    study: Any
    """`StudyOrders`, if the run serves an explanation."""
    record: str
    """The file for the `Record`."""
    stack: str
    """The file for the Python stack at a crash or a timeout."""
    results: str
    """The folder for values and figures."""
    folders: Folders | None
    control: str | None = None


def read_orders(file: str) -> Orders:
    with open(file, "rb") as opened:  # noqa: PTH123 (pathlib is slow to import)
        fields = json.load(opened)
    fields["folders"] = fields["folders"] and Folders(**fields["folders"])
    return Orders(**fields)


@dataclass
class Import:
    """The package was imported. An environment keeps this in its ``import.json``."""

    import_seconds: float
    commit: str = ""
    cuda: str = ""


@dataclass
class Obstacle:
    """What kept the release from its chance. The tool makes a `Skip` of it."""

    reason: Literal[
        "COMMAND_NOT_FOUND",
        "IMPORT_FAILED",
        "KERNEL_FAILED",
        "MISSING_IMPORT",
        "NO_DEFAULT_DEVICE",
        "NO_TESTS",
        "OTHER_COPY_IMPORTED",
        "SYNTAX_TOO_NEW",
    ]
    subject: str = ""
    detail: str = ""


@dataclass
class Uncaught:
    type: str
    message: str
    traceback: str = ""
    line: int | None = None


@dataclass
class TestOutcome:
    status: str
    """``passed``, ``skipped`` or ``failed``."""
    error: Uncaught | None = None


@dataclass
class Layout:
    shape: list[int | None]
    dtype: str | None = None
    strides: list[int] | None = None


@dataclass
class Judged:
    """The array that the run is judged by."""

    name: str
    chosen: str
    layout: Layout
    sample: list[float] | None = None


@dataclass(frozen=True)
class FailedExpression:
    option: str
    """``--expect`` or ``--watch``."""
    error: str


@dataclass(frozen=True)
class Omission:
    """What an incomplete workload lacks."""

    kind: Literal[
        "name",
        "file",
        "import",
        "relative-import",
        "arguments",
        "variable",
        "input",
        "network",
        "dependency",
        "fixture",
        "device",
    ]
    subject: str
    line: int | None


@dataclass
class Record:
    """Each Python of a run appends an empty one as it starts, and a full one at its end."""

    skip: Obstacle | None = None
    imported: Import | None = None
    loaded: list[str] = field(default_factory=list)
    """The source files that the import needed, if it was checked alone."""
    exit_code: int | None = None
    tests: dict[str, TestOutcome] = field(default_factory=dict)
    error: Uncaught | None = None
    warnings: list[str] = field(default_factory=list)
    omission: Omission | None = None
    values_cut: bool = False
    judged: Judged | None = None
    expected: bool | None = None
    failed_expression: FailedExpression | None = None
    graph_breaks: int | None = None
    chance: list[str] | None = None
    draws: str | None = None
    has_children: bool = False
    """The workload started other processes, whose draws and imports are not known."""
    package_imported: bool | None = None
    modules: list[str] = field(default_factory=list)
    known_strings: dict[str, str] = field(default_factory=dict)
    variables: list[tuple[str, str]] = field(default_factory=list)
    """The workload set these. Each is a line of its own in the file, written at once."""
    bodies: list[list[int]] = field(default_factory=list)
    """The length and the checksum of each HTTP response that was read."""
    own_seconds: float = 0
    peak_memory: int | None = None
    cost: float | None = None
    study: StudyRecord | None = None


def encode(message: Orders | Import | Record) -> str:
    return json.dumps(message, default=vars)

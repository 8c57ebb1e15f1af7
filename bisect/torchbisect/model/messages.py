"""What the tool and the agent tell each other, as JSON. Both sides import this module."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .skips import Skip
from .study_messages import StudyRecord

if TYPE_CHECKING or sys.version_info >= (3, 8):
    from typing import Literal

BEGIN, END = b"\x1e\x02tb\x1e", b"\x1e\x03tb\x1e"
"""The marks around what reaches standard error without the workload having written it."""

LONGEST_TEXT = 100_000
"""Of a message. The tool cuts it further, once it has shortened the paths in it."""


@dataclass
class Folders:
    """How the run's writes are kept apart from the user's files."""

    run: str
    first_run: float
    this_run: float
    """When each began. What was written in between may be an earlier run's."""
    originals: list[str] = field(default_factory=list)
    """The user's folders, which must not change."""
    shared: list[str] = field(default_factory=list)
    """Folders within those that may, such as the cache."""
    layers: dict[str, str] = field(default_factory=dict)
    """For `mounts.enter`."""
    copy: str = ""
    """If there is no overlay, the folder that holds a copy of the originals."""


@dataclass
class Orders:
    """`RunRequest` describes the fields that it shares with this."""

    script: str | None
    command: list[str]
    """With neither of the two, the package is only imported."""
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


def read_orders(file: str) -> Orders:
    fields = json.loads(Path(file).read_bytes())
    fields["folders"] = fields["folders"] and Folders(**fields["folders"])
    return Orders(**fields)


@dataclass
class Import:
    """The package was imported. An environment keeps this in its ``checkup.json``."""

    import_seconds: float
    commit: str = ""
    cuda: str = ""
    by_script: bool = False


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
        "network",
        "dependency",
        "fixture",
    ]
    subject: str
    line: int | None


@dataclass
class Record:
    """Each Python of a run appends an empty one as it starts, and a full one at its end."""

    skip: Skip | None = None
    imported: Import | None = None
    loaded: list[str] = field(default_factory=list)
    """The source files that the import needed, if there was no script."""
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
    follows_hashes: str = ""
    """Where a fork that was watched for it went through a set, or took a hash."""
    has_children: bool = False
    """The workload started other processes, whose draws and imports are not known."""
    package_imported: bool | None = None
    modules: list[str] = field(default_factory=list)
    known_strings: dict[str, str] = field(default_factory=dict)
    escaped: list[str] = field(default_factory=list)
    written_outside: list[str] = field(default_factory=list)
    peak_memory: int | None = None
    cost: float | None = None
    study: StudyRecord | None = None


def encode(message: Orders | Import | Record) -> str:
    return json.dumps(message, default=lambda it: it.value if isinstance(it, Enum) else vars(it))

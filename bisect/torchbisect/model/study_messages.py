"""What an explanation asks of the agent, and what comes back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Tuple

Key = Tuple[str, int]
"""An operation of the workload, and which of its repeats."""
Place = Tuple[str, int]
"""A file in site-packages, and a line of a function in it."""


@dataclass(frozen=True)
class Statement:
    file: str
    """Empty for the script."""
    lines: tuple[int, int]
    expressions: tuple[str, ...]
    """The names, attributes and items that it mentions."""


@dataclass
class Operands:
    """Source code for stand-ins of what a statement works on."""

    variants: list[dict[str, str]] = field(default_factory=list)
    """By expression, for each time that the statement ran with other operands."""
    modules: dict[str, str] = field(default_factory=dict)
    """By the name that the statement uses."""
    imports: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    """The names of columns and the keys of dictionaries, which are the user's."""


@dataclass(frozen=True)
class StudyOrders:
    backend: str = ""
    """What ``torch.compile`` is to use in place of the workload's choice, or ``off``."""
    survey: bool = False
    """Note which code runs."""
    trace: bool = False
    """Record the workload's operations."""
    focus: tuple[Key, ...] = ()
    """Record the Python calls beneath these operations too."""
    numbers: bool = True
    """Summaries of arrays hold a sample of their values."""
    seconds: float = 15
    """What the tracer may spend on its own work."""
    trail: bool = False
    """Keep the operation under way on file, where it outlives a crash."""
    defaults: bool = False
    """Note what the workload's own calls leave out, and the warnings on its lines."""
    argument: str = ""
    """Such as ``copy=True``. It is added to the calls in `argument_at`."""
    argument_at: tuple[str, ...] = ()
    statement: Statement | None = None
    """Record its operands."""


@dataclass(frozen=True)
class Summary:
    """A small description of a value, by which two releases can be compared."""

    type: str = ""
    """Empty if nothing is known."""
    text: str = ""
    numbers: list[float] | None = None
    """A float, or a sample of an array."""
    shape: list[int | None] | None = None
    dtype: str | None = None
    strides: list[int] | None = None
    items: dict[str, Summary] | None = None
    """The first few items of a container, or columns of a table."""
    size: int = 0


@dataclass(frozen=True)
class Site:
    """An operation in the workload's own code."""

    name: str
    file: str
    """Empty for the script."""
    line: int
    code: str


@dataclass
class Node:
    """An operation (with a `key`), a Python call (with a `place`), or a step of a backward pass.

    The parent is an index into `StudyRecord.nodes`, and values into `StudyRecord.summaries`.
    """

    name: str
    parent: int | None = None
    key: Key | None = None
    place: Place | None = None
    module: str = ""
    inputs: dict[str, int] = field(default_factory=dict)
    changed: dict[str, int] = field(default_factory=dict)
    """The variables among its inputs that it changed in place, as it left them."""
    result: int | None = None
    raised: str = ""
    warned: str = ""
    takes_anything: bool = False
    """Its parameters are ``*args`` and ``**kwargs``."""
    late: bool = False
    """A repeat that was recorded only because it raised, or gave another shape than the last."""


@dataclass
class OwnCall:
    """A call from the workload into a package. A value is a literal, or empty if it has none."""

    name: str
    """As it is written."""
    function: str
    file: str
    line: int
    defaults: dict[str, str]
    """Of the parameters that it leaves out."""
    cautions: list[str]
    """The warnings in the function's docstring."""
    settled: dict[str, str] = field(default_factory=dict)
    """What the defaults had become when the call ended."""


@dataclass
class Announcement:
    """A warning, with the lines of the workload's statement that brought it."""

    file: str
    first: int
    last: int
    text: str


@dataclass
class StudyRecord:
    compiled: list[str] = field(default_factory=list)
    """The backends that the workload asked ``torch.compile`` for."""
    sites: dict[str, Site] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    functions: list[Place] = field(default_factory=list)
    """Those that ran, other than during a package's import. The least often called come first."""
    loaded: list[str] = field(default_factory=list)
    """The file of each module that was imported from site-packages."""
    names: list[str] = field(default_factory=list)
    """The globals and attributes that the workload's own code mentions."""
    calls: dict[str, OwnCall] = field(default_factory=dict)
    announcements: list[Announcement] = field(default_factory=list)
    partial: bool = False
    """Other code may have run unseen, as in a child process."""
    operands: Operands = field(default_factory=Operands)

"""What an explanation asks of the agent, and what comes back."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Tuple

OperationKey = Tuple[str, int]
"""This is the site of an operation of the workload, and which of its repeats it is."""
PackageLine = Tuple[str, int]
"""This is a file in site-packages, and a line of a function in it."""
OWN, MODEL, FILES = -1, -2, -3
"""These handles stand for the workload's own code, all weights, and all files that it writes."""
EVERY_REPEAT = 10**15
"""No operation reaches this `StudyOrders.effort`."""
WATCHED_LINE = re.compile(r"[^\n]+\.py:\d+")
LOSS = "loss"
"""This takes the place of a module's name for the tensor that a backward pass starts from."""


@dataclass(frozen=True)
class Statement:
    file: str
    """This is empty for the script."""
    lines: tuple[int, int]
    expressions: tuple[str, ...]
    """The statement mentions these names, attributes and items."""


@dataclass
class Operands:
    """This holds source code for stand-ins of what a statement works on."""

    variants: list[dict[str, str]] = field(default_factory=list)
    """Each maps expressions to source, for one set of operands that the statement ran with."""
    modules: dict[str, str] = field(default_factory=dict)
    """This maps the name that the statement uses to the module's own."""
    imports: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    """These names of columns and keys of dictionaries are the user's, and must be replaced."""
    texts: list[str] = field(default_factory=list)
    """These strings among the stand-ins are the workload's real ones."""


@dataclass(frozen=True)
class StudyOrders:
    backend: str = ""
    """``torch.compile`` uses this in place of the workload's choice. It may be ``off``."""
    survey: bool = False
    """Note which code runs."""
    trace: bool = False
    """Record the workload's operations."""
    focus: tuple[OperationKey, ...] = ()
    """Record the Python calls beneath these operations too."""
    numbers: bool = True
    """Summaries of arrays hold a sample of their values."""
    seconds: float = 15
    """The tracer may spend this long on its own work."""
    trail: bool = False
    """Keep the operation under way on file, where it outlives a crash."""
    defaults: bool = False
    """Note what the workload's own calls leave out, and the warnings on its lines."""
    argument: str = ""
    """This argument, such as ``copy=True``, is added to the calls at the sites `argument_at`."""
    argument_at: tuple[str, ...] = ()
    statement: Statement | None = None
    """Record its operands."""
    costs: bool = False
    """Note the metric for each function if there is a survey, and else for each operation."""
    effort: int = 0
    """Write down every operation, until each has read about this many small values."""
    keep: dict[str, list[str]] = field(default_factory=dict)
    """For each test, write the values at these sites whole, and not only their digests."""
    thorough: tuple[str, ...] = ()
    """Write down every repeat in these tests."""
    line: str = ""
    """Trace only this line, given as ``FILE:LINE``, and have the run judged by its outcomes."""


@dataclass(frozen=True)
class Summary:
    """This is a small description of a value, by which two releases can be compared."""

    type: str = ""
    """This is empty if nothing is known."""
    text: str = ""
    numbers: list[float] | None = None
    """This holds a float, or a sample of an array."""
    shape: list[int | None] | None = None
    dtype: str | None = None
    strides: list[int] | None = None
    items: dict[str, Summary] | None = None
    """These are the first few items of a container, or columns of a table."""
    size: int = 0


@dataclass(frozen=True)
class Site:
    """This is an operation in the workload's own code."""

    name: str
    file: str
    """This is empty for the script."""
    line: int
    code: str
    gate: str = ""
    """It is traced whenever the operation at this site is."""
    is_statement: bool = False
    """It is run for what it changes."""


@dataclass
class Operation:
    """This is one repeat of an operation, a layer of a model, or a backward step.

    Its values are given as digests, which are empty where a value could not be read.
    """

    site: str
    count: int = 0
    inputs: list[str] = field(default_factory=list)
    result: str = ""
    changed: dict[str, list[str]] = field(default_factory=dict)
    """This has each variable that it could change, before and after."""
    handles: list[int] = field(default_factory=list)
    made: list[int] = field(default_factory=list)
    """These two number the objects, among its inputs and in its result, that can't be read."""
    raised: str = ""
    warned: list[str] = field(default_factory=list)
    drew: bool = False
    """It drew random numbers."""
    inside: int = 0
    """This many of the operations before it ran as part of it."""
    is_thinned: bool = False
    """Others ran as part of it, and were not traced."""
    module: str = ""
    step: int = 0
    backward: str = ""


@dataclass
class Node:
    """A node is an operation (with a `key`), a Python call (with a `place`) or a backward step.

    The parent is an index into `StudyRecord.nodes`, and values into `StudyRecord.summaries`.
    """

    name: str
    parent: int | None = None
    key: OperationKey | None = None
    place: PackageLine | None = None
    module: str = ""
    inputs: dict[str, int] = field(default_factory=dict)
    changed: dict[str, int] = field(default_factory=dict)
    """It changed these variables among its inputs in place, and left them like this."""
    result: int | None = None
    raised: str = ""
    warned: str = ""
    takes_anything: bool = False
    """Its parameters are ``*args`` and ``**kwargs``."""
    late: bool = False
    """This repeat was recorded only because it raised, or gave another shape than the last."""


@dataclass
class OwnCall:
    """This is a call from the workload into a package. A value that is no literal is empty."""

    name: str
    """The name is as the workload writes it."""
    function: str
    file: str
    line: int
    defaults: dict[str, str]
    """These are the defaults of the parameters that the call leaves out."""
    cautions: list[str]
    """These are the warnings in the function's docstring."""
    settled: dict[str, str] = field(default_factory=dict)
    """The defaults had become these values when the call ended."""


@dataclass
class Announcement:
    """This is a warning, with the lines of the workload's statement that brought it."""

    file: str
    first: int
    last: int
    text: str


@dataclass
class Spent:
    """This is what one function, or one operation of the workload, cost in seconds or bytes."""

    name: str
    file: str
    line: int
    """This is 0 for a function that no swap can reach."""
    calls: int = 0
    own: float = 0
    total: float = 0
    """This includes what it called."""
    site: str = ""


@dataclass
class StudyRecord:
    compiled: list[str] = field(default_factory=list)
    """The workload asked ``torch.compile`` for these backends."""
    sites: dict[str, Site] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    functions: list[PackageLine] = field(default_factory=list)
    """These ran, other than during a package's import. The least often called come first."""
    loaded: list[str] = field(default_factory=list)
    """These files were imported from site-packages."""
    names: list[str] = field(default_factory=list)
    """The workload's own code mentions these globals and attributes."""
    calls: dict[str, OwnCall] = field(default_factory=dict)
    announcements: list[Announcement] = field(default_factory=list)
    spent: list[Spent] = field(default_factory=list)
    partial: bool = False
    """Other code may have run unseen, as in a child process."""
    operands: Operands = field(default_factory=Operands)

"""The parts of a report. Their texts are plain, and each format escapes them in its own way."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from torchbisect.model.result import (
    Change,
    Command,
    Commit,
    Curve,
    Explanation,
    Link,
    Picture,
    Probe,
    Repro,
    Verdict,
)
from torchbisect.report.render.advice import WhatNow
from torchbisect.report.render.charts import Plot, Strip
from torchbisect.report.render.differences import DriftPlot
from torchbisect.report.render.facts import Row
from torchbisect.report.render.tables import Table


@dataclass(frozen=True)
class Headline:
    text: str
    verdict: Verdict
    script_name: str
    predicate: str
    interrupted: bool


@dataclass(frozen=True)
class Section:
    """Only the page shows the title and the aside."""

    title: str
    blocks: list[Block]
    id: str = ""
    aside: str = ""
    fold: str = ""
    """The title under which Markdown folds these blocks away."""
    in_terminal: bool = True


@dataclass(frozen=True)
class Pair:
    """All that is said of one change or, if there is none, of the two ends on one device."""

    number: int
    name: str
    """Such as ``1.4.0 → 1.5.0``."""
    title: str
    """The name with the device, and with what changed unless the headline has said so."""
    device: str
    probes: list[Probe]
    change: Change | None
    blocks: list[Block]
    appendix: list[Block]
    """The page puts these at its end, and the terminal leaves them out."""


@dataclass(frozen=True)
class Contents:
    """A list of the changes, where there are several."""

    pairs: list[Pair]


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Sides:
    """What the runs of a pair did. `names` and each row have an entry for each probe."""

    probes: list[Probe]
    names: list[str]
    outcomes: list[str]
    rows: list[Row]
    tensor: str
    """Which tensor was compared."""
    change: Change | None


@dataclass(frozen=True)
class Environments:
    probes: list[Probe]
    names: list[str]
    rows: list[Row]


@dataclass(frozen=True)
class SmallRepro:
    source: str
    results: dict[str, str]
    """What it does in each of the two releases."""
    title: ClassVar = "A small repro"


@dataclass(frozen=True)
class Figure:
    caption: str
    data: Picture | Curve
    change: Change


@dataclass(frozen=True)
class Cause:
    explanation: Explanation
    facts: dict[str, str]


@dataclass(frozen=True)
class Commits:
    title: str
    ranked: list[tuple[Commit, str]]
    """Each commit with the reason for its rank, best first."""


@dataclass(frozen=True)
class Suspects:
    explanation: Explanation


@dataclass(frozen=True)
class Evidence:
    sentences: list[str]
    tensor: str
    tensor_changed: bool


@dataclass(frozen=True)
class Notes:
    sentences: list[str]


@dataclass(frozen=True)
class Statements:
    """These sentences are part of the answer."""

    sentences: list[str]


@dataclass(frozen=True)
class Links:
    links: list[Link]


@dataclass(frozen=True)
class Script:
    repro: Repro
    marked: set[int]
    has_smaller: bool
    """A small repro stands for it."""


@dataclass(frozen=True)
class Runs:
    probes: list[Probe]


@dataclass(frozen=True)
class Footer:
    command: str
    tool: str
    platform: str
    created: str
    sources: list[str]


Block = (
    Headline
    | Section
    | Table
    | Command
    | Strip
    | Contents
    | Pair
    | Notice
    | Sides
    | SmallRepro
    | Figure
    | Cause
    | Commits
    | WhatNow
    | Plot
    | DriftPlot
    | Statements
    | Suspects
    | Evidence
    | Environments
    | Links
    | Notes
    | Script
    | Runs
    | Footer
)

"""What every report is made of. The texts are plain, and each format escapes them in its way."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import Literal

from torchbisect.model.result import Link, Mark
from torchbisect.report.render.charts import Chart, Images, Strip


class Format(Flag):
    TERMINAL = auto()
    MARKDOWN = auto()
    PAGE = auto()


TERMINAL, MARKDOWN, PAGE = Format


@dataclass(frozen=True)
class Styled:
    text: str
    style: Literal["code", "bold", "aside", "tag", "anchor"]
    target: str = ""
    """An anchor leads to this place in the page, or to this file beside it."""


Span = str | Styled | Link | Mark
"""A string may have code between backticks. A mark is a cell of the strip, on the page alone."""
Text = Span | Sequence[Span]
"""Spans are joined with spaces."""


@dataclass(frozen=True)
class Paragraph:
    text: Text
    style: Literal["", "notice", "quote", "label", "links"] = ""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Sequence[Block]]


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[Text]]
    header: Sequence[Text] = ()
    style: str = "columns"


@dataclass(frozen=True)
class Listing:
    text: str
    language: Literal["", "python", "diff", "sh"] = ""
    marked: Collection[int] = ()


@dataclass(frozen=True)
class Section:
    blocks: Sequence[Block]
    formats: Format = TERMINAL | MARKDOWN | PAGE
    title: Text = ""
    heading: Text = ""
    """Only the page has a heading, and it is larger than a title."""
    fold: str = ""
    """Markdown moves these blocks below its first screen, into the fold of this name."""
    details: Literal["", "open", "closed"] = ""
    """On the page, the title opens and closes the section."""
    style: str = ""
    id: str = ""


Block = Paragraph | Bullets | Table | Listing | Section | Strip | Chart | Images


def code(text: str) -> Styled:
    return Styled(text, "code")


def aside(text: str) -> Styled:
    return Styled(text, "aside")


def bullets(texts: Iterable[Text]) -> Bullets:
    return Bullets([[Paragraph(text)] for text in texts])


def command(purpose: str, text: str) -> Section:
    return Section([Listing(text, "sh")], title=purpose, style="labelled")


def spans(text: Text) -> list[Span]:
    every = [text] if isinstance(text, Span) else text
    return [span for span in every if (span.text if isinstance(span, Styled) else span)]


def select(blocks: Iterable[Block], wanted: Format) -> list[Block]:
    """Leave out what is for other formats, and whatever is empty."""
    kept: list[Block] = []
    for block in blocks:
        match block:
            case Section():
                inner = select(block.blocks, wanted) if wanted in block.formats else []
                if inner:
                    kept.append(replace(block, blocks=inner))
            case Bullets(items) if items:
                kept.append(Bullets([select(item, wanted) for item in items]))
            case Paragraph(content) | Bullets(content) | Table(content) | Listing(content):
                kept += [block] if content else []
            case _ if wanted is PAGE:
                kept.append(block)
    return kept

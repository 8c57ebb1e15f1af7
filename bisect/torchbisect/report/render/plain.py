"""A result as lines for the terminal: the answer and its grounds, without scripts or output."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import rich.console
import rich.table
from rich.text import Text

from torchbisect.model.result import Command, Explanation, Result
from torchbisect.report.render import blocks, facts
from torchbisect.report.render.advice import WhatNow
from torchbisect.report.render.outline import outline
from torchbisect.report.render.tables import Table
from torchbisect.report.text import visible


class Paragraph(NamedTuple):
    text: str
    bold: bool = False


def to_paragraphs(result: Result) -> list[Paragraph]:
    """Return what follows the headline, which the terminal shows as soon as it is known."""
    shown: list[blocks.Block] = []
    for block in outline(result):
        if not isinstance(block, blocks.Section):
            shown.append(block)
        elif block.in_terminal:
            shown += block.blocks
    # Commands go last, next to the prompt.
    shown.sort(key=lambda block: isinstance(block, Command))
    return [paragraph for block in shown for paragraph in _paragraphs(block)]


def table(header: list[str], rows: list[list[str]]) -> list[Paragraph]:
    """Align the columns. No cell is wrapped or cut, so that a row can be found with grep."""
    if not rows:
        return []
    grid = rich.table.Table.grid(padding=(0, 2))
    for row in (header, *rows):
        grid.add_row(*(Text(visible(cell)) for cell in row))
    lines = rich.console.Console(width=1_000_000).render_lines(grid, pad=False)
    texts = ["".join(segment.text for segment in line).rstrip() for line in lines]
    return [Paragraph(texts[0], bold=True), *map(Paragraph, texts[1:])]


def _paragraphs(block: blocks.Block) -> Iterator[Paragraph]:
    match block:
        case Table():
            yield Paragraph("")
            yield from table(block.header, block.rows)
        case blocks.Pair():
            if block.change:
                yield Paragraph(f"\n{block.title}", bold=True)
            # The plain lines come first, and then the parts that have a title.
            for inner in block.blocks:
                yield from (Paragraph(f"  {line}") for line in _lines(inner))
            for inner in block.blocks:
                yield from _paragraphs(inner)
        case blocks.SmallRepro():
            yield Paragraph(f"\n  {block.title}:", bold=True)
            yield Paragraph(textwrap.indent(block.source.rstrip(), "    "))
            yield from (Paragraph(f"  {name} {text}") for name, text in block.results.items())
        case WhatNow():
            yield Paragraph(f"\n  {block.title}:", bold=True)
            for point in block.points:
                quote = "".join(f"\n      {text}" for text in (point.quote, point.command) if text)
                yield Paragraph(f"  - {point.text}{quote}")
        case blocks.Statements():
            yield Paragraph("\n".join(["", *block.sentences]))
        case blocks.Notes():
            yield from (Paragraph(f"Note: {note}") for note in block.sentences)
        case Command():
            yield Paragraph(f"\n{block.purpose}:\n{textwrap.indent(block.text, '  ')}")


def _lines(block: blocks.Block) -> Iterator[str]:
    match block:
        case blocks.Notice():
            yield block.text
        case blocks.Sides(change=None):
            for probe, outcome in zip(block.probes, block.outcomes, strict=True):
                yield f"{probe.version} on {probe.device}: {outcome}"
        case blocks.Figure():
            yield block.caption
        case blocks.Cause():
            yield from _cause(block.explanation)
        case blocks.Commits():
            yield f"{block.title}:"
            for commit, reason in block.ranked:
                pr = f", #{commit.pr}" if commit.pr else ""
                yield f"  {commit.sha[:10]} {commit.title} ({commit.author}{pr})"
                yield f"    {reason}"
        case blocks.Evidence():
            yield from block.sentences
            if block.tensor_changed and block.tensor:
                yield f"Tensor: {block.tensor}"


def _cause(cause: Explanation) -> Iterator[str]:
    if cause.summary:
        yield f"Cause: {cause.summary}"
    if cause.line:
        yield f"{facts.place(cause)}: {cause.code}".removesuffix(": ")
    for warning in cause.warning.splitlines():
        yield f"It warned in {warning}"
    if cause.suspects and cause.suspects[0].file not in cause.summary:
        yield f"Suspect: {cause.suspects[0].function} in {cause.suspects[0].file}"
    if cause.problem:
        yield cause.problem

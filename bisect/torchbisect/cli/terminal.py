"""Results and errors on the terminal."""

from __future__ import annotations

import logging
import os
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

import click

from torchbisect.model.errors import Failure
from torchbisect.model.result import Change, Result
from torchbisect.report import Entry, history, redact_text, tables, what_now
from torchbisect.report.pictures import captions
from torchbisect.report.text import visible
from torchbisect.report.view import compared, headline, judged, place, range_note, sides, title
from torchbisect.system import credentials
from torchbisect.system.files import reader_may_leave

_COLOURS = {"changed": "yellow", "unchanged": "green", "inconclusive": "magenta"}


def show(text: str, *, err: bool = False, colour: str | None = None, bold: bool = False) -> None:
    text = visible(credentials.hide(text))
    if (colour or bold) and not os.environ.get("NO_COLOR"):
        text = click.style(text, fg=colour, bold=bold)
    stream = sys.stderr if err else sys.stdout
    with reader_may_leave(stream):
        click.echo(text, stream)


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Live progress replaces sys.stderr with a stream that prints above its spinners.
        show(redact_text(self.format(record)), err=True)


def show_log() -> None:
    handler, logger = _Log(), logging.getLogger("torchbisect")
    handler.setFormatter(logging.Formatter("%(asctime)s %(module)s: %(message)s", "%H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)


def show_failure(failure: Failure) -> None:
    show(f"Error: {failure.message}", err=True, colour="red")
    if failure.hint:
        show(failure.hint, err=True)


def show_table(header: list[str], rows: list[list[str]], *, err: bool = False) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in [header, *rows] if rows else []:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        show("  ".join(cells).rstrip(), err=err, bold=row is header)


def show_answer(result: Result, paths: Sequence[str]) -> None:
    """On standard error if another format has standard output."""
    show(headline(result), err="-" in paths, colour=_COLOURS[result.verdict], bold=True)


def show_result(result: Result, paths: Sequence[str], answer: Result | None = None) -> None:
    """`answer` is the one that has been shown already."""
    err = "-" in paths
    if not answer or headline(answer) != headline(result):
        show_answer(result, paths)
    for table in tables.of_answer(result):
        show("", err=err)
        show_table(table.header, table.rows, err=err)
    for comparison in compared(result):
        if comparison.change:
            # The headline has already said what a lone change is.
            said = len(result.changes) == 1 and not result.culprits and result.supported is None
            name = sides if said else title
            show(f"\n{name(comparison.change, result)}", err=err, bold=True)
            lines = _details(comparison.change, result)
            if comparison.change.kind in ("shape", "dtype", "strides", "values"):
                lines.append(f"Tensor: {judged(comparison)}")
        else:
            lines = [
                f"{p.version} on {p.device}: {p.summary or p.status}" for p in comparison.probes
            ]
        for line in lines:
            show(f"  {line}", err=err)
        if comparison.change and comparison.change.minimal:
            show("\n  A small repro:", err=err, bold=True)
            show(textwrap.indent(comparison.change.minimal.rstrip(), "    "), err=err)
        if comparison.change and (points := what_now.points(comparison.change, result)):
            show(f"\n  {what_now.HEADING}:", err=err, bold=True)
            for point in points:
                quote = f"\n      {point.quote}" if point.quote else ""
                show(f"  - {point.text}{quote}", err=err)
    for note in result.notes:
        show(f"Note: {note}", err=err)
    for command in filter(None, (result.remedy, *result.commands)):
        show(f"\n{command.purpose}:\n{textwrap.indent(command.text, '  ')}", err=err)
    if files := [path for path in paths if path != "-"]:
        show(f"\nWrote {', '.join(files)}", err=err)


def show_batch(entries: Sequence[Entry], overview: Path) -> None:
    for entry in entries:
        result = entry.result
        text = headline(result) if result else entry.problem
        if result and result.changes:
            text = "; ".join(title(change, result) for change in result.changes)
        show(f"{entry.name}: {text}", colour=_COLOURS[result.verdict] if result else "red")
    show(f"\nWrote {overview}")


def _details(change: Change, result: Result) -> list[str]:
    cause = change.explanation
    lines = [range_note(change, result)] if change.untested else []
    lines += captions(change)
    if cause.summary:
        lines.append(f"Cause: {cause.summary}")
    if cause.line:
        lines.append(f"{place(cause)}: {cause.code}".removesuffix(": "))
    lines += [f"It warned in {warning}" for warning in cause.warning.splitlines()]
    if cause.suspects and cause.suspects[0].file not in cause.summary:
        lines.append(f"Suspect: {cause.suspects[0].function} in {cause.suspects[0].file}")
    if cause.problem:
        lines.append(cause.problem)
    if change.commits:
        lines.append(f"{history.heading(change)}:")
    for commit in change.commits:
        pr = f", #{commit.pr}" if commit.pr else ""
        lines.append(f"  {commit.sha[:10]} {commit.title} ({commit.author}{pr})")
        lines.append(f"    {history.reason(commit)}")
    return lines + change.evidence

"""Results and errors on the terminal."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from torchbisect.model.errors import CommandError
from torchbisect.model.result import Result
from torchbisect.report import Entry
from torchbisect.report.render import plain
from torchbisect.report.render.facts import headline, title
from torchbisect.report.text import visible
from torchbisect.system import credentials
from torchbisect.system.files import reader_may_leave
from torchbisect.system.redaction import redact_text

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


def show_failure(failure: CommandError) -> None:
    show(f"Error: {failure.message}", err=True, colour="red")
    if failure.hint:
        show(failure.hint, err=True)


def show_table(header: list[str], rows: list[list[str]], *, err: bool = False) -> None:
    for text, bold in plain.table(header, rows):
        show(text, err=err, bold=bold)


def show_answer(result: Result, paths: Sequence[str]) -> None:
    """Show the headline, on standard error if another format has standard output."""
    show(headline(result), err="-" in paths, colour=_COLOURS[result.verdict], bold=True)


def show_result(result: Result, paths: Sequence[str], answer: Result | None = None) -> None:
    """Show a result. Its headline is left out if `answer`, shown earlier, had the same one."""
    err = "-" in paths
    if not answer or headline(answer) != headline(result):
        show_answer(result, paths)
    for text, bold in plain.to_paragraphs(result):
        show(text, err=err, bold=bold)
    if files := [path for path in paths if path != "-"]:
        show(f"\nWrote {', '.join(files)}", err=err)


def show_batch(entries: Sequence[Entry], overview: Path) -> None:
    packages = {entry.result.package for entry in entries if entry.result}
    for entry in entries:
        result = entry.result
        text = headline(result) if result else entry.problem
        if result and result.changes:
            text = "; ".join(title(change, result) for change in result.changes)
            text = f"{result.package} {text}" if len(packages) > 1 else text
        show(f"{entry.name}: {text}", colour=_COLOURS[result.verdict] if result else "red")
    show(f"\nWrote {overview}")

"""Showing a run to a person, and reading what they make of it."""

from __future__ import annotations

import sys
import textwrap
from pathlib import Path

import click

from torchbisect.cli import terminal
from torchbisect.model.errors import InputError
from torchbisect.model.records import Answer, Run
from torchbisect.report.behaviour import run_text
from torchbisect.system.files import reader_may_leave

_MOST_FILES = 50
_ANSWERS: dict[str, Answer | None] = {"old": "old", "new": "new", "skip": "skip", "retry": None}


def ask(title: str, run: Run, files: list[Path]) -> Answer | None:
    """Return None if the person wants it run again."""
    _show_run(title, run, files)
    while True:
        with reader_may_leave(sys.stderr):
            click.echo(f"Is {title} old or new? [old/new/skip/retry] ", nl=False, err=True)
        line = sys.stdin.buffer.readline().decode("utf-8-sig", "replace") if sys.stdin else ""
        if not line or not sys.stdin.isatty():
            terminal.show(line.strip(), err=True)
        if not line:
            raise InputError(
                f"Standard input ended with no answer for {title}.",
                "The answers so far are kept, and the same command goes on from here.",
            )
        for word, answer in _ANSWERS.items():
            if line.strip().lower() in (word, word[0]):
                return answer
        terminal.show("Answer old, new, skip or retry, or give the first letter.", err=True)


def _show_run(title: str, run: Run, paths: list[Path]) -> None:
    terminal.show(
        f"\n{title} {'ran' if run.status == 'ok' else run_text(run)}", err=True, bold=True
    )
    files = [str(path) for path in paths[:_MOST_FILES]]
    if paths[_MOST_FILES:]:
        files.append(f"and {len(paths) - _MOST_FILES} more")
    parts = {
        "Standard output": run.stdout,
        "Standard error": run.stderr,
        "Last expression": run.value,
        "Files": "\n".join(files),
    }
    shown = [
        f"{name}:\n{textwrap.indent(text.rstrip(), '  ')}" for name, text in parts.items() if text
    ]
    terminal.show("\n".join(shown) or "It printed nothing and wrote no files.", err=True)

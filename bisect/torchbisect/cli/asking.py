"""Showing a run to a person, and reading what they make of it."""

from __future__ import annotations

import sys
import textwrap

import click

from torchbisect.cli import terminal
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Reply
from torchbisect.report.behaviour import run_text
from torchbisect.report.remarks import pins
from torchbisect.session.events import Asking
from torchbisect.system.files import reader_may_leave

_MOST_FILES = 50


def ask(title: str, event: Asking) -> Reply:
    if event.held:
        title += f" with {pins(event.held)}"
    _show_run(title, event)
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
        for reply in Reply:
            if line.strip().upper() in (reply.name, reply.name[0]):
                return reply
        terminal.show("Answer old, new, skip or retry, or give the first letter.", err=True)


def _show_run(title: str, event: Asking) -> None:
    run = event.run
    terminal.show(
        f"\n{title} {'ran' if run.status == 'ok' else run_text(run)}", err=True, bold=True
    )
    files = [str(path) for path in event.files[:_MOST_FILES]]
    if event.files[_MOST_FILES:]:
        files.append(f"and {len(event.files) - _MOST_FILES} more")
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

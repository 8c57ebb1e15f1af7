"""Each command's options and help. It imports its work only when it runs, so --help is quick."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchbisect.cli import exit_codes
from torchbisect.cli.flags import ENVIRONMENT, OUTPUTS, PREDICATES, RUNNING, SEARCH, flags
from torchbisect.cli.parsing import CommandWithArguments, Subcommand

if TYPE_CHECKING:
    from torchbisect.model.result import Result


@click.command(
    cls=CommandWithArguments,
    epilog="""\b
Every option is also a variable: --cache-dir is TORCHBISECT_CACHE_DIR.
Examples:
  torchbisect repro.py --from 1.4 --to 1.6 --expect-shape 1,10,26,26
  torchbisect --command 'pytest -x' --package pandas --from 2.2
  torchbisect repro.py --from 2.8 --metric time
  torchbisect repro.py --from 2.0 --device cpu --device cuda --markdown -""",
)
@click.argument("repro", default="", metavar="[REPRO]")
@flags("command", "ask", *SEARCH, *ENVIRONMENT, *OUTPUTS, "minimal", "fix")
def run(
    repro: str, report: str | None, markdown: str | None, json: str | None, **given: Any
) -> None:
    """Bisect a repro. This is the default command.

    REPRO is a script, a notebook, an issue's text, a transcript, a pytest id, a shell script,
    a link, or - for standard input.
    """
    from torchbisect.cli import terminal
    from torchbisect.cli.commands.run import bisect
    from torchbisect.cli.progress import display
    from torchbisect.options import Options
    from torchbisect.report.outputs import Outputs

    outputs, answer = Outputs(report, markdown, json, given.pop("minimal")), None
    if outputs.minimal:
        given["shrink"] = True

    def answered(result: Result) -> None:
        nonlocal answer
        answer = result
        with progress.paused():
            terminal.show_answer(result, outputs.paths)

    with display() as progress:
        result = bisect(repro, Options(**given), progress, outputs, answered)
    terminal.show_result(
        result, outputs.with_report_for(result.script.name).written(result), answer
    )
    sys.exit(exit_codes.of_result(result))


@click.command(
    cls=CommandWithArguments,
    epilog="""\b
Examples:
  torchbisect deps --command pytest
  torchbisect deps --from HEAD~20:uv.lock --command pytest
  torchbisect deps --from 2024-04-15 tests/test_train.py::test_accuracy
  torchbisect deps --from old.txt --to new.txt --command 'python -m app'""",
)
@click.argument("repro", default="", metavar="[REPRO]")
@flags(
    "command",
    *(
        name
        for name in SEARCH + ENVIRONMENT
        if name not in ("package", "all", "nightly", "variant")
    ),
    *OUTPUTS,
    "minimal",
    "fix",
    from_="The old side: a requirements or lock file, a virtualenv, REV:FILE from git, or a date."
    " Default: a past in which it passes.",
    to="The new side. Default: the project's lock file, else its virtualenv, else today.",
    project="The project. Default: the one around the current folder.",
    requirements="Add these to both sides.",
    device="Run there. Default: what the script names.",
    python="Use this Python for both sides.",
    repo="The culprit's git repository. Default: the one that it names.",
)
def deps(
    repro: str,
    from_: str | None,
    to: str | None,
    report: str | None,
    markdown: str | None,
    json: str | None,
    **given: Any,
) -> None:
    """Find which upgrade broke a project, and the pin that undoes it."""
    from torchbisect.cli import terminal
    from torchbisect.cli.commands.deps import find_upgrade
    from torchbisect.cli.progress import display
    from torchbisect.options import Options
    from torchbisect.report.outputs import Outputs

    outputs = Outputs(report, markdown, json, given.pop("minimal"))
    if outputs.minimal:
        given["shrink"] = True
    with display() as progress:
        result = find_upgrade(repro, from_, to, Options(**given), progress, outputs)
    terminal.show_result(result, outputs.with_report_for(result.script.name).written(result))
    sys.exit(exit_codes.of_result(result))


@click.command(
    cls=CommandWithArguments,
    epilog="""\b
Exit status: 0 if it passes on every release, 1 if not, 3 if that is unknown.
Example:
  torchbisect support --package numpy --from 1.24 --command pytest""",
)
@click.argument("repro", default="", metavar="[REPRO]")
@flags(
    *("command", "from", "to", "all", *PREDICATES, *RUNNING, *ENVIRONMENT, *OUTPUTS),
    required="package",
    package="The package whose releases to try.",
    from_="The oldest release; 1.4 is the first 1.4.x. Default: the oldest.",
    all="Run every release, however long that takes.",
    project="The project. Default: the one around the current folder.",
    device="Run there. Default: what the script names.",
)
def support(
    repro: str, report: str | None, markdown: str | None, json: str | None, **given: Any
) -> None:
    """Find the releases of a package that a project works with."""
    from torchbisect.cli import terminal
    from torchbisect.cli.commands.support import find_support
    from torchbisect.cli.progress import display
    from torchbisect.options import Options
    from torchbisect.report.outputs import Outputs

    outputs = Outputs(report, markdown, json)
    with display() as progress:
        result = find_support(repro, Options(**given), progress, outputs)
    terminal.show_result(result, outputs.with_report_for(result.script.name).paths)
    sys.exit(exit_codes.of_support(result))


@click.command(
    cls=Subcommand,
    epilog="""\b
Exit status: 4 if the machine failed for any repro, else 0 if any changed,
else 3 if any was inconclusive or unusable, else 1.
Example:
  torchbisect triage inbox/ --from 2.0 --out triaged""",
)
@click.argument("repros", nargs=-1, required=True, metavar="REPRO...")
@flags("out", *SEARCH, *ENVIRONMENT)
def triage(repros: tuple[str, ...], out: str, **given: Any) -> None:
    """Bisect many files, folders and links, and write one overview."""
    from torchbisect.cli import terminal
    from torchbisect.cli.commands import triage as batches
    from torchbisect.cli.progress import display
    from torchbisect.options import Options

    with display() as progress:
        batch = batches.triage(repros, Path(out), Options(**given), progress)
    terminal.show_batch(list(batch.entries.values()), Path(out, batches.OVERVIEW))
    sys.exit(exit_codes.of_batch(batch))


@click.command(
    cls=CommandWithArguments,
    epilog="""\b
Exit status: 0 the old behaviour, 1 the new, 125 neither.
During a git bisect, an error gives 128, which stops it.
Example:
  git bisect run torchbisect check ../repro.py --result ../result.json""",
)
@click.argument("repro", default="", metavar="[REPRO]")
@flags(
    "command",
    "result",
    "change",
    "project",
    "encoding",
    "timeout",
    "env",
    project="Make this project importable. Default for commands: here.",
    timeout="Seconds until a run counts as hung. Default: 300, or the result's own if it hung.",
)
def check(repro: str, result: str, change: str | None, **given: Any) -> None:
    """Judge the package in the current Python, for git bisect run."""
    from torchbisect.cli import terminal
    from torchbisect.cli.commands import check as command
    from torchbisect.options import Options
    from torchbisect.report.behaviour import likeness_text

    checked = command.check(repro, Path(result), change, Options(**given))
    terminal.show(likeness_text(checked.likeness, checked.run, checked.change))
    sys.exit(exit_codes.of_likeness(checked.likeness))


@click.command(
    cls=Subcommand, epilog="\b\nExample:\n  torchbisect releases --from 2.0 --platform macos-arm64"
)
@flags(
    "from",
    "to",
    "nightly",
    "platform",
    *ENVIRONMENT,
    "json",
    from_="The oldest release; 1.4 is the first 1.4.x. Default: the oldest.",
    package="The package, such as numpy. Default: torch.",
    device="Plan for this device. Repeatable. Default: cpu.",
)
def releases(platform: str | None, json: str | None, **given: Any) -> None:
    """Show what would be tested. Installs nothing."""
    from json import dumps

    from torchbisect.cli import terminal
    from torchbisect.cli.commands.releases import list_releases
    from torchbisect.cli.progress import display
    from torchbisect.options import Options
    from torchbisect.report import outputs
    from torchbisect.system import units

    outputs.Outputs(json=json).check()
    with display() as progress:
        rows = list_releases(Options(**given), platform, progress)
    if json:
        outputs.write(json, dumps([vars(row) for row in rows], indent=2) + "\n")
    if json != outputs.STDOUT:
        terminal.show_table(
            ["Release", "Device", "Python", "Size", "Cached", "Wheel"],
            [
                [
                    *(row.version, row.device, row.python or ""),
                    units.size(row.size) if row.size else "",
                    "yes" if row.cached else "",
                    row.wheel or f"can't be tested: {row.reason}",
                ]
                for row in rows
            ],
        )


@click.command(
    "exec",
    cls=Subcommand,
    epilog="""\b
Example:
  torchbisect exec 1.4.0 -- -c "import torch; print(torch.__version__)\"""",
)
@click.argument("version")
@click.argument("arguments", nargs=-1, metavar="[-- PYTHON_ARGS]")
@flags(
    *ENVIRONMENT,
    "env",
    package="The package, such as numpy. Default: torch.",
    device="Use the build for this device. Default: cpu.",
)
def exec_(version: str, **given: Any) -> None:
    """Run one release's Python, for a closer look by hand."""
    from torchbisect.cli.commands.execute import execute
    from torchbisect.cli.progress import display
    from torchbisect.options import Options

    sys.exit(execute(version, Options(**given), display))


@click.command(cls=Subcommand, epilog="\b\nExample:\n  torchbisect new circular_padding repro.py")
@click.argument("template", required=False)
@click.argument("path", required=False)
def new(template: str | None, path: str | None) -> None:
    """List the repro templates, or write one. Never overwrites."""
    from torchbisect.cli import terminal
    from torchbisect.cli.commands.new import available, write

    if template is None:
        rows = [[name, found.purpose] for name, found in available().items()]
        terminal.show_table(["Template", "For"], rows)
    else:
        file, command = write(template, path)
        terminal.show(f"Wrote {file}. Change the lines marked EDIT, then run:\n  {command}")


@click.command(cls=Subcommand, epilog="\b\nExample:\n  torchbisect report result.json --markdown -")
@click.argument("result", metavar="RESULT.json")
@flags(*OUTPUTS)
def report(result: str, report: str | None, markdown: str | None, json: str | None) -> None:
    """Render a saved result again."""
    from torchbisect.cli import terminal
    from torchbisect.report import load, redact
    from torchbisect.report.outputs import Outputs

    saved = redact(load(Path(result)))
    outputs = Outputs(report, markdown, json).with_report_for(saved.script.name or result)
    outputs.check(inputs=[result])
    outputs.write(saved)
    terminal.show_result(saved, outputs.paths)

"""The options and the help of `torchbisect diff`."""

from __future__ import annotations

import sys
from typing import Any

import click

from torchbisect.cli import exit_codes
from torchbisect.cli.flags import ENVIRONMENT, OUTPUTS, RUNNING, flags
from torchbisect.cli.parsing import CommandWithArguments


@click.command(
    cls=CommandWithArguments,
    epilog="""\b
Examples:
  torchbisect diff --from uv.lock --to today --command pytest
  torchbisect diff train.py --from 2.7.1 --to 2.8.0""",
)
@click.argument("repro", default="", metavar="[REPRO]")
@flags(
    *("command", "from", "to", "all", "rtol", *ENVIRONMENT, *OUTPUTS),
    *(name for name in RUNNING if name not in ("jobs", "cluster")),
    required="from",
    from_="The old side: a release of --package, or any side that `deps` takes.",
    to="The new side. Default: the newest release, or as for `deps`.",
    all="Compare every repeat of every line, however long that takes.",
    repeat="Runs of each side, if they differ. Default: 2.",
    timeout="Seconds until a run counts as hung. Default: 3600.",
    project="The project. Default: the one around the current folder.",
    device="Run there. Default: what the script names.",
)
def diff(
    repro: str,
    from_: str,
    to: str | None,
    report: str | None,
    markdown: str | None,
    json: str | None,
    **given: Any,
) -> None:
    """List the lines of your code that an upgrade silently changes."""
    from torchbisect.cli import terminal
    from torchbisect.cli.commands.diff import find_differences
    from torchbisect.cli.progress import display
    from torchbisect.options import Options
    from torchbisect.report.outputs import Outputs

    outputs = Outputs(report, markdown, json)
    with display() as progress:
        result = find_differences(repro, from_, to, Options(**given), progress, outputs)
    terminal.show_result(result, outputs.with_report_for(result.script.name).paths)
    sys.exit(exit_codes.of_result(result))

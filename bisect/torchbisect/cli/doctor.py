"""The doctor command."""

from __future__ import annotations

import sys
from typing import Any

import click

from torchbisect.cli.flags import flags
from torchbisect.cli.parsing import Subcommand
from torchbisect.model.errors import MachineError


@click.command(
    cls=Subcommand,
    epilog="""\b
Exit status: 0 if bisections can run, 4 if not.
Example:
  torchbisect doctor --device cuda""",
)
@flags(
    *("package", "device", "variant", "python", "index", "find-links", "cache-dir", "offline"),
    device="Require this device. Repeatable.",
    python="Look for this Python only.",
)
def doctor(**given: Any) -> None:
    """Check the index, Pythons, disk, git, device and sandbox."""
    from torchbisect.cli import terminal
    from torchbisect.cli.commands.doctor import Topic, checkups
    from torchbisect.options import Options

    words = {
        Topic.PYTORCH_INDEX: ("PyTorch's index", "{all} lists and serves wheels."),
        Topic.INDEX: ("Index", "{all} lists and serves wheels."),
        Topic.PYTHONS: ("Pythons", "{all}"),
        Topic.DISK: ("Disk", "{0} free in {1}"),
        Topic.GIT: ("git", "{all}"),
        Topic.DEVICE: ("Devices", "{all}"),
        Topic.SANDBOX: ("Sandbox", "{all}"),
    }
    code = 0
    given["package"] = given["package"] or "torch"
    for checkup in checkups(Options(**given)):
        (title, text), found = words[checkup.topic], checkup.found
        if not checkup.failure:
            terminal.show(f"ok       {title}: {text.format(*found, all=', '.join(found))}")
            continue
        mark, colour = "warning", "yellow"
        if checkup.essential:
            mark, colour, code = "FAILED", "red", MachineError.exit_code
        terminal.show(f"{mark:9}{title}: {checkup.failure.message}", colour=colour)
        terminal.show(f"{'':9}{checkup.failure.hint}")
    sys.exit(code)

"""Python stacks, read back from a traceback or from the report of a crash."""

from __future__ import annotations

import re
from typing import NamedTuple

from torchbisect.model.records import Run

# An exception group puts bars in front, and pytest an E. A syntax error's frame names no function.
# What is indented otherwise is quoted in a message, as torch.compile does with the user's code.
_FRAME = re.compile(r'^(?:[ |]*\| |E   )?  File "(.*)", line (\d+)(?:,? in (.*))?', re.M)
_SITE = "site-packages/"
_FOREIGN = ("<stdlib>", "<venv>", "<frozen", "<string>", "<run>/tmp", "<run>/command")


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    installed: bool
    """The file is relative to site-packages."""


def all_frames(text: str) -> list[Frame]:
    return [
        Frame(path.rpartition(_SITE)[2], int(line), function, _SITE in path)
        for path, line, function in _FRAME.findall(text.replace("\\", "/"))
    ]


def frames(run: Run) -> list[Frame]:
    """The last stack of the workload, outermost first: its own calls, and those of packages."""
    if not run.stack:
        return _calls(run.error.traceback.rpartition("Traceback (most")[2] if run.error else "")
    threads = [_calls(thread)[::-1] for thread in run.stack.split("\n\n")]
    return next((found for found in threads if not all(f.installed for f in found)), [])


def package_frames(traceback: str) -> list[Frame]:
    return [frame for frame in _calls(traceback) if frame.installed]


def last_frame(traceback: str) -> tuple[str, str]:
    """Its code, and the message below it."""
    lines = _FRAME.split(traceback)[-1].split("\n")[1:]
    code = "\n".join(line for line in lines if line.startswith("    "))
    return code, "\n".join(line for line in lines if not line.startswith("    "))


def _calls(text: str) -> list[Frame]:
    return [f for f in all_frames(text) if f.function and not f.file.startswith(_FOREIGN)]

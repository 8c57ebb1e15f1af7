"""Having the system deny a run's writes to the real files, when it works in a copy."""

from __future__ import annotations

import enum
import functools
import logging
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from threading import Event

from torchbisect.agent.mirror import SYSTEM, Mirror
from torchbisect.model.messages import Folders
from torchbisect.run import sandbox
from torchbisect.run.supervisor import Supervisor, call, forgo_privileges
from torchbisect.system import logs, processes

_log = logging.getLogger(__name__)
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EVERY_CHANGE = 0x7FF2  # writing, truncating, removing, making and moving


class Denial(enum.Enum):
    SUPERVISOR = "seccomp"
    LANDLOCK = "Landlock"
    PROFILE = "a sandbox profile"
    NONE = "nothing"


@functools.cache
def available() -> Denial:
    """Return the best way that has been seen to work here."""
    found = Denial.NONE
    if sys.platform == "linux" and _can_supervise():
        found = Denial.SUPERVISOR
    elif sys.platform == "linux" and _has_landlock():
        found = Denial.LANDLOCK
    elif sys.platform == "darwin" and _has_profiles():
        found = Denial.PROFILE
    _log.debug("runs work in a copy, and the real files are guarded by %s", found.value)
    return found


def landlock(writable: Iterable[str]) -> None:
    """Let the calling thread, and all that it starts, write only there and to devices."""
    rules = call(_CREATE_RULESET, struct.pack("Q", _EVERY_CHANGE), 8, 0)
    try:
        for path in filter(os.path.isdir, (*writable, *SYSTEM)):
            folder = os.open(path, os.O_RDONLY)
            try:
                call(_ADD_RULE, rules, 1, struct.pack("=Qi", _EVERY_CHANGE, folder), 0)
            finally:
                os.close(folder)
        forgo_privileges()
        call(_RESTRICT_SELF, rules, 0)
    finally:
        os.close(rules)


def profile_prefix(folders: Folders) -> list[str]:
    """Return what to put before a command on macOS. Of two rules that match, the later counts."""
    rules = ["(version 1) (allow default) (deny file-write*)"]
    for verb, paths in (
        ("allow", ["/dev", *folders.open_to_new_files]),
        ("deny", folders.originals),
        ("allow", [folders.run, *folders.shared]),
    ):
        if paths:  # a rule without any would match everything
            rules.append(f"({verb} file-write* {sandbox.subpaths(*paths)})")
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(rules)]


def _can_supervise() -> bool:
    with tempfile.TemporaryDirectory(prefix="tb-") as name, logs.suppressed(OSError):
        run = Path(name).resolve()
        supervisor = Supervisor(Mirror(Folders(str(run), copy=str(run / "copy"))))
        try:
            command = ["/bin/sh", "-c", ": > written"]
            processes.run(command, env={}, stop=Event(), cwd=run, confine=supervisor.confine)
        finally:
            supervisor.close()
        return (run / "written").exists()
    return False


def _has_landlock() -> bool:
    with logs.suppressed(OSError):
        return call(_CREATE_RULESET, 0, 0, 1) >= 3  # earlier versions allow truncating
    return False


def _has_profiles() -> bool:
    """They don't work within another sandbox."""
    with logs.suppressed(OSError):
        command = [*profile_prefix(Folders(tempfile.gettempdir())), "/usr/bin/true"]
        return not subprocess.run(command, capture_output=True, check=False).returncode
    return False

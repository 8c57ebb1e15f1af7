"""Running git, and the reasons why it may give no commit. Reading never reaches the network."""

from __future__ import annotations

import functools
import logging
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

_log = logging.getLogger(__name__)

_SECONDS = 300
_ADDRESS = "TORCHBISECT_REPOSITORY"
# Git sets these for its hooks, and they would point every command at the hook's repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}


class Lack(Enum):
    GIT = auto()
    ADDRESS = auto()
    NETWORK = auto()
    TIME = auto()
    READABLE_CLONE = auto()
    TAG = auto()
    DEPTH = auto()
    """The clone is too shallow, or the two releases have no common ancestor."""
    LIKELY_COMMIT = auto()


@dataclass(eq=False)
class NoHistory(Exception):
    lack: Lack
    subject: str = ""
    """This names the release, if the lack is about one."""
    detail: str = ""
    """These are git's own words."""


@dataclass(frozen=True)
class Git:
    folder: Path
    address: str = ""
    """This is the remote. It may hold a password, so it stays out of arguments and files."""

    def read(self, *arguments: str, given: str = "") -> bytes:
        return self._run(arguments, {"GIT_ALLOW_PROTOCOL": "none"}, Lack.READABLE_CLONE, given)

    def text(self, *arguments: str) -> str:
        return self.read(*arguments).decode(errors="replace").strip()

    def contact(self, *arguments: str) -> str:
        """Run a command for which `address` is the remote ``origin``."""
        origin = f"--config-env=remote.origin.url={_ADDRESS}"
        words = origin, "-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60", *arguments
        return self._run(words, {_ADDRESS: self.address}, Lack.NETWORK).decode(errors="replace")

    def _run(
        self, arguments: tuple[str, ...], variables: dict[str, str], lack: Lack, given: str = ""
    ) -> bytes:
        program = shutil.which("git")
        if not program or is_too_old(program):
            raise NoHistory(Lack.GIT)
        command = [program, "-C", str(self.folder), "--literal-pathspecs", *arguments]
        _log.debug("running %.300s", shlex.join(command))
        kept = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        try:
            done = subprocess.run(
                command,
                input=given.encode(),
                capture_output=True,
                env=kept | _NO_PROMPTS | {"GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"} | variables,
                timeout=_SECONDS,
                start_new_session=True,  # without a terminal, ssh can't prompt either
            )
        except subprocess.TimeoutExpired:
            raise NoHistory(Lack.TIME) from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            fatal = re.search(r"^fatal: (.*)", said, re.MULTILINE)
            raise NoHistory(lack, detail=fatal[1] if fatal else said)
        return done.stdout


@functools.cache
def is_too_old(program: str) -> bool:
    """``--config-env`` and ``--diff-merges`` came with git 2.31."""
    said = subprocess.run([program, "--version"], capture_output=True, check=False).stdout
    return [int(number) for number in re.findall(rb"\d+", said)[:2]] < [2, 31]

"""Running git. Reading never reaches the network, and never writes."""

from __future__ import annotations

import functools
import logging
import os
import re
import shlex
import shutil
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from torchbisect.diagnose.commit.notes import HistoryNote, Lack, NoHistory
from torchbisect.system import processes

_log = logging.getLogger(__name__)

_SECONDS = 300
_ADDRESS = "TORCHBISECT_REPOSITORY"
# Git sets these for its hooks, and they would point every command at the hook's repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
_NO_NETWORK = {"GIT_ALLOW_PROTOCOL": "none"}


class GitFailed(NoHistory):
    def __init__(self, lack: Lack, stderr: str) -> None:
        self.stderr = stderr
        fatal = [line for line in stderr.splitlines() if line.startswith("fatal: ")]
        detail = fatal[0].removeprefix("fatal: ") if fatal else stderr.strip()
        super().__init__(HistoryNote(lack, detail=detail))


@dataclass(frozen=True)
class Git:
    folder: Path
    address: str = ""
    """This is the remote. It may hold a password, so it stays out of arguments and files."""

    def read(self, *arguments: str, given: str = "") -> bytes:
        command = self._command(*arguments)
        try:
            done = subprocess.run(
                command,
                input=given.encode(),
                capture_output=True,
                env=_variables() | _NO_NETWORK,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise NoHistory(HistoryNote(Lack.TIME)) from None
        if done.returncode:
            raise GitFailed(Lack.READABLE_CLONE, done.stderr.decode(errors="replace"))
        return done.stdout

    def text(self, *arguments: str) -> str:
        return self.read(*arguments).decode(errors="replace").strip()

    def contact(self, *arguments: str) -> str:
        """Run a command for which `address` is the remote ``origin``."""
        done = processes.run(
            self._command(
                f"--config-env=remote.origin.url={_ADDRESS}",
                *("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60"),
                *arguments,
            ),
            env=_variables() | {_ADDRESS: self.address},
            stop=threading.Event(),
            timeout=_SECONDS,
        )
        if done.timed_out:
            raise NoHistory(HistoryNote(Lack.TIME))
        if done.code:
            raise GitFailed(Lack.NETWORK, done.stderr)
        return done.stdout

    def _command(self, *arguments: str) -> list[str]:
        program = shutil.which("git")
        if not program or is_too_old(program):
            raise NoHistory(HistoryNote(Lack.GIT))
        command = [program, "-C", str(self.folder), "--literal-pathspecs", *arguments]
        _log.debug("running %.300s", shlex.join(command))
        return command


@functools.cache
def is_too_old(program: str) -> bool:
    """``--config-env`` and ``--diff-merges`` came with git 2.31."""
    said = subprocess.run([program, "--version"], capture_output=True, check=False).stdout
    return [int(number) for number in re.findall(rb"\d+", said)[:2]] < [2, 31]


def _variables() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    return {**kept, **_NO_PROMPTS, "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}

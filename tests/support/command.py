"""The real command, in a subprocess."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE = 600
"""Seconds after which a test gives up on something that hangs."""


@dataclass(frozen=True)
class Ran:
    code: int
    stdout: str
    stderr: str
    result: Any
    """What ``--json`` wrote, or None."""

    @property
    def edges(self) -> list[tuple[str, str]]:
        assert self.result, self
        return [(change["before"], change["after"]) for change in self.result["changes"]]

    def __repr__(self) -> str:
        return f"exit {self.code}\n{self.stdout}\n{self.stderr}"


class Command:
    """Runs in `folder`. In `env`, here or for one call, None removes a variable."""

    def __init__(self, folder: Path, cache: Path, env: Mapping[str, str | None]) -> None:
        self.folder, self.cache = folder, cache
        self.env = {"TORCHBISECT_CACHE_DIR": str(cache), "PYTHONUTF8": "1", **env}
        self.wrapper: list[str] = []
        """A command line to put before the command's."""
        self._started: dict[subprocess.Popen[str], Path] = {}

    def write(self, source: str, name: str = "repro.py") -> str:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(source), encoding="utf-8")
        return name

    def __call__(
        self, *arguments: object, env: Mapping[str, str | None] | None = None, stdin: str = ""
    ) -> Ran:
        return self.finish(self.start(*arguments, env=env), stdin)

    def start(
        self, *arguments: object, env: Mapping[str, str | None] | None = None
    ) -> subprocess.Popen[str]:
        """In a process group of its own, as a shell starts a job."""
        words = [str(argument) for argument in arguments]
        saved = self.folder.parent / f"result-{len(self._started)}.json"
        bisects = words[:1] in (["run"], ["-"]) or (self.folder / "".join(words[:1])).is_file()
        if "--json" in words:
            saved = self.folder / words[words.index("--json") + 1]
        elif bisects:
            end = [*words, "--"].index("--")
            words[end:end] = ["--json", str(saved)]
        variables = {**os.environ, **self.env, **(env or {})}
        process = subprocess.Popen(
            [*self.wrapper, sys.executable, "-m", "torchbisect", *words],
            cwd=self.folder,
            env={name: value for name, value in variables.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self._started[process] = saved
        return process

    def finish(self, process: subprocess.Popen[str], stdin: str = "") -> Ran:
        stdout, stderr = process.communicate(stdin, timeout=PATIENCE)
        saved = self._started[process]
        text = stdout if saved.name == "-" else saved.is_file() and saved.read_text("utf-8")
        return Ran(process.returncode, stdout, stderr, json.loads(text) if text else None)

    def close(self) -> None:
        for process in self._started:
            with process:
                process.kill()

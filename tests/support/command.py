"""The real command, in a process of its own."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.forks import Fork, ForkServer
from support.server import NEEDS_OWN_CACHE, Server

PATIENCE = 600
"""Seconds after which a test gives up on something that hangs."""
_READ_AT_START = ("PYTHON", "LANG", "LC_")

Process = subprocess.Popen | Fork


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


def variables(*changes: Mapping[str, str | None]) -> dict[str, str]:
    """Return this process's variables after `changes`, in which None removes one."""
    merged = {**os.environ, "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": None}
    for change in changes:
        merged |= change
    return {name: value for name, value in merged.items() if value is not None}


class SharedCaches:
    """One cache for each set of wheels, since tests give one version different contents."""

    def __init__(self, folder: Path, index: Server) -> None:
        self._folder, self._index = folder, index
        self._used: set[Path] = set()

    def current(self) -> Path:
        cache = self._folder / self._index.fingerprint()
        self._used.add(cache)
        return cache

    def tidy(self) -> None:
        """Leave other tests nothing but what was installed."""
        for cache in self._used:
            for folder in (*cache.glob("*/journals"), *cache.glob("*/histories")):
                shutil.rmtree(folder)


class Command:
    """Runs in `folder`. In `env`, here or for one call, None removes a variable."""

    def __init__(
        self,
        folder: Path,
        cache: Path | SharedCaches,
        env: Mapping[str, str | None],
        forks: ForkServer | None = None,
    ) -> None:
        self.folder, self.env = folder, dict(env)
        self.wrapper: list[str] = []
        """A command line to put before the command's."""
        self._cache, self._forks = cache, forks
        self._started: dict[Process, Path] = {}

    @property
    def cache(self) -> Path:
        assert isinstance(self._cache, Path), NEEDS_OWN_CACHE
        return self._cache

    @property
    def cache_dir(self) -> str:
        """The value of --cache-dir that the next call would get, for use with the Python API."""
        return str(self._cache if isinstance(self._cache, Path) else self._cache.current())

    def write(self, source: str, name: str = "repro.py") -> str:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(source), encoding="utf-8")
        return name

    def __call__(self, *arguments: object, stdin: str = "", **options: Any) -> Ran:
        return self.finish(self.start(*arguments, **options), stdin)

    def start(
        self,
        *arguments: object,
        env: Mapping[str, str | None] | None = None,
        fresh: bool | None = None,
    ) -> Process:
        """Start the command in a process group of its own, as a shell starts a job.

        It gets a new interpreter if `fresh` is set, which is the default with a `wrapper` or with a
        variable that Python reads as it starts. Otherwise it is a fork.
        """
        words = [str(argument) for argument in arguments]
        saved = self.folder.parent / f"result-{len(self._started)}.json"
        bisects = words[:1] in (["run"], ["-"]) or (self.folder / "".join(words[:1])).is_file()
        if "--json" in words:
            saved = self.folder / words[words.index("--json") + 1]
        elif bisects:
            end = [*words, "--"].index("--")
            words[end:end] = ["--json", str(saved)]
        given = {"TORCHBISECT_CACHE_DIR": self.cache_dir, **self.env, **(env or {})}
        if fresh is None:
            fresh = bool(self.wrapper) or any(n.startswith(_READ_AT_START) for n in given)
        if self._forks and not fresh:
            process = self._forks.start(words, self.folder, variables(given))
        else:
            process = subprocess.Popen(
                [*self.wrapper, sys.executable, "-m", "torchbisect", *words],
                cwd=self.folder,
                env=variables(given),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        self._started[process] = saved
        return process

    def finish(self, process: Process, stdin: str = "") -> Ran:
        stdout, stderr = process.communicate(stdin, timeout=PATIENCE)
        saved = self._started[process]
        text = stdout if saved.name == "-" else saved.is_file() and saved.read_text("utf-8")
        return Ran(process.returncode, stdout, stderr, json.loads(text) if text else None)

    def close(self) -> None:
        for process in self._started:
            with process:
                process.kill()
        if isinstance(self._cache, SharedCaches):
            self._cache.tidy()

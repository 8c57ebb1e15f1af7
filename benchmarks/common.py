"""What the benchmarks share: the command, the cases, and the loop that it is measured against."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from typing import Any

import psutil
from uv import find_uv_bin

CASES = Path(__file__).resolve().parents[1] / "tests" / "data" / "cases"
TRUTH = json.loads((CASES / "truth.json").read_text(encoding="utf-8"))
RELEASES: list[str] = TRUTH["releases"]
_DOWNLOAD = re.compile(r"builder: (\S+) (\S+): fetching .*'\1'")
_LIKELY = re.compile(r"Probably .* \(unconfirmed\)")
_NEW_AGENT = re.compile(r"running .*\bboot\.py")


@dataclass(frozen=True)
class Measured:
    """One command of the tool's. `cpu` and `memory` are those of its own process."""

    seconds: float
    answered: float
    """The seconds until its first line of output, which has the confirmed release."""
    cpu: float
    memory: int
    log: list[tuple[float, str]]
    """Each line of standard error, with its time."""

    @property
    def named(self) -> float:
        """The seconds until the last release was named as unconfirmed."""
        return max(moment for moment, line in self.log if _LIKELY.search(line))

    @property
    def installs(self) -> list[str]:
        """The release of each download of the package itself, guesses included."""
        return [found[2] for _, line in self.log if (found := _DOWNLOAD.search(line))]

    @property
    def imports(self) -> int:
        """Each process of the agent imports the package once."""
        return sum(bool(_NEW_AGENT.search(line)) for _, line in self.log)


@dataclass(frozen=True)
class Bisected(Measured):
    result: Any

    @property
    def edges(self) -> list[tuple[str, str]]:
        return edges_of(self.result)


@dataclass(frozen=True)
class Loop:
    seconds: float
    installs: int
    imports: int
    edges: list[tuple[str, str]]


def between(first: str, last: str) -> list[str]:
    return RELEASES[RELEASES.index(first) : RELEASES.index(last) + 1]


def edges_of(result: Any) -> list[tuple[str, str]]:
    return [(change["before"], change["after"]) for change in result["changes"]]


def command(*words: object) -> Measured:
    started, cpu, peak = time.perf_counter(), 0.0, 0

    def timed(stream: Iterable[str]) -> list[tuple[float, str]]:
        return [(time.perf_counter() - started, line) for line in stream]

    line = [sys.executable, "-m", "torchbisect", *map(str, words), "-v"]
    child = subprocess.Popen(
        line, stdout=PIPE, stderr=PIPE, encoding="utf-8", errors="replace", env=_variables()
    )
    own = psutil.Process(child.pid)
    with child, ThreadPoolExecutor(2) as threads:
        streams = [threads.submit(timed, stream) for stream in (child.stdout, child.stderr)]
        while wait(streams, 0.05).not_done:
            with contextlib.suppress(psutil.Error, OSError):
                cpu, peak = sum(own.cpu_times()[:2]), max(peak, _most_memory(own))
    seconds = time.perf_counter() - started
    output, log = (stream.result() for stream in streams)
    if child.returncode not in (0, 1, 3):
        raise SystemExit("".join(line for _, line in log[-50:]))
    return Measured(seconds, output[0][0], cpu, peak, log)


def _variables() -> dict[str, str]:
    """Without bytecode, the tool and the loop would compile their imports at every start."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def _most_memory(process: psutil.Process) -> int:
    """The kernel's own mark, which also has a peak that fell between two looks."""
    status = Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")
    return 1024 * max(map(int, re.findall(r"VmHWM:\s*(\d+)", status)), default=0)


def bisect(script: Path, *options: object) -> Bisected:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "result.json")
        measured = command(script, *options, "--json", saved, "--report", Path(folder, "r.html"))
        return Bisected(**vars(measured), result=json.loads(saved.read_bytes()))


def by_hand(script: Path, versions: Sequence[str], python: str, folder: Path) -> Loop:
    """Plain halving with one uv virtualenv for each release, kept in `folder`.

    It is given the releases and the Python, runs each release once, and looks at the exit status
    and the last line.
    """
    variables = {**_variables(), "UV_CACHE_DIR": str(folder / "uv")}
    started, installs, tested = time.perf_counter(), 0, []

    def outcome(place: int) -> object:
        nonlocal installs
        tested.append(place)
        venv = folder / f"torch-{versions[place]}"
        if not venv.exists():
            installs += 1
            wanted = f"torch=={versions[place]}", "numpy<2"
            for step in (("venv", "-p", python, venv), ("pip", "install", "-p", venv, *wanted)):
                subprocess.run([find_uv_bin(), "-q", *step], env=variables, check=True)
        done = subprocess.run([venv / "bin/python", script], env=variables, capture_output=True)
        return done.returncode, done.stdout.splitlines()[-1:]

    low, high = 0, len(versions) - 1
    old = outcome(low)
    differ = outcome(high) != old
    while differ and high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if outcome(middle) == old else (low, middle)
    edges = [(versions[low], versions[high])] if differ else []
    return Loop(time.perf_counter() - started, installs, len(tested), edges)


def python_for(version: str) -> str:
    """pyenv's shims for inactive versions don't start, so its folder is searched first."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(next(root.glob(f"versions/{version}.*/bin/python"), version))

"""What the benchmarks share: the command, the cases, and the loop that it is measured against."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from uv import find_uv_bin

CASES = Path(__file__).resolve().parents[1] / "tests" / "data" / "cases"
TRUTH = json.loads((CASES / "truth.json").read_text(encoding="utf-8"))
RELEASES: list[str] = TRUTH["releases"]


@dataclass(frozen=True)
class Timed:
    seconds: float
    installs: int
    tested: int
    edges: list[tuple[str, str]]
    memory: int = 0
    result: Any = None


def between(first: str, last: str) -> list[str]:
    return RELEASES[RELEASES.index(first) : RELEASES.index(last) + 1]


def edges_of(result: Any) -> list[tuple[str, str]]:
    return [(change["before"], change["after"]) for change in result["changes"]]


def command(*words: object) -> tuple[float, float, int, str]:
    """Its seconds, the CPU seconds and peak memory of its own process, and its standard error."""
    with tempfile.TemporaryFile("w+") as errors:
        started, cpu, peak = time.perf_counter(), 0.0, 0
        line = [sys.executable, "-m", "torchbisect", *map(str, words)]
        child = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=errors)
        waiter = threading.Thread(target=child.wait)
        own = psutil.Process(child.pid)
        waiter.start()
        while waiter.is_alive():
            with contextlib.suppress(psutil.Error):
                cpu, peak = sum(own.cpu_times()[:2]), max(peak, own.memory_info().rss)
            waiter.join(0.1)
        seconds = time.perf_counter() - started
        errors.seek(0)
        if child.returncode not in (0, 1, 3):
            raise SystemExit(errors.read())
        return seconds, cpu, peak, errors.read()


def bisect(script: Path, *options: object) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "result.json")
        seconds, _, peak, said = command(script, *options, "--json", saved, "--report", os.devnull)
        result = json.loads(saved.read_bytes())
    return Timed(
        seconds, len(downloaded(said)), len(result["probes"]), edges_of(result), peak, result
    )


def downloaded(said: str) -> list[str]:
    """The release of each download that was begun, guesses included."""
    lines = [line.split() for line in said.splitlines()]
    return [words[1].rstrip(":") for words in lines if words[2:3] == ["downloading"]]


def by_hand(script: Path, versions: Sequence[str], python: str, folder: Path) -> Timed:
    """Plain halving with one uv virtualenv for each release, kept in `folder`.

    It is given the releases and the Python, runs each release once, and looks at the exit status
    and the last line.
    """
    variables = {**os.environ, "UV_CACHE_DIR": str(folder / "uv")}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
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
    edges = [(versions[low], versions[high])] * differ
    return Timed(time.perf_counter() - started, installs, len(tested), edges)


def python_for(version: str) -> str:
    """pyenv's shims for inactive versions don't start, so its folder is searched first."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(next(root.glob(f"versions/{version}.*/bin/python"), version))

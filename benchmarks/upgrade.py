"""`deps` on a small project against a script around uv, each from an empty cache.

python benchmarks/upgrade.py
"""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from common import CASES, Measured, command, python_for
from uv import find_uv_bin

OLD, NEW = "requirements-old.txt", "requirements-new.txt"
CULPRIT = "pandas 2.3.3 → 3.0.0"
RELEASES = {
    "pandas": "2.2.2 2.2.3 2.3.0 2.3.1 2.3.2 2.3.3 3.0.0 3.0.1 3.0.2 3.0.3 3.0.5 3.0.6 3.1.0 3.1.1"
    " 3.1.2"
}


def by_hand(project: Path, folder: Path) -> tuple[str, float]:
    """Upgrade one package at a time until the tests fail, and then halve its releases.

    It is given the releases and the Python, keeps one virtualenv, and runs each set once.
    """
    started = time.perf_counter()
    variables = {**os.environ, "UV_CACHE_DIR": str(folder / "uv"), "PYTHONPATH": "src"}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    old, new = (
        dict(line.split("==") for line in (project / name).read_text("utf-8").split())
        for name in (OLD, NEW)
    )
    names, pins, venv = folder / "names.txt", folder / "pins.txt", folder / "venv"
    names.write_text("\n".join(old), encoding="utf-8")

    def uv(*words: str | Path) -> None:
        subprocess.run([find_uv_bin(), "-q", *words], env=variables, check=True)

    def passes(side: str, upgrade: str = "") -> bool:
        shutil.copy(project / side, pins)
        if upgrade:
            uv("pip", "compile", names, "-p", venv, "-o", pins, "--upgrade-package", upgrade)
        uv("pip", "sync", "-p", venv, pins)
        tests = subprocess.run(
            [venv / "bin/pytest"], cwd=project, env=variables, capture_output=True
        )
        return tests.returncode == 0

    uv("venv", "-p", python_for("3.11"), venv)
    if passes(NEW) or not passes(OLD):
        raise SystemExit("The two sides do not behave as they should.")
    moved = (name for name in old if new.get(name, old[name]) != old[name])
    culprit = next(name for name in moved if not passes(OLD, f"{name}=={new[name]}"))
    releases = RELEASES[culprit].split()
    low, high = 0, len(releases) - 1
    while high - low > 1:
        middle = (low + high) // 2
        works = passes(OLD, f"{culprit}=={releases[middle]}")
        low, high = (middle, high) if works else (low, middle)
    return f"{culprit} {releases[low]} → {releases[high]}", time.perf_counter() - started


def ours(project: Path, folder: Path) -> Measured:
    here = Path.cwd()
    os.chdir(project)
    try:
        sides = "--from", OLD, "--to", NEW, "--command", "pytest"
        return command("deps", *sides, "--no-explain", "--no-commits", "--cache-dir", folder)
    finally:
        os.chdir(here)


def row() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(CASES / "long" / "churn", Path(scratch, "churn")))
        run = ours(project, Path(scratch, "cache"))
        found, baseline = by_hand(project, Path(scratch))
    named = [seconds for seconds, line in run.log if CULPRIT in line]
    if not named or found != CULPRIT:
        raise SystemExit(f"Not both found {CULPRIT}. The script found {found}.")
    stages = {"the release after": named[0], "confirmed after": named[-1], "all in": run.seconds}
    times = (f"{what} {took:.1f} s ({took / baseline:.2f})" for what, took in stages.items())
    print(f"deps on churn, cold: {', '.join(times)}, baseline {baseline:.1f} s", flush=True)


if __name__ == "__main__":
    row()

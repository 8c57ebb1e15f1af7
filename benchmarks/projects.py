"""Does `deps`, given two dates, name the labelled culprit of a project that an upgrade broke?

    python benchmarks/projects.py BENCHMARK CLONES [--limit SECONDS] [--keep FOLDER] [ROW...]

BENCHMARK is a clone of tohoku-nlp/timemachine-bench. CLONES has a clone of each project, named
OWNER__NAME. This runs the projects' own tests with your rights, so read them first.
"""

from __future__ import annotations

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from packaging.utils import canonicalize_name

DATA = "HEAD:benchmark/data/v1/timemachine-bench-verified.jsonl"
LARGE = {"torch", "tensorflow", "matplotlib", "scikit-learn"}
USING_A_SERVICE = {20, 30, 40, 50}
ROWS = 20
_ALSO_CALLED = {"discord-py": "discord"}


def is_eligible(number: int, row: Any, clones: Path) -> bool:
    """The odd rows are kept for judging the tool by projects that nobody has looked at."""
    packages = {line.partition("==")[0] for line in row["dependency_versions"].split()}
    minor = int(row["reproduction_target_version"].split(".")[1])
    usable = minor >= 7 and not packages & LARGE and number not in USING_A_SERVICE
    return number % 2 == 0 and usable and clone_of(row, clones).exists()


def clone_of(row: Any, clones: Path) -> Path:
    return clones / row["repo_name"].replace("/", "__")


def check_out(row: Any, clones: Path, folder: Path) -> str:
    """Leave the project in `folder` with its pins removed, and return its test command."""
    git = "git", "-C", folder
    subprocess.run(["git", "clone", "-qns", clone_of(row, clones), folder], check=True)
    subprocess.run([*git, "checkout", "-q", row["commit_hash"]], check=True)
    subprocess.run(["patch", "-sp0"], input=row["patch"].encode(), cwd=folder, check=True)
    script = folder / f"test_{clone_of(row, clones).name}.sh"
    return script.read_text(encoding="utf-8").strip().splitlines()[-1]


def bisect(row: Any, clones: Path, limit: float, saved: Path) -> tuple[Any, float]:
    """At the limit the command is interrupted, and its result is what it knew by then."""
    with tempfile.TemporaryDirectory() as scratch, saved.with_suffix(".log").open("w") as log:
        folder = Path(scratch, row["repo_name"].partition("/")[2])
        words = ["deps", "--command", check_out(row, clones, folder), "--no-commits"]
        words += ["--from", row["reproduction_target_date"], "--to", row["migration_target_date"]]
        words += ["--json", str(saved), "--report", str(saved.with_suffix(".html"))]
        started = time.perf_counter()
        line = [sys.executable, "-m", "torchbisect", *words]
        with subprocess.Popen(line, cwd=folder, stdout=log, stderr=log) as child:
            try:
                child.wait(limit)
            except subprocess.TimeoutExpired:
                child.send_signal(signal.SIGINT)
        seconds = time.perf_counter() - started
    return json.loads(saved.read_bytes()) if saved.exists() else {}, seconds


def main(given: argparse.Namespace, kept: Path) -> None:
    lines = subprocess.check_output(["git", "-C", given.benchmark, "show", DATA]).splitlines()
    rows = dict(enumerate(map(json.loads, lines)))
    eligible = [number for number, row in rows.items() if is_eligible(number, row, given.clones)]
    right, times = 0, []
    for number in [n for n in given.rows if n in eligible] if given.rows else eligible[:ROWS]:
        row = rows[number]
        result, seconds = bisect(row, given.clones, given.limit, kept / f"{number}.json")
        names = (name.strip() for name in row["related_modules"].split(","))
        labelled = {"python" if name == "builtin" else canonicalize_name(name) for name in names}
        found = {culprit["package"] for culprit in result.get("culprits", [])}
        found = {_ALSO_CALLED.get(name, name) for name in found}
        right += labelled <= found
        times.append(seconds)
        print(
            f"{number} {row['repo_name']}: missed {sorted(labelled - found)}, also named"
            f" {sorted(found - labelled)} ({seconds:.0f} s)",
            result.get("summary", "No result."),
            flush=True,
        )
    print(f"{right} of {len(times)} name every labelled culprit. Median: {median(times):.0f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("clones", type=Path)
    parser.add_argument("rows", type=int, nargs="*")
    parser.add_argument("--limit", type=float, default=600, help="The seconds for each row.")
    parser.add_argument("--keep", type=Path, help="An empty folder for the logs and reports.")
    arguments = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(arguments, (arguments.keep or Path(temporary)).resolve())

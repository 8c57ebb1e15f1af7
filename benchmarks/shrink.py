"""How far does --shrink get, and at what cost?

    python benchmarks/shrink.py [NAME...]

Each result is bisected again by itself, to check that it changes in the same release.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from common import CASES, bisect

from torchbisect.cli.commands import run
from torchbisect.model.progress import Progress
from torchbisect.options import Options

_REPROS = (
    ("train_segmenter.py", "torch", "1.4.0", "1.5.0"),
    ("churn/tests/test_train.py::test_accuracy", "pandas", "2.3.3", "3.0.0"),
    ("beam_search.py", "torch", "1.6.0", "1.7.0"),
    ("classify_spectra.py", "torch", "1.7.1", "1.8.0"),
    ("summarise_survey.py", "numpy", "1.26.4", "2.0.0"),
)


class Stopwatch(Progress):
    runs, seconds = 0, 0.0

    def tell(self, line: str) -> None:
        if found := re.search(r"shrunk to .* after (\d+) run", line):
            self.runs = int(found[1])

    @contextlib.contextmanager
    def during(self, activity: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if "shrinking the repro" in activity:
            self.seconds += time.perf_counter() - started


def main(names: list[str], inputs: Path) -> None:
    machine = Options(
        index=os.environ.get("TORCHBISECT_INDEX"),
        cache_dir=os.environ.get("TORCHBISECT_CACHE_DIR"),
        cache_limit=os.environ.get("TORCHBISECT_CACHE_LIMIT"),
    )
    for repro, package, old, new in _REPROS:
        place = inputs / repro.partition("/")[0]
        if names and place.stem not in names:
            continue
        os.chdir(place if place.is_dir() else inputs)
        files = place.rglob("*.py") if place.is_dir() else [place]
        lines, watch = sum(len(file.read_bytes().splitlines()) for file in files), Stopwatch()
        options = replace(machine, package=package, from_=old, to=new, shrink=True, commits=False)
        result = run.bisect(repro.removeprefix(f"{place.name}/"), options, watch)
        minimal = result.changes[0].minimal
        with tempfile.TemporaryDirectory() as folder:
            (alone := Path(folder, "minimal.py")).write_text(minimal, encoding="utf-8")
            again = bisect(alone, "--package", package, "--from", old, "--to", new, "--no-explain")
        print(
            f"{place.stem}: {lines} → {len(minimal.splitlines())} lines,",
            f"{watch.runs} runs, {watch.seconds:.0f} s. Alone: {again.result['summary']}",
            *result.notes,
            f"\n{minimal}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:  # in the checkout, pytest would find our tests
        main(sys.argv[1:], shutil.copytree(CASES / "long", Path(scratch, "long")))

"""A bisection of tiny wheels beside an empty cache, and beside one that is full to the limit.

    python benchmarks/full_cache.py

The full cache holds 200,000 names in 20 environments. To be quick to set up, they are hard links
to a few empty files, and the 30 GB exist only in the cache's record of sizes.
"""

from __future__ import annotations

import os
import sys
import tempfile
import zipfile
from pathlib import Path
from statistics import median

from common import bisect

from torchbisect.envs import environment
from torchbisect.envs.cache import DEFAULT_LIMIT, Cache
from torchbisect.envs.ledger import UNSHARED, Copy

ENVIRONMENTS, FOLDERS, FILES = 20, 200, 50
REPEATS = 3


def write_wheels(folder: Path, package: str) -> None:
    """Write eight releases, in which `SIZE` changes at 1.5."""
    for minor in range(8):
        name, info = f"{package}-1.{minor}", f"{package}-1.{minor}.dist-info"
        files = {
            f"{package}.py": f"SIZE = {2 if minor < 5 else 4}\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.{minor}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        record = "".join(f"{path},,{len(text)}\n" for path, text in files.items())
        with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as wheel:
            for path, text in {**files, f"{info}/RECORD": f"{record}{info}/RECORD,,\n"}.items():
                wheel.writestr(path, text)


def fill(cache: Cache) -> None:
    cache.measure_other_folders()
    size = (DEFAULT_LIMIT - cache.sizes()[1]) // ENVIRONMENTS
    for number in range(ENVIRONMENTS):
        key = f"filler-{number}"
        with cache.lease(key):
            manifest = cache.envs / key / environment.MANIFEST
            manifest.parent.mkdir()
            manifest.touch()
            for place in range(FOLDERS):
                folder = manifest.with_name(f"folder{place}")
                folder.mkdir()
                for file in range(FILES):
                    os.link(manifest, f"{folder}/{file}.py")
            cache.record(key, key, {UNSHARED: Copy(key, size)})


def timed(folder: Path, cache: Path, package: str) -> float:
    """Each package is new to the cache, so every bisection installs its releases."""
    script = folder / "repro.py"
    script.write_text(f"import {package}\nprint({package}.SIZE)\n", encoding="utf-8")
    write_wheels(folder, package)
    python = f"3.{sys.version_info.minor}"
    sources = "--package", package, "--find-links", folder, "--python", python
    run = bisect(script, *sources, "--from", "1.0", "--cache-dir", cache, "--no-commits")
    if run.edges != [("1.4", "1.5")]:
        raise SystemExit(f"The bisection found {run.edges}.")
    return run.seconds


def row() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, empty, full = Path(name), [], []
        cache = Cache(folder / "full")
        fill(cache)
        recorded = cache.sizes()[1]
        for turn in range(REPEATS):
            empty.append(timed(folder, folder / f"empty{turn}", f"lib{turn}"))
            full.append(timed(folder, folder / "full", f"lib{turn}"))
        left = sum(entry.key.startswith("filler") for entry in cache.entries())
    print(
        f"tiny wheels ({REPEATS}x): {median(empty):.1f} s beside an empty cache,"
        f" {median(full):.1f} s beside {recorded / 1e9:.0f} GB"
        f" in {ENVIRONMENTS * FOLDERS * FILES:,} files ({median(full) / median(empty):.2f});"
        f" the first took {empty[0]:.1f} s and {full[0]:.1f} s; evicted {ENVIRONMENTS - left}",
        flush=True,
    )


if __name__ == "__main__":
    row()

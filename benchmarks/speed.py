"""The tool's time against that of a loop around uv, in one run.

    python benchmarks/speed.py [short] [long]

It needs Python 3.8 and 3.11 where uv finds them, and 35 GB in the temporary folder.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from statistics import median

from common import CASES, RELEASES, Timed, between, bisect, by_hand, command, python_for


def both(script: str, then: list[str], versions: list[str], python: str) -> list[list[Timed]]:
    """The tool's runs and the loop's. Each starts with an empty cache."""
    scripts = [CASES / f"{name}.py" for name in (script, *then)]
    with tempfile.TemporaryDirectory() as folder:
        theirs = [by_hand(each, versions, python_for(python), Path(folder)) for each in scripts]
    with tempfile.TemporaryDirectory() as folder:
        options = "--from", versions[0], "--to", versions[-1], "--cache-dir", folder
        return [[bisect(each, *options) for each in scripts], theirs]


def show(work: str, ours: Timed, theirs: Timed) -> None:
    print(
        f"{work}: {ours.seconds:.1f} s against {theirs.seconds:.1f} s,"
        f" ratio {ours.seconds / theirs.seconds:.2f}; {ours.installs} installs against"
        f" {theirs.installs}, which tests {theirs.tested}; {ours.memory / 1e6:.0f} MB;"
        f" {ours.edges} against {theirs.edges}",
        flush=True,
    )


def main(parts: list[str]) -> None:
    print(f"--help: {median(command('--help')[0] for _ in range(9)):.2f} s")
    if "short" in parts:
        name = "circular_padding_grows"
        ours, theirs = both(name, [name] * 3, between("1.4.0", "1.6.0"), "3.8")
        show("1.4 to 1.6, cold", ours[0], theirs[0])
        show("warm", *(sorted(runs[1:], key=lambda run: run.seconds)[1] for runs in (ours, theirs)))
    if "long" in parts:
        versions = between("2.0.0", RELEASES[-1])
        ours, theirs = both("load_namespace", ["sampler_super_init"], versions, "3.11")
        show("2.0 to the newest, cold", ours[0], theirs[0])
        show("another script", ours[1], theirs[1])


if __name__ == "__main__":
    main(sys.argv[1:] or ["short", "long"])

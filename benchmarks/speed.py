"""The tool's time against that of a loop around uv.

    python benchmarks/speed.py [ROW...] [--log]

The rows are short, shrink, long, slow, full-cache, deps, compiled and counts.
`--log` also shows the log of a run, with the time of each line.
It needs Python 3.8 and 3.11 where uv finds them, and 35 GB in the temporary folder.
"""

from __future__ import annotations

import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import compiled
import full_cache
import throttle
import upgrade
from common import CASES, Bisected, Loop, between, bisect, by_hand, command, python_for

Pair = tuple[Bisected, Loop]


def ours(name: str, versions: list[str], cache: str) -> Bisected:
    """The commit is left out, because its time is that of a fetch from GitHub."""
    span = "--from", versions[0], "--to", versions[-1]
    return bisect(CASES / f"{name}.py", *span, "--cache-dir", cache, "--no-commits")


def both(names: list[str], versions: list[str], python: str) -> list[Pair]:
    """The scripts one after another, by the tool and by the loop, each from an empty cache."""
    scripts, interpreter = [CASES / f"{name}.py" for name in names], python_for(python)
    with tempfile.TemporaryDirectory() as folder:
        loops = [by_hand(script, versions, interpreter, Path(folder)) for script in scripts]
    with tempfile.TemporaryDirectory() as folder:
        return list(zip((ours(name, versions, folder) for name in names), loops, strict=True))


def show(work: str, pairs: Sequence[Pair]) -> None:
    """Times are medians. The rest is of the run with the most memory."""
    named = median(run.named for run, _ in pairs)
    answered = median(run.answered for run, _ in pairs)
    whole = median(run.seconds for run, _ in pairs)
    baseline = median(loop.seconds for _, loop in pairs)
    run, loop = max(pairs, key=lambda pair: pair[0].memory)
    print(
        f"{work} ({len(pairs)}x): the release after {named:.1f} s ({named / baseline:.2f}),"
        f" confirmed after {answered:.1f} s ({answered / baseline:.2f}),"
        f" all in {whole:.1f} s ({whole / baseline:.2f}), baseline {baseline:.1f} s;"
        f" installs {len(run.installs)} and {loop.installs};"
        f" imports {run.imports} and {loop.imports}; {run.memory / 1e6:.0f} MB;"
        f" {run.edges} and {loop.edges}",
        flush=True,
    )
    if "--log" in sys.argv:
        print(*(f"{moment:7.1f} {line[:160].rstrip()}" for moment, line in run.log), sep="\n")


def short() -> None:
    names, versions = ["circular_padding_grows"] * 2, between("1.4.0", "1.6.0")
    cold, warm = zip(*(both(names, versions, "3.8") for _ in range(3)), strict=True)
    show("1.4 to 1.6, cold", cold)
    show("the same, warm", warm)


def long() -> None:
    first, second = both(
        ["load_namespace", "sampler_super_init"], between("2.0.0", "2.16.0"), "3.11"
    )
    show("load_namespace, 2.0 to 2.16, cold", [first])
    show("then sampler_super_init", [second])


def slow() -> None:
    with throttle.held_to(100):
        pairs = both(["load_namespace"], between("2.0.0", "2.16.0"), "3.11")
    show("load_namespace, 2.0 to 2.16, cold, at 100 Mbit/s", pairs)


def shrink() -> None:
    """The releases are cached first. There is no loop to compare with."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as folder:
        script = Path(shutil.copy(CASES / "long" / "train_segmenter.py", folder))
        options = "--from", "1.4.0", "--to", "1.5.0", "--cache-dir", cache, "--no-commits"
        bisect(script, *options, "--no-explain")
        run = bisect(script, *options, "--shrink")
    lines = run.result["changes"][0]["minimal"].count("\n")
    print(f"--shrink, warm: {run.seconds:.1f} s, to {lines} lines; {run.memory / 1e6:.0f} MB")


def counts() -> None:
    with tempfile.TemporaryDirectory() as cache:
        run = ours("circular_padding_grows", between("1.1.0", "1.13.1"), cache)
        print(f"1.1 to 1.13: installs {run.installs}; {run.edges}; {run.memory / 1e6:.0f} MB")


if __name__ == "__main__":
    print(f"--help: {median(command('run', '--help').seconds for _ in range(9)):.2f} s")
    rows = {
        "short": short,
        "shrink": shrink,
        "long": long,
        "slow": slow,
        "full-cache": full_cache.row,
        "deps": upgrade.row,
        "compiled": compiled.row,
        "counts": counts,
    }
    for part in [word for word in sys.argv[1:] if word != "--log"] or rows:
        rows[part]()

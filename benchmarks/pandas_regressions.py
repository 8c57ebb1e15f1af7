"""Does a pandas maintainer's repro get the fixing release, its cause, the commit and a shim?

    python benchmarks/pandas_regressions.py CLONE [ISSUE...]

CLONE is of simonjayhawkins/pandas, with its branch `bisect` and the release tags. Each script
gets only `--to` and `--repo`, beside `--fix`. Without issues, the first twenty fixes in Python run.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import CASES, bisect

_SEEDED = """
import numpy, runpy, sys
numpy.random.seed(0)
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def shim_works(script: Path, shims: Path, broken: str, fixed: str) -> bool:
    """Judge by exit status and output under plain Python, without the agent or the comparator."""

    def outcome(version: str, first: str = "") -> tuple[int, str]:
        line = [sys.executable, "-m", "torchbisect", "exec", version, "--package", "pandas", "--"]
        line += ["-c", first + _SEEDED, str(script)]
        done = subprocess.run(line, cwd=shims, capture_output=True, text=True)
        return done.returncode, done.stdout.replace(version, "")

    wanted = outcome(fixed)
    return outcome(broken, "import pandas_fix") == wanted != outcome(broken)


def main(clone: str, issues: list[str]) -> None:
    score: Counter[str] = Counter()
    cases = json.loads((CASES / "pandas.json").read_bytes())
    chosen = [known for known in cases if str(known["issue"]) in issues]
    for known in chosen or [known for known in cases if not known["native"]][:20]:
        name, sides = f"{known['issue']}.py", (known["before"], known["after"])
        source = subprocess.check_output(["git", "-C", clone, "show", f"bisect:bisect/{name}"])
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(source)
            script, fix = Path(folder, name), ("--fix", Path(folder, "fix"), "--no-shrink")
            ran = bisect(script, "--to", sides[1], "--repo", clone, *fix)
            by_edge = dict(zip(ran.edges, ran.result["changes"], strict=True))
            files = by_edge[sides]["fix"] if sides in by_edge else {}
            shim = files.get("shim")
            shim = bool(shim) and shim_works(script, Path(shim).parent, *sides)
        change = ran.result["changes"][0] if ran.edges == [sides] else None
        cause = change["explanation"] if change else {}
        commits = change["commits"] if change else []
        found = {
            "release": bool(change),
            "cause": cause.get("proved", False),
            "commit": bool(commits) and commits[0]["sha"].startswith(known["commit"]),
            "shim": shim,
            "test": bool(files.get("test")),
        }
        score.update({"scripts": 1, **found})
        print(f"{name}: {found} ({ran.seconds:.0f} s)", ran.result["summary"], flush=True)
    print(", ".join(f"{label}: {int(count)}" for label, count in score.items()))


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), sys.argv[2:])

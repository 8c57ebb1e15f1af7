"""Does a pandas maintainer's repro get the fixing release, a proved cause and the commit?

    python benchmarks/pandas_regressions.py CLONE [ISSUE...]

CLONE is of simonjayhawkins/pandas, with its branch `bisect` and the release tags.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import CASES, bisect


def main(clone: str, issues: list[str]) -> None:
    score: Counter[str] = Counter()
    for known in json.loads((CASES / "pandas.json").read_bytes()):
        if issues and str(known["issue"]) not in issues:
            continue
        name, sides = f"{known['issue']}.py", (known["before"], known["after"])
        source = subprocess.check_output(["git", "-C", clone, "show", f"bisect:bisect/{name}"])
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(source)
            span = "--from", sides[0], "--to", sides[1]
            ran = bisect(Path(folder, name), "--package", "pandas", *span, "--repo", clone)
        change = ran.result["changes"][0] if ran.edges == [sides] else None
        cause = change["explanation"] if change else {}
        commits = change["commits"] if change else []
        found = {
            "release": bool(change),
            "cause": cause.get("proved", False),
            "commit": bool(commits) and commits[0]["sha"].startswith(known["commit"]),
        }
        score.update({"scripts": 1, **found})
        print(f"{name}: {found} ({ran.seconds:.0f} s)", ran.result["summary"], flush=True)
    print(", ".join(f"{label}: {int(count)}" for label, count in score.items()))


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()), sys.argv[2:])

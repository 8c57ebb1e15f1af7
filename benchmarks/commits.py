"""Is the right pull request named for each known change?

    python benchmarks/commits.py torch=CLONE networkx=CLONE [NAME...]

A clone of PyTorch needs its tags up to v1.8.0. The wheels take about 10 GB.
"""

from __future__ import annotations

import json
import sys
from collections import Counter, defaultdict
from typing import Any

from common import CASES, bisect


def outcome(commits: list[dict[str, Any]], pr: int) -> str:
    numbers = [commit["pr"] for commit in commits]
    if not commits:
        return "none shown"
    if commits[0]["evidence"] == "proved":
        return "proved" if numbers == [pr] else "WRONGLY PROVED"
    if pr not in numbers:
        return "only wrong ones"
    return ("first", "second or third", "second or third", "lower", "lower")[numbers.index(pr)]


def main(words: list[str]) -> None:
    clones = dict(word.split("=", 1) for word in words if "=" in word)
    names = [word for word in words if "=" not in word]
    scores: dict[str, Counter[str]] = defaultdict(Counter)
    for known in json.loads((CASES / "commits.json").read_bytes()):
        script, package = CASES / known["case"], known["package"]
        if package not in clones or (names and script.stem not in names):
            continue
        sides = known["before"], known["after"]
        options = "--from", sides[0], "--to", sides[1], "--repo", clones[package]
        metric = ("--metric", known["metric"]) if "metric" in known else ()
        ran = bisect(script, "--package", package, *options, *metric)
        changes = dict(zip(ran.edges, ran.result["changes"], strict=True))
        commits = changes[sides]["commits"] if sides in changes else []
        found = outcome(commits, known["pr"]) if sides in changes else "CHANGE MISSED"
        scores[f"{known['set']}, to be {known['evidence']}"][found] += 1
        print(
            f"{found}: {script.stem} {' → '.join(sides)}, #{known['pr']} ({ran.seconds:.0f} s)",
            *(f"#{commit['pr']} {commit['title']}" for commit in commits),
            sep="\n    ",
            flush=True,
        )
    for group, score in scores.items():
        print(f"{group}:", ", ".join(f"{count} {label}" for label, count in score.items()))


if __name__ == "__main__":
    main(sys.argv[1:])

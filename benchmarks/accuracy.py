"""Does a bisection with no predicate find each known change, no other, and the right cause?

    python benchmarks/accuracy.py [NEWEST] [NAME...]

Each change gets a range of its own: its two sides, and one more release beyond each that behaves
the same. The oldest come first, so that environments are reused. It downloads about 70 GB.
Only the changes whose cause is known are explained. A release such as 1.8.1 as the first
argument leaves out the changes after it, and those of other packages.
"""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from common import CASES, RELEASES, TRUTH, between, bisect

_MARGIN = 1  # releases beyond each side of the change
_CAUSES = {
    (known["case"], known["after"]): known
    for known in json.loads((CASES / "causes.json").read_bytes())
}
_OTHERS = (
    ("vision_resize_antialias", "2.1.2", "2.2.0", "--from 2.1.2 --to 2.3"),
    ("slow_numpy_index", "2.8.0", "2.9.0", "--metric time --from 2.8 --to 2.9"),
    ("numpy_inverse_shape", "1.26.4", "2.0.0", "--package numpy --from 1.26 --to 2.0"),
    ("onnx_mapping", "1.18.0", "1.19.0", "--package onnx --from 1.17 --to 1.19"),
    ("keras_input_name", "2.15.1", "2.16.1", "--package tensorflow-cpu --from 2.15 --to 2.16"),
)


def questions() -> Iterator[tuple[str, str, str, str]]:
    for name, runs in TRUTH["cases"].items():
        for old, new in pairwise(runs):
            start, before, after, end = map(RELEASES.index, (*old[:2], *new[:2]))
            first, last = (
                RELEASES[max(start, before - _MARGIN)],
                RELEASES[min(end, after + _MARGIN)],
            )
            yield name, old[1], new[0], f"--from {first} --to {last}"
    yield from ((f"other/{name}", *rest) for name, *rest in _OTHERS)  # type: ignore[misc]


def is_right(cause: dict[str, Any], known: dict[str, Any]) -> bool:
    """A change in native code is explained wrongly if any Python is blamed for it."""
    files = [suspect["file"] for suspect in cause.get("suspects", [])]
    if "file" in known:
        return files[:1] == [known["file"]]
    return not files and known["operation"] in cause.get("operation", "")


def main(names: list[str]) -> None:
    score: Counter[str] = Counter()
    newest = names.pop(0) if names and names[0] in RELEASES else None
    for name, before, after, options in sorted(
        questions(), key=lambda q: len(RELEASES) if "--package" in q[3] else RELEASES.index(q[2])
    ):
        if names and name not in names:
            continue
        if newest and ("--package" in options or after not in between(RELEASES[0], newest)):
            continue
        known = _CAUSES.get((name, after))
        explain = "--explain" if known else "--no-explain"
        ran = bisect(CASES / f"{name}.py", *options.split(), explain, "--no-commits")
        changes = dict(zip(ran.edges, ran.result["changes"], strict=True))
        change = changes.pop((before, after), None)
        cause = change["explanation"] if change else {}
        score.update({"changes": 1, "found": bool(change), "not real": len(changes)})
        if known:
            score.update({"with a known cause": 1, "explained rightly": is_right(cause, known)})
        print(
            f"{'found ' if change else 'MISSED'} {name} {before} → {after} ({ran.seconds:.0f} s)",
            ran.result["summary"],
            cause.get("summary") or cause.get("problem") or "No explanation.",
            *(f"NOT REAL {sides}: {other['summary']}" for sides, other in changes.items()),
            sep="\n       ",
            flush=True,
        )
    print(", ".join(f"{label}: {int(count)}" for label, count in score.items()))


if __name__ == "__main__":
    main(sys.argv[1:])

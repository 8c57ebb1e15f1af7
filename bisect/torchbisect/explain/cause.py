"""From an edge to its explanation."""

from __future__ import annotations

from torchbisect.explain.side import Side
from torchbisect.repro.script import Script
from torchbisect.result import Explanation


def explain(package: str, script: Script, kind: str, before: Side, after: Side) -> Explanation:
    return Explanation(stack=after.seen.stack or before.seen.stack)

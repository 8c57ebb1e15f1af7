"""Choosing which kinds of difference a search follows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from torchbisect.compare import errors
from torchbisect.compare.comparator import FAILURES, KINDS, Comparator
from torchbisect.model.records import Run


def focused(
    comparator: Comparator, ends: list[Run], others: Sequence[Run] = (), *, everything: bool = False
) -> Comparator:
    """Sees the most telling difference between the ends, and whatever is more telling still."""
    depth = _most_telling(comparator, ends)
    # An end that lacks the API shows nothing of what the workload is about.
    if everything or (depth and any(errors.missing_api(run.error) for run in ends)):
        found = _most_telling(comparator, others) if depth is None else depth
        depth = max(found or 0, KINDS.index("wording"))
    if depth is None:
        return comparator
    wanted = KINDS[: max(depth + 1, len(FAILURES))]
    return replace(comparator, kinds=tuple(kind for kind in comparator.kinds if kind in wanted))


def differ_when_they_succeed(comparator: Comparator, old: list[Run], new: list[Run]) -> bool:
    """If they plainly do, a run that fails now and then is beside the point."""
    a, b = ([run for run in runs if run.status == "ok"] for runs in (old, new))
    difference = comparator.difference(a[0], b[0]) if a and b else None
    return difference is not None and difference.kind in ("shape", "dtype")


def _most_telling(comparator: Comparator, runs: Sequence[Run]) -> int | None:
    found = (comparator.difference(runs[0], run) for run in runs[1:])
    return min((KINDS.index(difference.kind) for difference in found if difference), default=None)

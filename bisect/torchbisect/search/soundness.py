"""Whether the runs can bear a verdict at all: a broken workload is not "no change"."""

from __future__ import annotations

from torchbisect.compare.comparator import Comparator, Difference
from torchbisect.model.records import Run
from torchbisect.search import doubts
from torchbisect.search.doubts import Doubt


def of_ends(old: Run, new: Run) -> Doubt | None:
    if old.omission and new.omission and not _passes_and_fails(old, new):
        # Results that differ before the missing part is reached are a change all the same.
        found = Comparator().difference(old, new)
        if not found or found.kind in ("exception", "wording"):
            return doubts.Incomplete(new)
    if old.imported is False and new.imported is False:
        return doubts.NotImported([name for name in new.modules if name in new.setting.packages])
    return None


def _passes_and_fails(old: Run, new: Run) -> bool:
    """Whether some test does, beside one that is incomplete."""
    both = old.tests.keys() & new.tests.keys()
    return any(bool(old.tests[name].error) != bool(new.tests[name].error) for name in both)


def is_shown(difference: Difference, run: Run) -> bool:
    """Whether it lies in what the workload puts before its user, and not in a mere variable."""
    if difference.kind != "values":
        return True
    return bool(run.watched and run.watched.chosen in ("--watch", "last expression"))

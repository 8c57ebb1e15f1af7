"""What the explanation may ask of the two releases at a change."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from torchbisect.compare.comparator import FAILURES, KINDS, Comparator
from torchbisect.compare.sides import Likeness, Sides
from torchbisect.model.records import Overlay, Run
from torchbisect.model.study_messages import StudyOrders
from torchbisect.run.request import RunRequest
from torchbisect.system.disclosure import Disclosure

Read = Callable[[Sequence[str]], Mapping[str, str]]
"""This returns those of the paths, relative to site-packages, that a source tree has."""
_FEWEST_RUNS, _MOST_SECONDS = 10, 1500


@dataclass(frozen=True, kw_only=True)
class Side:
    version: str
    likeness: Likeness
    """This is either OLD or NEW."""
    sides: Sides
    request: RunRequest
    """This request gave the side's typical run."""
    run: Callable[[RunRequest], Run]
    read: Read
    strict: Comparator = field(default_factory=lambda: Comparator(kinds=FAILURES))
    """A run is like a side only if this finds no difference from it either."""
    rounds: int = 0
    """A proof takes this many more rounds of the experiment and its control."""

    @property
    def typical(self) -> Run:
        return self.sides.old if self.likeness is Likeness.OLD else self.sides.new

    @property
    def seconds(self) -> float:
        """Return how long a run takes if it does not hang."""
        ended = [run.seconds for run in (self.sides.old, self.sides.new) if run.status != "timeout"]
        return max(ended, default=self.typical.seconds)

    @property
    def patience(self) -> float:
        """Return the timeout for a run that should show one side's behaviour or the other's."""
        hangs = "timeout" in (self.sides.old.status, self.sides.new.status)
        return 3 * self.seconds + (5 if hangs else 60)

    def disclosure(self, code: str = "") -> Disclosure:
        """Return what decides on quoting traced text. `code` is more of the workload's own."""
        workload, runs = self.request.workload, (self.sides.old, self.sides.new)
        return Disclosure(runs, workload.source, workload.named_code, code, *self.request.arguments)

    def affordable(self, runs: int) -> int:
        """Return `runs`, or fewer if the workload is so slow that they would take 25 minutes."""
        own_seconds = max(self.seconds - self.typical.import_seconds, 1)
        return min(runs, max(_FEWEST_RUNS, int(_MOST_SECONDS / own_seconds)))

    def dist_info(self, name: str) -> str:
        """Read a file of the package's metadata, such as RECORD."""
        stem = "-".join(self.typical.setting.wheel.split("-")[:2])
        found = self.read([f"{folder}.dist-info/{name}" for folder in (stem, stem.lower())])
        return next(iter(found.values()), "")

    def study(self, orders: StudyOrders) -> Run:
        timeout = self.patience
        if orders.trace or orders.defaults or orders.argument:
            timeout += 2 * orders.seconds
        if orders.backend != "off":  # a compiler may take far longer
            timeout = max(timeout, self.typical.timeout)
        return self.run(replace(self.request, study=orders, timeout=timeout))

    def experiment(self, files: Overlay) -> tuple[Run, Likeness]:
        run = self.run(replace(self.request, overlay=files, timeout=self.patience))
        return run, self.likeness_of(run)

    def likeness_of(self, run: Run) -> Likeness:
        likeness = self._headline.of(run)
        if likeness in (Likeness.OLD, Likeness.NEW):
            # A run that is simply broken fails a predicate too.
            model = self.sides.old if likeness is Likeness.OLD else self.sides.new
            if self.strict.difference(model, run):
                return Likeness.NEITHER
        return likeness

    def shows(self, run: Run) -> bool:
        return self.likeness_of(run) is self.likeness

    @cached_property
    def _headline(self) -> Sides:
        """Compare without lesser differences, such as a warning, which have other causes."""
        comparator = self.sides.comparator
        found = comparator.difference(self.sides.old, self.sides.new)
        lesser = KINDS[KINDS.index(found.kind) + 1 :] if found else ()
        kinds = tuple(kind for kind in comparator.kinds if kind not in lesser)
        return replace(self.sides, comparator=replace(comparator, kinds=kinds))

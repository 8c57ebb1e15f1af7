"""Sorting runs into groups that behave alike, and labelling each release by them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchbisect.compare.comparator import Comparator, Difference
from torchbisect.compare.predicate import Predicate
from torchbisect.model.records import Run, Setup

FLAKY = -1
_MOST_MARKS = 3


@dataclass(frozen=True)
class Behaviour:
    run: Run
    marks: tuple[Difference, ...]
    """What sets it apart from the other behaviours that end in the same way."""
    predicate: Predicate
    sometimes: bool


@dataclass(frozen=True)
class Flakiness:
    """`version` showed `behaviour` in `hits` of its `runs`, and `clean_version` never did."""

    behaviour: Behaviour
    version: str
    hits: int
    runs: int
    results: int
    """How many different ones those runs gave."""
    clean_version: str = ""
    clean_runs: int = 0


class Groups:
    """Runs that the predicate, or else the comparator, can't tell apart form a group.

    Groups that occur in one release are flaky. Of those, one is normal, and a release that shows
    any of the others is labelled `FLAKY`. Every other release is labelled with its one group.
    """

    def __init__(
        self,
        comparator: Comparator,
        predicate: Predicate,
        runs: Callable[[Setup], list[Run]],
        ends: Sequence[Setup],
        others: Sequence[Setup],
    ) -> None:
        self._comparator, self._predicate, self._runs = comparator, predicate, runs
        self._examples: list[Run] = []
        self._known: dict[int, int] = {}
        mixed = [groups for setup in (*ends, *others) if len(groups := self._count(setup)) > 1]
        self._flaky = {group for groups in mixed for group in groups}
        steady = {group for end in ends if self.steady(end) for group in self._count(end)}
        self.normal = min(
            self._flaky,
            key=lambda group: (group not in steady, predicate.fails(self._examples[group]), group),
            default=None,
        )

    def label(self, setup: Setup) -> int:
        groups = self._count(setup)
        odd = len(groups) > 1 or any(g in self._flaky and g != self.normal for g in groups)
        return FLAKY if odd else next(iter(groups))

    def steady(self, setup: Setup) -> bool:
        return len(self._count(setup)) == 1

    def alike(self, one: Run, other: Run) -> bool:
        if self._predicate:
            return self._predicate.holds(one) == self._predicate.holds(other)
        return self._comparator.difference(one, other) is None

    def typical(self, setup: Setup) -> Run:
        runs = self._runs(setup)
        return next((run for run in runs if self._group(run) != self.normal), runs[0])

    def flakiness(self, setup: Setup, clean: Setup | None = None) -> Flakiness:
        runs = len(self._runs(setup))
        usual = self.label(clean) if clean else self.normal
        hits = sum(count for group, count in self._count(setup).items() if group != usual)
        other = (clean.version, len(self._runs(clean))) if clean else ("", 0)
        return Flakiness(
            self.behaviour(FLAKY), setup.version, hits, runs, len(self._count(setup)), *other
        )

    def behaviour(self, label: int) -> Behaviour:
        run = self._examples[min(self._flaky - {self.normal}) if label == FLAKY else label]
        marks: dict[str, Difference] = {}
        for other in self._examples:
            difference = self._comparator.difference(run, other)
            if difference and difference.one is not None:
                marks[f"{difference.kind} {difference.one}"] = difference
        shown = tuple(marks.values())[:_MOST_MARKS]
        return Behaviour(run, shown, self._predicate, sometimes=label == FLAKY)

    def _group(self, run: Run) -> int:
        if id(run) not in self._known:
            alike = (n for n, example in enumerate(self._examples) if self.alike(example, run))
            self._known[id(run)] = group = next(alike, len(self._examples))
            if group == len(self._examples):
                self._examples.append(run)
        return self._known[id(run)]

    def _count(self, setup: Setup) -> Counter[int]:
        return Counter(map(self._group, self._runs(setup)))

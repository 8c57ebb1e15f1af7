"""Running a smaller script on both releases, and telling whether it still shows the change."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import takewhile
from typing import Any

from torchbisect.compare import errors, noise
from torchbisect.compare.comparator import FAILURES, Comparator, Difference
from torchbisect.compare.predicate import Predicate
from torchbisect.diagnose.cause.cause import Proof
from torchbisect.diagnose.cause.side import Side
from torchbisect.model.records import Run
from torchbisect.workload import Workload

_RUNS, _OTHER_SEED = 400, 7001
_WORD = re.compile(r"[^\W\d]+")
_UNSEEN = ("shape", "dtype", "strides", "values", "variables", "graph-breaks")


class Shortfall(Enum):
    COST = auto()
    FLAKY = auto()
    NOT_ISOLATED = auto()
    """A command has no script to cut down, and no part of its code shows the change alone."""
    NOT_SHOWN = auto()
    """Nothing that the script could print under plain Python differs."""
    DELETES = auto()
    OUT_OF_BUDGET = auto()
    NEEDS_FILES = auto()
    FAILED = auto()


@dataclass(eq=False)
class NotShrunk(Exception):
    shortfall: Shortfall


@dataclass(frozen=True)
class Symptom:
    """This is how a script differs between the two releases."""

    runs: tuple[Run, Run]
    difference: Difference
    predicate: Predicate = field(default_factory=Predicate)
    """This is what the user expects the script to print or to raise."""
    any_words: bool = False
    """The wording may change, because the texts in the script are being replaced."""

    def resembles(self, other: Symptom) -> bool:
        """Sizes may have changed. The line's label, and the words that differ, may not."""
        if self.predicate:
            holds = self.predicate.holds
            return list(map(holds, self.runs)) == list(map(holds, other.runs))
        worded_alike = self.any_words or self._words() == other._words()
        return self.difference.kind == other.difference.kind and worded_alike

    def _words(self) -> tuple[list[str], set[str]]:
        texts = str(self.difference.one or ""), str(self.difference.other or "")
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(*texts, strict=False))
        label = _WORD.findall("".join(letter for letter, _ in shared))[:2]
        return label, {*_WORD.findall(texts[0])} ^ {*_WORD.findall(texts[1])}


def is_visible(difference: Difference) -> bool:
    """Tell whether plain Python shows it, since a run also compares values that are not printed."""
    return difference.channel[0] not in _UNSEEN and difference.where != "value"


def visible_difference(comparator: Comparator, old: Run, new: Run) -> Difference | None:
    return next(filter(is_visible, comparator.differences(old, new)), None)


class SymptomCheck:
    """This runs scripts on both sides, within a budget."""

    def __init__(self, old: Side, new: Side, proof: Proof | None) -> None:
        self.sides, self._proof = (old, new), proof
        self.count = 0

    def run(self, side: Side, script: Workload, **changes: Any) -> Run:
        """Run the script, with `changes` made to the request."""
        if self.count >= self.sides[1].affordable(_RUNS):
            raise NotShrunk(Shortfall.OUT_OF_BUDGET)
        self.count += 1
        return side.run_alone(script, **changes)

    def symptom(self, script: Workload, like: Symptom | None = None) -> Symptom | None:
        """Return the difference that a person would see, if it comes from the proved cause."""
        first: dict[int, Run] = {}
        # Most edits break a script, which the side that should run to its end shows best.
        for index in (1, 0) if like and like.runs[1].status == "ok" else (0, 1):
            first[index] = run = self.run(self.sides[index], script)
            if run.skip or (like and not _ends_alike(run, like.runs[index])):
                return None
        runs = first[0], first[1]
        comparator = Comparator(rtol=self.sides[0].sides.comparator.rtol)
        if not (difference := visible_difference(comparator, *runs)):
            return None
        by_chance = any(run.chance != [] for run in runs)
        if by_chance or difference.kind not in FAILURES:
            again = [self.run(side, script, seed=_OTHER_SEED) for side in self.sides]
            if not all(map(_ends_alike, runs, again)):
                return None
            comparator = noise.measure([runs[0], again[0]], [runs[1], again[1]], base=comparator)
            if not (difference := visible_difference(comparator, *runs)):
                return None
        found = Symptom(runs, difference, like.predicate if like else Predicate())
        if like and not like.resembles(found):
            return None
        if by_chance and not like and re.search(r"\d\.\d", str(difference.one)):
            # Two releases may make other random numbers from one seed, which is not the change.
            old, new = (self.run(side, script, seeding="fixed") for side in self.sides)
            if old.draws != new.draws:
                return None
        return found if self._has_the_cause(script, found, comparator) else None

    def _has_the_cause(self, script: Workload, symptom: Symptom, comparator: Comparator) -> bool:
        if not (proof := self._proof):
            return True
        swapped = self.run(proof.host, script, overlay=proof.files)
        other = symptom.runs[1 if proof.host is self.sides[0] else 0]
        if symptom.predicate:
            return symptom.predicate.holds(swapped) == symptom.predicate.holds(other)
        left = map(_place, comparator.differences(swapped, other))
        return _ends_alike(swapped, other) and _place(symptom.difference) not in left


def _place(difference: Difference) -> tuple[str, str, int | None]:
    return difference.kind, difference.where, difference.row


def _ends_alike(one: Run, other: Run) -> bool:
    if one.error and other.error:
        alike = errors.similar(one.error.message, other.error.message)
        return alike and one.error.type == other.error.type
    return one.status == other.status

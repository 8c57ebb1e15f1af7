"""Running a smaller script on both releases, and telling whether it still shows the change."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from torchbisect.compare import errors, noise
from torchbisect.compare.comparator import FAILURES, Comparator, Difference
from torchbisect.compare.predicate import Predicate
from torchbisect.diagnose.cause import grafts
from torchbisect.diagnose.cause.experiments import Budget, Experiments
from torchbisect.diagnose.cause.side import Side
from torchbisect.model.records import Overlay, Run
from torchbisect.model.result import Explanation
from torchbisect.workload import Workload

_OTHER_SEED = 7001
_SPARE_SECONDS = 15
_WORD = re.compile(r"[^\W\d]+")
_UNSEEN = ("shape", "dtype", "strides", "values", "variables", "graph-breaks")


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


def run_alone(side: Side, script: Workload, **changes: Any) -> Run:
    """Run a script afresh, confined like the workload, with no arguments or predicate."""
    request = replace(
        side.request,
        workload=script,
        arguments=(),
        watch=None,
        expect=None,
        default_device=False,
        in_place=False,
        # An edit easily makes a loop endless.
        timeout=min(side.patience, 3 * side.seconds + _SPARE_SECONDS),
        seeding="varied",
    )
    return side.run(replace(request, **changes))


class Trials:
    """This runs scripts on both sides, within a budget."""

    def __init__(self, old: Side, new: Side, explanation: Explanation, runs: int) -> None:
        self.sides = old, new
        self.count = 0
        self._swap = _swap(self.sides, explanation)
        self._budget = Budget(runs)

    def run(self, index: int, script: Workload, **changes: Any) -> Run:
        """Run the script on one side, with `changes` made to the request."""
        self._budget.spend()
        self.count += 1
        return run_alone(self.sides[index], script, **changes)

    def symptom(self, script: Workload, like: Symptom | None = None) -> Symptom | None:
        """Return the difference that a person would see, if it comes from the proved cause."""
        first: dict[int, Run] = {}
        # Most edits break a script, which the side that should run to its end shows best.
        for index in (1, 0) if like and like.runs[1].status == "ok" else (0, 1):
            first[index] = run = self.run(index, script)
            if run.skip or (like and not _ends_alike(run, like.runs[index])):
                return None
        runs, comparator = (
            (first[0], first[1]),
            Comparator(rtol=self.sides[0].sides.comparator.rtol),
        )
        difference = _visible_difference(comparator, *runs)
        if not difference:
            return None
        by_chance = any(run.chance != [] for run in runs)
        if by_chance or difference.kind not in FAILURES:
            again = [self.run(index, script, seed=_OTHER_SEED) for index in (0, 1)]
            if not all(map(_ends_alike, runs, again)):
                return None
            comparator = noise.measure([runs[0], again[0]], [runs[1], again[1]], base=comparator)
            if not (difference := _visible_difference(comparator, *runs)):
                return None
        found = Symptom(runs, difference, like.predicate if like else Predicate())
        if like and not like.resembles(found):
            return None
        if by_chance and not like and _is_about_numbers(found) and not self._draw_alike(script):
            return None
        return found if self._has_the_cause(script, found, comparator) else None

    def _draw_alike(self, script: Workload) -> bool:
        """Two releases may make other random numbers from one seed, which is not the change."""
        old, new = (self.run(index, script, seeding="fixed") for index in (0, 1))
        return old.draws == new.draws

    def _has_the_cause(self, script: Workload, symptom: Symptom, comparator: Comparator) -> bool:
        if not self._swap:
            return True
        host, files = self._swap
        swapped, other = self.run(host, script, overlay=files), symptom.runs[1 - host]
        if symptom.predicate:
            return symptom.predicate.holds(swapped) == symptom.predicate.holds(other)
        left = map(_place, comparator.differences(swapped, other))
        return _ends_alike(swapped, other) and _place(symptom.difference) not in left


def _swap(sides: tuple[Side, Side], explanation: Explanation) -> tuple[int, Overlay] | None:
    """Return a side, and the files of the proved cause that make it behave like the other."""
    files = list(grafts.proved_files(explanation))
    for host in (1, 0) if files else ():
        experiments, other = Experiments(sides[host]), sides[1 - host]
        texts = other.read(files)
        answer = grafts.graft(experiments, texts, grafts.proved_names(explanation))
        if answer.likeness is not other.likeness:
            answer = experiments.lay({file: texts.get(file) for file in files}, other.read)
        if answer.likeness is other.likeness:
            return host, answer.files
    return None


def _visible_difference(comparator: Comparator, old: Run, new: Run) -> Difference | None:
    return next(filter(is_visible, comparator.differences(old, new)), None)


def _place(difference: Difference) -> tuple[str, str, int | None]:
    return difference.kind, difference.where, difference.row


def _is_about_numbers(symptom: Symptom) -> bool:
    return bool(re.search(r"\d\.\d", str(symptom.difference.one)))


def _ends_alike(one: Run, other: Run) -> bool:
    if one.error and other.error:
        alike = errors.similar(one.error.message, other.error.message)
        return alike and one.error.type == other.error.type
    return one.status == other.status

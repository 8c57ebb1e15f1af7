"""Proving a cause: the least of one side's Python that makes the other side behave like it."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchbisect.diagnose.cause.cause import Problem, Proof
from torchbisect.diagnose.cause.direction import Direction, StudiedSide
from torchbisect.diagnose.cause.edits import Edit
from torchbisect.diagnose.cause.experiments import Budget, OutOfBudget
from torchbisect.diagnose.cause.transplant import Attempt, Transplant
from torchbisect.search.minimise import Minimiser

_log = logging.getLogger(__name__)
_EXPERIMENTS = 60
"""Finding a swap may take this many, and narrowing it as many again."""
_MOST_TRIED_ALONE = 3
_MOST_TRIES_OF_HUNKS = 8
_MOST_DEFINITIONS = 6
"""A cause that could not be narrowed to this many is not shown."""


@dataclass(frozen=True)
class Unproved:
    native: bool = False
    problem: Problem | None = None


def prove(worse: StudiedSide, better: StudiedSide) -> Proof | Unproved:
    """Look for a swap that flips the behaviour, and narrow the first one that does."""
    loaded = {*worse.survey.loaded, *better.survey.loaded}
    paths = {file for file, _ in (*worse.leads, *better.leads)} | loaded
    sources = sorted(path for path in paths if path.endswith(".py"))
    ours, theirs = worse.side.read(sources), better.side.read(sources)
    # To cure the worse side says more than to break the better, so that is tried first.
    directions = [Direction(worse, better, ours, theirs), Direction(better, worse, theirs, ours)]
    if worse.side.typical.status == "crashed":
        del directions[0]  # any change can hide a crash that comes of corrupted memory
    budget = Budget(worse.side.affordable(_EXPERIMENTS))
    for direction in directions:
        direction.experiments.budget = budget
    search = _SwapSearch(directions)
    try:
        for direction, attempt in search.attempts():
            if attempt.flips:
                return _narrow(direction, attempt)
    except OutOfBudget:
        return Unproved(problem=Problem.OUT_OF_BUDGET)
    if not search.python_ruled_out:
        return Unproved(problem=Problem.NO_SWAP_FLIPS)
    if worse.survey.partial or better.survey.partial:
        return Unproved(problem=Problem.NOT_ALL_SEEN)
    compiled = any(not path.endswith(".py") for path in loaded)
    return Unproved(native=True) if compiled else Unproved(problem=Problem.NOT_IN_CODE)


class _SwapSearch:
    def __init__(self, directions: Sequence[Direction]) -> None:
        self._directions = directions
        self.python_ruled_out = False
        """All the Python that ran was swapped, and the host behaved as before."""

    def attempts(self) -> Iterator[tuple[Direction, Attempt]]:
        """Make the likeliest swaps first. What one direction settles, the other skips."""
        yield from self._leads_alone()
        for direction in self._directions:
            attempt = direction.all_definitions()
            yield direction, attempt
            if attempt.flips is False:
                self.python_ruled_out = True
                break
        for direction in self._directions:
            for attempt in direction.whole_files():
                yield direction, attempt
            if attempt.flips is False:
                self.python_ruled_out = True
                return
        if not self.python_ruled_out:
            yield from _in_turn({each: each.as_many_as_fit() for each in self._directions})
        yield from _in_turn({each: each.import_effects() for each in self._directions})

    def _leads_alone(self) -> Iterator[tuple[Direction, Attempt]]:
        cleared = set()
        for rank in range(_MOST_TRIED_ALONE):
            for direction in self._directions:
                for edit in direction.leading[rank : rank + 1]:
                    if edit.name not in cleared:
                        attempt = direction.alone(edit)
                        yield direction, attempt
                        if attempt.flips is False:
                            cleared.add(edit.name)


def _in_turn(searches: dict[Direction, Iterator[Attempt]]) -> Iterator[tuple[Direction, Attempt]]:
    while searches:
        for key, search in list(searches.items()):
            if attempt := next(search, None):
                yield key, attempt
            else:
                del searches[key]


def _narrow(direction: Direction, attempt: Attempt) -> Proof | Unproved:
    """Minimise a swap that flips the behaviour to files, then definitions, then hunks."""
    transplant, experiments = attempt.transplant, direction.experiments
    experiments.budget = Budget(experiments.host.affordable(_EXPERIMENTS))
    whole = not any(edit.name for edit in attempt.edits)
    edits = minimise(transplant, attempt.edits, repair=whole)
    try:
        if whole:
            definitions = [part for edit in edits for part in edit.file.definitions]
            definitions.sort(key=direction.rank)
            if transplant.attempt(definitions).flips:
                edits = minimise(transplant, definitions)
        # A renamed method comes along with its caller, and may hold the cause itself.
        renamed = [e for e in transplant.with_needs(edits)[len(edits) :] if e.old]
        hunks = [hunk for edit in (*renamed, *edits) for hunk in edit.hunks()]
        hunks = minimise(transplant, hunks, tries=math.inf if whole else _MOST_TRIES_OF_HUNKS)
        if transplant.attempt(hunks).flips:
            edits = hunks
    except OutOfBudget:
        _log.debug("the cause was not narrowed within the budget")
    experiments.budget = Budget()
    attempt = transplant.attempt(edits)
    too_many = len({edit.name or edit for edit in edits}) > _MOST_DEFINITIONS
    if too_many or not attempt.flips or not attempt.answer:
        return Unproved(problem=Problem.NOT_NARROWED)
    if not experiments.repeats(attempt.answer):
        return Unproved(problem=Problem.SWAP_NOT_REPEATED)
    needs = transplant.with_needs(edits)[len(edits) :]
    return Proof(host=direction.host.side, edits=edits, needs=needs, cost=attempt.answer.run.cost)


def minimise(
    transplant: Transplant, edits: list[Edit], *, repair: bool = False, tries: float = math.inf
) -> list[Edit]:
    """Return the fewest edits that still flip. Those that only let the others run come last."""
    search, best = Minimiser(edits), edits
    try:
        while tries > 0 and (tried := search.select()) is not None:
            attempt = transplant.attempt([e for e in edits if e in tried], [] if repair else None)
            tries -= bool(attempt.answer)
            search.record(tried, attempt.flips)
            if attempt.flips and tried == search.best:
                best = attempt.edits
    except OutOfBudget:
        _log.debug("%d edits were left when the budget ran out", len(best))
    blamed = search.blamed(search.best)
    return sorted(best, key=lambda edit: edit not in blamed)

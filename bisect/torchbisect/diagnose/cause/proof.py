"""Proving a cause: the least of one side's Python that makes the other side behave like it."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product, zip_longest

from torchbisect.diagnose.cause import selection
from torchbisect.diagnose.cause.cause import Cause, Problem, Proof
from torchbisect.diagnose.cause.edits import Edit, Texts, changed_files
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.swaps import Attempt, Host, Transplant
from torchbisect.model.study_messages import PackageLine, StudyRecord

_EXPERIMENTS = 60
"""Finding a swap may take this many, and narrowing it as many again."""
_MOST_TRIED_ALONE, _FIRST_BATCH, _MOST_HUNKS_ALONE = 3, 6, 3
_MOST_TRIES_OF_EFFECTS, _MOST_TRIES_OF_HUNKS = 6, 8
_MOST_DEFINITIONS = 6
"""A cause that could not be narrowed to this many is not shown."""


@dataclass(frozen=True)
class StudiedSide:
    side: Side
    survey: StudyRecord
    leads: list[PackageLine]
    """The trace or the stack points to these functions. The likeliest comes first."""

    @property
    def ran(self) -> list[PackageLine]:
        return [*self.leads, *self.survey.functions]


def prove(worse: StudiedSide, better: StudiedSide) -> Cause:
    """Look for a swap that flips the behaviour, and narrow the first one that does."""
    loaded = {*worse.survey.loaded, *better.survey.loaded}
    paths = {file for file, _ in (*worse.leads, *better.leads)} | loaded
    sources = sorted(path for path in paths if path.endswith(".py"))
    ours, theirs = worse.side.read(sources), better.side.read(sources)
    # To cure the worse side says more than to break the better, so that is tried first.
    directions = [_Direction(worse, better, ours, theirs), _Direction(better, worse, theirs, ours)]
    if worse.side.typical.status == "crashed":
        del directions[0]  # any change can hide a crash that comes of corrupted memory
    budget = worse.side.affordable(_EXPERIMENTS)
    for direction, attempt in _attempts(directions):
        if attempt.flips:
            return direction.proved(attempt)
        if sum(len(each.host.experiments) for each in directions) >= budget:
            return Cause(problem=Problem.OUT_OF_BUDGET)
    if not any(direction.rules_out_python for direction in directions):
        return Cause(problem=Problem.NO_SWAP_FLIPS)
    if worse.survey.partial or better.survey.partial:
        return Cause(problem=Problem.NOT_ALL_SEEN)
    compiled = any(not path.endswith(".py") for path in loaded)
    return Cause(native=True) if compiled else Cause(problem=Problem.NOT_IN_CODE)


def _attempts(directions: list[_Direction]) -> Iterator[tuple[_Direction, Attempt]]:
    """Make the likeliest swaps first. What one direction settles, the other skips."""
    cleared = set()
    for place, direction in product(range(_MOST_TRIED_ALONE), directions):
        for edit in direction.leading[place : place + 1]:
            if edit.name not in cleared:
                attempt = direction.parts.attempt([edit], spare=direction.edits)
                yield direction, attempt
                if attempt.flips is False:
                    cleared.add(edit.name)
    for direction in directions:
        attempt = direction.parts.attempt(direction.edits, spare=[])
        yield direction, attempt
        if attempt.flips is False:
            direction.rules_out_python = True
            break
    for direction in directions:
        for attempt in direction.whole_files():
            yield direction, attempt
        if attempt.flips is False:
            direction.rules_out_python = True
            return
    last_resorts = [_Direction.import_effects]
    if not any(direction.rules_out_python for direction in directions):
        last_resorts.insert(0, _Direction.as_many_as_fit)
    for search in last_resorts:
        for turn in zip_longest(*map(search, directions)):
            yield from (pair for pair in zip(directions, turn, strict=True) if pair[1])


class _Direction:
    """These are the swaps of one side's code into the other."""

    def __init__(self, host: StudiedSide, donor: StudiedSide, ours: Texts, theirs: Texts) -> None:
        self.host = Host(host.side)
        moved = selection.moved_files(host.survey, donor.survey, ours, theirs)
        self.parts = Transplant(self.host, changed_files(ours, theirs, moved))
        """This swaps single definitions, and follows them into a moved file."""
        self.rules_out_python = False
        """All the Python that ran was swapped, and the host behaved as before."""
        self._wholes = Transplant(self.host, changed_files(ours, theirs))
        self._ranks = selection.Ranks(host.ran, donor.ran)
        self._leads = selection.Ranks(host.leads, donor.leads)
        self._named = {*host.survey.names, *donor.survey.names}

    @cached_property
    def edits(self) -> list[Edit]:
        return selection.in_use(self.parts.files, self._ranks, self._named)

    @property
    def leading(self) -> list[Edit]:
        """Return the changed functions that the trace or the stack points to."""
        return [edit for edit in self.edits if edit.is_function and self._leads.of(edit) < math.inf]

    def whole_files(self) -> Iterator[Attempt]:
        """Swap the package's files, then its dependencies' too, with what runs on import."""
        edits = sorted((file.whole for file in self._wholes.files), key=self._ranks.of)
        package = self.host.side.typical.setting.module
        yield self._wholes.attempt(e for e in edits if e.file.host_path.split("/")[0] == package)
        yield self._wholes.attempt(edits)

    def import_effects(self) -> Iterator[Attempt]:
        effects = selection.import_effects(self.parts.files, self._ranks)
        return islice(self._growing(effects, len(effects)), _MOST_TRIES_OF_EFFECTS)

    def as_many_as_fit(self) -> Iterator[Attempt]:
        """Swap the definitions that work together, and then each of the others alone."""
        kept = yield from self._growing(self.edits, _FIRST_BATCH)
        for edit in (edit for edit in self.edits if edit not in kept):
            attempt = self.parts.attempt([edit], spare=self.edits)
            yield attempt
            if attempt.flips is None:
                yield from (self.parts.attempt([hunk]) for hunk in edit.hunks()[:_MOST_HUNKS_ALONE])

    def proved(self, attempt: Attempt) -> Cause:
        transplant = self.parts if attempt.edits[0].file in self.parts.files else self._wholes
        attempt = narrow(transplant, attempt, self._ranks.of)
        if len({edit.name or edit for edit in attempt.edits}) > _MOST_DEFINITIONS:
            return Cause(problem=Problem.NOT_NARROWED)
        if not self.host.confirms(attempt.files):
            return Cause(problem=Problem.SWAP_NOT_REPEATED)
        needs = transplant.needs(attempt.edits)
        return Cause(proof=Proof(self.host.side, attempt.edits, needs, attempt.files, attempt.cost))

    def _growing(self, rest: list[Edit], size: int) -> Generator[Attempt, None, list[Edit]]:
        """Try ever more edits, dropping any that break the host, and return those that are left."""
        kept: list[Edit] = []
        while batch := rest[:size]:
            attempt = self.parts.attempt([*kept, *batch])
            yield attempt
            if attempt.flips is not None:
                kept, rest, size = [*kept, *batch], rest[size:], 2 * size
            elif broken := batch if len(batch) == 1 else attempt.broken(batch):
                rest = [edit for edit in rest if edit not in broken]
            else:
                size = len(batch) // 2
        return kept


def narrow(
    transplant: Transplant,
    attempt: Attempt,
    rank: Callable[[Edit], float] = lambda _: 0,
    tries_of_hunks: int = _MOST_TRIES_OF_HUNKS,
) -> Attempt:
    """Minimise a swap that flips the behaviour to files, then definitions, then hunks."""
    made = transplant.host.experiments
    limit = len(made) + transplant.host.side.affordable(_EXPERIMENTS)
    whole = all(edit is edit.file.whole for edit in attempt.edits)
    edits = transplant.minimise(attempt.edits, limit, repair=whole)
    if whole and len(made) < limit:
        definitions = sorted((part for edit in edits for part in edit.file.definitions), key=rank)
        if transplant.attempt(definitions).flips:
            edits = transplant.minimise(definitions, limit)
    if len(made) < limit:
        # A renamed method comes along with its caller, and may hold the cause itself.
        renamed = [need for need in transplant.needs(edits) if need.old]
        hunks = [hunk for edit in (*renamed, *edits) for hunk in edit.hunks()]
        hunks = transplant.minimise(hunks, limit if whole else len(made) + tries_of_hunks)
        if transplant.attempt(hunks).flips:
            edits = hunks
    return transplant.attempt(edits)

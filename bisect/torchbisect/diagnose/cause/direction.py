"""The swaps to try in one direction.

The host is the installed release that runs, and the donor is the one whose code is laid over it.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from torchbisect.diagnose.cause import selection
from torchbisect.diagnose.cause.edits import Edit
from torchbisect.diagnose.cause.experiments import Experiments
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.transplant import Attempt, Transplant
from torchbisect.model.study_messages import PackageLine, StudyRecord

_FIRST_BATCH = 6
_MOST_HUNKS = 3
_MOST_TRIES_OF_EFFECTS = 6


@dataclass(frozen=True)
class StudiedSide:
    """This holds one side, and what is known of the code that it ran."""

    side: Side
    survey: StudyRecord
    leads: list[PackageLine]
    """The trace or the stack points to these functions. The likeliest comes first."""


class Direction:
    def __init__(
        self,
        host: StudiedSide,
        donor: StudiedSide,
        host_texts: Mapping[str, str],
        donor_texts: Mapping[str, str],
    ) -> None:
        self.host, self.donor = host, donor
        self.experiments = Experiments(host.side)
        self._texts = host_texts, donor_texts
        self._ranks = [selection.ranks([*w.leads, *w.survey.functions]) for w in (host, donor)]

    @cached_property
    def parts(self) -> Transplant:
        """Return the transplant of single definitions, which follows them into a moved file."""
        moved = selection.moved_files(self.host.survey, self.donor.survey, *self._texts)
        return Transplant(self.experiments, *self._texts, moved)

    @cached_property
    def edits(self) -> list[Edit]:
        """Return the changed definitions that the workload used, the most suspect first."""
        names = {*self.host.survey.names, *self.donor.survey.names}
        return selection.in_use(self.parts.files, self._ranks[0], self._ranks[1], names)

    @cached_property
    def leading(self) -> list[Edit]:
        """Return the changed functions that the trace or the stack points to."""
        host, donor = (selection.ranks(studied.leads) for studied in (self.host, self.donor))
        return [e for e in self.edits if e.is_function and _rank(e, host, donor) < math.inf]

    def rank(self, edit: Edit) -> float:
        return _rank(edit, *self._ranks)

    def alone(self, edit: Edit) -> Attempt:
        return self.parts.attempt([edit], spare=self.edits)

    def all_definitions(self) -> Attempt:
        return self.parts.attempt(self.edits, spare=[])

    def whole_files(self) -> Iterator[Attempt]:
        """Swap the package's files, then its dependencies' too, with what runs on import."""
        files = Transplant(self.experiments, *self._texts)
        edits = sorted((file.whole for file in files.files), key=self.rank)
        package = self.host.side.typical.setting.module
        yield files.attempt(e for e in edits if e.file.host_path.partition("/")[0] == package)
        yield files.attempt(edits)

    def import_effects(self) -> Iterator[Attempt]:
        effects = selection.import_effects(self.parts.files, self._ranks[0], self._ranks[1])
        return islice(self._growing(effects, len(effects)), _MOST_TRIES_OF_EFFECTS)

    def as_many_as_fit(self) -> Iterator[Attempt]:
        """Swap the definitions that work together, and then each of the others alone."""
        kept = yield from self._growing(self.edits, _FIRST_BATCH)
        for edit in (edit for edit in self.edits if edit not in kept):
            attempt = self.alone(edit)
            yield attempt
            if attempt.flips is None:
                yield from (self.parts.attempt([hunk]) for hunk in edit.hunks()[:_MOST_HUNKS])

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


def _rank(edit: Edit, host: selection.Ranks, donor: selection.Ranks) -> float:
    """Return the rank of the most suspect function that the edit touches."""
    file = edit.file
    found = [rank for line, rank in host.get(file.host_path, {}).items() if line in edit.gone]
    found += [rank for line, rank in donor.get(file.donor_path, {}).items() if line in edit.come]
    return min(found, default=math.inf)

"""Finding a commit by experiment: its Python files are laid over an installed release."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePosixPath

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.experiments import in_every_round
from torchbisect.diagnose.commit.log import Revision, first_parents, lasting
from torchbisect.diagnose.commit.repository import History, InstalledSource
from torchbisect.search.bisect import Bisection

_log = logging.getLogger(__name__)

OLD, NEW = Likeness.OLD, Likeness.NEW
Experiment = Callable[
    [Likeness, Mapping[str, str | None], Callable[[Sequence[str]], Mapping[str, str]]], Likeness
]
"""This runs the workload on the OLD or the NEW release, with some files in place of its own.

The last argument reads more files of their commit, in case they need those to import.
"""


@dataclass(frozen=True)
class Ways:
    files: Experiment
    definitions: Experiment
    """This takes only the definitions of the proved cause from the files."""
    rounds: int = 0
    """A proved commit has to beat its parent in this many more rounds."""


@dataclass(frozen=True)
class Culprits:
    """One of these made the change. There are several if some could not be tested."""

    revisions: list[Revision]
    proved: bool
    old_only: bool = False


@dataclass(frozen=True)
class _Plan:
    experiment: Experiment
    wheel: Likeness
    files: frozenset[str]
    """These files follow the commits. The others stay as the wheel has them."""


class CommitSearch:
    def __init__(
        self,
        history: History,
        branches: tuple[Sequence[Revision], Sequence[Revision]],
        source: InstalledSource,
        experiments: int,
    ) -> None:
        """`branches` are the commits that only the old release has, and only the new."""
        self._history, self._source = history, source
        self._experiments_left = experiments
        self._rounds = 0
        self._old, self._new = branches
        self._lasting = {*lasting(self._old, self._new), *lasting(self._new, self._old)}
        self._results: dict[tuple[_Plan, str], Likeness] = {}

    def find(self, cause: Collection[str], ways: Ways, *, pure: bool) -> Culprits | None:
        """`cause` has the files whose swap is known to flip the behaviour.

        The whole package is the most faithful, but native code fits only its own release, and
        even one file may not.
        """
        self._rounds = ways.rounds
        whole = self._source.files(e for r in (*self._old, *self._new) for e in r.edits)
        ways_to_try = [(ways.files, whole)] if pure else []
        if cause:
            ways_to_try += [(ways.files, {*cause}), (ways.definitions, {*cause})]
        unproved = []
        for (experiment, files), wheel in product(ways_to_try, (NEW, OLD)):
            plan = _Plan(experiment, wheel, frozenset(files))
            if not self._flips(plan, self._history.old, self._history.new):
                continue
            culprits = self._with_whole_commit(plan)
            if culprits.proved:
                return culprits
            if culprits.revisions:
                unproved.append(culprits)
        return min(unproved, key=lambda culprits: len(culprits.revisions), default=None)

    def _with_whole_commit(self, plan: _Plan) -> Culprits:
        """Find the commit, and check it with its other files in place too.

        A commit that only moves code out of the plan's files seems to flip the behaviour, because
        it hands over to the wheel's copy.
        """
        culprits = self._on_either_branch(plan)
        if not culprits.proved:
            return culprits
        (revision,) = culprits.revisions
        ends = revision.parents[0], revision.sha
        edited = self._source.files(revision.edits)
        for files in (edited, self._imported(plan, revision, edited)):
            wider = replace(plan, files=plan.files | files)
            results = {self._at(wider, sha) for sha in ends}
            if results == {OLD, NEW}:
                return culprits
            if results <= {OLD, NEW}:
                return self._with_whole_commit(wider)
        return Culprits([revision], proved=False, old_only=culprits.old_only)

    def _imported(self, plan: _Plan, revision: Revision, files: set[str]) -> set[str]:
        """Return those of `files` that the plan's files name."""
        texts = self._source.differences(revision.parents[0], revision.sha, plan.files)
        words = set(re.findall(r"\w+", " ".join(filter(None, texts.values()))))
        return {f for f in files if PurePosixPath(f.removesuffix("/__init__.py")).stem in words}

    def _on_either_branch(self, plan: _Plan) -> Culprits:
        line = self._steps(plan, self._new)
        fork = line[0].parents[0] if line else self._history.new
        if self._at(plan, fork) is not NEW:
            return self._last_flip(plan, line)
        # The two branches parted with the new behaviour, so the old release's own changed it.
        culprits = self._bisect(plan, self._steps(plan, self._old), NEW, OLD)
        if not self._lasting.issuperset(culprits.revisions) and (rest := self._rest(plan, line)):
            return self._last_flip(plan, rest)
        return replace(culprits, old_only=True)

    def _last_flip(self, plan: _Plan, line: list[Revision]) -> Culprits:
        """Bisect the line, passing over a commit that flips the behaviour but was reverted."""
        culprits = self._bisect(plan, line, OLD, NEW)
        if culprits.proved and (found := culprits.revisions[0]) not in self._lasting:
            later = line[line.index(found) + 1 :] if found in line else []
            if rest := self._rest(plan, later):
                return self._last_flip(plan, rest)
        return culprits

    def _rest(self, plan: _Plan, line: list[Revision]) -> list[Revision]:
        """Return the commits after a revert or a cherry-pick that restores the old behaviour."""
        for place, revision in enumerate(line):
            if revision not in self._lasting and self._at(plan, revision.sha) is OLD:
                return line[place + 1 :]
        return []

    def _bisect(
        self, plan: _Plan, line: list[Revision], was: Likeness, becomes: Likeness
    ) -> Culprits:
        """Find where `was` turns into `becomes`. Item n is the source after n commits."""
        if not line:
            return Culprits([], proved=False)
        search: Bisection[int, Likeness] = Bisection(range(len(line) + 1))
        search.record(0, was)
        search.record(len(line), becomes)
        while (count := search.select()) is not None and self._experiments_left:
            result = self._at(plan, line[count - 1].sha)
            if result in (OLD, NEW):
                search.record(count, result)
            else:
                search.skip(count)
        gap = next(search.changes())
        first, *others = suspects = line[gap.before : gap.after]
        results = self._at(plan, first.parents[0]), self._at(plan, first.sha)
        if others or results != (was, becomes):
            return Culprits(suspects, proved=False)
        if len(first.parents) == 2:
            merged = {revision.sha for revision in self._history.between(*first.parents)}
            branch = [revision for revision in (*self._old, *self._new) if revision.sha in merged]
            inside = self._bisect(plan, self._steps(plan, branch), was, becomes)
            if inside.proved:
                return inside
        proved = in_every_round(
            self._rounds,
            lambda: self._try(plan, first.parents[0]) is was,
            lambda: self._try(plan, first.sha) is becomes,
        )
        return Culprits(suspects, proved=proved)

    def _steps(self, plan: _Plan, revisions: Sequence[Revision]) -> list[Revision]:
        return [
            revision
            for revision in first_parents(revisions)
            if revision.parents and self._source.files(revision.edits) & plan.files
        ]

    def _flips(self, plan: _Plan, old: str, new: str) -> bool:
        return self._at(plan, old) is OLD and self._at(plan, new) is NEW

    def _at(self, plan: _Plan, sha: str) -> Likeness:
        if (plan, sha) not in self._results:
            if not self._experiments_left:
                return Likeness.UNTESTABLE
            self._experiments_left -= 1
            self._results[plan, sha] = result = self._try(plan, sha)
            _log.debug("commit %.10s over the %s release is %s", sha, plan.wheel.name, result.name)
        return self._results[plan, sha]

    def _try(self, plan: _Plan, sha: str) -> Likeness:
        release = self._history.new if plan.wheel is NEW else self._history.old

        def read(files: Sequence[str]) -> dict[str, str]:
            found = self._source.differences(release, sha, files)
            return {file: text for file, text in found.items() if text is not None}

        overlay = self._source.differences(release, sha, plan.files)
        if not overlay and not self._rounds:
            return plan.wheel
        return plan.experiment(plan.wheel, overlay, read)

"""Finding a commit by experiment: its Python files are laid over an installed release."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePosixPath

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.commit.log import Revision, first_parents, lasting
from torchbisect.diagnose.commit.repository import History
from torchbisect.diagnose.commit.source import InstalledSource
from torchbisect.search.bisect import Bisection

_log = logging.getLogger(__name__)

OLD, NEW = Likeness.OLD, Likeness.NEW
Experiment = Callable[
    [Likeness, Mapping[str, str | None], Callable[[Sequence[str]], Mapping[str, str]]], Likeness
]
"""Runs the workload on the OLD or the NEW release, with some files in place of its own.

The last argument reads more of their commit, in case they need it to import.
"""


@dataclass(frozen=True)
class Ways:
    files: Experiment
    definitions: Experiment
    """Takes only the definitions of the proved cause from the files."""


@dataclass(frozen=True)
class Culprits:
    """One of these made the change. There are several if some could not be tested."""

    revisions: list[Revision]
    proved: bool
    old_only: bool = False


@dataclass(frozen=True)
class _Scope:
    experiment: Experiment
    wheel: Likeness
    files: frozenset[str]
    """These follow the commits. The rest stays as the wheel has it."""


class CommitSearch:
    def __init__(
        self,
        history: History,
        branches: tuple[Sequence[Revision], Sequence[Revision]],
        source: InstalledSource,
        seconds: float,
    ) -> None:
        """`branches` are the commits that only the old release has, and only the new."""
        self._history, self._source = history, source
        self._deadline = time.monotonic() + seconds
        self._old, self._new = branches
        self._lasting = {*lasting(self._old, self._new), *lasting(self._new, self._old)}
        self._results: dict[tuple[_Scope, str], Likeness] = {}

    def find(self, cause: Collection[str], ways: Ways, *, pure: bool) -> Culprits | None:
        """`cause` has the files whose swap is known to flip the behaviour.

        The whole package is the most faithful, but native code fits only its own release, and
        even one file may not.
        """
        whole = self._source.files(e for r in (*self._old, *self._new) for e in r.edits)
        plans = [(ways.files, whole)] if pure else []
        if cause:
            plans += [(ways.files, {*cause}), (ways.definitions, {*cause})]
        unproved = []
        for (experiment, files), wheel in product(plans, (NEW, OLD)):
            scope = _Scope(experiment, wheel, frozenset(files))
            if not self._flips(scope, self._history.old, self._history.new):
                continue
            culprits = self._with_whole_commit(scope)
            if culprits.proved:
                return culprits
            if culprits.revisions:
                unproved.append(culprits)
        return min(unproved, key=lambda culprits: len(culprits.revisions), default=None)

    def _with_whole_commit(self, scope: _Scope) -> Culprits:
        """A commit that only moves code out of the scope seems to flip the behaviour, because it
        hands over to the wheel's copy. With its other files in place, it no longer does."""
        culprits = self._on_either_branch(scope)
        if not culprits.proved:
            return culprits
        (revision,) = culprits.revisions
        ends = revision.parents[0], revision.sha
        edited = self._source.files(revision.edits)
        for files in (edited, self._imported(scope, revision, edited)):
            wider = replace(scope, files=scope.files | files)
            results = {self._at(wider, sha) for sha in ends}
            if results == {OLD, NEW}:
                return culprits
            if results <= {OLD, NEW}:
                return self._with_whole_commit(wider)
        return Culprits([revision], proved=False, old_only=culprits.old_only)

    def _imported(self, scope: _Scope, revision: Revision, files: set[str]) -> set[str]:
        """Those of `files` that the scope's files name."""
        texts = self._source.differences(revision.parents[0], revision.sha, scope.files)
        words = set(re.findall(r"\w+", " ".join(filter(None, texts.values()))))
        return {f for f in files if PurePosixPath(f.removesuffix("/__init__.py")).stem in words}

    def _on_either_branch(self, scope: _Scope) -> Culprits:
        line = self._steps(scope, self._new)
        fork = line[0].parents[0] if line else self._history.new
        if self._at(scope, fork) is not NEW:
            return self._last_flip(scope, line)
        # The two branches parted with the new behaviour, so the old release's own changed it.
        culprits = self._bisect(scope, self._steps(scope, self._old), NEW, OLD)
        if not self._lasting.issuperset(culprits.revisions) and (rest := self._rest(scope, line)):
            return self._last_flip(scope, rest)
        return replace(culprits, old_only=True)

    def _last_flip(self, scope: _Scope, line: list[Revision]) -> Culprits:
        """A commit that was reverted flips the behaviour too, but is not in the release."""
        culprits = self._bisect(scope, line, OLD, NEW)
        if culprits.proved and (found := culprits.revisions[0]) not in self._lasting:
            later = line[line.index(found) + 1 :] if found in line else []
            if rest := self._rest(scope, later):
                return self._last_flip(scope, rest)
        return culprits

    def _rest(self, scope: _Scope, line: list[Revision]) -> list[Revision]:
        """What follows a revert or a cherry-pick's original that brings the old behaviour back."""
        for place, revision in enumerate(line):
            if revision not in self._lasting and self._at(scope, revision.sha) is OLD:
                return line[place + 1 :]
        return []

    def _bisect(
        self, scope: _Scope, line: list[Revision], was: Likeness, becomes: Likeness
    ) -> Culprits:
        """Item n is the source after n commits of the line."""
        if not line:
            return Culprits([], proved=False)
        search: Bisection[int, Likeness] = Bisection(range(len(line) + 1))
        search.record(0, was)
        search.record(len(line), becomes)
        while (count := search.select()) is not None and time.monotonic() < self._deadline:
            result = self._at(scope, line[count - 1].sha)
            if result in (OLD, NEW):
                search.record(count, result)
            else:
                search.skip(count)
        gap = next(search.changes())
        first, *others = suspects = line[gap.before : gap.after]
        results = self._at(scope, first.parents[0]), self._at(scope, first.sha)
        if others or results != (was, becomes):
            return Culprits(suspects, proved=False)
        if len(first.parents) == 2:
            merged = {revision.sha for revision in self._history.between(*first.parents)}
            branch = [revision for revision in (*self._old, *self._new) if revision.sha in merged]
            inside = self._bisect(scope, self._steps(scope, branch), was, becomes)
            if inside.proved:
                return inside
        return Culprits(suspects, proved=True)

    def _steps(self, scope: _Scope, revisions: Sequence[Revision]) -> list[Revision]:
        return [
            revision
            for revision in first_parents(revisions)
            if revision.parents and self._source.files(revision.edits) & scope.files
        ]

    def _flips(self, scope: _Scope, old: str, new: str) -> bool:
        return self._at(scope, old) is OLD and self._at(scope, new) is NEW

    def _at(self, scope: _Scope, sha: str) -> Likeness:
        if (scope, sha) not in self._results:
            self._results[scope, sha] = result = self._try(scope, sha)
            _log.debug("commit %.10s over the %s release is %s", sha, scope.wheel.name, result.name)
        return self._results[scope, sha]

    def _try(self, scope: _Scope, sha: str) -> Likeness:
        if time.monotonic() > self._deadline:
            return Likeness.UNTESTABLE
        release = self._history.new if scope.wheel is NEW else self._history.old

        def read(files: Sequence[str]) -> dict[str, str]:
            found = self._source.differences(release, sha, files)
            return {file: text for file, text in found.items() if text is not None}

        overlay = self._source.differences(release, sha, scope.files)
        return scope.experiment(scope.wheel, overlay, read) if overlay else scope.wheel

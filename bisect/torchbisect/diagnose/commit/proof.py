"""Finding a commit by experiment: its Python files are laid over an installed release."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePosixPath

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.edits import Texts, changed_files
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.swaps import Host, Transplant, in_every_round
from torchbisect.diagnose.commit.log import Revision, first_parents, lasting
from torchbisect.diagnose.commit.repository import InstalledSource
from torchbisect.model.result import Suspect
from torchbisect.search.bisect import Bisection

_log = logging.getLogger(__name__)

OLD, NEW = Likeness.OLD, Likeness.NEW
_MOST_TRIED = 100


@dataclass(frozen=True)
class Culprits:
    """One of these made the change. There are several if some could not be tested."""

    revisions: list[Revision]
    proved: bool
    old_only: bool = False


@dataclass(frozen=True)
class _Plan:
    wheel: Likeness
    files: frozenset[str]
    """These files follow the commits. The others stay as the wheel has them."""
    only_cause: bool
    """Only the definitions of the proved cause are taken from the files."""


class CommitSearch:
    def __init__(
        self,
        source: InstalledSource,
        branches: tuple[Sequence[Revision], Sequence[Revision]],
        sides: tuple[Side, Side],
        cause: Sequence[Suspect],
    ) -> None:
        """`branches` are the commits that only the old release has, and only the new."""
        self._history, self._source, self._cause = source.history, source, cause
        self._hosts = {side.likeness: Host(side) for side in sides}
        self._rounds, self._most_tried = sides[1].rounds, sides[1].affordable(_MOST_TRIED)
        self._old, self._new = branches
        self._lasting = {*lasting(self._old, self._new), *lasting(self._new, self._old)}
        self._results: dict[tuple[_Plan, str], Likeness] = {}

    def find(self, *, pure: bool) -> Culprits | None:
        """The whole package is the most faithful, but native code fits only its own release."""
        whole = self._source.files(e for r in (*self._old, *self._new) for e in r.edits)
        ways = [(whole, False)] if pure else []
        if cause := {suspect.file for suspect in self._cause}:
            ways += [(cause, False), (cause, True)]
        unproved = []
        for (files, only_cause), wheel in product(ways, (NEW, OLD)):
            plan, history = _Plan(wheel, frozenset(files), only_cause), self._history
            if self._at(plan, history.old) is not OLD or self._at(plan, history.new) is not NEW:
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
        while (count := search.select()) is not None and len(self._results) < self._most_tried:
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

    def _at(self, plan: _Plan, sha: str) -> Likeness:
        if (plan, sha) not in self._results:
            if len(self._results) >= self._most_tried:
                return Likeness.UNTESTABLE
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
        host = self._hosts[plan.wheel]
        if self._rounds:  # each round has to measure afresh
            host = Host(host.side)
        if plan.only_cause:
            flips = self._lay_cause(host, {file: text or "" for file, text in overlay.items()})
        else:
            flips = host.lay_with_imports(overlay, read).flips
        if flips is None:
            return Likeness.NEITHER
        return {OLD: NEW, NEW: OLD}[plan.wheel] if flips else plan.wheel

    def _lay_cause(self, host: Host, texts: Texts) -> bool | None:
        files = changed_files(host.side.read([*texts]), texts)
        names = {name for one in self._cause for name in (one.function, one.renamed_from) if name}
        spare = [edit for file in files for edit in file.definitions]
        if edits := [edit for edit in spare if edit.name in names]:
            return Transplant(host, files).attempt(edits, spare).flips
        # Where the commit lacks the cause, the wheel's own copy would answer for it.
        lost = {name for file in files for name in file.lost}
        return None if lost & {name.partition(".")[0] for name in names} else host.lay({}).flips

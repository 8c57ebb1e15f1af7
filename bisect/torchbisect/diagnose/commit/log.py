"""What commit messages tell: the pull request, and what is a revert or a cherry-pick of what."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

_MERGED = re.compile(r"Merge pull request #(\d{1,9}) ")
_ORIGINAL = re.compile(
    r"Pull Request resolved: \S*/pull/(\d{1,9})\b"
    r"|^\W{0,3}(?:manual )?(?:backport|cherry.?pick)(?:ed)?(?: of| from)?(?: PR)? ?#(\d{1,9})\b",
    re.IGNORECASE | re.MULTILINE,
)
# Each cherry-pick adds its own number after the original's.
_NUMBERS = re.compile(r"(?: ?\(#\d{1,9}\)){1,9}$")
_PICKED = re.compile(r"cherry picked from commit ([0-9a-f]{40})")
_REVERTED = re.compile(r"This reverts commit ([0-9a-f]{40})")
_REVERT = re.compile(r"(?:Revert|Back out)(?: D\d+)?:? (.+)", re.IGNORECASE)
_BREAKING = re.compile(
    r"\A\w+(\(.*\))?!:|^[\W_]{0,6}(bc.breaking|breaking.change)|\[bc.breaking\]",
    re.IGNORECASE | re.MULTILINE,
)
_DECORATION = re.compile(r"\[[^\]]{0,40}\]|\(#\d+\)|\W")


@dataclass(frozen=True)
class FileChange:
    path: str
    blobs: tuple[str, str]
    """These name the content before and after. One is empty where there is no file."""


@dataclass(frozen=True, eq=False)
class Revision:
    """This is one commit, as git has it."""

    sha: str
    parents: list[str]
    author: str
    message: str
    edits: list[FileChange]
    """The changes are those against the first parent."""
    merged_by: int | None = None
    """The merge of this pull request brought the commit in."""

    @cached_property
    def title(self) -> str:
        first, _, rest = self.message.partition("\n")
        if _MERGED.match(first) and rest.strip():
            first = rest.strip().partition("\n")[0]
        return _NUMBERS.sub("", first.strip()[:300])

    @cached_property
    def body(self) -> str:
        return self.message.partition("\n")[2]

    @cached_property
    def pr(self) -> int | None:
        """Return the number of the pull request, which for a cherry-pick is the original's."""
        first = self.message.partition("\n")[0].strip()
        if named := _ORIGINAL.search(self.message):
            return int(named[1] or named[2])
        if numbers := _NUMBERS.search(first) or _MERGED.match(first):
            return int(re.findall(r"\d+", numbers[0])[0])
        return self.merged_by

    @property
    def picked_from(self) -> str:
        match = _PICKED.search(self.message)
        return match[1] if match else ""

    @property
    def breaking(self) -> bool:
        return bool(_BREAKING.search(self.message))

    @cached_property
    def gist(self) -> str:
        return _gist(self.title)


def with_merges_credited(revisions: Sequence[Revision]) -> list[Revision]:
    """Fill in `merged_by`. As in every list of revisions, parents come before children."""
    waiting = {revision.sha: revision for revision in revisions}
    credited = {}
    for tip in first_parents(revisions):
        credited[tip.sha] = waiting.pop(tip.sha)
        brought = tip.parents[1:]
        while brought:
            if revision := waiting.pop(brought.pop(), None):
                credited[revision.sha] = replace(revision, merged_by=tip.pr)
                brought += revision.parents
    return [credited[revision.sha] for revision in revisions]


def first_parents(revisions: Sequence[Revision]) -> list[Revision]:
    """Return the line that leads to the last revision without entering a merged branch."""
    by_sha = {revision.sha: revision for revision in revisions}
    line = list(revisions[-1:])
    while line and line[-1].parents and line[-1].parents[0] in by_sha:
        line.append(by_sha[line[-1].parents[0]])
    return line[::-1]


def lasting(own: Sequence[Revision], other: Sequence[Revision]) -> list[Revision]:
    """Return the commits of one release's branch that set it apart from the other's.

    That leaves out a commit that both have through a cherry-pick, and one that was reverted, with
    its revert.
    """
    twins: dict[object, list[Revision]] = {}
    for revision in _unreverted(other):
        for name in _names(revision):
            twins.setdefault(name, []).append(revision)

    def in_both(revision: Revision) -> bool:
        paths = {edit.path for edit in revision.edits}
        return any(
            _is_revert(twin) == _is_revert(revision) and edit.path in paths
            for name in _names(revision)
            for twin in twins.get(name, [])
            for edit in twin.edits
        )

    return _unreverted([revision for revision in own if not in_both(revision)])


def _unreverted(revisions: Sequence[Revision]) -> list[Revision]:
    standing: dict[str, Revision] = {}
    latest: dict[str, str] = {}
    for revision in revisions:
        if named := _REVERTED.search(revision.message):
            target = named[1]
        elif quoted := _REVERT.match(revision.title):
            target = latest.get(_gist(quoted[1]), "")
        else:
            target = ""
        if not standing.pop(target, None):
            standing[revision.sha] = revision
            latest[revision.gist] = revision.sha
    return list(standing.values())


def _names(revision: Revision) -> list[object]:
    """Return what a cherry-pick may share with its original, but not a merged branch's number."""
    own_number = None if revision.pr == revision.merged_by else revision.pr
    names = revision.sha, revision.picked_from, revision.gist, own_number
    return [name for name in names if name]


def _is_revert(revision: Revision) -> bool:
    return bool(_REVERT.match(revision.title))


def _gist(title: str) -> str:
    return _DECORATION.sub("", title).lower()

"""Ordering commits by what they mention, for a change that no experiment can pin on one.

A clue counts for more the fewer commits mention it. Messages and paths make a short list, and
then the patches on that list are read. The tests that a commit adds count too, and the more so if
one of them fails on the old release and passes on the new.
"""

from __future__ import annotations

import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.commit.added_tests import AddedLine, added_lines, flipping_test
from torchbisect.diagnose.commit.clues import Clue, ClueKind, snake_case
from torchbisect.diagnose.commit.git import NoHistory
from torchbisect.diagnose.commit.log import FileChange, Revision
from torchbisect.diagnose.commit.repository import History
from torchbisect.envs.torch import AREAS
from torchbisect.model.result import Mention, Place
from torchbisect.system.logs import suppressed

_log = logging.getLogger(__name__)

MOST_COMMITS = 5
_SHORT_LIST = 40
_MOST_PATCHED_FILES = 30
_MOST_FETCHED_TESTS, _MOST_TRIED = 150, 8
_PLACES: dict[Place, float] = {"title": 1, "paths": 0.6, "message": 0.5, "patch": 0.5, "tests": 0.5}
_WEIGHTS = {
    ClueKind.OPERATION: 1,
    ClueKind.OTHER_OPERATION: 0.6,
    ClueKind.OLD_MESSAGE: 1.5,
    ClueKind.NEW_MESSAGE: 1.5,
    ClueKind.DETAIL: 0.4,
    ClueKind.SYMPTOM: 0.4,
}
_CIRCUMSTANTIAL = (ClueKind.DETAIL, ClueKind.SYMPTOM)
_PATCH_LINES = {ClueKind.OLD_MESSAGE: "-", ClueKind.NEW_MESSAGE: "+"}
_LOOSER_PATTERN = 0.85
_FILES_ELSEWHERE = 0.3
_TITLE_ELSEWHERE = 0.7
_BREAKING = 1.25
_TEST_FLIPS = 1.25
_LEAST_SCORE, _LEAST_SCORE_WITH_TITLE = 5.0, 3.0
_LEAST_SHARE_OF_BEST = 0.5
_MOST_TITLES = 0.03

_NOT_SHIPPED = re.compile(
    r"(^|/)(\.[^/]*|tests?|testing|docs?|benchmarks?|examples?)/"
    r"|(^|[/_])(test|docs)(_[^/]*)?\.\w+$|\.(md|rst|txt|pyi(\.in)?|png|svg|ipynb)$"
)
_COMMENT = ("//", "/*", "* ", "# ")


@dataclass(frozen=True)
class _Hit:
    clue: Clue
    looseness: int
    """This is the index of the first of the clue's patterns that fits."""
    mention: Mention


@dataclass
class Match:
    revision: Revision
    edits: list[FileChange]
    factor: float = 1
    """The score is multiplied by this, whatever the commit mentions."""
    hits: list[_Hit] = field(default_factory=list)
    score: float = 0
    mentions: list[Mention] = field(default_factory=list)
    tests: list[AddedLine] = field(default_factory=list)
    """These added lines of its tests use the operation, the error or the warning."""
    flipping_test: str = ""

    def search(self, clues: list[Clue], place: Place, text: str) -> None:
        for clue in clues:
            if not clue.patterns[-1].search(text):
                continue
            for looseness, pattern in enumerate(clue.patterns):
                if found := pattern.search(text):
                    self.hits.append(_Hit(clue, looseness, Mention(found[0].strip("(`"), place)))
                    break

    @property
    def is_likely(self) -> bool:
        """It has to mention the operation or the error, and not only the symptom."""
        places = [h.mention.place for h in self.hits if h.clue.about not in _CIRCUMSTANTIAL]
        least = _LEAST_SCORE_WITH_TITLE if "title" in places else _LEAST_SCORE
        return bool(places) and self.score >= least


def rank(
    history: History,
    revisions: Sequence[Revision],
    clues: list[Clue],
    sides: tuple[Side, Side],
    *,
    native: bool,
) -> list[Match]:
    """With `native`, Python is ruled out."""
    context = f"{sides[1].request.workload.source} {sides[1].request.device}"
    unused = [area for area, used in AREAS.items() if not re.search(used, context, re.IGNORECASE)]
    elsewhere = re.compile(rf"(?<![a-z])(?:{'|'.join(unused) or '(?!)'})(?![a-z])")
    titles = [snake_case(revision.title) for revision in revisions]
    clues = [_by_frequency(clue, titles) for clue in clues]
    matches = [
        _match(revision, edits, clues, elsewhere)
        for revision in revisions
        if len(revision.parents) == 1 and (edits := _shipped(revision, native))
    ]
    with suppressed(NoHistory):
        _search_tests(history, matches, clues)
    with suppressed(NoHistory):
        _search_patches(history, _best_first(matches)[:_SHORT_LIST], clues)
    with suppressed(NoHistory):
        for match in _best_first(matches)[: 0 if sides[1].sides.metric else _MOST_TRIED]:
            match.flipping_test = flipping_test(history, match.tests, sides)
            match.factor *= _TEST_FLIPS if match.flipping_test else 1
    likely = [match for match in _best_first(matches) if match.is_likely]
    by_pr: dict[object, Match] = {}
    for match in likely[:_SHORT_LIST]:
        _log.debug("%.1f for %.10s %s", match.score, match.revision.sha, match.revision.title)
        if match.score >= _LEAST_SHARE_OF_BEST * likely[0].score:
            by_pr.setdefault(match.revision.pr or match.revision.sha, match)
    return list(by_pr.values())[:MOST_COMMITS]


def _by_frequency(clue: Clue, titles: list[str]) -> Clue:
    """A name that is an everyday word of the project, as "tensor" is, singles out no commit."""
    if clue.about not in (ClueKind.OPERATION, ClueKind.OTHER_OPERATION):
        return clue
    count = sum(bool(clue.patterns[-1].search(title)) for title in titles)
    _log.debug("%d titles mention %s", count, clue.text)
    is_common = count > _MOST_TITLES * (len(titles) + 500)
    return replace(clue, about=ClueKind.DETAIL) if is_common else clue


def _shipped(revision: Revision, native: bool) -> list[FileChange]:
    return [
        edit
        for edit in revision.edits
        if not _NOT_SHIPPED.search(edit.path) and not (native and edit.path.endswith(".py"))
    ]


def _match(
    revision: Revision, edits: list[FileChange], clues: list[Clue], elsewhere: re.Pattern[str]
) -> Match:
    title = snake_case(revision.title)
    reached = [edit for edit in edits if not elsewhere.search(snake_case(edit.path))]
    match = Match(revision, reached)
    match.search(clues, "title", title)
    match.search(clues, "paths", snake_case("\n".join(edit.path for edit in reached)))
    match.search(clues, "message", snake_case(revision.body[:5000]))
    if not reached:
        match.factor *= _FILES_ELSEWHERE
    if elsewhere.search(title):
        match.factor *= _TITLE_ELSEWHERE
    if revision.breaking:
        match.factor *= _BREAKING
    # A commit that touches everything mentions everything.
    match.factor /= 1 + len(edits) / 150
    return match


def _best_first(matches: list[Match]) -> list[Match]:
    counts = Counter(
        key
        for match in matches
        for key in {
            (hit.clue, looseness, hit.mention.place == "tests")
            for hit in match.hits
            for looseness in range(hit.looseness, len(hit.clue.patterns))
        }
    )

    def worth(match: Match, hit: _Hit) -> float:
        # The 500 keeps the scale alike for a history of ten commits and for one of thousands.
        count = counts[hit.clue, hit.looseness, hit.mention.place == "tests"]
        rarity = math.log((len(matches) + 500) / (count + 2))
        exactness = _LOOSER_PATTERN**hit.looseness
        place = hit.mention.place
        if place == "tests" and match.flipping_test:  # it then says as much as a title
            place = "title"
        return _WEIGHTS[hit.clue.about] * _PLACES[place] * rarity * exactness

    for match in matches:
        match.score, match.mentions = 0, []
        for about in ClueKind:
            worths = {hit: worth(match, hit) for hit in match.hits if hit.clue.about is about}
            hits = sorted(worths, key=worths.__getitem__, reverse=True)
            # Each further hit of one kind counts for half as much.
            match.score += match.factor * sum(worths[hit] / 2**n for n, hit in enumerate(hits))
            match.mentions += (hit.mention for hit in hits[:1])
    return sorted((match for match in matches if match.score), key=lambda match: -match.score)


def _search_tests(history: History, matches: list[Match], clues: list[Clue]) -> None:
    if history.git.address:  # each file has to be downloaded
        _best_first(matches)
        matches = sorted(matches, key=lambda match: -match.score)[:_MOST_FETCHED_TESTS]
    added = added_lines(history, [match.revision for match in matches])
    telling = [clue for clue in clues if clue.about not in _CIRCUMSTANTIAL]
    for match in matches:
        lines = added.get(match.revision.sha, [])
        text = snake_case("\n".join(line.text for line in lines))
        if found := [clue for clue in telling if clue.patterns[-1].search(text)]:
            match.search(found, "tests", text)
            match.tests = [
                line
                for line in lines
                if any(clue.patterns[-1].search(snake_case(line.text)) for clue in found)
            ]


def _search_patches(history: History, matches: list[Match], clues: list[Clue]) -> None:
    matches = [match for match in matches if 0 < len(match.edits) <= _MOST_PATCHED_FILES]
    history.fetch(blob for match in matches for edit in match.edits for blob in edit.blobs)
    for match in matches:
        lines = _changed_code(history.patch(match.revision, [edit.path for edit in match.edits]))
        for clue in clues:
            signs = _PATCH_LINES.get(clue.about, "+-@")
            match.search([clue], "patch", "\n".join(line for line in lines if line[0] in signs))


def _changed_code(patch: str) -> list[str]:
    """Return the lines that are added or removed but not moved, and their functions' headers."""
    lines = {
        (line[0], line[1:].strip())
        for line in snake_case(patch).split("\n")
        if line.startswith(("+", "-", "@")) and not line.startswith(("+++ ", "--- "))
    }
    return [
        sign + code
        for sign, code in sorted(lines)
        if not code.startswith(_COMMENT) and not {("+", code), ("-", code)} <= lines
    ]

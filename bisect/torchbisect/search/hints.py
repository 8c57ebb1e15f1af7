"""Finding the stretch of releases that a report is about, by running the versions that it names.

A number in the text may be a release that works, one that fails, or no version at all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torchbisect.compare import errors
from torchbisect.compare.comparator import Difference
from torchbisect.model.records import Run
from torchbisect.search.reproducing import Reported

Ends = tuple[str, str]


@dataclass(frozen=True)
class HintSearch:
    versions: Sequence[str]
    reported: Reported
    run: Callable[[str], Run]
    first_usable: Callable[[Sequence[str]], str | None]
    """This runs those releases in order, until one can be tested."""
    differ: Callable[[str, str], bool]
    difference: Callable[[str, str], Difference | None]

    def ends(self, named: Sequence[str]) -> Ends | None:
        """`named` have run, and can be tested. The ends agree only if all that ran does."""
        tried: list[Ends] = []
        pairs = [pair for pair in pairwise(named) if not self._reworded(*pair)]
        if pairs := [pair for pair in pairs if self.differ(*pair)]:
            best = max(pairs, key=lambda pair: (self._fit(pair), pair[1] in self.reported.in_title))
            if self._fit(best) or not self._lacks_the_api(best[0]):
                return best
            tried.append(best)
            named = named[named.index(best[1]) :]
        fallback = None
        for ends in self._beyond(named):
            removed_since = (
                ends[1] not in named and ends[0] in named and self._lacks_the_api(ends[1])
            )
            if not self.differ(*ends) or self._fit(ends) <= removed_since:
                tried.append(ends)
            elif (quoted := self._quoted_sides(ends)) == 2 or not (quoted or fallback):
                return ends
            else:  # The text has one of these results, so its other one may lie the other way.
                fallback = fallback or ends
        if fallback:
            return fallback
        differing = next((ends for ends in tried if self.differ(*ends)), None)
        # A change that the report does not show is no answer, and nor is an error of another kind.
        if self.is_unreproduced(named) and not (differing and self.run(named[-1]).status != "ok"):
            return None
        if differing and named[1:] and self._is_an_old_fix(differing, named[0]):
            return named[0], named[-1]
        ran = sorted({*named, *(end for ends in tried for end in ends)}, key=self.versions.index)
        whole = (ran[0], ran[-1]) if ran[1:] else None
        return differing or whole

    def is_unreproduced(self, named: Sequence[str]) -> bool:
        """Tell whether the report shows an exception, which none of its releases raises."""
        runs = [self.run(version) for version in named]
        if not self.reported.errors or any(map(self.reported.is_shown_by, runs)):
            return False
        return not runs[-1].omission  # what the script lacks is worth more words

    def _beyond(self, named: Sequence[str]) -> Iterator[Ends]:
        """The reporter's own release is most likely past the change, if it has their error."""
        ways = [(named[0], -1), (named[-1], 1)]
        run = self.run(named[-1])
        if self.reported.errors and not self.reported.is_shown_by(run):
            ways.reverse()
            if named[1:] and run.status == "ok":
                del ways[1]  # of several releases one is the reporter's, so it did not end earlier
        elif named[1:] and run.status == "ok" and not self.reported.errors:
            del ways[1]  # of several releases one has the bug, so it did not come later
        for start, direction in ways:
            if ends := self._away_from(start, direction):
                yield ends

    def _away_from(self, start: str, direction: int) -> Ends | None:
        """Step by 1, 2, 4 and more releases, to the report's error or else to any change."""
        first, near, stride = self.run(start), start, 1
        seeks_error = bool(self.reported.errors) and not self.reported.is_shown_by(first)
        if direction < 0 and (first.status != "ok" or start in self.reported.in_title):
            seeks_error = False
        while beyond := self.versions[self.versions.index(near) :: direction][1:]:
            if not (far := self.first_usable([*beyond[stride - 1 :: -1], *beyond[stride:]])):
                break
            if seeks_error and self.reported.is_shown_by(self.run(far)):
                return self._ordered(far, near)
            if not seeks_error and self._changes(*self._ordered(far, start)):
                return self._past_failures(far, near) if direction < 0 else (near, far)
            near, stride = far, stride * 2
            if first.omission and self.run(far).omission:
                break  # no other release will supply what the script lacks
        return self._ordered(near, start) if near != start else None

    def _ordered(self, one: str, other: str) -> Ends:
        low, high = sorted((one, other), key=self.versions.index)
        return low, high

    def _past_failures(self, low: str, high: str) -> Ends:
        """A long step may have passed over the releases that work, to one that is too old."""
        while self.run(low).status != "ok":
            between = self.versions[self.versions.index(low) + 1 : self.versions.index(high)]
            half = len(between) // 2
            if not (middle := self.first_usable([*between[half:], *reversed(between[:half])])):
                break
            low, high = (middle, high) if self._changes(middle, high) else (low, middle)
        return low, high

    def _changes(self, old: str, new: str) -> bool:
        return not self._reworded(old, new) and self.differ(old, new)

    def _reworded(self, old: str, new: str) -> bool:
        """Both fail alike, whatever their words."""
        a, b = (self.run(version).error for version in (old, new))
        return bool(a and b and (a.type, a.line) == (b.type, b.line))

    def _fit(self, ends: Ends) -> int:
        """Rate how well a difference suits the report, from 0 for not at all."""
        old, new = map(self.run, ends)
        was_shown, is_shown = map(self.reported.is_shown_by, (old, new))
        if was_shown != is_shown:
            return 3 if is_shown else 2
        lacks_error = self.reported.errors and not is_shown and new.status == "ok"
        if lacks_error and ends[1] not in self.reported.in_title:
            return 0
        return int(old.status == "ok")

    def _is_an_old_fix(self, ends: Ends, oldest_named: str) -> bool:
        is_earlier = self.versions.index(ends[1]) < self.versions.index(oldest_named)
        return is_earlier and self.run(ends[0]).status != "ok" and self.run(ends[1]).status == "ok"

    def _quoted_sides(self, ends: Ends) -> int:
        """Count the results of a difference without an error that the report has in its text."""
        found = None if any(self.run(end).error for end in ends) else self.difference(*ends)
        return sum(map(self.reported.quotes, map(str, (found.one, found.other)))) if found else 0

    def _lacks_the_api(self, version: str) -> bool:
        return bool(errors.missing_api(self.run(version).error))

"""Measuring noise: what varies between runs of one candidate."""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import TypeVar

from torchbisect.compare import text
from torchbisect.compare.comparator import FAILURES, FILE_NAMES, Channel, Comparator, TextNoise
from torchbisect.compare.text import Places, RowFilter, Text
from torchbisect.model.records import Run

Varying = TypeVar("Varying", Places, frozenset[int], frozenset[Channel])
_STDERR = ("output", "stderr")


def measure(old: list[Run], new: list[Run], others: Sequence[list[Run]] = ()) -> Comparator:
    """A comparator for every kind of difference, from the runs of two ends and other candidates."""
    groups = [[run for run in runs if run.status == "ok"] or runs for runs in (old, new, *others)]
    names = _unsteady(Comparator(kinds=("files",)), groups) if new[0].files else frozenset()
    comparator = Comparator(unsteady=names & {("files", FILE_NAMES)})
    contents = [[comparator.contents(run) for run in runs] for runs in groups]
    noise, repeating = {}, 0
    for channel in dict.fromkeys(channel for group in contents for channel in group[0]):
        if len({found.get(channel) for group in contents for found in group} - {None}) > 1:
            texts = [[comparator.text(run, channel) for run in runs] for runs in groups]
            rows = _row_filter(texts, shared_only=channel == _STDERR)
            places, count = _places([[replace(t, filter=rows) for t in group] for group in texts])
            noise[channel] = TextNoise(rows, places)
            repeating += count
    comparator = replace(comparator, noise=noise, settling_runs=_settling_runs(repeating))
    return replace(comparator, unsteady=comparator.unsteady | _unsteady(comparator, groups))


def masked_lines(old: Run, new: Run) -> list[tuple[str, str]]:
    """The first lines that are not the same to the letter."""
    plain = Comparator()
    channels = (channel for channel in plain.contents(old) if channel[0] != "log")
    texts = ((plain.text(old, channel), plain.text(new, channel)) for channel in channels)
    pairs = (
        pair
        for a, b in texts
        if a.content != b.content
        for pair in zip(a.lines(), b.lines(), strict=False)
        if pair[0] != pair[1]
    )
    return list(islice(pairs, 3))


def _noise(varying: dict[int, Varying], repeated: list[int]) -> Varying:
    """Of what varies in each group. The ends are groups 0 and 1; those in `repeated` ran again.

    What one end keeps steady and the other does not is no noise: the workload has become flaky.
    But if each end has such a place, then the runs were too few to see it vary in both.
    """
    everywhere = functools.reduce(operator.or_, varying.values())
    ends = [varying[end] for end in repeated if end < 2]
    common = functools.reduce(operator.and_, ends, everywhere)
    return everywhere if len(ends) == 2 and common not in ends else common


def _unsteady(comparator: Comparator, groups: list[list[Run]]) -> frozenset[Channel]:
    varying = {
        number: frozenset(
            (found.kind, found.where)
            for run in runs[1:]
            for found in comparator.differences(runs[0], run)
            if found.kind not in FAILURES
        )
        for number, runs in enumerate(groups)
    }
    # An end that fails shows nothing of what the others go on to do.
    succeeds = any(runs[0].status == "ok" for runs in groups)
    repeated = [
        n for n, runs in enumerate(groups) if runs[1:] and (runs[0].status == "ok") == succeeds
    ]
    return _noise(varying, repeated)


def _row_filter(groups: list[list[Text]], *, shared_only: bool) -> RowFilter:
    """Leaves out the rows that come a varying number of times, such as those of a retry."""
    varying = dict(enumerate(map(_rows_that_come_and_go, groups)))
    without = _noise(varying, [number for number, texts in enumerate(groups) if texts[1:]])
    if not shared_only:
        return RowFilter(without)
    old, new = (text.templates(texts[0]).keys() for texts in groups[:2])
    return RowFilter(without, frozenset(old & new))


def _rows_that_come_and_go(texts: list[Text]) -> frozenset[int]:
    """The templates that account for the texts' differences in length."""
    lengths = [text.length(one) for one in texts]
    if len(set(lengths)) == 1:
        return frozenset()
    counts, found = [text.templates(one) for one in texts], set()

    def without(template: int) -> list[int]:
        return [length - count[template] for length, count in zip(lengths, counts, strict=True)]

    for template in sorted(set().union(*counts), key=lambda one: _spread(without(one))):
        if _spread(without(template)) < _spread(lengths):
            lengths = without(template)
            found.add(template)
    return frozenset(found)


def _spread(numbers: list[int]) -> int:
    return sum(abs(a - b) for a, b in pairwise(numbers))


def _places(groups: list[list[Text]]) -> tuple[dict[int, Places], int]:
    """The noise for each length of text, and how many of its places were also seen to repeat."""
    by_length: dict[int, dict[int, list[Text]]] = defaultdict(lambda: defaultdict(list))
    for number, texts in enumerate(groups):
        for one in texts:
            by_length[text.length(one)][number].append(one)
    places, repeating = {}, 0
    for length, alike in by_length.items():
        varying, always = dict.fromkeys(alike, 0), -1
        for number, (first, *rest) in alike.items():
            for other in rest:
                varying[number] |= text.mismatches(first, other)
                always &= text.mismatches(first, other)
        places[length] = _noise(varying, [number for number in alike if alike[number][1:]])
        repeating += (places[length] & ~always).bit_count() // 2
    return places, repeating


def _settling_runs(repeating: int) -> int:
    """A coin looks steady and different on two sides of n runs with a chance of 2 / 4**n.

    This keeps the chance that any of the `repeating` places does so under one in a thousand.
    """
    return math.ceil(math.log(2000 * repeating, 4)) if repeating else 2

"""Measuring noise: what varies between runs of one candidate, by itself or under a control."""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import TypeVar

from torchbisect.compare import text, values
from torchbisect.compare.comparator import (
    FAILURES,
    NOT_FINITE,
    Channel,
    Comparator,
    Difference,
    TextNoise,
)
from torchbisect.compare.places import Places
from torchbisect.compare.text import RowFilter, Text
from torchbisect.model.blobs import Blob
from torchbisect.model.records import Control, Run

Varying = TypeVar("Varying", Places, frozenset[int], frozenset[Channel])
Spots = dict[Channel, frozenset[str] | None]
"""Each channel comes with the few elements of it that differ. None stands for all of it."""
_STDERR = ("output", "stderr")


@dataclass(frozen=True)
class Experiment:
    """This has a plain run of each of several candidates, and one more under `control`.

    What the control changes in all of them is no result. What it changes in some only may be one,
    as when code chooses its way by the version, or by how long something took.
    """

    control: Control
    pairs: Sequence[tuple[Run, Run]]

    @property
    def levels(self) -> bool:
        """Tell whether the control is alike everywhere, so that what still differs is a result."""
        return self.control == "renamed"


def measure(
    old: list[Run],
    new: list[Run],
    others: Sequence[list[Run]] = (),
    experiments: Sequence[Experiment] = (),
    base: Comparator | None = None,
) -> Comparator:
    """Return a comparator for every kind of difference, with the settings of `base`."""
    groups = [[run for run in runs if run.status == "ok"] or runs for runs in (old, new, *others)]
    experiments = [experiment for experiment in experiments if experiment.pairs[1:]]
    base = base or Comparator()
    comparator = Comparator(
        rtol=base.rtol,
        guesses_versions=base.guesses_versions,
        steady_names=_steady_names(groups, experiments),
    )
    comparator = _with_text_noise(comparator, groups, experiments)
    spots = _unsteady(comparator, groups)
    for experiment in experiments:
        spots = _either(spots, _controlled_spots(comparator, experiment))
    return replace(
        comparator,
        unsteady=frozenset(channel for channel, elements in spots.items() if elements is None),
        unsteady_elements=frozenset((key, at) for key, ats in spots.items() for at in ats or ()),
    )


def without_version_flags(comparator: Comparator, renamed: Iterable[tuple[Run, Run]]) -> Comparator:
    """Leave out each variable that goes from false to true, or back, when the version does.

    A script that keeps ``is_new = version >= "2"`` often goes on to fail under another version.
    So one candidate is enough here, and its two runs need not end alike.
    """
    flipped = set()
    for plain, controlled in renamed:
        before, after = _flags(plain), _flags(controlled)
        flipped |= {("variables", name) for name in before if after.get(name) == (not before[name])}
    return replace(comparator, unsteady=comparator.unsteady | flipped)


def _flags(run: Run) -> dict[str, bool]:
    return {
        name: flag
        for name, variable in (run.variables or {}).items()
        for flag in (False, True)
        if variable.text and _holds(variable.text, f"{name} = {flag}\n".encode())
    }


def _holds(blob: Blob, content: bytes) -> bool:
    return blob.size == len(content) and blob.path.read_bytes() == content


def masked_lines(old: Run, new: Run) -> list[tuple[str, str]]:
    """Return the first lines that are not the same to the letter."""
    ours, theirs = Comparator().texts(old), Comparator().texts(new)
    shown = (key for key in ours if key in theirs and key[0] in ("output", "files", "wording"))
    pairs = (
        pair
        for key in shown
        if ours[key].content != theirs[key].content
        for pair in zip(ours[key].lines(), theirs[key].lines(), strict=False)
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


def _steady_names(
    groups: list[list[Run]], experiments: Sequence[Experiment]
) -> frozenset[str] | None:
    """Return the names of files that stay while others vary. None if they don't vary."""
    for repeats in (groups[:2], *(experiment.pairs for experiment in experiments)):
        names = [[frozenset(file.name for file in run.files) for run in runs] for runs in repeats]
        names = [sets for sets in names if sets[1:] and any(sets)]
        if names and all(len(set(sets)) > 1 for sets in names):
            return frozenset().union(*(frozenset.intersection(*sets) for sets in names))
    return None


def _with_text_noise(
    comparator: Comparator, groups: list[list[Run]], experiments: Sequence[Experiment]
) -> Comparator:
    plain = [[comparator.texts(run) for run in runs] for runs in groups]
    controlled = [[[*map(comparator.texts, pair)] for pair in one.pairs] for one in experiments]
    noise, repeating = {}, 0
    for channel in dict.fromkeys(channel for group in plain for channel in group[0]):
        if len({run[channel].content for group in plain for run in group if channel in run}) < 2:
            continue
        texts = _of_channel(plain, channel, RowFilter())
        lenient = channel[0] == "variables"
        without = _coming_and_going(texts, lenient=lenient)
        for pairs in controlled:
            found = map(_rows_that_come_and_go, _of_channel(pairs, channel, RowFilter()))
            without |= frozenset.intersection(*found)
        rows = RowFilter(without, _shared_rows(texts) if channel == _STDERR else None)
        places, count = _places(_of_channel(plain, channel, rows), comparator.rtol, lenient=lenient)
        for experiment, pairs in zip(experiments, controlled, strict=True):
            _add_controlled(places, _of_channel(pairs, channel, rows), experiment, comparator.rtol)
        noise[channel] = TextNoise(rows, places)
        repeating += count
    return replace(comparator, noise=noise, settling_runs=_settling_runs(repeating))


def _of_channel(
    groups: list[list[dict[Channel, Text]]], channel: Channel, rows: RowFilter
) -> list[list[Text]]:
    return [[replace(run.get(channel, Text("")), filter=rows) for run in runs] for runs in groups]


def _coming_and_going(groups: list[list[Text]], *, lenient: bool) -> frozenset[int]:
    """Return the rows that come a varying number of times, such as those of a retry."""
    varying = dict(enumerate(map(_rows_that_come_and_go, groups)))
    return _noise(varying, [n for n, texts in enumerate(groups) if texts[1:] and not lenient])


def _shared_rows(groups: list[list[Text]]) -> frozenset[int]:
    old, new = (text.templates(texts[0]).keys() for texts in groups[:2])
    return frozenset(old & new)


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


def _places(
    groups: list[list[Text]], rtol: float | None, *, lenient: bool
) -> tuple[dict[int, Places], int]:
    """Return the noise for each length of text, and how many of its tokens were seen to repeat.

    If `lenient`, it is enough for a place to vary in one candidate. That always holds for layout,
    and for the pieces of a token.
    """
    by_length: dict[int, dict[int, list[Text]]] = defaultdict(lambda: defaultdict(list))
    for number, texts in enumerate(groups):
        for one in texts:
            by_length[text.length(one)][number].append(one)
    places, repeating = {}, 0
    for length, alike in by_length.items():
        varying, each = dict.fromkeys(alike, Places()), []
        for number, (first, *rest) in alike.items():
            for other in rest:
                each.append(text.mismatches(first, other, rtol).places)
                varying[number] |= each[-1]
        tokens = {number: one.among(text.WHOLE_TOKENS) for number, one in varying.items()}
        noisy = _noise(tokens, [n for n in alike if alike[n][1:] and not lenient])
        places[length] = noisy | _noise(varying, []).among(~text.WHOLE_TOKENS)
        repeating += len(noisy.among(text.TOKENS) - functools.reduce(operator.and_, each, noisy))
    return places, repeating


def _add_controlled(
    places: dict[int, Places], pairs: list[list[Text]], experiment: Experiment, rtol: float | None
) -> None:
    """Add to `places` what the control changes in every text, or in all of one length."""
    for length in places:
        alike = [pair for pair in pairs if text.length(pair[0]) == length]
        alike = alike if alike[1:] else pairs
        changed = (text.mismatches(plain, controlled, rtol).places for plain, controlled in alike)
        found = functools.reduce(operator.and_, changed)
        if experiment.levels:
            for (_, one), (_, other) in pairwise(alike):
                found -= text.mismatches(one, other, rtol).places
        places[length] |= found


def _settling_runs(repeating: int) -> int:
    """A coin looks steady and different on two sides of n runs with a chance of 2 / 4**n.

    This keeps the chance that any of the `repeating` places does so under one in a thousand.
    """
    return math.ceil(math.log(2000 * repeating, 4)) if repeating else 2


def _unsteady(comparator: Comparator, groups: list[list[Run]]) -> Spots:
    """An array keeps its other elements if the same few differ in every repeat."""
    seen = [[_spots(comparator, runs[0], run) for run in runs[1:]] for runs in groups]
    varying = {number: frozenset[Channel]().union(*spots) for number, spots in enumerate(seen)}
    # An end that fails shows nothing of what the others go on to do.
    succeeds = any(runs[0].status == "ok" for runs in groups)
    repeated = [
        n for n, runs in enumerate(groups) if runs[1:] and (runs[0].status == "ok") == succeeds
    ]
    hidden = (channel for channel in _noise(varying, []) if channel[0] == "variables")
    found: Spots = {}
    for channel in {*_noise(varying, repeated), *hidden}:
        groups_with_it = (group for n, group in enumerate(seen) if channel in varying[n])
        elements = {spots.get(channel) for group in groups_with_it for spots in group}
        found[channel] = elements.pop() if len(elements) == 1 else None
    return found


def _controlled_spots(comparator: Comparator, experiment: Experiment) -> Spots:
    changed = [_spots(comparator, *pair, texts=False) for pair in experiment.pairs]
    left: Spots = {}
    for (_, one), (_, other) in pairwise(experiment.pairs) if experiment.levels else ():
        left = _either(left, _spots(comparator, one, other, texts=False))
    found: Spots = {}
    for channel in set(changed[0]).intersection(*changed):
        elements, still = [spots[channel] for spots in changed], left.get(channel, frozenset())
        if still is None:
            continue
        if None not in elements:
            found[channel] = frozenset.intersection(*filter(None, elements)) - still
        elif not still:
            found[channel] = None
    if ("values", "") in found:  # memory that was never written may hold anything
        found["values", NOT_FINITE] = None
    return found


def _spots(comparator: Comparator, one: Run, other: Run, *, texts: bool = True) -> Spots:
    differences: dict[Channel, list[Difference]] = defaultdict(list)
    for found in comparator.differences(one, other):
        if found.kind not in FAILURES and (found.row is None or texts):
            differences[found.channel].append(found)
    return {
        channel: frozenset(one.at for one in found)
        if len(found) <= values.FEW and all(one.is_element for one in found)
        else None
        for channel, found in differences.items()
    }


def _either(one: Spots, other: Spots) -> Spots:
    found = one | other
    for channel in one.keys() & other.keys():
        a, b = one[channel], other[channel]
        found[channel] = None if a is None or b is None else a | b
    return found

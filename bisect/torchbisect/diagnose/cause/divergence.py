"""From the symptom back to the call at which two aligned traces part."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import takewhile

from torchbisect.diagnose.cause.trace import ALARMS, ASPECTS, CallPair, Mismatch, first_unequal

_LAYOUT = ("shape", "dtype", "value")
_CAUSES = {
    "shape": ("shape", "value"),
    "dtype": ("dtype", "value"),
    "strides": ("shape", "strides", "value"),
    "nan": ("nan", "shape"),
    "numbers": (*_LAYOUT, "nan", "numbers"),
    "value": ASPECTS,
    "raised": (*_LAYOUT, "nan"),
    "warned": (*_LAYOUT, "nan"),
}
"""A result that differs in one aspect could come from an input that differs in these."""
_SLIGHT = 0.1
_SYMPTOMS = {
    **dict.fromkeys(("exception", "missing-api", "wording"), ("raised",)),
    **{"shape": ("shape",), "dtype": ("dtype",), "strides": ("strides",)},
    **{"values": ("nan", "numbers"), "warnings": ("warned",)},
}
_EVERYTHING = (*ALARMS, *ASPECTS)
_VISIBLE = ("raised", *_LAYOUT, "nan", "numbers")
_RANDOM = re.compile(
    r"rand(n|int|perm)?(_like)?|random|\w*(uniform|normal)_?|orthogonal_|bernoulli_?"
    r"|multinomial|dropout\w*|r?sample|choice|permutation"
)
_EMPTY = re.compile(r"\w*empty\w*|\w*Tensor|new|ndarray")
_NOISE = re.compile(
    r"(.*\.)?(_*version_*|__file__|__path__|time|perf_counter|monotonic|now|timeit|repeat|getpid"
    r"|id|hash|mkdtemp|getcwd|getrusage)(\..*)?"
)
_MOST_SYMPTOMS, _MOST_OTHERS, _MOST_MAKERS = 200, 5, 12
_PRINTERS = {"print", "pprint", "display", "displayhook"}
_Found = tuple[CallPair, Mismatch]


@dataclass(frozen=True)
class Divergence:
    pair: CallPair
    """This is the innermost call that carries the mismatch."""
    mismatch: Mismatch
    inputs_agree: bool = True
    unsure: bool = False
    """It rests on values, and the two releases drew different random numbers."""

    def of(self, pair: CallPair) -> Mismatch:
        """Return how the results of `pair`, a call around this one, differ."""
        if pair is self.pair:
            return self.mismatch
        alike = [found for found in pair.results if found.aspect == self.mismatch.aspect]
        return next(iter(alike or pair.results), self.mismatch)


def only_prints(pair: CallPair) -> bool:
    """Tell whether it is a step of the workload that just shows a value."""
    return bool(pair.after.key) and pair.after.short in _PRINTERS


def makers_of_objects(root: CallPair, reader: CallPair) -> list[CallPair]:
    """List the last steps before `reader` that may have made or changed an object unseen."""
    earlier = takewhile(lambda pair: pair is not reader, root.walk())
    found = {
        pair.after.key[0]: pair
        for pair in earlier
        if pair.after.key
        and (pair.after.result.type == "object" or pair.after.result.text == "None")
    }
    return list(found.values())[-_MOST_MAKERS:]


def other_origins(root: CallPair) -> list[Divergence]:
    """Return the last few operations whose inputs agree and whose results do not."""
    steps = [pair for pair in root.walk() if pair.after.key and pair.results]
    found = [pair for pair in steps if not pair.inputs() and not _is_noise(pair)]
    return [Divergence(pair, pair.results[0]) for pair in found[-_MOST_OTHERS:]]


def find(root: CallPair, kind: str) -> Divergence | None:
    """Follow a symptom of this kind back to the call where it arises."""
    steps = [pair for pair in root.walk() if pair.results and pair.after.key]
    draws_differ = any(map(_drew_differently, root.walk()))
    without_numbers = tuple(aspect for aspect in _EVERYTHING if aspect != "numbers")
    for trusted in (without_numbers, _EVERYTHING) if draws_differ else (_EVERYTHING,):
        search = _OriginSearch(root, trusted, draws_differ=draws_differ)
        # The last mismatch is the likeliest to be the one judged. Failing that, take the first.
        last = _last_sites_first(steps)
        tries = (last, _SYMPTOMS.get(kind, ())), (last, _VISIBLE), (steps, trusted)
        for ordered, wanted in tries:
            symptoms = [(s, m) for s in ordered for m in search.results[s] if m.aspect in wanted]
            for symptom in symptoms[:_MOST_SYMPTOMS]:
                pair, mismatch = search.origin(*symptom)
                if not draws_differ:
                    pair, mismatch = _first_rounding(root, pair, mismatch) or (pair, mismatch)
                if only_prints(pair) or search.inputs(pair, mismatch):
                    pair, mismatch = search.warning_before(pair) or (pair, mismatch)
                if not _is_noise(pair):
                    numbers = mismatch.aspect == "numbers" or pair.inputs(["numbers"])
                    unsure = (
                        draws_differ and bool(numbers) and mismatch.aspect not in ("shape", "dtype")
                    )
                    return Divergence(pair, mismatch, not search.inputs(pair, mismatch), unsure)
    return None


def _first_rounding(root: CallPair, noticed: CallPair, mismatch: Mismatch) -> _Found | None:
    """Find where a slight drift began, if `noticed` only carried it past the tolerance."""
    before, after = mismatch.before.numbers or [], mismatch.after.numbers or []
    slack = _SLIGHT * max(map(abs, before), default=0)
    slight = all(abs(a - b) <= slack for a, b in zip(before, after, strict=False))
    if mismatch.aspect != "numbers" or not slight:
        return None
    given = ((one, noticed.after.inputs.get(name)) for name, one in noticed.before.inputs.items())
    if not any(other and first_unequal(one, other) is not None for one, other in given):
        return None
    for pair in takewhile(lambda other: other is not noticed, root.walk()):
        old, new = pair.before.result, pair.after.result
        computed = new.type == "array" and not _EMPTY.fullmatch(pair.after.short)
        if computed and first_unequal(old, new) is not None:
            return pair, Mismatch("numbers", old, new)
    return None


def _last_sites_first(steps: list[CallPair]) -> list[CallPair]:
    """The repeats of one operation stay in order, since the later may follow from the first."""
    repeats: dict[str, list[CallPair]] = {}
    for step in reversed(steps):
        repeats.setdefault(step.after.key[0] if step.after.key else "", []).append(step)
    return [step for found in repeats.values() for step in reversed(found)]


class _OriginSearch:
    def __init__(self, root: CallPair, trusted: Collection[str], *, draws_differ: bool) -> None:
        self._trusted, self._draws_differ = trusted, draws_differ
        self._ended = {pair: place for place, pair in enumerate(root.walk())}
        self.results = {
            pair: [mismatch for mismatch in pair.results if mismatch.aspect in trusted]
            for pair in root.walk()
            if pair.results
        }

    def origin(self, pair: CallPair, mismatch: Mismatch) -> _Found:
        """Go back through inputs that differ, and down through calls whose results do."""
        visited = set()
        while pair not in visited:
            visited.add(pair)
            given = self.inputs(pair, mismatch)
            onward = self._producer(pair, given) or self._child(pair, mismatch)
            if not onward and mismatch.after.type == "array":
                # An array can also come out of an object that hid it.
                onward = self._producer(next(pair.walk()), [mismatch])
            if not onward or onward[0] in visited:
                break
            pair, mismatch = onward
        return pair, mismatch

    def warning_before(self, reader: CallPair) -> _Found | None:
        """Find a call that warns on one side only, since the workload may record its warnings."""
        for pair, found in self.results.items():
            warned = [mismatch for mismatch in found if mismatch.aspect == "warned"]
            if warned and pair.after.key and self._ended[pair] < self._ended[reader]:
                return self.origin(pair, warned[0])
        return None

    def inputs(self, pair: CallPair, mismatch: Mismatch) -> list[Mismatch]:
        """Return the differing inputs that could account for `mismatch`, the likeliest first."""
        # A failed comparison says nothing of the code that compares.
        checks = any(call.node.raised.startswith("AssertionError") for call in pair.calls)
        causes = _CAUSES["numbers" if checks else mismatch.aspect]
        found = pair.inputs([aspect for aspect in causes if aspect in self._trusted])
        return sorted(found, key=lambda given: given.aspect not in (mismatch.aspect, "nan"))

    def _producer(self, pair: CallPair, wanted: Iterable[Mismatch]) -> _Found | None:
        """Find the first call before `pair` whose result differs as one of `wanted` does."""
        before = [one for one in self.results if self._ended[one] < self._ended[pair]]
        for given in wanted:
            # Values travel through weights and gradients, where they can't be followed.
            drifts = _is_of_numbers(given) and not self._draws_differ
            for earlier in before:
                if given.aspect == "value" and not (pair.after.key and earlier.after.key):
                    continue  # inside the package, flags and sizes are too common to tell apart
                for made in self.results[earlier]:
                    if made.echoes(given) or (drifts and _starts_drift(earlier, made)):
                        return earlier, made
        return None

    def _child(self, pair: CallPair, mismatch: Mismatch) -> _Found | None:
        """Find the child that carries the mismatch, unless `pair` itself gave it other inputs."""
        results = [(child, m) for child in pair.children for m in self.results.get(child, [])]
        carriers = [found for found in results if _carries(found[1], mismatch)]
        if not carriers:  # the workload's own logic may lie in between
            steps = [(c, m) for c, m in results if c.after.key and m.aspect in _VISIBLE]
            carriers = [found for found in reversed(steps) if not _is_noise(found[0])]
        for child, found in carriers:
            given = self.inputs(child, found)
            if not given or self._producer(child, given):
                return child, found
        return None


def _carries(inner: Mismatch, outer: Mismatch) -> bool:
    if outer.aspect == "raised":
        # The first call to raise this very error: a context manager only raises it again.
        pairs = (inner.before, outer.before), (inner.after, outer.after)
        return inner.aspect == "raised" and all(
            a == b for a, b in pairs if "raised" in (a.type, b.type)
        )
    if outer.aspect == "warned" or inner.aspect in ("value", "strides"):
        return inner.echoes(outer)
    return inner.aspect in _CAUSES[outer.aspect]


def _is_noise(pair: CallPair) -> bool:
    """Versions, times and paths differ between any two releases."""
    arrays = any(call.result.type == "array" or call.node.raised for call in pair.calls)
    return bool(_NOISE.fullmatch(pair.step.after.node.name)) and not arrays


def _drew_differently(pair: CallPair) -> bool:
    name = pair.after.short
    if not _RANDOM.fullmatch(name) or all(found.aspect != "numbers" for found in pair.results):
        return False
    return name.endswith("_") or not pair.inputs(["numbers"])


def _is_of_numbers(mismatch: Mismatch) -> bool:
    return mismatch.aspect == "numbers" and mismatch.after.type == "array"


def _starts_drift(pair: CallPair, made: Mismatch) -> bool:
    if not _is_of_numbers(made) or _EMPTY.fullmatch(pair.after.short):
        return False
    given = [value for value in pair.after.inputs.values() if value.numbers or value.items]
    return bool(given) and not pair.inputs(["numbers"])

"""From the symptom back to the call at which two aligned traces part."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from torchbisect.explain.alignment import Pair
from torchbisect.explain.differences import (
    ALARMS,
    ASPECTS,
    CAUSES,
    Difference,
    of_inputs,
    of_results,
)

_SYMPTOMS = {
    **dict.fromkeys(("crash", "hang", "exception", "missing-api", "wording"), ("raised",)),
    **{"shape": ("shape",), "dtype": ("dtype",), "strides": ("strides",)},
    **{"values": ("numbers",), "warnings": ("warned",)},
}
_EVERYTHING = (*ALARMS, *ASPECTS)
_RANDOM = re.compile(
    r"rand(n|int|perm)?(_like)?|random|\w*(uniform|normal)_?|orthogonal_|bernoulli_?"
    r"|multinomial|dropout\w*|r?sample|choice|permutation"
)
_NOISE = re.compile(
    r"(.*\.)?(_*version_*|__file__|__path__|time|perf_counter|monotonic|now|timeit|repeat|getpid"
    r"|id|hash|mkdtemp|getcwd|getrusage)(\..*)?"
)
_MOST_SYMPTOMS = 200


@dataclass(frozen=True)
class Divergence:
    pair: Pair
    """The innermost call that carries the difference."""
    aspect: str
    aspects: tuple[str, ...]
    """Those in which an input or a variable has to agree."""
    unsure: bool
    """It rests on values, and the two releases drew different random numbers."""

    def of(self, pair: Pair) -> Difference | None:
        """How the results of `pair` differ, preferably in the same way."""
        found = of_results(*pair.calls, [self.aspect]) or of_results(*pair.calls, _EVERYTHING)
        return found[0] if found else None


def needs_numbers(kind: str) -> bool:
    return kind not in _SYMPTOMS or kind == "values"


def find(root: Pair, kind: str) -> Divergence | None:
    pairs = list(root.walk())[:-1]
    steps = [pair for pair in pairs if pair.after.key]
    shaky = any(
        _RANDOM.fullmatch(pair.after.short) and of_results(*pair.calls, ["numbers"])
        for pair in pairs
    )
    for trusted in ([a for a in _EVERYTHING if a != "numbers"],) * shaky + (_EVERYTHING,):
        search = _Search(pairs, trusted)
        symptoms = _SYMPTOMS.get(kind, ("raised", *ASPECTS[:-1]))
        # The last difference is the likeliest to be the one judged. Failing that, take the first.
        for ordered, aspects in ((steps[::-1], symptoms), (steps, trusted)):
            aspects = [aspect for aspect in aspects if aspect in trusted]
            suspects = [(s, found[0]) for s in ordered if (found := of_results(*s.calls, aspects))]
            for step, difference in suspects[:_MOST_SYMPTOMS]:
                pair, aspect = search.origin(step, difference)
                if not _is_noise(pair):
                    causes = tuple(cause for cause in CAUSES[aspect] if cause in trusted)
                    return Divergence(pair, aspect, causes, shaky and "numbers" in trusted)
    return None


class _Search:
    def __init__(self, pairs: list[Pair], trusted: Collection[str]) -> None:
        self._trusted = trusted
        self._results = {pair: of_results(*pair.calls, trusted) for pair in pairs}
        self._differing = [pair for pair in pairs if self._results[pair]]

    def origin(self, pair: Pair, difference: Difference) -> tuple[Pair, str]:
        """Go back through inputs that differ, and down through calls whose results do."""
        visited = set()
        while pair not in visited:
            visited.add(pair)
            aspects = [aspect for aspect in CAUSES[difference.aspect] if aspect in self._trusted]
            onward = self._producer(pair, aspects) or self._child(pair, difference, aspects)
            if not onward:
                break
            pair, difference = onward
        return pair, difference.aspect

    def _producer(self, pair: Pair, aspects: list[str]) -> tuple[Pair, Difference] | None:
        for given in of_inputs(*pair.calls, aspects).values():
            if given.aspect == "value" and not pair.after.key:
                continue  # equal flags and sizes are too common to be told apart by value
            for earlier in self._differing:
                if earlier is pair:
                    break
                if given.aspect == "value" and not earlier.after.key:
                    continue
                # Values travel in place, through weights and gradients, where none can follow.
                drifts = given.aspect == "numbers" and "shape" in given.after
                for made in self._results[earlier]:
                    if made.echoes(given) or (
                        drifts and made.aspect == "numbers" and "shape" in made.after
                    ):
                        return earlier, made
        return None

    def _child(
        self, pair: Pair, difference: Difference, aspects: list[str]
    ) -> tuple[Pair, Difference] | None:
        def carries(child: Pair, found: Difference) -> bool:
            if difference.aspect == "raised":  # the message may be rewritten on its way out
                return found.aspect == "raised" and _raisers(child) == _raisers(pair)
            if difference.aspect == "warned" or found.aspect in ("value", "strides"):
                return found.echoes(difference)
            return found.aspect in aspects

        children = pair.children[:: -1 if difference.aspect == "raised" else 1]
        carriers = [(c, found) for c in children for found in self._results[c] if carries(c, found)]
        agreeing = (found for found in carriers if not of_inputs(*found[0].calls, aspects))
        return next(agreeing, carriers[0] if carriers else None)


def _raisers(pair: Pair) -> list[bool]:
    return [bool(call.raised) for call in pair.calls]


def _is_noise(pair: Pair) -> bool:
    """Versions, times and paths differ between any two releases."""
    steps = [inner.after for inner in pair.path() if inner.after.key]
    name = steps[-1].name
    arrays = any("shape" in call.result or call.raised for call in pair.calls)
    return bool(_NOISE.fullmatch(name)) and not arrays

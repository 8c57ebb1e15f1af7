"""Pairing the calls of one trace with those of the other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from torchbisect.diagnose.cause.trace import Call


@dataclass(eq=False)
class CallPair:
    before: Call
    after: Call
    parent: CallPair | None = field(default=None, repr=False)
    children: list[CallPair] = field(default_factory=list, repr=False)

    @property
    def calls(self) -> tuple[Call, Call]:
        return self.before, self.after

    @property
    def step(self) -> CallPair:
        """The innermost operation of the workload that holds it."""
        return self if self.after.key or not self.parent else self.parent.step

    def walk(self) -> Iterator[CallPair]:
        """It and all beneath it, in the order in which they ended."""
        for child in self.children:
            yield from child.walk()
        yield self

    def path(self) -> list[CallPair]:
        """From the outermost operation of the workload down to it."""
        return [*self.parent.path(), self] if self.parent else []


def align(before: Call, after: Call, parent: CallPair | None = None) -> CallPair:
    pair = CallPair(before, after, parent)
    old, new = before.children, after.children
    matches: dict[Call, Call] = {}
    # A function that only one side has may be a layer around calls that both make.
    for _ in range(4):
        matches |= _by_name(old, new)
        old, new = _unmatched(old, new, matches)
        matches |= _renamed(old, new)
        old, new = _unmatched(old, new, matches)
        deeper = _opened(old, new), _opened(new, old)
        if deeper == (old, new):
            break
        old, new = deeper
    for call in sorted(matches, key=lambda call: call.order):
        pair.children.append(align(call, matches[call], pair))
    return pair


def _by_name(old: list[Call], new: list[Call]) -> dict[Call, Call]:
    def keyed(calls: list[Call]) -> dict[object, Call]:
        counts: Counter[str] = Counter()
        found: dict[object, Call] = {}
        for call in calls:
            if not call.key:
                counts[call.short] += 1
            found[call.key or (call.short, counts[call.short])] = call
        return found

    others = keyed(new)
    return {call: others[key] for key, call in keyed(old).items() if key in others}


def _renamed(old: list[Call], new: list[Call]) -> dict[Call, Call]:
    if not old or not new:
        return {}
    names = [{inner.short for call in calls for inner in call.walk()} for calls in (old, new)]
    arrived = [call for call in new if not call.key and call.short not in names[0]][:50]
    matches = {}
    for call in [call for call in old if not call.key and call.short not in names[1]][:50]:
        if other := next((other for other in arrived if _alike(call, other)), None):
            matches[call] = other
            arrived.remove(other)
    return matches


def _alike(old: Call, new: Call) -> bool:
    if not old.place or not new.place:
        return old.place == new.place  # nodes of a backward pass are renamed freely
    names = [call.inputs.keys() - {"self"} for call in (old, new)]
    likeness = SequenceMatcher(None, old.short, new.short).ratio()
    return likeness > (0.4 if names[0] and names[0] == names[1] else 0.75)


def _unmatched(
    old: list[Call], new: list[Call], matches: dict[Call, Call]
) -> tuple[list[Call], list[Call]]:
    taken = set(matches.values())
    return [c for c in old if c not in matches], [c for c in new if c not in taken]


def _opened(calls: list[Call], others: list[Call]) -> list[Call]:
    """Each call that the other side makes nowhere, replaced by its children."""
    if not calls or not others:
        return []
    known = {inner.short for other in others for inner in other.walk()}
    return [
        inner
        for call in calls
        for inner in ([call] if call.key or call.short in known else call.children)
    ]

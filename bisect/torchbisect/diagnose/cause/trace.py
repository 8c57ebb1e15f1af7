"""Two traced runs as one tree of pairs of calls, and how the calls of each pair differ."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property

from torchbisect.compare import tolerance
from torchbisect.model.study_messages import Node, OperationKey, PackageLine, StudyRecord, Summary

ALARMS = ("raised", "warned")
ASPECTS = ("shape", "dtype", "value", "nan", "numbers", "strides")
"""``value`` stands for all that is not a number or the layout of an array."""
_ATTRIBUTE_HOOKS = ("__getattr__", "__setattr__", "__getattribute__")


@dataclass(eq=False)
class TracedCall:
    """This is a `Node` with its values looked up and its children attached."""

    node: Node
    order: int = 0
    inputs: dict[str, Summary] = field(default_factory=dict)
    changed: dict[str, Summary] = field(default_factory=dict)
    result: Summary = field(default_factory=Summary)
    children: list[TracedCall] = field(default_factory=list, repr=False)

    @property
    def key(self) -> OperationKey | None:
        return self.node.key

    @property
    def place(self) -> PackageLine | None:
        return self.node.place

    @property
    def short(self) -> str:
        return self.node.name.rpartition(".")[2]

    def walk(self) -> Iterator[TracedCall]:
        """Yield this call and all beneath it, in the order in which they ended."""
        for child in self.children:
            yield from child.walk()
        yield self

    def by_depth(self) -> Iterator[TracedCall]:
        """Yield this call and all beneath it, the shallowest first."""
        calls = [self]
        for call in calls:
            yield call
            calls += call.children


def call_tree(record: StudyRecord) -> TracedCall:
    """Return a root whose children are the workload's outermost operations."""

    def values(names: dict[str, int]) -> dict[str, Summary]:
        return {name: record.summaries[index] for name, index in names.items()}

    root = TracedCall(Node(""))
    calls: list[TracedCall] = []
    for order, node in enumerate(record.nodes):
        result = Summary() if node.result is None else record.summaries[node.result]
        calls.append(TracedCall(node, order, values(node.inputs), values(node.changed), result))
        (root if node.parent is None else calls[node.parent]).children.append(calls[-1])
    plumbing = set(filter(_is_plumbing, calls))
    for call in (*reversed(calls), root):
        call.children = [
            inner
            for child in call.children
            for inner in (child.children if child in plumbing else [child])
        ]
    return root


def _is_plumbing(call: TracedCall) -> bool:
    """Recognise decorators and dispatchers, whose depth varies from release to release."""
    node = call.node
    if call.place and call.short in _ATTRIBUTE_HOOKS:
        return not node.raised and not node.warned
    if not node.takes_anything or call.short == "__init__":
        return False
    outcome = call.result, node.raised
    return any(c.key or (c.result, c.node.raised) == outcome for c in call.children)


@dataclass(frozen=True)
class Mismatch:
    aspect: str
    before: Summary
    after: Summary
    """For an alarm, a side that gave it has a summary whose type is the aspect."""
    item: str = ""
    """This is its place in a container, such as ``['income']``."""
    variable: str = ""
    """This variable was changed in place. It is empty for a result."""

    def echoes(self, other: Mismatch) -> bool:
        """Tell whether `other` is the same mismatch, met in another place."""
        pairs = (self.before, other.before), (self.after, other.after)
        alike = all(_facet(a, self.aspect) == _facet(b, self.aspect) for a, b in pairs)
        return self.aspect == other.aspect and alike


@dataclass(eq=False)
class CallPair:
    before: TracedCall
    after: TracedCall
    parent: CallPair | None = field(default=None, repr=False)
    children: list[CallPair] = field(default_factory=list, repr=False)

    @property
    def calls(self) -> tuple[TracedCall, TracedCall]:
        return self.before, self.after

    @property
    def step(self) -> CallPair:
        """Return the innermost operation of the workload that holds this call."""
        return self if self.after.key or not self.parent else self.parent.step

    @cached_property
    def results(self) -> list[Mismatch]:
        """Return how the calls differ in what they raised, warned of, gave or changed in place."""
        before, after = self.calls
        found = [
            Mismatch(alarm, _outcome(before, alarm), _outcome(after, alarm))
            for alarm in ALARMS
            if getattr(before.node, alarm) != getattr(after.node, alarm)
        ]
        found += _between(before.result, after.result)
        for name in before.changed | after.changed:
            given = [call.inputs.get(name, Summary()) for call in self.calls]
            left = before.changed.get(name, given[0]), after.changed.get(name, given[1])
            already = list(_between(*given))
            found += (replace(m, variable=name) for m in _between(*left) if m not in already)
        return found

    def inputs(self, aspects: Collection[str] = ASPECTS) -> list[Mismatch]:
        return [
            mismatch
            for name, value in self.before.inputs.items()
            for mismatch in _between(value, self.after.inputs.get(name, Summary()))
            if mismatch.aspect in aspects
        ]

    def walk(self) -> Iterator[CallPair]:
        """Yield this pair and all beneath it, in the order in which they ended."""
        for child in self.children:
            yield from child.walk()
        yield self

    def path(self) -> list[CallPair]:
        """Return the pairs from the workload's outermost operation down to this one."""
        return [*self.parent.path(), self] if self.parent else []


def align(before: TracedCall, after: TracedCall, parent: CallPair | None = None) -> CallPair:
    pair = CallPair(before, after, parent)
    old, new = before.children, after.children
    matches: dict[TracedCall, TracedCall] = {}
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


def _by_name(old: list[TracedCall], new: list[TracedCall]) -> dict[TracedCall, TracedCall]:
    def keyed(calls: list[TracedCall]) -> dict[object, TracedCall]:
        counts: Counter[str] = Counter()
        found: dict[object, TracedCall] = {}
        for call in calls:
            if not call.key:
                counts[call.short] += 1
            found[call.key or (call.short, counts[call.short])] = call
        return found

    others = keyed(new)
    return {call: others[key] for key, call in keyed(old).items() if key in others}


def _renamed(old: list[TracedCall], new: list[TracedCall]) -> dict[TracedCall, TracedCall]:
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


def _alike(old: TracedCall, new: TracedCall) -> bool:
    if not old.place or not new.place:
        return old.place == new.place  # nodes of a backward pass are renamed freely
    names = [call.inputs.keys() - {"self"} for call in (old, new)]
    likeness = SequenceMatcher(None, old.short, new.short).ratio()
    return likeness > (0.4 if names[0] and names[0] == names[1] else 0.75)


def _unmatched(
    old: list[TracedCall], new: list[TracedCall], matches: dict[TracedCall, TracedCall]
) -> tuple[list[TracedCall], list[TracedCall]]:
    taken = set(matches.values())
    return [c for c in old if c not in matches], [c for c in new if c not in taken]


def _opened(calls: list[TracedCall], others: list[TracedCall]) -> list[TracedCall]:
    """Replace each call that the other side makes nowhere by its children."""
    if not calls or not others:
        return []
    known = {inner.short for other in others for inner in other.walk()}
    return [
        inner
        for call in calls
        for inner in ([call] if call.key or call.short in known else call.children)
    ]


def first_apart(before: Summary, after: Summary) -> int | None:
    """Return the first index at which the numbers differ by more than rounding."""
    pairs = enumerate(zip(before.numbers or (), after.numbers or (), strict=False))
    return next((n for n, pair in pairs if not tolerance.close(*pair, before.dtype or "")), None)


def first_unequal(before: Summary, after: Summary) -> int | None:
    """Return the first index at which the numbers differ, with no slack for half precision."""
    return first_apart(replace(before, dtype=None), after)


def has_nan(value: Summary) -> bool:
    return any(map(math.isnan, value.numbers or ()))


def _between(before: Summary, after: Summary) -> Iterator[Mismatch]:
    if before == after or not before.type or not after.type:
        return
    if before.items is not None and after.items is not None:
        if (before.size, [*before.items]) != (after.size, [*after.items]):
            yield Mismatch("value", before, after)
        for key, item in before.items.items():
            for inner in _between(item, after.items.get(key, Summary())):
                yield replace(inner, item=f"[{key}]{inner.item}")
    elif before.type == after.type and before.type in ("array", "float"):
        yield from (Mismatch(one, before, after) for one in ASPECTS if _differ(before, after, one))
    else:
        yield Mismatch("value", before, after)


def _differ(before: Summary, after: Summary, aspect: str) -> bool:
    if aspect == "numbers":
        return first_apart(before, after) is not None
    if aspect == "value":
        return bool(before.text and after.text) and before.text != after.text
    old, new = _facet(before, aspect), _facet(after, aspect)
    return old != new and old is not None and new is not None


def _facet(value: Summary, aspect: str) -> object:
    if aspect == "nan":
        return has_nan(value) if value.numbers else None
    facet = getattr(value, aspect, value)
    return None if facet is None else repr(facet)  # NaN is not equal to itself, but its text is


def _outcome(call: TracedCall, alarm: str) -> Summary:
    if text := getattr(call.node, alarm):
        return Summary(alarm, text)
    return call.result if alarm == "raised" else Summary()

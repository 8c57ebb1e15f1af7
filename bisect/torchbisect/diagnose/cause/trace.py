"""Reading a traced run as a tree of calls, and pairing its calls with those of another run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from torchbisect.model.study_messages import Node, OperationKey, PackageLine, StudyRecord, Summary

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

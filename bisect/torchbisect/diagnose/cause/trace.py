"""A traced run, as a tree of the workload's operations and the calls beneath them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from torchbisect.model.study_messages import Key, Node, Place, StudyRecord, Summary

_ATTRIBUTE_HOOKS = ("__getattr__", "__setattr__", "__getattribute__")


@dataclass(eq=False)
class Call:
    """A `Node`, with its values looked up and its place in the tree."""

    node: Node
    order: int = 0
    inputs: dict[str, Summary] = field(default_factory=dict)
    changed: dict[str, Summary] = field(default_factory=dict)
    result: Summary = field(default_factory=Summary)
    children: list[Call] = field(default_factory=list, repr=False)

    @property
    def key(self) -> Key | None:
        return self.node.key

    @property
    def place(self) -> Place | None:
        return self.node.place

    @property
    def short(self) -> str:
        return self.node.name.rpartition(".")[2]

    def walk(self) -> Iterator[Call]:
        """It and all beneath it, in the order in which they ended."""
        for child in self.children:
            yield from child.walk()
        yield self

    def by_depth(self) -> Iterator[Call]:
        """It and all beneath it, the shallowest first."""
        calls = [self]
        for call in calls:
            yield call
            calls += call.children


def read(record: StudyRecord) -> Call:
    """The root."""

    def values(names: dict[str, int]) -> dict[str, Summary]:
        return {name: record.summaries[index] for name, index in names.items()}

    root = Call(Node(""))
    calls: list[Call] = []
    for order, node in enumerate(record.nodes):
        result = Summary() if node.result is None else record.summaries[node.result]
        calls.append(Call(node, order, values(node.inputs), values(node.changed), result))
        (root if node.parent is None else calls[node.parent]).children.append(calls[-1])
    plumbing = set(filter(_is_plumbing, calls))
    for call in (*reversed(calls), root):
        call.children = [
            inner
            for child in call.children
            for inner in (child.children if child in plumbing else [child])
        ]
    return root


def _is_plumbing(call: Call) -> bool:
    """Decorators and dispatchers such as ``Module.__call__``, whose depth varies by release."""
    node = call.node
    if call.place and call.short in _ATTRIBUTE_HOOKS:
        return not node.raised and not node.warned
    if not node.takes_anything or call.short == "__init__":
        return False
    outcome = call.result, node.raised
    return any(c.key or (c.result, c.node.raised) == outcome for c in call.children)

"""A traced run, as a tree of the script's operations and the calls beneath them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

Sketch = dict[str, Any]
"""A value as the agent describes it."""
Key = tuple[int, int]
"""An operation of the script, and which of its runs."""

_ATTRIBUTE_HOOKS = ("__getattr__", "__setattr__", "__getattribute__")


@dataclass(eq=False, kw_only=True)
class Call:
    """An operation of the script (with a `key`), a Python function (with a `file`), or native."""

    name: str
    order: int = 0
    key: Key | None = None
    syntax: str = ""
    file: str = ""
    line: int = 0
    module: str = ""
    inputs: dict[str, Sketch] = field(default_factory=dict)
    constants: dict[str, Sketch] = field(default_factory=dict)
    """What it may read from its module or its class."""
    names: Sequence[str] = ()
    """The attributes and globals that its code mentions."""
    relays: bool = False
    """It called a function of the script."""
    result: Sketch = field(default_factory=dict)
    raised: str = ""
    warned: str = ""
    lines: list[tuple[int, dict[str, Sketch]]] = field(default_factory=list)
    """Each line that ran, with the variables that it changed."""
    alarm: int | None = None
    """The index in `lines` at which it raised or warned."""
    at: int = -1
    """The index in the parent's `lines` at which it was called."""
    cut: bool = False
    """Some of what happened beneath it went unrecorded."""
    late: bool = False
    """A repeat that was recorded only because it raised, or gave another shape than the last."""
    parent: Call | None = field(default=None, repr=False)
    children: list[Call] = field(default_factory=list, repr=False)

    @property
    def short(self) -> str:
        return self.name.rpartition(".")[2]

    def walk(self) -> Iterator[Call]:
        """It and all beneath it, in the order in which they ended."""
        for child in self.children:
            yield from child.walk()
        yield self


def read(findings: Any) -> Call:
    """The root. Findings that are not a tracer's raise whatever they happen to."""
    sketches = [dict(sketch) for sketch in findings["sketches"]]

    def values(names: Any) -> dict[str, Sketch]:
        return {str(name): sketches[index] for name, index in names.items()}

    root = Call(name="")
    calls: list[Call] = []
    forwarders = set()
    for node in findings["nodes"]:
        if "site" in node:
            line, syntax, name = findings["sites"][node["site"]]
            key = int(node["site"]), int(node["count"])
            call = Call(name=str(name), key=key, syntax=str(syntax), line=int(line))
        elif "function" in node:
            file, name, line, forwards, mentions = findings["functions"][node["function"]]
            call = Call(name=str(name), file=str(file), line=int(line))
            call.lines = [(int(number), values(names)) for number, names in node["lines"]]
            call.names, call.constants = mentions, values(node.get("constants", {}))
            if forwards:
                forwarders.add(call)
        else:
            call = Call(name=str(node["native"]))
        call.module, call.raised = str(node.get("module", "")), str(node.get("raised", ""))
        call.order, call.relays = len(calls), "relays" in node
        call.inputs = values(node.get("inputs", {}))
        call.result = sketches[node["result"]] if "result" in node else {}
        call.warned, call.alarm = node.get("warned", ("", None))
        call.alarm = node.get("thrown") if call.raised else call.alarm
        call.at, call.cut, call.late = int(node["at"]), "cut" in node, "late" in node
        (root if node["parent"] is None else calls[node["parent"]]).children.append(call)
        calls.append(call)
    plumbing = {call for call in calls if _is_plumbing(call, call in forwarders)}
    for call in (*reversed(calls), root):
        _finish(call, plumbing)
    return root


def _finish(call: Call, plumbing: set[Call]) -> None:
    children = []
    for child in call.children:
        if not call.warned and child.warned:
            call.warned, call.alarm = child.warned, call.alarm if call.raised else child.at
        if child in plumbing:
            call.relays |= child.relays
            call.cut |= child.cut
            for inner in child.children:
                inner.at = child.at
            children += child.children
        else:
            children.append(child)
    call.children = children
    for child in children:
        child.parent = call
    if call.result == {"text": "None"}:
        # What it did stands for its result: the text that it printed, the gradients that it made.
        effects = [child.result for child in children if _has_effect(call, child)]
        if effects:
            call.result = {"items": dict(enumerate(effects)), "size": len(effects), "made": True}


def _is_plumbing(call: Call, takes_anything: bool) -> bool:
    """Decorators and dispatchers such as ``Module.__call__``, whose depth varies by release."""
    if call.short in _ATTRIBUTE_HOOKS:
        return not call.raised and not call.warned
    if not takes_anything or call.short == "__init__":
        return False
    outcomes = [(child.result, child.raised) for child in call.children]
    return call.relays or (call.result, call.raised) in outcomes


def _has_effect(call: Call, child: Call) -> bool:
    if call.key and call.name == "print":
        return not child.key
    return "made" in child.result or not (child.key or child.file)

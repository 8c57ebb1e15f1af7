"""Which changed statements could have made the difference.

This is a backward slice over the lines that ran. It follows a variable only if the other release
never gave it that value, so a refactoring that computes the same thing is not blamed.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from torchbisect.explain.alignment import Pair
from torchbisect.explain.differences import Difference, between, of_inputs, of_results
from torchbisect.explain.divergence import Divergence
from torchbisect.explain.source import Function, Sources, Statement
from torchbisect.explain.trace import Call, Sketch

_MOST_STEPS = 2000
_MOST_FUNCTIONS = 30

Place = tuple[Pair, int, int]
"""A pair of calls, a side (0 is the older), and an index into that call's lines."""


@dataclass
class Blame:
    functions: tuple[Function | None, Function | None]
    lines: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))


@dataclass
class Findings:
    blamed: dict[tuple[str, str], Blame] = field(default_factory=dict)
    """Nearest to the divergence first."""
    clues: list[tuple[str, Difference]] = field(default_factory=list)
    """Variables whose values differ, other than arrays. Those set by a changed line are first."""
    operation: str = ""
    """The last native operation met that was given the same inputs on both sides."""
    unread: bool = False
    """Some source on the way could not be read."""


def blame(root: Pair, divergence: Divergence, sources: tuple[Sources, Sources]) -> Findings:
    last = divergence.pair
    for pair in last.path():
        if pair.after.file and (given := of_inputs(*pair.calls, divergence.aspects)):
            search = _Slice(root, divergence.aspects, sources)
            for name in given:
                for side in (0, 1):
                    search.variable((pair, side, 0), name)
            if search.run().blamed:
                return search.found
    search = _Slice(root, divergence.aspects, sources)
    if divergence.aspect not in ("raised", "warned"):
        search.results(last)
        return search.run()
    alarmed = [side for side in (0, 1) if getattr(last.calls[side], divergence.aspect)]
    for side in alarmed:
        if (index := last.calls[side].alarm) is not None:
            search.pending.append((last, side, index))
    if not search.run().blamed and len(alarmed) == 1:
        search.detour(last, alarmed[0])
    return search.run()


class _Slice:
    def __init__(
        self, root: Pair, aspects: Collection[str], sources: tuple[Sources, Sources]
    ) -> None:
        self.found = Findings()
        self.pending: deque[Place] = deque()
        self._root, self._aspects, self._sources = root, aspects, sources
        self._visited: set[object] = set()
        self._frames: dict[Pair, tuple[_Frame, _Frame] | None] = {}

    def run(self) -> Findings:
        while self.pending and len(self._visited) < _MOST_STEPS:
            place = self.pending.popleft()
            if place not in self._visited and place[2] >= 0:
                self._visited.add(place)
                self._statement(place)
        return self.found

    def results(self, pair: Pair) -> None:
        for side, frame in enumerate(self._open(pair) or ()):
            self.pending.append((pair, side, frame.exit()))

    def detour(self, pair: Pair, side: int) -> None:
        """If the other side never came to the line that raised, what it did instead matters."""
        frames, index = self._open(pair), pair.calls[side].alarm
        if not frames or index is None or not (statement := frames[side].ran[index]):
            return
        if statement.text not in frames[1 - side].texts:
            self.pending.append((pair, 1 - side, frames[1 - side].exit()))

    def variable(self, place: Place, name: str) -> bool:
        """Follow `name` to where it was set, if its value at `place` is this side's own."""
        pair, side, index = place
        frames = self._open(pair)
        if not frames:
            return False
        history = [entry for entry in frames[side].history.get(name, []) if entry[0] < index]
        if not history:
            return False
        (origin, value), others = history[-1], frames[1 - side].history.get(name, [])
        if not all(any(between(value, other, self._aspects)) for _, other in others):
            return False
        if others and not {"shape", "type"} & {*value, *others[-1][1]}:
            values = (others[-1][1], value) if side else (value, others[-1][1])
            setter = frames[side].ran[origin] if origin >= 0 else None
            changed = setter and setter.text not in frames[1 - side].function.texts
            clues = self.found.clues
            clues.insert(0 if changed else len(clues), (name, Difference("value", *values)))
        if origin >= 0:
            self.pending.append((pair, side, origin))
        elif name.startswith("self."):
            self._attribute(pair, side, name, value)
        elif others:
            self._parameter(pair, side, name)
        return True

    def _statement(self, place: Place) -> None:
        pair, side, index = place
        frames = self._open(pair)
        if not frames or not (statement := frames[side].ran[index]):
            return
        own, other = frames[side], frames[1 - side]
        start = own.start(index)
        if statement.text not in other.function.texts:
            self._accuse(frames, side, statement)
        followed = [self.variable((pair, side, start), name) for name in statement.uses]
        if statement.text not in other.texts:
            for guard in statement.guards:
                ran = [i for i in range(start) if own.ran[i] is guard]
                self.pending.extend((pair, side, i) for i in ran[-1:])
        for child in pair.children:
            here = start <= _called_at(child.calls[side], pair.calls[side]) <= index
            if here and not any(followed) and of_results(*child.calls, self._aspects):
                self.results(child)
        if not any(followed):
            python = {call.short for call in pair.calls[side].children if start <= call.at <= index}
            native = [o for o in statement.operations if o.rpartition(".")[2] not in python]
            self.found.operation = self.found.operation or next(iter(native), "")

    def _parameter(self, pair: Pair, side: int, name: str) -> None:
        frames = self._open(pair)
        assert frames
        defaults = [frame.function.parameters.get(name) for frame in frames]
        own, other = defaults[side], defaults[1 - side]
        if own and other and own.text != other.text:
            self._accuse(frames, side, own)
        elif pair.parent:
            index = _called_at(pair.calls[side], pair.parent.calls[side])
            self.pending.append((pair.parent, side, index))

    def _attribute(self, reader: Pair, side: int, name: str, value: Sketch) -> None:
        """Find the last call that stored this value, which is usually a constructor."""
        if (side, name) in self._visited:
            return
        self._visited.add((side, name))
        writers = [
            (pair, side, index)
            for pair in self._root.walk()
            if pair.calls[side].order < reader.calls[side].order
            for index, (_, assigned) in enumerate(pair.calls[side].lines)
            if assigned.get(name) == value
        ]
        self.pending.extend(writers[-1:])

    def _accuse(self, frames: tuple[_Frame, _Frame], side: int, statement: Statement) -> None:
        old, new = (frame.function for frame in frames)
        found = self.found.blamed.setdefault((new.file, new.name), Blame((old, new)))
        found.lines[side].update(range(statement.first, statement.last + 1))

    def _open(self, pair: Pair) -> tuple[_Frame, _Frame] | None:
        if pair not in self._frames and pair.after.file and len(self._frames) < _MOST_FUNCTIONS:
            old, new = (
                source.around(call.file, call.line)
                for source, call in zip(self._sources, pair.calls, strict=True)
            )
            both = (_Frame(pair.before, old), _Frame(pair.after, new)) if old and new else None
            self._frames[pair] = both
            self.found.unread |= not both and not pair.after.file.startswith("./")
        return self._frames.get(pair)


class _Frame:
    """One call of a function, set beside its source."""

    def __init__(self, call: Call, function: Function) -> None:
        self.function = function
        self.ran = [function.at(line) for line, _ in call.lines]
        self.texts = {statement.text for statement in self.ran if statement}
        self.history = {name: [(-1, value)] for name, value in call.inputs.items()}
        for index, (_, assigned) in enumerate(call.lines):
            for name, value in assigned.items():
                self.history.setdefault(name, []).append((index, value))

    def start(self, index: int) -> int:
        """A statement of several lines is reported once for each."""
        while index and self.ran[index - 1] is self.ran[index]:
            index -= 1
        return index

    def exit(self) -> int:
        """``with`` and ``finally`` run after ``return``."""
        returns = [i for i, ran in enumerate(self.ran) if ran and ran.text.startswith("Return")]
        return returns[-1] if returns else len(self.ran) - 1


def _called_at(call: Call, ancestor: Call) -> int:
    while call.parent and call.parent is not ancestor:
        call = call.parent
    return call.at

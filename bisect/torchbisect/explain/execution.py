"""One call of a function, set beside its source."""

from __future__ import annotations

from torchbisect.explain.source import Function
from torchbisect.explain.trace import Call


class Execution:
    def __init__(self, call: Call, function: Function) -> None:
        self.function = function
        self.ran = [function.at(line) for line, _ in call.lines]
        self.texts = {statement.text for statement in self.ran if statement}
        self.history = {
            name: [(-1, value)] for name, value in (call.constants | call.inputs).items()
        }
        for index, (_, assigned) in enumerate(call.lines):
            for name, value in assigned.items():
                self.history.setdefault(name, []).append((index, value))

    def start(self, index: int) -> int:
        """A statement of several lines is reported once for each."""
        while index and self.ran[index - 1] is self.ran[index]:
            index -= 1
        return index

    def last(self, text: str, before: int | None = None) -> list[int]:
        """Where a statement last ran, if it did."""
        return [i for i, ran in enumerate(self.ran[:before]) if ran and ran.text == text][-1:]

    def exit(self) -> int:
        """``with`` and ``finally`` run after ``return``."""
        returns = [i for i, ran in enumerate(self.ran) if ran and ran.text.startswith("Return")]
        return returns[-1] if returns else len(self.ran) - 1

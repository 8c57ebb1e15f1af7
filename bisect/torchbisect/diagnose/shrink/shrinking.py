"""From a change to a small script: its one statement alone if that will do, else the whole."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from torchbisect.diagnose.cause.cause import Cause
from torchbisect.diagnose.shrink import passes, starts
from torchbisect.diagnose.shrink.starts import Start
from torchbisect.diagnose.shrink.symptoms import NotShrunk, Shortfall, SymptomCheck
from torchbisect.search.minimise import Minimiser
from torchbisect.workload.syntax import syntax_error

_PASSES = (
    passes.unwrapped,
    passes.simplified,
    passes.with_fewer_arguments,
    passes.with_inlined_values,
    passes.with_smaller_numbers,
)


def shrink(check: SymptomCheck, cause: Cause) -> Iterator[str]:
    """Yield ever smaller scripts that show the change. Raises `NotShrunk`."""
    isolated = starts.isolated(check, cause.location)
    start = _neutral(check, isolated) if isolated else starts.whole(check)
    name = cause.location.operation.rpartition(".")[2]
    operation = name if name.isidentifier() and name in start.source else ""

    def shows(source: str) -> bool:
        if operation not in source or passes.lost_its_guard(source, start.source):
            return False
        return bool(check.symptom(start.script(source), start.symptom))

    reduction = _Reduction(start.source, shows)
    yield start.script(start.source).source
    for source in reduction.run():
        yield start.script(source).source
    script = start.script(reduction.best)
    if script.folder and not check.symptom(replace(script, folder=None), start.symptom):
        raise NotShrunk(Shortfall.NEEDS_FILES)


def _neutral(check: SymptomCheck, start: Start) -> Start:
    """Replace the user's values where the change allows it, before any script is handed out."""
    like, symptoms = replace(start.symptom, any_words=True), [start.symptom]

    def shows(source: str) -> bool:
        if symptom := check.symptom(start.script(source), like):
            symptoms.append(symptom)
        return bool(symptom)

    *_, source = start.source, *_Reduction(start.source, shows).apply(passes.with_neutral_values)
    return Start(source, start.script, symptoms[-1])


class _Reduction:
    """This edits a script down while it shows the symptom, and yields each improvement."""

    def __init__(self, source: str, shows: Callable[[str], bool]) -> None:
        self.best, self._shows, self._tried = source, shows, {source}
        self._undefined = passes.undefined_names(source)

    def run(self) -> Iterator[str]:
        before = ""
        while self.best != before:
            before = self.best
            yield from self._drop_statements()
            for step in _PASSES:
                yield from self.apply(step)

    def apply(self, step: Callable[[ast.Module], Iterator[passes.Changes]]) -> Iterator[str]:
        tree, failed = ast.parse(self.best), 0
        while (changes := next(islice(step(tree), failed, None), None)) is not None:
            if self._improves(tree, changes):
                yield self.best
                tree = ast.parse(self.best)
            else:
                failed += 1

    def _drop_statements(self) -> Iterator[str]:
        """Go from the outer blocks inwards, so that a function goes before its lines."""
        number = 0
        while number < len(blocks := passes.blocks(tree := ast.parse(self.best))):
            block = blocks[number]
            number += 1
            if self._improves(tree, {statement: [] for statement in block}):
                yield self.best
                continue
            search = Minimiser(block)
            while (kept := search.select()) is not None:
                improves = self._improves(tree, {statement: [] for statement in {*block} - kept})
                search.record(kept, improves)
                if improves:
                    yield self.best

    def _improves(self, tree: ast.Module, changes: passes.Changes) -> bool:
        if syntax_error(source := passes.replaced(tree, changes)):
            return False
        source = passes.without_unused_imports(source)
        if not source or source in self._tried:
            return False
        self._tried.add(source)
        if passes.undefined_names(source) - self._undefined or not self._shows(source):
            return False
        self.best = source
        return True

"""From a change to a small script: its one statement alone if that will do, else the whole."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from torchbisect.diagnose.shrink import passes, starts
from torchbisect.diagnose.shrink.notes import NotShrunk, Shortfall
from torchbisect.diagnose.shrink.starts import Parting, Start
from torchbisect.diagnose.shrink.trials import Trials
from torchbisect.search.minimise import Minimiser
from torchbisect.workload.syntax import syntax_error

_log = logging.getLogger(__name__)

_PASSES = (
    passes.unwrapped,
    passes.with_inlined_functions,
    passes.simplified,
    passes.with_fewer_arguments,
    passes.with_inlined_values,
    passes.with_smaller_numbers,
)


def shrink(trials: Trials, site: Parting | None) -> Iterator[str]:
    """Yield ever smaller scripts that show the change. Raises `NotShrunk` or `OutOfBudget`."""
    isolated = starts.isolated(trials, site) if site else None
    start = _neutral(trials, isolated) if isolated else starts.whole(trials)
    name = site.operation.rpartition(".")[2] if site else ""
    operation = name if name.isidentifier() and name in start.source else ""

    def shows(source: str) -> bool:
        if operation not in source or passes.lost_its_guard(source, start.source):
            return False
        return bool(trials.symptom(start.script(source), start.symptom))

    reduction = _Reduction(start.source, shows)
    yield start.script(start.source).source
    for source in reduction.run():
        yield start.script(source).source
    script = start.script(reduction.best)
    if script.folder and not trials.symptom(replace(script, folder=None), start.symptom):
        raise NotShrunk(Shortfall.NEEDS_FILES)


def _neutral(trials: Trials, start: Start) -> Start:
    """Replace the user's values where the change allows it, before any script is handed out."""
    like, symptoms = replace(start.symptom, any_words=True), [start.symptom]

    def shows(source: str) -> bool:
        if symptom := trials.symptom(start.script(source), like):
            symptoms.append(symptom)
        return bool(symptom)

    *_, source = start.source, *_Reduction(start.source, shows).apply(passes.with_neutral_values)
    return Start(source, start.script, symptoms[-1])


class _Reduction:
    """This edits a script down while it shows the symptom, and yields each improvement."""

    def __init__(self, source: str, shows: Callable[[str], bool]) -> None:
        self.best = source
        self._shows = shows
        self._undefined = passes.undefined_names(source)
        self._tried = {source}

    def run(self) -> Iterator[str]:
        before = ""
        while self.best != before:
            before = self.best
            yield from self._drop_statements()
            for step in _PASSES:
                yield from self.apply(step)

    def apply(self, step: passes.Pass) -> Iterator[str]:
        failed = 0
        while (smaller := next(islice(step(self.best), failed, None), None)) is not None:
            if self._improves(smaller):
                yield self.best
            else:
                failed += 1

    def _drop_statements(self) -> Iterator[str]:
        """Go from the outer blocks inwards, so that a function goes before its lines."""
        number = 0
        while number < len(blocks := passes.blocks(self.best)):
            source, places = self.best, blocks[number]
            number += 1
            if self._improves(passes.without(source, places)):
                yield self.best
                continue
            search = Minimiser(places)
            while (kept := search.select()) is not None:
                improves = self._improves(passes.without(source, set(places) - kept))
                search.record(kept, improves)
                if improves:
                    yield self.best

    def _improves(self, source: str) -> bool:
        if error := syntax_error(source):
            _log.debug("an edit does not compile: %s", error)
            return False
        source = passes.without_unused_imports(source)
        if not source or source in self._tried:
            return False
        self._tried.add(source)
        if passes.undefined_names(source) - self._undefined or not self._shows(source):
            return False
        self.best = source
        return True

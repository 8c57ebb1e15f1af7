"""Editing a script down for as long as it shows the same symptom."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from itertools import islice

from torchbisect.diagnose.shrink import edits, inlining
from torchbisect.search.minimise import Minimiser
from torchbisect.workload.syntax import syntax_error

_log = logging.getLogger(__name__)

_EDITS = (
    edits.unwrapped,
    inlining.functions,
    edits.simplified,
    edits.with_fewer_arguments,
    inlining.values,
    edits.with_smaller_numbers,
)


class Reduction:
    """Its methods yield `best` each time that it improves."""

    def __init__(self, source: str, shows: Callable[[str], bool]) -> None:
        self.best = source
        self._shows = shows
        self._undefined = edits.undefined_names(source)
        self._tried = {source}

    def run(self) -> Iterator[str]:
        before = ""
        while self.best != before:
            before = self.best
            yield from self._drop_statements()
            for edit in _EDITS:
                yield from self.apply(edit)

    def apply(self, edit: edits.Edit) -> Iterator[str]:
        failed = 0
        while (smaller := next(islice(edit(self.best), failed, None), None)) is not None:
            if self._improves(smaller):
                yield self.best
            else:
                failed += 1

    def _drop_statements(self) -> Iterator[str]:
        """Block by block from the outside, so that a function goes before its lines are tried."""
        number = 0
        while number < len(blocks := edits.blocks(self.best)):
            source, places = self.best, blocks[number]
            number += 1
            if self._improves(edits.without(source, places)):
                yield self.best
                continue
            search = Minimiser(places)
            while (kept := search.select()) is not None:
                improves = self._improves(edits.without(source, set(places) - kept))
                search.record(kept, improves)
                if improves:
                    yield self.best

    def _improves(self, source: str) -> bool:
        if error := syntax_error(source):
            _log.debug("an edit does not compile: %s", error)
            return False
        source = edits.without_unused_imports(source)
        if not source or source in self._tried:
            return False
        self._tried.add(source)
        if edits.undefined_names(source) - self._undefined or not self._shows(source):
            return False
        self.best = source
        return True

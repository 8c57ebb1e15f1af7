"""Finding work for more than one run at a time, in a search that asks for one after another."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from torchbisect.model.records import Run
from torchbisect.search.evidence import Evidence, Setup, Wanted


class Search(Protocol):
    """It keeps no state but its evidence."""

    evidence: Evidence

    def next(self) -> Wanted | None:
        """What to run, or None when the search is over."""


@dataclass(frozen=True)
class Turn:
    """One run of a setup. Its number is its seed."""

    setup: Setup
    number: int
    again: bool = False
    """It has been run before, and is to be compared with what it did then."""

    @staticmethod
    def next_of(setup: Setup, evidence: Evidence) -> Turn:
        return Turn(setup, len(evidence.of(setup)))


def repeats_ahead(search: Search, done: Mapping[Turn, Run], count: int) -> list[Turn]:
    """The next repeats that `search` will want, if each goes like the last."""
    evidence, real, turns = search.evidence, list(search.evidence.log), list[Turn]()
    try:
        while len(turns) < count and (wanted := search.next()):
            turn = Turn.next_of(next(iter(wanted.choices)), evidence)
            if turn.number == 0:
                break
            if turn not in done:
                turns.append(turn)
            evidence.record(turn.setup, done.get(turn, evidence.of(turn.setup)[-1]))
    finally:
        evidence.reset(real)
        search.next()
    return turns


def evenly(setups: list[Setup], count: int) -> list[Setup]:
    """Those that cut `setups` into `count` + 1 equal parts."""
    places = {(len(setups) + 1) * cut // (count + 1) - 1 for cut in range(1, count + 1)}
    return [setups[place] for place in sorted(places) if place >= 0]

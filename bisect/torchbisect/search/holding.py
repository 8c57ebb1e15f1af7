"""Holding the rest of the environment equal, to rule out that a change comes from there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

from torchbisect.envs import torch
from torchbisect.model.records import Setting, Setup
from torchbisect.search import doubts, remarks
from torchbisect.search.criterion import Criterion, FoundChange
from torchbisect.search.evidence import Evidence, Purpose

Factors = dict[str, str]
"""``python``, ``build`` and package names, each with its version."""
CanHold = Callable[[str, str, str], bool]
"""Whether a release (the first argument) has a wheel for this ``python`` or ``build``."""


class Mixture(Enum):
    """What a release does with parts of the other side's environment."""

    LIKE_ITSELF = auto()
    LIKE_THE_OTHER = auto()
    FLAKY = auto()
    BROKEN = auto()


@dataclass(frozen=True)
class Holding:
    evidence: Evidence
    criterion: Criterion
    package: str
    can_hold: CanHold

    def first(self, before: Setup, after: Setup) -> tuple[Setup, ...]:
        """The setup that `apply` will begin with, if there is any."""
        left = self._factors_between(before, after)[0]
        moved, other = self._sides(before, after, left)[0]
        held = self._holdable(moved, other, left)
        return (replace(moved, held=tuple(held.items())),) if held else ()

    def apply(self, change: FoundChange, before: Setup, after: Setup) -> None:
        left, own = self._factors_between(before, after)
        if not left and not own:
            change.evidence.append(remarks.Fact.SAME_ENVIRONMENT)
        for moved, other in self._sides(before, after, left):
            if not (held := self._holdable(moved, other, left)):
                continue
            mixed = replace(moved, held=tuple(held.items()))
            mixture = self._try(mixed, moved, other)
            if mixture is Mixture.LIKE_THE_OTHER:
                change.doubt = self._blame(mixed, moved, other)
                return
            if mixture is Mixture.FLAKY:
                change.doubt = doubts.FlakyWhenHeld(moved.version, held)
                return
            if mixture is Mixture.LIKE_ITSELF:
                still = _differing(*(self._factors(self._setting(t)) for t in (mixed, other)))
                if equal := {name: pin for name, pin in held.items() if name not in still}:
                    change.evidence.append(
                        remarks.StaysWhenHeld(moved.version, other.version, equal)
                    )
                left = [name for name in left if name not in equal]
        if left := left + own:
            a, b = (self._factors(self._setting(setup)) for setup in (before, after))
            change.evidence.append(remarks.NotHeld({name: (a[name], b[name]) for name in left}))

    def _factors_between(self, before: Setup, after: Setup) -> tuple[list[str], list[str]]:
        """Those that differ: first the free ones, then those that come with the release."""
        old, new = (self._setting(setup) for setup in (before, after))
        names = _differing(self._factors(old), self._factors(new))
        own = [n for n in names if n in (*old.pinned, *new.pinned) or torch.BUNDLED.fullmatch(n)]
        return [name for name in names if name not in own], own

    def _sides(self, before: Setup, after: Setup, names: list[str]) -> list[tuple[Setup, Setup]]:
        """The side that can take on more of the other's environment moves first."""
        sides = [(after, before), (before, after)]
        return sorted(sides, key=lambda pair: -len(self._holdable(pair[0], pair[1], names)))

    def _try(self, mixed: Setup, moved: Setup, other: Setup) -> Mixture:
        purpose = Purpose.HOLDING_ENVIRONMENT_EQUAL
        if not self.evidence.of(mixed):
            self.evidence.runs(mixed, 1, purpose, self._setting(moved).host)
        if any(map(self.criterion.skip, self.evidence.of(mixed))):
            return Mixture.BROKEN
        if not self.criterion.differ(mixed, moved):
            return Mixture.LIKE_ITSELF
        if not self.criterion.differ(mixed, other):
            self.evidence.runs(mixed, 3, purpose)
            return Mixture.LIKE_THE_OTHER
        return Mixture.BROKEN if self.criterion.steady(mixed) else Mixture.FLAKY

    def _blame(self, mixed: Setup, moved: Setup, other: Setup) -> doubts.OtherCause:
        held = dict(mixed.held)
        for part in mixed.held:
            if self._try(replace(moved, held=(part,)), moved, other) is Mixture.LIKE_THE_OTHER:
                held = dict([part])
                break
        usual = self._factors(self._setting(moved))
        return doubts.OtherCause(
            moved.version, other.version, held, {name: usual[name] for name in held}
        )

    def _holdable(self, moved: Setup, other: Setup, names: list[str]) -> Factors:
        wanted = self._factors(self._setting(other))
        return {
            name: wanted[name]
            for name in names
            if name not in ("python", "build") or self.can_hold(moved.version, name, wanted[name])
        }

    def _setting(self, setup: Setup) -> Setting:
        return self.evidence.of(setup)[-1].setting

    def _factors(self, setting: Setting) -> Factors:
        """The likeliest causes first."""
        python = ".".join(setting.python.split(".")[:2])
        packages = sorted(setting.packages.items(), key=lambda item: item[0] != "numpy")
        factors = {"python": python, **dict(packages), "build": setting.flavour}
        return {name: value for name, value in factors.items() if value and name != self.package}


def _differing(one: Factors, other: Factors) -> list[str]:
    return [name for name in one if other.get(name, one[name]) != one[name]]

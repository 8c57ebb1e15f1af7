"""The differences between two sets of pins, and which of them can only be made together.

A mix is the old set with some of its packages moved to where the new set has them. A move forces
another if a requirement that both sets meet would otherwise be broken.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.envs import torch
from torchbisect.envs.machines import Python
from torchbisect.envs.sources import WheelSources

PYTHON = "python"

Mix = frozenset[str]
"""The names of the packages that are moved."""


def is_test_runner(package: str) -> bool:
    return package.partition("-")[0] == "pytest"


@dataclass(frozen=True)
class Pin:
    version: str
    url: str = ""
    """Where it comes from, if that is not an index."""

    def requirement(self, name: str) -> str:
        return f"{name} @ {self.url}" if self.url else f"{name}=={self.version}"


@dataclass(frozen=True, kw_only=True)
class PinSet:
    python: Python
    pins: Mapping[str, Pin]
    sources: WheelSources = field(default_factory=lambda: WheelSources(index=None))
    sdists: frozenset[str] = frozenset()
    """The packages that have to be built, since they have no wheel."""
    requires: Mapping[str, Sequence[Requirement]] = field(default_factory=dict)
    """What each package's metadata lists."""
    extras: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The extras with which the project asks for a package."""

    def version(self, name: str) -> str | None:
        if name == PYTHON:
            return f"3.{self.python[1]}"
        return self.pins[name].version if name in self.pins else None

    def roots(self) -> set[str]:
        """Return the packages that no other one requires."""
        needed = (one for name in self.pins for one in self.needs(name, self.python))
        return {*self.pins} - {canonicalize_name(one.name) for one in needed}

    def meets(self, requirement: Requirement) -> bool:
        version = self.version(canonicalize_name(requirement.name))
        return version is not None and requirement.specifier.contains(version, prereleases=True)

    def needs(self, name: str, python: Python) -> Iterator[Requirement]:
        """Yield what `name` requires on `python`, with what the extras that it asks for bring."""
        spelled = f"3.{python[1]}"
        environment = {"python_version": spelled, "python_full_version": f"{spelled}.99"}
        waiting = [(name, extra) for extra in ("", *self.extras.get(name, ()))]
        done = set(waiting)
        while waiting:
            package, extra = waiting.pop()
            for wanted in self.requires.get(package, ()):
                if not wanted.marker or wanted.marker.evaluate(environment | {"extra": extra}):
                    yield wanted
                    more = {(str(canonicalize_name(wanted.name)), one) for one in wanted.extras}
                    waiting += more - done
                    done |= more


class Mixes:
    def __init__(
        self, old: PinSet, new: PinSet, installs: Callable[[str, Pin, Python], bool]
    ) -> None:
        """`installs` says whether a pin has a wheel for a Python."""
        self.old, self.new, self.installs = old, new, installs
        names = {
            name for name in (*old.pins, *new.pins) if old.pins.get(name) != new.pins.get(name)
        }
        self.everything: Mix = frozenset(names if old.python == new.python else {*names, PYTHON})

    @cached_property
    def _forced(self) -> dict[str, Mix]:
        old, new, installs = self.old, self.new, self.installs
        forces: dict[str, set[str]] = {name: set() for name in self.everything}
        for mover, forced in (
            *_conflicts(new, old, installs),
            *((forced, mover) for mover, forced in _conflicts(old, new, installs)),
        ):
            if {mover, forced} <= self.everything:
                forces[mover].add(forced)
        return {name: _reached(name, forces) for name in forces}

    def moving(self, names: Iterable[str]) -> Mix:
        """Return the smallest mix in which `names` are moved."""
        return frozenset().union(*(self._forced[name] for name in names))

    def holding(self, names: Collection[str], within: Mix) -> Mix:
        """Return the largest part of `within` in which `names` are not moved."""
        return frozenset(name for name in within if self._forced[name].isdisjoint(names))

    def groups(self, names: Iterable[str]) -> list[frozenset[str]]:
        """Group the moves that force each other, in the order of `names`, forced ones first."""
        ordered: dict[str, None] = {}
        for name in names:
            if name in ordered:  # and so is all that it forces
                continue
            forced = sorted(self._forced[name], key=lambda one: (len(self._forced[one]), one))
            ordered |= dict.fromkeys(forced)
        tied = (
            frozenset(other for other in self._forced[name] if name in self._forced[other])
            for name in ordered
        )
        return list(dict.fromkeys(tied))

    def pinned(self, mix: Mix) -> PinSet:
        kept = {name: pin for name, pin in self.old.pins.items() if name not in mix}
        moved = {name: pin for name, pin in self.new.pins.items() if name in mix}
        return PinSet(
            python=(self.new if PYTHON in mix else self.old).python,
            pins=kept | moved,
            sources=self._sources(mix),
            requires={
                name: (self.new if name in mix else self.old).requires.get(name, ())
                for name in kept | moved
            },
            extras={**self.old.extras, **self.new.extras},
            sdists=(self.old.sdists - mix) | (self.new.sdists & mix),
        )

    def _sources(self, mix: Mix) -> WheelSources:
        """Each package stays bound to the index that its own side has it from."""
        if self.old.sources == self.new.sources:
            return self.old.sources
        bound = {name: index for name, index in _bindings(self.old).items() if name not in mix}
        bound |= {name: index for name, index in _bindings(self.new).items() if name in mix}
        merged = self.old.sources.merged(self.new.sources)
        return replace(merged, bound=tuple(sorted(bound.items())))


def _bindings(side: PinSet) -> dict[str, str]:
    """A plain torch is the default index's, also beside the other side's index of ``+cpu`` ones."""
    sources, bound = side.sources, dict(side.sources.bound)
    if sources.index and not (
        sources.extra_indexes or sources.preferred_indexes or sources.folders
    ):
        return dict.fromkeys(side.pins.keys() & torch.FAMILY, sources.index) | bound
    return bound


def _conflicts(
    here: PinSet, there: PinSet, installs: Callable[[str, Pin, Python], bool]
) -> Iterator[tuple[str, str]]:
    """Yield pairs of names: with the first as it is `here`, the second can't be as `there`."""
    for name, pin in here.pins.items():
        needs = list(here.needs(name, here.python))
        for wanted in needs:
            if here.meets(wanted) and not there.meets(wanted):
                other = canonicalize_name(wanted.name)
                yield name, other
                if here.python != there.python and wanted not in here.needs(name, there.python):
                    yield PYTHON, other
        in_doubt = here.python != there.python and pin != there.pins.get(name)
        if in_doubt and name not in here.sdists and not installs(name, pin, there.python):
            yield name, PYTHON


def _reached(start: str, forces: Mapping[str, set[str]]) -> Mix:
    reached, waiting = {start}, [start]
    while waiting:
        more = forces[waiting.pop()] - reached
        reached |= more
        waiting += more
    return frozenset(reached)

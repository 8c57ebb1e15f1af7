"""What `torchbisect deps` works on, and what it finds."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchbisect.envs.machines import Machine
from torchbisect.envs.mixes import Mixes, PinSet
from torchbisect.model.records import Run
from torchbisect.run.lab import Lab
from torchbisect.search.criterion import FoundChange
from torchbisect.search.doubts import Doubt
from torchbisect.search.evidence import Evidence
from torchbisect.search.plan import Plan
from torchbisect.search.remarks import Remark
from torchbisect.workload.project.states import State

OLD, NEW = "the old packages", "the new packages"
"""The names of the two sides' setups."""


@dataclass(frozen=True)
class UpgradeSides:
    old: State
    new: State
    mixes: Mixes
    owners: dict[str, str]
    """The package of each top-level module."""
    direct: set[str]
    """The packages that the project or the workload names itself."""


@dataclass(frozen=True)
class Trial:
    """A set of packages that was run, under a name that says what it is."""

    name: str
    pinned: PinSet


@dataclass(frozen=True)
class Releases:
    """The bisection of one package's releases."""

    plan: Plan
    changes: list[FoundChange]
    """Those that matter to the user, from the old side towards the new."""


@dataclass(frozen=True, kw_only=True)
class FoundCulprit:
    package: str
    before: Trial
    after: Trial
    change: FoundChange | None = None
    """The change between those two, confirmed, unless `releases` has confirmed one."""
    releases: Releases | None = None
    partners: tuple[str, ...] = ()
    """Other culprits, without which its move does nothing."""
    inseparable: tuple[str, ...] = ()
    """Packages that can't be tried apart from it, so that any of them may be the cause."""
    forces: tuple[str, ...] = ()
    """The innocent moves that come with it."""

    @property
    def changes(self) -> list[FoundChange]:
        """Those among its releases or, if none was found there, the one between its versions."""
        found = self.releases.changes if self.releases else []
        return found or ([self.change] if self.change else [])


@dataclass
class UpgradeFindings:
    culprits: list[FoundCulprit] = field(default_factory=list)
    """A package is here once for each failure that it brings."""
    pins: dict[str, str] = field(default_factory=dict)
    """The requirement that holds each package back. It is empty for one that is left out."""
    cleared: PinSet | None = None
    """The new side with those pins, once the changes that were traced are gone from it."""
    remaining: list[str] = field(default_factory=list)
    """The tests that pass on the old side, and still fail there."""
    only_tests: list[str] = field(default_factory=list)
    alike: bool = False
    """The two sides were seen to behave alike."""
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)


@dataclass(frozen=True)
class Past:
    """An old side that was tried and passed over. It has no run if it did not install."""

    name: str
    run: Run | None


@dataclass(frozen=True, kw_only=True)
class UpgradePlan:
    reference: str
    """This is what a command in the report calls the repro."""
    given: State | None
    """The old side that the user asked for."""
    machine: Machine
    sides: UpgradeSides
    passed_over: list[Past]
    lab: Lab
    trials: dict[str, Trial]
    evidence: list[Evidence]
    """That of the whole workload, and then that of each selection of its tests."""

    def runs(self, name: str) -> list[Run]:
        return [run for one in self.evidence for setup, run in one.log if setup.version == name]

    def first_run(self, name: str) -> Run:
        return self.runs(name)[0]

"""The search of `torchbisect deps`, with the two sides and the lab that it works on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchbisect.envs.machines import Machine
from torchbisect.envs.mixes import Mixes
from torchbisect.model.records import Run
from torchbisect.run.lab import Lab
from torchbisect.search import tracebacks
from torchbisect.search.upgrades import UpgradeSearch
from torchbisect.workload.project.states import State


@dataclass(frozen=True)
class UpgradeSides:
    old: State
    new: State
    mixes: Mixes
    owners: dict[str, str]
    """The package of each top-level module."""
    direct: set[str]
    """The packages that the project or the workload names itself."""

    def suspects(self, runs: Sequence[Run]) -> list[str]:
        """The packages that raised, innermost first, then those that were imported."""
        texts = [error.traceback for run in runs for error in tracebacks.errors_of(run)]
        raising = [name for text in texts for name in tracebacks.raised_in(text)]
        imported = [name for run in runs for name in run.modules]
        imported.sort(key=lambda name: self.owners.get(name) not in self.direct)
        modules = (name for name in (*raising, *imported) if name in self.owners)
        return list(dict.fromkeys(self.owners[name] for name in modules))


@dataclass(frozen=True)
class UpgradePlan:
    reference: str
    """This is what a command in the report calls the repro."""
    machine: Machine
    sides: UpgradeSides
    search: UpgradeSearch
    lab: Lab

"""What has been run, and how the search asks for more.

The search keeps no state but its evidence. It is written as if every run it wants were there, and
`Wanted` stops it at the first that is not. After that run it starts again from the top.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from torchbisect.model.records import Choices, Run, Setup
from torchbisect.model.skips import Skip
from torchbisect.search import bisect


class Purpose(Enum):
    """This is why a search wants a run. The value is shown while it goes on."""

    END_OF_RANGE = "end of range"
    REPRODUCING = "with the report's packages"
    NARROWING = "narrowing"
    FIRST_RUN = "first run"
    MEASURING_NOISE = "measuring noise"
    MEASURING_COST = "measuring cost"
    OTHER_SEEDS = "other seeds"
    COMPARING_DRAWS = "comparing draws"
    COUNTING_FLAKY_RUNS = "counting flaky runs"
    LOOKING_FOR_FLAKINESS = "looking for flakiness"
    CONTROL = "ruling out the clock and the version"
    CONFIRMING = "confirming"
    HOLDING_ENVIRONMENT_EQUAL = "holding environment equal"


def gains(stretch: list[Setup]) -> Choices:
    """For a change somewhere in `stretch`. Nightly builds come last: they may not be needed."""
    return bisect.gains([setup for setup in stretch if ".dev" not in setup.version] or stretch)


@dataclass(frozen=True)
class Stretch:
    """Two setups that differ, and those between them that the search would choose from."""

    before: Setup
    after: Setup
    between: tuple[Setup, ...]


@dataclass
class Wanted(Exception):
    choices: Choices
    soon: tuple[Setup, ...] = ()
    """Certain to be needed too."""
    later: Choices = field(default_factory=dict)
    """The likely next choices."""
    ahead: tuple[Choices, ...] = ()
    """The next step in each later interval between behaviours."""
    host: str = ""
    purpose: Purpose = Purpose.NARROWING
    steps_left: int | None = None
    confirms: tuple[str, str] | None = None
    """These are the two releases whose change it tests. No download depends on such a run."""
    unpredicted: Stretch | None = None
    """Where the choices lie, if there is no prediction for that yet."""


class Evidence:
    def __init__(self) -> None:
        self.setups: dict[Setup, list[Run]] = {}
        self.log: list[tuple[Setup, Run]] = []
        self.closed = False
        """No more runs will come, so whatever there is has to do."""

    def record(self, setup: Setup, run: Run) -> None:
        self.setups.setdefault(setup, []).append(run)
        self.log.append((setup, run))

    def record_skips(self, skips: Mapping[str, Skip]) -> None:
        """Note the releases that are known not to be testable before any run."""
        for version, skip in skips.items():
            self.record(Setup(version), Run(status="skipped", skip=skip))

    def forget(self, setup: Setup) -> None:
        self._keep([(other, run) for other, run in self.log if other != setup])

    def forget_timeouts(self, shorter_than: float) -> None:
        self._keep(
            [(s, r) for s, r in self.log if r.status != "timeout" or r.timeout >= shorter_than]
        )

    def _keep(self, log: list[tuple[Setup, Run]]) -> None:
        self.log, self.setups = [], {}
        for setup, run in log:
            self.record(setup, run)

    def of(self, setup: Setup) -> list[Run]:
        return self.setups.get(setup, [])

    def first(self, version: str) -> Run:
        """Of that release or mix, however it was set up."""
        return next(run for setup, run in self.log if setup.version == version)

    def by_release(self, *, fixed_draws: bool) -> dict[str, list[Run]]:
        """Each release's runs in its own environment, whatever their seeds."""
        found: dict[str, list[Run]] = {}
        for setup, run in self.log:
            plain = not (setup.held or setup.control or run.skip)
            if plain and (setup.seeding == "fixed") == fixed_draws:
                found.setdefault(setup.version, []).append(run)
        return found

    def skip(self, setup: Setup) -> Run | None:
        return next((run for run in self.of(setup) if run.status == "skipped"), None)

    def runs(
        self, setup: Setup, count: int = 1, purpose: Purpose = Purpose.FIRST_RUN, host: str = ""
    ) -> list[Run]:
        """At least `count` runs, unless the setup turns out not to be runnable."""
        found = self.of(setup)
        if self._count(setup, host) >= count or self.skip(setup) or (self.closed and found):
            return found
        raise Wanted({setup: 1}, host=host, purpose=purpose)

    def shared_host(self, counts: dict[Setup, int]) -> str:
        """A worker that has run each often enough, else the last to run any: it is alive."""
        hosts = [run.setting.host for setup, run in self.log if setup in counts]
        for host in hosts:
            if all(self._count(setup, host) >= count for setup, count in counts.items()):
                return host
        return hosts[-1] if hosts else ""

    def _count(self, setup: Setup, host: str) -> int:
        return sum(not host or run.setting.host == host for run in self.of(setup))

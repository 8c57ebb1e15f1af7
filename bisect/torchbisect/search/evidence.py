"""What has been run, and how the search asks for more.

The search keeps no state but its evidence. It is written as if every run it wants were there, and
`Wanted` stops it at the first that is not. After that run it starts again from the top.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from torchbisect.model.records import Run, Seeding
from torchbisect.search import bisect
from torchbisect.search.purposes import Purpose


@dataclass(frozen=True)
class Setup:
    """One way to run the script. Its nth run has the seed n."""

    version: str
    seeding: Seeding = "varied"
    held: tuple[tuple[str, str], ...] = ()
    """Parts of the environment that are set to another release's."""
    against: str = ""
    """For measurements: the release that these runs take turns with."""


Choices = dict[Setup, float]
"""Any one will do. Each comes with the bits of information that it is expected to give."""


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
    """The next step in each later gap between behaviours."""
    host: str = ""
    purpose: Purpose = Purpose.NARROWING
    steps_left: int | None = None
    confirms: bool = False
    """It tests a change, so no download depends on it."""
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

    def reset(self, log: list[tuple[Setup, Run]]) -> None:
        self.log, self.setups = [], {}
        for setup, run in log:
            self.record(setup, run)

    def forget_timeouts(self, shorter_than: float) -> None:
        self.reset(
            [(s, r) for s, r in self.log if r.status != "timeout" or r.timeout >= shorter_than]
        )

    def of(self, setup: Setup) -> list[Run]:
        return self.setups.get(setup, [])

    def first(self, version: str) -> Run:
        """Of that release or mix, however it was set up."""
        return next(run for setup, run in self.log if setup.version == version)

    def by_release(self, *, fixed_draws: bool) -> dict[str, list[Run]]:
        """Each release's runs in its own environment, whatever their seeds."""
        found: dict[str, list[Run]] = {}
        for setup, run in self.log:
            if not setup.held and not run.skip and (setup.seeding == "fixed") == fixed_draws:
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

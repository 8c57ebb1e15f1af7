"""What has been run, and how the search asks for more.

The search keeps no state but its evidence. It is written as if every run it wants were there, and
`Need` stops it at the first that is not. After that run it starts again from the top.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from torchbisect.probe.observation import Observation, Seeding


@dataclass(frozen=True)
class Trial:
    """One way to run the script. Its nth run has the seed n."""

    version: str
    seeding: Seeding = "varied"
    held: tuple[tuple[str, str], ...] = ()
    """Parts of the environment that are set to another release's."""
    against: str = ""
    """For measurements: the release that these runs take turns with."""


Choices = dict[Trial, float]
"""Any one will do. Each comes with the bits of information that it is expected to give."""


def gains(stretch: list[Trial]) -> Choices:
    """For a change somewhere in `stretch`. Nightly builds come last: they may not be needed."""
    stretch = [trial for trial in stretch if ".dev" not in trial.version] or stretch
    shares = {trial: (place + 1) / (len(stretch) + 1) for place, trial in enumerate(stretch)}
    return {t: -p * math.log2(p) - (1 - p) * math.log2(1 - p) for t, p in shares.items()}


@dataclass
class Need(Exception):
    choices: Choices
    soon: tuple[Trial, ...] = ()
    """Certain to be needed too."""
    later: Choices = field(default_factory=dict)
    """The likely next choices."""
    ahead: tuple[Choices, ...] = ()
    """The next step in each later gap between behaviours."""
    meanwhile: tuple[Trial, ...] = ()
    """Likely to be needed too, and worth running while there is nothing else to do."""
    host: str = ""
    doing: str = ""
    counts: bool = False
    """`doing` tells how many steps are left."""
    confirms: bool = False
    """It tests an edge, so no download depends on it."""


class Evidence:
    def __init__(self) -> None:
        self.trials: dict[Trial, list[Observation]] = {}
        self.log: list[tuple[Trial, Observation]] = []
        self.closed = False
        """No more runs will come, so whatever there is has to do."""

    def record(self, trial: Trial, seen: Observation) -> None:
        self.trials.setdefault(trial, []).append(seen)
        self.log.append((trial, seen))

    def forget_timeouts(self, shorter_than: float) -> None:
        log, self.log, self.trials = self.log, [], {}
        for trial, seen in log:
            if seen.status != "timeout" or seen.timeout >= shorter_than:
                self.record(trial, seen)

    def of(self, trial: Trial) -> list[Observation]:
        return self.trials.get(trial, [])

    def skip(self, trial: Trial) -> Observation | None:
        return next((seen for seen in self.of(trial) if seen.status == "skipped"), None)

    def runs(
        self, trial: Trial, count: int = 1, *, host: str = "", doing: str = ""
    ) -> list[Observation]:
        """At least `count` runs, unless the trial turns out not to be runnable."""
        found = self.of(trial)
        enough = sum(not host or seen.setting.host == host for seen in found) >= count
        if enough or self.skip(trial) or (self.closed and found):
            return found
        raise Need({trial: 1}, host=host, doing=doing)

    def shared_host(self, trials: tuple[Trial, Trial], counts: tuple[int, int]) -> str:
        """A worker that has run both often enough, else the last to run either: it is alive."""
        hosts = [[seen.setting.host for seen in self.of(trial)] for trial in trials]
        for host in hosts[0]:
            if all(ran.count(host) >= count for ran, count in zip(hosts, counts, strict=True)):
                return host
        return next((s.setting.host for trial, s in reversed(self.log) if trial in trials), "")

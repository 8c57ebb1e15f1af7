"""What has been run, and how the search asks for more.

The search keeps no state but its evidence. It is written as if every run it wants were there, and
`Need` stops it at the first that is not. After that run it starts again from the top.
"""

from __future__ import annotations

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


@dataclass
class Need(Exception):
    choices: dict[Trial, float]
    """Any one will do. Each comes with the bits of information that it is expected to give."""
    soon: tuple[Trial, ...] = ()
    """Certain to be needed too."""
    later: dict[Trial, float] = field(default_factory=dict)
    """The likely next choices."""
    meanwhile: tuple[Trial, ...] = ()
    """Likely to be needed too, and worth running while there is nothing else to do."""
    host: str = ""
    doing: str = ""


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

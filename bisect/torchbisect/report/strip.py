"""The grid of releases by devices."""

import re

from torchbisect.model.result import Mark, Probe, Result
from torchbisect.report.view import devices, outcome, release_order


def letter(behaviour: int) -> str:
    return chr(ord("A") + behaviour) if 0 <= behaviour < 26 else str(behaviour + 1)


def short(version: str) -> str:
    """A nightly build's month and day; any other version as it is."""
    nightly = re.search(r"\.dev\d{4}(\d\d)(\d\d)", version)
    return f"{nightly[1]}-{nightly[2]}" if nightly else version


class Strip:
    def __init__(self, result: Result) -> None:
        self.behaviours = result.behaviours
        self.devices = devices(result)
        # Only the runs are a fixed part of the format: a saved result may list no releases.
        self._package = result.package
        probes = [probe for probe in result.probes if probe.package in ("", result.package)]
        changes = [change for change in result.changes if change.package in ("", result.package)]
        marks = result.releases or ([] if result.mixes else [_mark(probe) for probe in probes])
        self.marks = {(mark.version, mark.device): mark for mark in marks}
        self.versions = sorted(dict.fromkeys(mark.version for mark in marks), key=release_order)
        self.states = {mark.state for mark in marks}
        self.befores = {(change.before, change.device) for change in changes}
        self.afters = {(change.after, change.device) for change in changes}
        self.sides = {version for version, _ in self.befores | self.afters}
        self.tried = {probe.version for probe in probes}
        self._probes = {(probe.version, probe.device): probe for probe in probes}

    def mark(self, version: str, device: str) -> Mark:
        unknown = Mark(version=version, device=device, state="unknown")
        return self.marks.get((version, device), unknown)

    def mark_of(self, probe: Probe) -> Mark:
        mark = self.marks.get((probe.version, probe.device))
        return mark if mark and probe.package in ("", self._package) else _mark(probe)

    def describe(self, mark: Mark) -> str:
        if mark.behaviour is not None and 0 <= mark.behaviour < len(self.behaviours):
            return self.behaviours[mark.behaviour]
        probe = self._probes.get((mark.version, mark.device))
        return outcome(probe) if probe else "not run"


def _mark(probe: Probe) -> Mark:
    skipped = probe.status == "skipped"
    return Mark(version=probe.version, device=probe.device, state="skipped" if skipped else "run")

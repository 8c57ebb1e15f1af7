"""Running a report as its author did, to see whether the bug needs their other packages."""

from __future__ import annotations

from dataclasses import dataclass, field

from packaging.version import Version

from torchbisect.compare import noise
from torchbisect.model.records import Run, Setup
from torchbisect.model.skips import Reason
from torchbisect.search.doubts import OnlyAsReported
from torchbisect.search.evidence import Evidence, Purpose

_INCIDENTAL = ("log", "warnings", "bytes", "graph-breaks")


@dataclass(frozen=True)
class Reported:
    """What a report says of its author's run."""

    errors: frozenset[str] = frozenset()
    version: str = ""
    """The release of the bisected package that they have."""
    pins: dict[str, str] = field(default_factory=dict)
    """Their other packages, and ``python`` if this release can be tried on theirs."""

    def is_shown_by(self, run: Run) -> bool:
        """Tell whether the run has an error of the report's, which it may have caught."""
        texts = [run.stdout, run.stderr, run.skip.detail if run.skip else ""]
        texts += (run.error.type, run.error.traceback) if run.error else ()
        return any(name in text for name in self.errors for text in texts)


def only_as_reported(evidence: Evidence, reported: Reported) -> OnlyAsReported | None:
    """Compare the reporter's release with their packages and with those of its own time."""
    if not (reported.version and reported.pins):
        return None
    plain = Setup(reported.version)
    usual = evidence.runs(plain)[0]
    if usual.status != "ok" or reported.is_shown_by(usual):
        return None
    has = usual.setting.packages | {"python": usual.setting.python.rpartition(".")[0]}
    held = {
        name: pin
        for name, pin in reported.pins.items()
        if name in has and Version(has[name]).public != pin
    }
    if not held:
        return None
    setup = Setup(reported.version, held=tuple(held.items()))
    theirs = evidence.runs(setup, 1, Purpose.REPRODUCING)[0]
    if theirs.skip and theirs.skip.reason is not Reason.IMPORT_FAILED:
        return None
    if reported.errors and not reported.is_shown_by(theirs):
        return None
    if theirs.status == "ok":
        runs = [evidence.runs(one, 2, Purpose.MEASURING_NOISE) for one in (plain, setup)]
        differences = noise.measure(runs[0], runs[1]).differences(usual, theirs)
        if all(difference.kind in _INCIDENTAL for difference in differences):
            return None
    return OnlyAsReported(reported.version, held, usual, theirs)

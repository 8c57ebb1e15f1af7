"""Running a report as its author did, to see whether the bug needs their other packages."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher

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
    """The types of its exceptions."""
    messages: frozenset[tuple[str, str]] = frozenset()
    """Such a type, with the first line of its message."""
    in_title: tuple[str, ...] = ()
    text: str = ""
    versions: tuple[str, ...] = ()
    """The releases of the bisected package that they may have."""
    pins: dict[str, str] = field(default_factory=dict)
    """Their other packages, and ``python`` if those releases can be tried on theirs."""

    def quotes(self, result: str) -> bool:
        """Tell whether the text has a printed line or a variable's value, however it is spaced."""
        value = "".join(re.sub(r"^(\w+|.* on line \d+) = ", "", result).strip("'\"").split())
        return bool(value) and value in "".join(self.text.split())

    def is_shown_by(self, run: Run) -> bool:
        """Tell whether the run has an error of the report's, which it may have caught."""
        error = run.error
        if error and (said := [text for kind, text in self.messages if kind == error.type]):
            return any(_read_alike(text, error.message.partition("\n")[0]) for text in said)
        texts = [run.stdout, run.stderr, run.skip.detail if run.skip else ""]
        texts += (error.type, error.traceback) if error else ()
        return any(name in text for name in self.errors for text in texts)


def _read_alike(one: str, other: str) -> bool:
    """Either may be cut short, or have other paths and numbers."""
    length = min(len(one), len(other), 80)
    return SequenceMatcher(None, one[:length], other[:length]).ratio() > 0.6


def only_as_reported(evidence: Evidence, reported: Reported) -> OnlyAsReported | None:
    """Compare the reporter's release with their packages and with those of its own time."""
    versions = reported.versions if reported.pins else ()
    runs = {version: evidence.runs(Setup(version))[0] for version in versions}
    usual = {version: run for version, run in runs.items() if not run.skip}
    if any(run.status != "ok" or reported.is_shown_by(run) for run in usual.values()):
        return None
    found = (_with_their_packages(evidence, reported, *pair) for pair in usual.items())
    return next(filter(None, found), None)


def _with_their_packages(
    evidence: Evidence, reported: Reported, version: str, usual: Run
) -> OnlyAsReported | None:
    has = usual.setting.packages | {"python": usual.setting.python.rpartition(".")[0]}
    held = {
        name: pin
        for name, pin in reported.pins.items()
        if name in has and Version(has[name]).public != pin
    }
    if not held:
        return None
    plain, setup = Setup(version), Setup(version, held=tuple(held.items()))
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
    return OnlyAsReported(version, held, usual, theirs)

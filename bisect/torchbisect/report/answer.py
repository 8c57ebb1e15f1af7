"""A result's answer and its caveats, in words."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile

from packaging.version import Version

from torchbisect.model.result import Change, Probe, Result
from torchbisect.report import headlines
from torchbisect.report.behaviour import clause
from torchbisect.report.render.facts import search_was_cut_short
from torchbisect.report.text import shorten
from torchbisect.system import units


def sentence(text: str) -> str:
    text = text[:1].upper() + text[1:]
    return text if text.endswith((".", "…")) else f"{text}."


def on(device: str, text: str) -> str:
    return f"on {device}: {text}" if device else text


def headline(result: Result, doubts: list[str]) -> str:
    ran = [probe for probe in result.probes if probe.status != "skipped"]
    if search_was_cut_short(result):
        ranges = units.listed([f"between {c.before} and {c.after}" for c in result.changes])
        return f"Interrupted: so far the change lies {ranges}." if ranges else "Interrupted."
    devices = list(dict.fromkeys(mark.device for mark in result.releases))
    if result.changes:
        text = headlines.changed(result, several_devices=len(devices) > 1)
    elif doubts:
        text = f"Inconclusive: {doubts[0]}"
    elif len(devices) > 1:
        text = f"No change in {result.package} from {ran[0].version} to {ran[-1].version}"
    else:
        text = _unchanged(result, ran[0], ran[-1])
    return " ".join(map(sentence, filter(None, [_by_device(result, ran), text])))


def notes(result: Result, *, nightly: bool) -> list[str]:
    found = not_run(result) if result.verdict == "unchanged" else []
    if result.options.get("only_tests"):
        found.append("Only the tests that differ between the two ends were run in the search.")
    for device in dict.fromkeys(probe.device for probe in result.probes):
        probes = [probe for probe in result.probes if probe.device == device]
        for inward in (probes, probes[::-1]):
            lost = list(takewhile(lambda probe: probe.status == "skipped", inward))
            if 0 < len(lost) < len(probes):
                text = f"{lost[0].version} was skipped"
                if device != "cpu":
                    text += f" on {device}"
                if len(lost) > 1:
                    text += f", like the {len(lost) - 1} next to it"
                found.append(f"{text}: {lost[0].summary}")
    if len(result.sources) > 1:
        found.append(f"The wheels came from more than one source: {units.listed(result.sources)}.")
    if nightly and not search_was_cut_short(result):
        found += filter(None, map(_nightly_gap, result.changes))
    return found


def not_run(result: Result) -> list[str]:
    between = [*dict.fromkeys(m.version for m in result.releases if m.state == "inferred")]
    if not between:
        return []
    verb = "was" if len(between) == 1 else "were"
    which = units.listed(between) if len(between) <= 12 else f"from {between[0]} to {between[-1]}"
    text = f"{units.plural(len(between), 'release')} in between {verb} not run ({which})"
    return [f"{text}: `--all` runs every one."]


def moved_pins(result: Result, held: Iterable[tuple[str, str]]) -> list[str]:
    """The user's pins that a release forced to move."""
    versions: dict[str, list[str]] = {}
    for probe in result.probes:
        moves = [
            f"{name} {pin} → {probe.packages[name]}"
            for name, pin in held
            if name in probe.packages and Version(probe.packages[name]) != Version(pin)
        ]
        if moves:
            versions.setdefault(units.listed(moves), []).append(probe.version)
    return [
        f"To install {result.package} {units.listed(releases)}, pins had to move: {moves}."
        for moves, releases in versions.items()
    ]


def _unchanged(result: Result, old: Probe, new: Probe) -> str:
    ends = f"{result.package} {old.version} and {new.version}"
    a, b = (probe.summary.removeprefix(f"{result.metric} ") for probe in (old, new))
    both = f"{a} in both {ends}"
    if a != b:
        both = f"{a} in {result.package} {old.version}, {b} in {new.version}"
    if result.metric:
        return f"No change in {result.metric}: {both}"
    if result.predicate:
        where = "both ends" if old.holds else "neither end"
        return f"No change, as the predicate holds at {where}: {both}"
    if old.status != "ok":
        alike = "" if old.summary == new.summary else ", or the same in other words,"
        failure = shorten(clause(new.summary, new.failed_tests), 60)
        return f"Not a regression in this range: {failure}{alike} in both {ends}"
    if old.summary == new.summary and len(both) < headlines.WIDTH - 10:
        return f"No change: {both}"
    return f"No change between {ends}"


def _by_device(result: Result, ran: list[Probe]) -> str:
    devices = list(dict.fromkeys(probe.device for probe in ran))
    if len(devices) < 2:
        return ""
    failing = [d for d in devices if any(p.failures for p in ran if p.device == d)]
    if failing == devices:
        return f"fails on {units.listed(failing)}"
    if failing:
        return f"fails on {units.listed(failing)} only"
    shapes = {(p.version, str(p.watched.shape)) for p in ran if p.watched}
    if len(shapes) > len({version for version, _ in shapes}):
        return f"runs on {units.listed(devices)}, with different shapes"
    return f"runs on {units.listed(devices)}"


def _nightly_gap(change: Change) -> str:
    old, new = Version(change.before), Version(change.after)
    if old.is_devrelease and new.is_devrelease:
        return ""
    if old.is_devrelease:
        return f"No nightly build lies between {old} and {new}: look on the release branch too."
    if old.release[:2] == new.release[:2]:
        return f"{new} is a patch release from a branch, which has no nightly builds."
    return (
        f"The nightly builds between {old} and {new} are gone: the index keeps about 60."
        " `--find-links` takes an archive of older ones."
    )

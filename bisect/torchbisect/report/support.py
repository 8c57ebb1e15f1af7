"""What `torchbisect support` found: a specifier, and its words."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby

from packaging.specifiers import SpecifierSet

from torchbisect.model.result import Result
from torchbisect.report.text import abridged
from torchbisect.search.support import series_of
from torchbisect.system import units


def specifier(passes: Mapping[str, bool], *, reaches_newest: bool) -> str:
    """`passes` has every release of the range, in order. The result is empty if none passes."""
    versions = list(passes)
    passing = [version for version in versions if passes[version]]
    if not passing:
        return ""
    first, last = versions.index(passing[0]), versions.index(passing[-1])
    parts = [f">={passing[0]}"]
    whole = {series_of(version) for version in versions} - set(map(series_of, passing))
    for version in versions[first:last]:
        if not passes[version]:
            series = series_of(version)
            parts.append("!={}.{}.*".format(*series) if series in whole else f"!={version}")
    if later := versions[last + 1 :]:
        parts.append(f"<{later[0]}")
    elif not reaches_newest:
        parts.append(f"<={passing[-1]}")
    return ",".join(dict.fromkeys(parts))


def headline(result: Result, passes: Mapping[str, bool], flaky: list[str]) -> str:
    package, versions = result.package, list(passes)
    if result.interrupted:
        return "Interrupted."
    if flaky:
        return f"Inconclusive: it passes in only some runs on {package} {units.listed(flaky)}."
    if not passes:
        probe = result.probes[-1]
        return f"Inconclusive: no release can be tested. In {probe.version}, {probe.summary}."
    if not result.supported:
        return f"It passes on no release of {package} from {versions[0]} to {versions[-1]}."
    answer = f"It passes on {package}{result.supported}"
    inferred = [mark for mark in result.releases if mark.state == "inferred"]
    if count := sum(passes[mark.version] for mark in inferred):
        return f"{answer}. For {units.plural(count, 'release')} that is inferred, and was not run."
    return f"{answer}."


def left_out(result: Result) -> list[str]:
    reasons: dict[str, list[str]] = {}
    for probe in result.probes:
        if probe.status == "skipped":
            reasons.setdefault(probe.summary, []).append(probe.version)
    return [f"It leaves out {abridged(versions)}: {reason}" for reason, versions in reasons.items()]


def against_declared(package: str, declared: str | None, passes: Mapping[str, bool]) -> list[str]:
    if declared is None or not passes:
        return []
    allowed = SpecifierSet(declared, prereleases=True)
    start = f"The project declares `{package}{declared}`"
    failing = _stretches(passes, [v for v in passes if v in allowed and not passes[v]])
    excluded = _stretches(passes, [v for v in passes if v not in allowed and passes[v]])
    texts = []
    if failing:
        texts.append(f"{start}, which allows releases that fail: {failing}.")
    if excluded:
        texts.append(f"{start}, which leaves out releases that pass: {excluded}.")
    return texts or [f"{start}, which agrees with that."]


def _stretches(versions: Mapping[str, bool], chosen: list[str]) -> str:
    groups = [list(group) for inside, group in groupby(versions, chosen.__contains__) if inside]
    return units.listed([units.span(group) for group in groups]) if groups else ""

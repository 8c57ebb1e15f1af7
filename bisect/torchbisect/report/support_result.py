"""From the findings of `torchbisect support` to its result: a specifier, and its words."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from torchbisect.envs.machines import Machine
from torchbisect.model.result import Command, Result
from torchbisect.report import findings, headlines
from torchbisect.report.text import abridged
from torchbisect.run.lab import Lab
from torchbisect.run.release_range import ReleaseRange
from torchbisect.search.support import SupportSearch, series_of
from torchbisect.system import units
from torchbisect.workload.project.declared import Declared, name_of


def support_result(
    search: SupportSearch,
    lab: Lab,
    releases: ReleaseRange,
    machine: Machine,
    reference: str,
    *,
    interrupted: bool,
) -> Result:
    options, found = lab.options, search.found
    passes, flaky, broken = search.passes(), search.flaky(), search.broken()
    command = options.command_line(reference, "support")
    result = findings.blank(options, lab.workload, [machine], command)
    result = findings.with_releases(result, found, search.evidence, lab)
    probes = [replace(p, failures=1) if p.version in broken else p for p in result.probes]
    result, notes = replace(result, probes=probes, interrupted=interrupted), list[str]()
    if passes and not flaky and not interrupted:
        claimed = {version: passes.get(version, False) for version in found.versions}
        newest = releases.catalog.versions(None, None)[-1]
        whys = [replace(options, from_=c.before, to=c.after, all=False) for c in found.changes]
        purpose = "Find out why {0.from_} and {0.to} differ".format
        result = replace(
            result,
            verdict="changed" if found.changes else "unchanged",
            changes=[findings.change_of(one, options.package, lab.device) for one in found.changes],
            supported=specifier(claimed, reaches_newest=newest in claimed),
            commands=[Command(purpose=purpose(w), text=w.command_line(reference)) for w in whys],
        )
        notes += _against_declared(lab, {v: claimed[v] for v in claimed if v in {*passes, *broken}})
    notes += findings.range_notes(result, releases.needs.dependencies.held)
    skipped = [probe for probe in probes if probe.status == "skipped" and passes]
    for reason in dict.fromkeys(probe.summary for probe in skipped):
        versions = [probe.version for probe in skipped if probe.summary == reason]
        notes.append(f"It leaves out {abridged(versions)}: {reason}")
    return headlines.concluded(result, headline(result, passes, flaky), notes)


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


def _against_declared(lab: Lab, passes: Mapping[str, bool]) -> Iterator[str]:
    project, package = lab.workload.project, lab.options.package
    parts = [project.required, *project.optional.values()] if project else []
    named = [one for one in Declared.of_all(parts).requirements if name_of(one) == package]
    if not named:
        return
    allowed = named[0].specifier
    start = f"The project declares `{package}{allowed}`"
    wrong = {v: ok for v, ok in passes.items() if allowed.contains(v, prereleases=True) != ok}
    for ok, fault in {
        False: "allows releases that fail",
        True: "leaves out releases that pass",
    }.items():
        if spans := [units.span([*run]) for key, run in groupby(passes, wrong.get) if key is ok]:
            yield f"{start}, which {fault}: {units.listed(spans)}."
    if not wrong:
        yield f"{start}, which agrees with that."

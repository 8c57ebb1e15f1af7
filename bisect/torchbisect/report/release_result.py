"""From the findings of a plan's searches to its result."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile

from packaging.version import Version

from torchbisect.compare import images
from torchbisect.diagnose.case import Diagnoses, Diagnosis
from torchbisect.model.records import Setup
from torchbisect.model.result import Change, Probe, Result
from torchbisect.report import findings, headlines, offers
from torchbisect.report.behaviour import change_text, run_text
from torchbisect.report.commit_range import commit_range
from torchbisect.report.doubts import doubt_text
from torchbisect.report.remarks import remark_text
from torchbisect.report.render.facts import on
from torchbisect.report.shortfalls import history_text, shortfall_text
from torchbisect.search.criterion import FoundChange
from torchbisect.search.doubts import NothingToJudge, OnlyAsReported, Unconfirmed
from torchbisect.search.narrowing import Findings
from torchbisect.search.plan import DeviceSearch, Plan

_MOST_PICTURES = 4


def release_result(plan: Plan, diagnoses: Diagnoses, *, interrupted: bool = False) -> Result:
    options, machines = plan.options, [searched.machine for searched in plan.devices]
    result = findings.blank(options, plan.workload, machines, options.command_line(plan.reference))
    unfinished = any(searched.search.next() for searched in plan.devices)
    changes, doubts, notes, sources = list[Change](), list[str](), list[str](), set[str]()
    for searched in plan.devices:
        found, evidence, lab = searched.search.findings(), searched.search.evidence, searched.lab
        result = findings.with_releases(result, found, evidence, lab)
        sources |= {run.setting.source for _, run in evidence.log} - {""}
        prefix = f"on {lab.device}: " if len(plan.devices) > 1 else ""
        doubts += (prefix + doubt_text(doubt, options.package) for doubt in found.doubts)
        notes += _skipped_ends([probe for probe in result.probes if probe.device == lab.device])
        notes += searched.releases.catalog.notes
        for change in found.changes:
            diagnosis = diagnoses.get((lab.device, change.after), Diagnosis())
            changes.append(_change(plan, searched, change, diagnosis))
            if diagnosis.why_no_commit:
                notes.append(history_text(diagnosis.why_no_commit))
            if diagnosis.why_not_smaller:
                notes.append(shortfall_text(change.after, diagnosis.why_not_smaller))
            if searched.releases.catalog.target.nightly and not unfinished:
                notes += _missing_nightlies(Version(change.before), Version(change.after))
        if not unfinished:
            notes += (prefix + note for note in _search_notes(found, options.package))
    changes.sort(key=lambda change: Version(change.after))
    result = replace(result, changes=changes, interrupted=interrupted, sources=sorted(sources))
    if not unfinished and (changes or not doubts):
        result = replace(result, verdict="changed" if changes else "unchanged")
    result = replace(result, commands=offers.next_steps(plan, result))
    device, evidence = plan.devices[0].lab.device, plan.devices[0].search.evidence
    if ran := [p.version for p in result.probes if p.status != "skipped" and p.device == device]:
        ends = replace(options, from_=ran[0], to=ran[-1], device=options.device[:1])
        old, new = evidence.first(ran[0]), evidence.first(ran[-1])
        result = findings.with_diff_hint(result, old, new, ends, plan.reference)
    # The headline of an inconclusive search already gives its first doubt.
    unsaid = doubts if changes or unfinished else doubts[1:]
    notes = [*unsaid, *plan.notes, *findings.range_notes(result, plan.dependencies.held), *notes]
    return headlines.concluded(result, headlines.of_releases(result, doubts), notes)


def _change(plan: Plan, searched: DeviceSearch, found: FoundChange, diagnosis: Diagnosis) -> Change:
    old, new, package = found.sides.old, found.sides.new, plan.options.package
    built_from = {found.before: old.setting.commit, found.after: new.setting.commit}
    history = commit_range(package, built_from, offline=plan.options.offline)
    repeats = searched.search.evidence.of(Setup(found.before, found.basis.seeding))
    change = findings.change_of(found, package, searched.lab.device)
    return replace(
        change,
        explanation=diagnosis.explanation,
        evidence=[*change.evidence, *history.notes],
        commits=diagnosis.commits,
        minimal=diagnosis.minimal,
        minimal_outcomes=diagnosis.minimal_outcomes,
        advice=diagnosis.advice,
        fix=diagnosis.fix,
        curves=diagnosis.curves,
        links=history.links,
        commands=[*offers.reproduce(plan, searched, found, history.ends)],
        pictures=list(islice(images.pictures(old, new, repeats), _MOST_PICTURES)),
    )


def _search_notes(found: Findings, package: str) -> Iterator[str]:
    yield from map(remark_text, found.notes)
    for reported in (one for one in found.doubts if isinstance(one, OnlyAsReported)):
        usual = f"{reported.version} runs with the packages of its own time"
        yield f"{usual}. With the report's: {run_text(reported.theirs)}"
    for change in found.set_aside:
        if change.doubt:
            yield doubt_text(Unconfirmed(change.before, change.after, change.doubt), package)
        else:
            edge = f"{change.before} → {change.after}"
            yield f"{edge} leaves the predicate false, and was not confirmed: {change_text(change)}"
    for run in (run for change in found.changes for run in (change.sides.old, change.sides.new)):
        if run.status == "ok" and run.failed_expression:
            yield doubt_text(NothingToJudge(run), package)


def _skipped_ends(probes: list[Probe]) -> Iterator[str]:
    for inward in (probes, probes[::-1]):
        lost = list(takewhile(lambda probe: probe.status == "skipped", inward))
        if 0 < len(lost) < len(probes):
            others = f", like the {len(lost) - 1} next to it" if lost[1:] else ""
            yield f"{lost[0].version} was skipped{on(lost[0].device)}{others}: {lost[0].summary}"


def _missing_nightlies(old: Version, new: Version) -> Iterator[str]:
    if old.is_devrelease:
        if not new.is_devrelease:
            yield f"No nightly build lies between {old} and {new}: look on the release branch too."
    elif old.release[:2] == new.release[:2]:
        yield f"{new} is a patch release from a branch, which has no nightly builds."
    else:
        yield (
            f"The nightly builds between {old} and {new} are gone: the index keeps about 60."
            " `--find-links` takes an archive of older ones."
        )

"""The parts of a result that every command fills in the same way."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timezone
from importlib.metadata import version as installed_version

from packaging.version import Version

from torchbisect.compare import errors
from torchbisect.envs.machines import Machine
from torchbisect.model.records import Run, Setup
from torchbisect.model.result import Change, Command, Mark, Probe, Repro, Result
from torchbisect.options import JUDGING, Options
from torchbisect.report.behaviour import behaviour_text, change_text, run_text, side_texts
from torchbisect.report.remarks import remark_text
from torchbisect.report.repairs import repair_text
from torchbisect.report.skips import skip_text
from torchbisect.report.text import shorten
from torchbisect.run.lab import Lab
from torchbisect.search.costs import ByCost
from torchbisect.search.criterion import FoundChange
from torchbisect.search.evidence import Evidence
from torchbisect.search.narrowing import Findings
from torchbisect.system import units
from torchbisect.workload import Workload
from torchbisect.workload.repairs import Repaired

_MOST_WARNINGS = 3
_TAKEN_BY_DIFF = (
    *("from_", "to", "package", "command", "project", "requirements", "with_", "device", "rtol"),
    *("variant", "python", "index", "find_links", "env", "sandbox", "encoding", "arguments"),
)


def blank(options: Options, workload: Workload, machines: list[Machine], command: str) -> Result:
    """Return what is known before any search."""
    given = {name: getattr(options, name) for name in JUDGING} | {"only_tests": workload.only_tests}
    given["rtol"] = "" if options.rtol is None else repr(options.rtol)
    given["left_out"] = [r.subject for r in workload.repairs if r.kind is Repaired.LEFT_OUT_FAILING]
    return Result(
        package=options.package,
        verdict="inconclusive",
        changes=[],
        probes=[],
        predicate=str(options.predicate),
        options={k: list(v) if isinstance(v, tuple) else v for k, v in given.items() if v},
        metric=options.metric,
        script=Repro(
            name=workload.name,
            source=workload.source,
            repairs=[*map(repair_text, workload.repairs)],
            link=workload.link,
            is_command=bool(workload.command),
        ),
        command=command,
        platform=", ".join(dict.fromkeys(machine.name for machine in machines)),
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        tool_version=installed_version("torchbisect"),
    )


def change_of(found: FoundChange, package: str, device: str) -> Change:
    return Change(
        package=package,
        device=device,
        before=found.before,
        after=found.after,
        kind=found.kind,
        summary=change_text(found),
        outcomes=side_texts(found),
        untested=found.untested,
        evidence=[*map(remark_text, found.evidence)],
        basis=found.basis,
    )


def probe_of(run: Run, version: str, device: str = "cpu") -> Probe:
    setting = run.setting
    return Probe(
        version=version,
        device=device,
        python=setting.python,
        status=run.status,
        cached=setting.cached,
        summary=run_text(run),
        exit_code=run.exit_code,
        signal=run.signal,
        error=errors.error_of(run),
        failed_tests=list(run.failed_tests),
        stack=run.stack,
        stdout=run.stdout,
        stderr=run.stderr,
        warnings=run.warnings,
        watched=run.watched,
        value=run.value,
        seconds=round(run.seconds, 3) or None,
        peak_memory=run.peak_memory,
        wheel=setting.wheel,
        build=setting.flavour,
        commit=setting.commit,
        packages=setting.packages,
        variables=setting.variables,
    )


def with_releases(result: Result, found: Findings, evidence: Evidence, lab: Lab) -> Result:
    """Add one device's row of the strip, and a probe for each release that was tried there."""
    probes, marks, behaviours = [*result.probes], [*result.releases], [*result.behaviours]
    tested = {setup.version: setup for setup in found.tested if evidence.of(setup)}
    starts, ends = ({pair[side] for pair in found.alike} for side in (0, 1))
    behaviour, inside = None, False
    for version in found.versions:
        setup, mark = tested.get(version), Mark(version=version, device=lab.device, state="unknown")
        if runs := evidence.of(setup or Setup(version)):
            probe = _probe(found, version, setup, runs, lab)
            probes.append(replace(probe, cached=evidence.first(version).setting.cached))
        if version in found.skipped:
            mark = replace(mark, state="skipped")
        elif setup:
            if version not in ends:
                known = found.criterion and found.criterion.behaviour(setup)
                text = behaviour_text(known) if known else run_text(runs[0])
                behaviours = list(dict.fromkeys([*behaviours, text]))
                behaviour = behaviours.index(text)
            mark, inside = replace(mark, state="run", behaviour=behaviour), version in starts
        elif inside:
            mark = replace(mark, state="inferred", behaviour=behaviour)
        marks.append(mark)
    return replace(result, probes=probes, releases=marks, behaviours=behaviours)


def _probe(found: Findings, version: str, tested: Setup | None, runs: list[Run], lab: Lab) -> Probe:
    predicate, criterion = lab.options.predicate, found.criterion
    run = criterion.typical(tested) if criterion and tested else runs[-1]
    probe = replace(probe_of(run, version, lab.device), runs=sum(not run.skip for run in runs))
    if version in found.skipped:
        return replace(probe, status="skipped", summary=skip_text(found.skipped[version]))
    probe = replace(probe, failures=sum(map(predicate.fails, runs)))
    if predicate:
        probe = replace(probe, holds=bool(predicate.holds(run)))
        if predicate.dtype and run.status == "ok" and run.watched:
            rest = "" if predicate.kinds == ("dtype",) else f", {probe.summary}"
            probe = replace(probe, summary=f"dtype {run.watched.dtype}{rest}")
    elif criterion and tested and found.changes:
        probe = replace(probe, summary=behaviour_text(criterion.behaviour(tested)))
    if tested and isinstance(criterion, ByCost):
        samples, cost = criterion.samples(version), criterion.behaviour(tested)
        probe = replace(probe, samples=samples, runs=len(samples), summary=behaviour_text(cost))
    if any(c.kind == "values" and version in (c.before, c.after) for c in found.changes):
        probe = replace(probe, values=[repr(number) for number in run.values or []])
    return probe


def range_notes(result: Result, held: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Say what a search of releases left out, and which of the user's pins it had to move."""
    between = [*dict.fromkeys(m.version for m in result.releases if m.state == "inferred")]
    if between and (result.verdict == "unchanged" or result.supported is not None):
        count, verb = units.plural(len(between), "release"), "were" if between[1:] else "was"
        which = f"from {units.span(between)}" if between[12:] else units.listed(between)
        yield f"{count} in between {verb} not run ({which}): `--all` runs every one."
    if result.options.get("only_tests"):
        yield "Only the tests that differ between the two ends were run in the search."
    if len(result.sources) > 1:
        yield f"The wheels came from more than one source: {units.listed(result.sources)}."
    moved: dict[str, list[str]] = {}
    for probe in result.probes:
        moves = [
            f"{name} {pin} → {probe.packages[name]}"
            for name, pin in held
            if name in probe.packages and Version(probe.packages[name]) != Version(pin)
        ]
        if moves:
            moved.setdefault(units.listed(moves), []).append(probe.version)
    for pins, versions in moved.items():
        yield f"To install {result.package} {units.listed(versions)}, pins had to move: {pins}."


def with_diff_hint(result: Result, old: Run, new: Run, options: Options, reference: str) -> Result:
    """Tests that pass may check too little. `options` has the bounds that the two runs had."""
    if result.verdict != "unchanged" or not new.tests or options.metric or options.watch:
        return result
    added = [text for text in new.warnings if text not in old.warnings]
    notes = [f"A warning is new with {options.to}: {shorten(text, 200)}" for text in added]
    if more := len(notes[_MOST_WARNINGS:]):
        notes[_MOST_WARNINGS:] = [f"Other new warnings: {more}."]
    same = Options(**{name: getattr(options, name) for name in _TAKEN_BY_DIFF})
    purpose = "The tests may not check what changed. List the lines that get other results"
    hint = Command(purpose=purpose, text=same.command_line(reference, "diff"))
    return replace(result, notes=[*notes, *result.notes], commands=[hint, *result.commands])

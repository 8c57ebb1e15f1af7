"""One search's findings, as the parts of a result: its probes, its marks and its notes."""

from __future__ import annotations

from dataclasses import replace

from torchbisect.compare import errors
from torchbisect.compare.predicate import Predicate
from torchbisect.model.records import Run, Setup
from torchbisect.model.result import Mark, Probe
from torchbisect.report.answer import sentence
from torchbisect.report.behaviour import behaviour_text, change_text, run_text
from torchbisect.report.doubts import doubt_text
from torchbisect.report.remarks import remark_text
from torchbisect.report.skips import skip_text
from torchbisect.search.costs import ByCost
from torchbisect.search.doubts import NothingToJudge, OnlyAsReported, Unconfirmed
from torchbisect.search.evidence import Evidence
from torchbisect.search.narrowing import Findings


def probes(found: Findings, evidence: Evidence, predicate: Predicate, device: str) -> list[Probe]:
    tested = {setup.version: setup for setup in found.tested if evidence.of(setup)}
    rows = []
    for version in found.versions:
        runs = evidence.of(tested.get(version, Setup(version)))
        if not runs:
            continue
        criterion = found.criterion if version in tested else None
        run = criterion.typical(tested[version]) if criterion else runs[-1]
        probe = replace(
            probe_of(run, version),
            device=device,
            cached=evidence.first(version).setting.cached,
            runs=sum(not run.skip for run in runs),
        )
        if version in found.skipped:
            rows.append(replace(probe, status="skipped", summary=skip_text(found.skipped[version])))
            continue
        probe = replace(probe, failures=sum(map(predicate.fails, runs)))
        if predicate:
            probe = replace(probe, holds=bool(predicate.holds(run)), summary=_asked(run, predicate))
        elif criterion and found.changes:
            probe = replace(probe, summary=behaviour_text(criterion.behaviour(tested[version])))
        if criterion and isinstance(criterion, ByCost):
            samples, cost = criterion.samples(version), criterion.behaviour(tested[version])
            probe = replace(probe, samples=samples, runs=len(samples), summary=behaviour_text(cost))
        if any(c.kind == "values" and version in (c.before, c.after) for c in found.changes):
            probe = replace(probe, values=[repr(number) for number in run.values or []])
        rows.append(probe)
    return rows


def probe_of(run: Run, version: str) -> Probe:
    setting = run.setting
    return Probe(
        version=version,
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


def marks(found: Findings, evidence: Evidence, device: str, behaviours: list[str]) -> list[Mark]:
    """A behaviour that is not yet in `behaviours` is added to it."""
    tested = {setup.version: setup for setup in found.tested if evidence.of(setup)}
    starts, ends = ({pair[side] for pair in found.alike} for side in (0, 1))
    row, behaviour, inside = [], None, False
    for version in found.versions:
        mark = Mark(version=version, device=device, state="unknown")
        if version in found.skipped:
            mark = replace(mark, state="skipped")
        elif setup := tested.get(version):
            if version not in ends:
                text = run_text(evidence.of(setup)[0])
                if found.criterion:
                    text = behaviour_text(found.criterion.behaviour(setup))
                if text not in behaviours:
                    behaviours.append(text)
                behaviour = behaviours.index(text)
            mark, inside = replace(mark, state="run", behaviour=behaviour), version in starts
        elif inside:
            mark = replace(mark, state="inferred", behaviour=behaviour)
        row.append(mark)
    return row


def notes(found: Findings, package: str) -> list[str]:
    texts = [remark_text(note) for note in found.notes]
    for reported in (one for one in found.doubts if isinstance(one, OnlyAsReported)):
        usual = f"{reported.version} runs with the packages of its own time"
        texts.append(f"{usual}. With the report's: {run_text(reported.theirs)}")
    for change in found.set_aside:
        if change.doubt:
            doubt = Unconfirmed(change.before, change.after, change.doubt)
            texts.append(sentence(doubt_text(doubt, package)))
        else:
            texts.append(
                f"{change.before} → {change.after} leaves the predicate false, and was not"
                f" confirmed: {change_text(change)}"
            )
    for change in found.changes:
        for run in (change.sides.old, change.sides.new):
            if run.status == "ok" and run.failed_expression:
                texts.append(sentence(doubt_text(NothingToJudge(run), package)))
    return texts


def _asked(run: Run, predicate: Predicate) -> str:
    if not (predicate.dtype and run.status == "ok" and run.watched):
        return run_text(run)
    dtype = f"dtype {run.watched.dtype}"
    return dtype if predicate.kinds == ("dtype",) else f"{dtype}, {run_text(run)}"

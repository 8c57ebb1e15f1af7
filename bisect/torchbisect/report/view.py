"""What every format says about a result: its answer, and the pairs of runs to compare."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median

from packaging.version import InvalidVersion, Version

from torchbisect import units
from torchbisect.result import Change, Probe, Result

_STATUS = {
    "ok": "ran to the end",
    "raised": "raised an exception",
    "crashed": "crashed",
    "timeout": "timed out",
    "skipped": "skipped",
}


@dataclass(frozen=True)
class Row:
    """One fact, with its value in each of the runs compared."""

    label: str
    values: list[str]

    @property
    def differs(self) -> bool:
        return len(set(self.values)) > 1


@dataclass(frozen=True)
class Pair:
    """The two sides of a change or, without one, the oldest and newest release that ran."""

    device: str
    probes: list[Probe]
    change: Change | None = None


def release_order(version: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        return Version("0")


def runs(result: Result) -> list[Probe]:
    return sorted(result.probes, key=lambda probe: release_order(probe.version))


def devices(result: Result) -> list[str]:
    named = [mark.device for mark in result.releases] + [probe.device for probe in result.probes]
    return list(dict.fromkeys(named))


def headline(result: Result) -> str:
    if result.summary:
        return result.summary
    if result.changes:
        edges = (f"{c.before} → {c.after}: {c.summary}" for c in result.changes[:3])
        return f"{result.package} {'; '.join(edges)}"
    if result.verdict == "unchanged":
        return f"No change was found in {result.package}."
    return f"The bisection of {result.package} was inconclusive."


def compared(result: Result) -> list[Pair]:
    if result.changes:
        probes = {(probe.version, probe.device): probe for probe in result.probes}
        pairs = []
        for change in result.changes:
            sides = [(change.before, change.device), (change.after, change.device)]
            pairs.append(Pair(change.device, [probes[s] for s in sides if s in probes], change))
        return pairs
    ran: dict[str, list[Probe]] = {}
    for probe in runs(result):
        if probe.status != "skipped":
            ran.setdefault(probe.device, []).append(probe)
    return [Pair(device, [first, *rest[-1:]]) for device, (first, *rest) in ran.items()]


def range_note(change: Change, result: Result) -> str:
    why = "had not been tested yet" if result.interrupted else "could not be run"
    return f"The answer is a range, because {units.listed(change.untested)} {why}."


def marked_lines(result: Result) -> set[int]:
    """The script's lines at which the releases part ways or, failing that, raise."""
    lines: set[int | None] = set()
    for pair in compared(result):
        if pair.change and pair.change.explanation.line:
            lines.add(pair.change.explanation.line)
        else:
            lines.update(probe.error.line for probe in pair.probes if probe.error)
    return {line for line in lines if line}


def outcome(probe: Probe) -> str:
    return probe.summary or _STATUS[probe.status]


def streams(probe: Probe) -> dict[str, str]:
    """A run's long texts by title, without those that its standard error repeats."""
    found = {"Standard output": probe.stdout, "Standard error": probe.stderr}
    if error := probe.error:
        found["Traceback"] = error.traceback or f"{error.type}: {error.message}"
    found |= {"Stack": probe.stack, "Warnings": "\n".join(probe.warnings)}
    return {
        name: text.rstrip()
        for name, text in found.items()
        if text.strip() and (name.startswith("Standard") or text.strip() not in probe.stderr)
    }


def samples(probe: Probe) -> list[float]:
    return [sample for sample in probe.samples if math.isfinite(sample) and sample >= 0]


def facts(pair: Pair, result: Result) -> list[Row]:
    """What the runs did beyond their outcome, leaving out what that already says."""
    columns = [_facts(probe, result) for probe in pair.probes]
    if pair.change and pair.change.kind in ("output", "values", "predicate"):
        for column, line in zip(columns, _first_difference(pair.probes), strict=False):
            column["Printed"] = line
    said = [outcome(probe) for probe in pair.probes]
    return [
        row
        for row in _rows(columns)
        if not all(value in text for value, text in zip(row.values, said, strict=True))
    ]


def _facts(probe: Probe, result: Result) -> dict[str, str]:
    found = {}
    if probe.error:
        message = probe.error.message.strip()
        found["Error"] = f"{probe.error.type}: {message[:300]}{'…' * (len(message) > 300)}"
    if probe.signal:
        found["Signal"] = probe.signal
    if probe.exit_code and not probe.error and not probe.signal:
        found["Exit code"] = str(probe.exit_code)
    if watched := probe.watched:
        shape = ", ".join("?" if size is None else str(size) for size in watched.shape)
        parts = [f"[{shape}]", watched.dtype, watched.strides and f"strides {watched.strides}"]
        found["Tensor"] = ", ".join(part for part in parts if part)
    if probe.warnings:
        more = f" (and {len(probe.warnings) - 1} more)" if probe.warnings[1:] else ""
        found["Warning"] = probe.warnings[0][:300] + more
    if values := samples(probe):
        middle, low, high = (units.measured(f(values), result.metric) for f in (median, min, max))
        found["Median"] = f"{middle} ({low} to {high}, {len(values)} samples)"
    if probe.holds is not None:
        found["Predicate"] = "holds" if probe.holds else "does not hold"
    if 0 < probe.failures < probe.runs:
        found["Flaky"] = f"{probe.failures} of {probe.runs} runs failed"
    return found


def _first_difference(probes: list[Probe]) -> list[str]:
    for lines in zip_longest(*(probe.stdout.splitlines() for probe in probes), fillvalue=""):
        if len(set(lines)) > 1:
            return [line[:300] for line in lines]
    return []


def judged(pair: Pair) -> str:
    """Which tensor was looked at, and how it was chosen."""
    for probe in pair.probes:
        if watched := probe.watched:
            return f"{watched.name} ({watched.chosen})" if watched.name else watched.chosen
    return ""


def environment(pair: Pair) -> list[Row]:
    """Everything known about the environments, differences first."""
    columns = [
        {
            "Python": probe.python,
            "Wheel": probe.wheel,
            "Build": probe.build,
            "Commit": probe.commit,
            **probe.packages,
            **probe.variables,
        }
        for probe in pair.probes
    ]
    return sorted(_rows(columns), key=lambda row: not row.differs)


def _rows(columns: list[dict[str, str]]) -> list[Row]:
    labels = dict.fromkeys(label for column in columns for label in column if column[label])
    return [Row(label, [column.get(label, "") for column in columns]) for label in labels]

"""Facts read off a result: its answer, the runs to compare, and how those differ."""

import math
from dataclasses import dataclass
from statistics import median

from packaging.version import InvalidVersion, Version

from torchbisect.model.result import GPU_LIBRARIES, Change, Explanation, Probe, Result
from torchbisect.report.text import shorten
from torchbisect.system import units


@dataclass(frozen=True)
class Row:
    """One fact, with its value in each of the runs compared."""

    label: str
    values: list[str]

    @property
    def differs(self) -> bool:
        return len(set(self.values)) > 1


@dataclass(frozen=True)
class Comparison:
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
    return sorted(result.probes, key=lambda probe: (probe.package, release_order(probe.version)))


def devices(result: Result) -> list[str]:
    named = [mark.device for mark in result.releases] + [probe.device for probe in result.probes]
    return list(dict.fromkeys(named))


def on(device: str) -> str:
    return "" if device == "cpu" else f" on {device}"


def sides(change: Change, result: Result) -> str:
    package = f"{change.package} " if result.culprits else ""
    return f"{package}{change.before} → {change.after}"


def title(change: Change, result: Result) -> str:
    return f"{sides(change, result)}{on(change.device)}: {change.summary}"


def search_was_cut_short(result: Result) -> bool:
    """An interruption during the later stages leaves the verdict as it is."""
    return result.interrupted and result.verdict == "inconclusive"


def headline(result: Result) -> str:
    if result.summary:
        return result.summary
    if result.changes:
        titles = (title(change, result) for change in result.changes[:3])
        return f"{result.package} {'; '.join(titles)}"
    if result.verdict == "unchanged":
        return f"No change was found in {result.package}."
    return f"The bisection of {result.package} was inconclusive."


def compared(result: Result) -> list[Comparison]:
    if result.changes:
        by_package: dict[str, dict[tuple[str, str], Probe]] = {"": {}}
        for probe in result.probes:
            by_package.setdefault(probe.package, {})[probe.version, probe.device] = probe
        comparisons = []
        for change in result.changes:
            probes = by_package.get(change.package, by_package[""])
            sides = [(change.before, change.device), (change.after, change.device)]
            comparisons.append(
                Comparison(change.device, [probes[s] for s in sides if s in probes], change)
            )
        return comparisons
    ran: dict[str, list[Probe]] = {}
    for probe in runs(result):
        if probe.status != "skipped":
            ran.setdefault(probe.device, []).append(probe)
    return [Comparison(device, [first, *rest[-1:]]) for device, (first, *rest) in ran.items()]


def marked_lines(result: Result) -> set[int]:
    """Return the script's lines at which the releases part ways or, failing that, raise."""
    lines: set[int | None] = set()
    for comparison in compared(result):
        if comparison.change and comparison.change.explanation.line:
            cause = comparison.change.explanation
            lines.add(None if cause.file else cause.line)
        else:
            lines.update(probe.error.line for probe in comparison.probes if probe.error)
    return {line for line in lines if line}


def outcome(probe: Probe) -> str:
    return probe.summary or probe.status


def outcomes(comparison: Comparison) -> list[str]:
    if comparison.change and len(comparison.change.outcomes) == len(comparison.probes):
        return comparison.change.outcomes
    return [outcome(probe) for probe in comparison.probes]


def streams(probe: Probe) -> dict[str, str]:
    """Return a run's long texts by title, without those that its standard error repeats."""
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


def details(comparison: Comparison, result: Result) -> list[Row]:
    """Return what the runs did beyond their outcomes, leaving out what those already say."""
    columns = [_details(probe, result) for probe in comparison.probes]
    said = outcomes(comparison)
    return [
        row
        for row in _rows(columns)
        if not all(value in text for value, text in zip(row.values, said, strict=True))
        if row.label != "Tensor" or _tensor_matters(comparison)
    ]


def _details(probe: Probe, result: Result) -> dict[str, str]:
    found = {}
    if probe.error:
        found["Error"] = f"{probe.error.type}: {shorten(probe.error.message, 300)}"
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
        found["Warning"] = shorten(probe.warnings[0], 300) + more
    if values := samples(probe):
        middle, low, high = (units.measured(f(values), result.metric) for f in (median, min, max))
        found["Median"] = f"{middle} ({low} to {high}, {len(values)} samples)"
    if probe.holds is not None:
        found["Predicate"] = "holds" if probe.holds else "does not hold"
    if 0 < probe.failures < probe.runs:
        found["Flaky"] = f"{probe.failures} of {probe.runs} runs failed"
    return found


def judged_tensor(comparison: Comparison) -> str:
    """Say which tensor was compared, and how it was chosen."""
    for probe in comparison.probes if _tensor_matters(comparison) else ():
        if watched := probe.watched:
            return f"{watched.name} ({watched.chosen})" if watched.name else watched.chosen
    return ""


def _tensor_matters(comparison: Comparison) -> bool:
    change = comparison.change
    if change and change.basis.witness and change.basis.witness.kind == "variables":
        return False
    return not change or change.kind not in ("output", "files")


def place(cause: Explanation) -> str:
    return f"{cause.file} line {cause.line}" if cause.file else f"Line {cause.line}"


def of_cause(cause: Explanation) -> dict[str, str]:
    """Return the parts of an explanation that are known, by label."""
    facts = {
        "File": cause.file,
        f"Line {cause.line}": cause.code,
        "Warning": cause.warning,
        "Module": cause.module,
        "Operation": f"{cause.operation} (native code)"
        if cause.native and cause.operation
        else cause.operation,
        "Calls": " › ".join(cause.calls),
        "Before": cause.before,
        "After": cause.after,
        "Backends": ", ".join(f"{name}: {text}" for name, text in cause.backends.items()),
        "First to show it": cause.backend,
    }
    return {label: value.strip() for label, value in facts.items() if value}


def environment(comparison: Comparison) -> list[Row]:
    """Return everything that is known of the environments, differences first."""
    columns = [
        {
            "Python": probe.python,
            "Wheel": probe.wheel,
            "Build": probe.build,
            "Commit": probe.commit,
            **probe.packages,
            **probe.variables,
        }
        for probe in comparison.probes
    ]
    rows = _rows(columns)
    if comparison.device == "cpu":
        rows = [row for row in rows if not row.label.startswith(GPU_LIBRARIES)]
    return sorted(rows, key=lambda row: not row.differs)


def _rows(columns: list[dict[str, str]]) -> list[Row]:
    labels = dict.fromkeys(label for column in columns for label in column if column[label])
    return [Row(label, [column.get(label, "") for column in columns]) for label in labels]

"""Facts read off a result: its answer, the runs to compare, and how those differ."""

import math
import re
from statistics import median
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from torchbisect.model.result import GPU_LIBRARIES, Change, Probe, Result
from torchbisect.report.text import shorten
from torchbisect.system import units

Rows = dict[str, list[str]]
"""Each fact has a label, and a value for each of the runs that are compared."""


class Pair(NamedTuple):
    """The two sides of a change or, without one, the oldest and newest release that ran."""

    device: str
    probes: list[Probe]
    change: Change | None = None


def release_order(version: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        return Version("0")


def short_version(version: str) -> str:
    """Cut a nightly build's version to its month and day."""
    return re.sub(r".*\.dev\d{4}(\d\d)(\d\d).*", r"\1-\2", version)


def runs(result: Result) -> list[Probe]:
    return sorted(result.probes, key=lambda probe: (probe.package, release_order(probe.version)))


def on(device: str) -> str:
    return "" if device == "cpu" else f" on {device}"


def sides(change: Change, result: Result) -> str:
    package = f"{change.package} " if result.culprits else ""
    return f"{package}{change.before} → {change.after}{on(change.device)}"


def title(change: Change, result: Result) -> str:
    return f"{sides(change, result)}: {change.summary}"


def headline(result: Result) -> str:
    """A saved result may have no summary."""
    titles = "; ".join(title(change, result) for change in result.changes[:3])
    return result.summary or f"{result.package} {titles or f'is {result.verdict}.'}"


def about(result: Result) -> str:
    tool = f"torchbisect {result.tool_version}"
    return " · ".join(filter(None, [tool, result.platform, result.created]))


def search_was_cut_short(result: Result) -> bool:
    """An interruption during the later stages leaves the verdict as it is."""
    return result.interrupted and result.verdict == "inconclusive"


def pairs(result: Result) -> list[Pair]:
    if not result.changes:
        ran: dict[str, list[Probe]] = {}
        for probe in runs(result):
            if probe.status != "skipped":
                ran.setdefault(probe.device, []).append(probe)
        return [Pair(device, [first, *rest[-1:]]) for device, (first, *rest) in ran.items()]
    probes = {(probe.package, probe.version, probe.device): probe for probe in result.probes}
    found = []
    for change in result.changes:
        keys = [(version, change.device) for version in (change.before, change.after)]
        both = (probes.get((change.package, *key)) or probes.get(("", *key)) for key in keys)
        found.append(Pair(change.device, [probe for probe in both if probe], change))
    return found


def marked_lines(result: Result) -> set[int]:
    """Return the script's lines at which the releases part ways or, failing that, raise."""
    lines: set[int | None] = set()
    for _, probes, change in pairs(result):
        if not change or not change.explanation.line:
            lines.update(probe.error.line for probe in probes if probe.error)
        elif not change.explanation.file:
            lines.add(change.explanation.line)
    return {line for line in lines if line}


def outcome(probe: Probe) -> str:
    return probe.summary or probe.status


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


def run_details(probe: Probe) -> str:
    parts = [
        probe.status,
        probe.python and f"Python {probe.python}",
        probe.signal or (probe.exit_code is not None and f"exit code {probe.exit_code}"),
        probe.runs and units.plural(probe.runs, "run"),
        probe.failures and f"{probe.failures} failed",
        probe.holds is not None and f"predicate {_holding(probe)}",
        probe.seconds and units.duration(probe.seconds),
        probe.peak_memory and f"{units.measured(probe.peak_memory, 'memory')} peak",
        probe.cached and "cached environment",
        probe.status != "skipped" and not streams(probe) and "no output",
    ]
    return " · ".join(str(part) for part in parts if part)


def _holding(probe: Probe) -> str:
    return "holds" if probe.holds else "does not hold"


def results(pair: Pair, metric: str | None) -> Rows:
    """Return what the runs did: their outcomes, and then whatever those don't already say."""
    said = [outcome(probe) for probe in pair.probes]
    if pair.change and len(pair.change.outcomes) == len(said):
        said = pair.change.outcomes
    rows = {"Result": [shorten(text, 300) for text in said]}
    for label, values in _rows([_details(probe, metric) for probe in pair.probes]).items():
        is_said = all(value in text for value, text in zip(values, said, strict=True))
        if not is_said and (label != "Tensor" or judged_tensor(pair)):
            rows[label] = values
    return rows


def _details(probe: Probe, metric: str | None) -> dict[str, str]:
    found = {}
    if probe.error:
        found["Error"] = f"{probe.error.type}: {shorten(probe.error.message, 300)}".rstrip(": ")
    elif probe.signal:
        found["Signal"] = probe.signal
    elif probe.exit_code:
        found["Exit code"] = str(probe.exit_code)
    if watched := probe.watched:
        shape = str(watched.shape).replace("None", "?")
        parts = [shape, watched.dtype, watched.strides and f"strides {watched.strides}"]
        found["Tensor"] = ", ".join(part for part in parts if part)
    if probe.warnings:
        more = f" (and {len(probe.warnings) - 1} more)" if probe.warnings[1:] else ""
        found["Warning"] = shorten(probe.warnings[0], 300) + more
    if values := samples(probe):
        middle, low, high = (units.measured(f(values), metric) for f in (median, min, max))
        found["Median"] = f"{middle} ({low} to {high}, {len(values)} samples)"
    if probe.holds is not None:
        found["Predicate"] = _holding(probe)
    if 0 < probe.failures < probe.runs:
        found["Flaky"] = f"{probe.failures} of {probe.runs} runs failed"
    return found


def judged_tensor(pair: Pair) -> str:
    """Say which tensor was compared and how it was chosen, unless the change is elsewhere."""
    if change := pair.change:
        witness = change.basis.witness
        if change.kind in ("output", "files") or (witness and witness.kind == "variables"):
            return ""
    for probe in pair.probes:
        if watched := probe.watched:
            return f"{watched.name} ({watched.chosen})" if watched.name else watched.chosen
    return ""


def environments(pair: Pair) -> Rows:
    """Return everything that is known of the environments, differences first."""
    columns = [
        {"Python": one.python, "Wheel": one.wheel, "Build": one.build, "Commit": one.commit}
        | one.packages
        | one.variables
        for one in pair.probes
    ]
    unused = GPU_LIBRARIES if pair.device == "cpu" else ()
    rows = sorted(_rows(columns).items(), key=lambda row: len(set(row[1])) == 1)
    return {label: values for label, values in rows if not label.startswith(unused)}


def _rows(columns: list[dict[str, str]]) -> Rows:
    labels = (label for column in columns for label in column if column[label])
    return {label: [column.get(label, "") for column in columns] for label in labels}

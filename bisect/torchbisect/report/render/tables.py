"""The tables of `deps` and `support`, which every format shows."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from torchbisect.model.result import Change, Culprit, Result
from torchbisect.report.render import facts
from torchbisect.report.text import abridged
from torchbisect.system import units


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    code: tuple[int, ...] = ()
    """These columns hold code."""


def of_answer(result: Result) -> list[Table]:
    return [table for table in (_culprits(result), _tests(result)) if table.rows]


def mixes(result: Result) -> Table:
    rows = [[mix.name, mix.summary, str(mix.runs)] for mix in result.mixes]
    return Table("Mixes of the two sides", ["Mix", "Result", "Runs"], rows)


def gains(change: Change, metric: str | None) -> Table:
    rows = []
    for gain in change.explanation.gains:
        place = gain.file
        if gain.kind == "operation":
            place = f"{gain.file} line {gain.line}".strip()
        calls = " → ".join(f"{count:,}" for count in gain.calls)
        costs = " → ".join(units.measured(max(cost, 0), metric) for cost in gain.costs)
        rows.append([gain.name, place or "native code", calls, costs])
    header = ["Under the profiler", "Where", "Calls", f"Own {metric}"]
    return Table("What changed in cost", header, rows)


def _culprits(result: Result) -> Table:
    rows = [
        [one.package, one.from_ or "absent", one.to or "absent", _involved(one)]
        for one in result.culprits
    ]
    columns = 4 if any(row[3] for row in rows) else 3
    header = ["Culprit", "Old", "New", "With it"][:columns]
    return Table("The upgrade", header, [row[:columns] for row in rows])


def _involved(culprit: Culprit) -> str:
    kinds = {
        "breaks only with {}": culprit.partners,
        "can't be tried apart from {}": culprit.inseparable,
        "moves {} too, which is harmless": culprit.forces,
    }
    return "; ".join(text.format(abridged(names, 5)) for text, names in kinds.items() if names)


def _tests(result: Result) -> Table:
    """Neighbouring releases with the same results share a column."""
    ran = [probe for probe in facts.runs(result) if probe.status != "skipped"]
    if result.supported is None or not ran:
        return Table("", [], [])
    alike = groupby(ran, lambda probe: (probe.failed_tests, bool(probe.failures)))
    columns = [list(probes) for _, probes in alike]
    rows = [
        [test, *("fails" if test in probes[0].failed_tests else "" for probes in columns)]
        for test in sorted({test for probe in ran for test in probe.failed_tests})
    ]
    rows.append(["The whole run", *("fails" if p[0].failures else "passes" for p in columns)])
    spans = [units.span([probe.version for probe in probes]) for probes in columns]
    return Table("Tests by release", ["Test", *spans], rows)

"""From the traces of `torchbisect diff` to its result."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from torchbisect.compare.errors import changed_tests
from torchbisect.compare.origins import Line, Origin
from torchbisect.compare.traces import Gap, Trace
from torchbisect.diagnose.differences import Traced
from torchbisect.envs.machines import Machine
from torchbisect.model.result import ChangedLine, Command, Result, Verdict
from torchbisect.options import Options
from torchbisect.report import diff_notes, findings, redact
from torchbisect.report.behaviour import run_text
from torchbisect.report.release_result import blank_result
from torchbisect.system import units
from torchbisect.system.disclosure import Disclosure
from torchbisect.workload import Workload

_KINDS = ("exception", "shape", "mutation", "values", "dtype", "rounding", "warnings")
_MOST_TESTS = 50


def diff_result(
    traced: Traced, options: Options, workload: Workload, machine: Machine, reference: str
) -> Result:
    old, new = traced.old.run, traced.new.run
    drift = traced.origins.drifts.layers(options.rtol) if traced.origins else []
    origins = _listed(traced, has_drift=bool(drift) and options.rtol is None)
    sources = [workload.source, workload.named_code, *(it.code for it in traced.new.sites.values())]
    disclosure = Disclosure([old, new], *sources)
    tests = _tests(traced.new, origins)
    differences = [
        replace(
            _difference(origin, disclosure),
            tests=tests[origin.line][:_MOST_TESTS],
            test_count=len(tests[origin.line]),
            command=_finding(options, reference, origin),
        )
        for origin in origins
    ]
    verdict, summary = _answer(traced, differences, options)
    names = str(options.from_), str(options.to)
    return redact(
        replace(
            blank_result(options, workload, [machine]),
            verdict=verdict,
            summary=summary,
            command=options.command_line(reference, "diff"),
            probes=[findings.probe_of(old, names[0]), findings.probe_of(new, names[1])],
            traced=True,
            differences=differences,
            drift=drift,
            notes=diff_notes.notes(traced, origins, workload),
            commands=[*_commands(differences, options), *_for_failures(traced, options, reference)],
        )
    )


def _listed(traced: Traced, *, has_drift: bool) -> list[Origin]:
    """Return the most telling origin of each line, in the order in which the lines parted."""
    found = [it for it in traced.origins.found if not it.excuse] if traced.origins else []
    by_line: dict[tuple[Line, str], list[Origin]] = defaultdict(list)
    for origin in found:
        if not origin.is_mere_rounding or (has_drift and origin is found[0]):
            by_line[origin.line, origin.operation.module].append(origin)
    return [
        replace(
            min(
                alike,
                key=lambda it: (not it.effect and not _is_meaning(it), _KINDS.index(_kind(it))),
            ),
            follows={other for origin in alike for other in origin.follows} - {line},
        )
        for (line, _), alike in by_line.items()
    ]


def _is_meaning(origin: Origin) -> bool:
    return _kind(origin) in _KINDS[:4]


def _kind(origin: Origin) -> str:
    is_mutation = origin.variable and origin.gap.aspect in ("values", "shape")
    return "mutation" if is_mutation else origin.gap.aspect


def _difference(origin: Origin, disclosure: Disclosure) -> ChangedLine:
    gap, operation, kind = origin.gap, origin.operation, _kind(origin)
    before, after = _sides(gap, disclosure)
    effect = ""
    if origin.effect:
        site, later = origin.effect
        place = "" if (site.file, site.line) == origin.line else f" at {site.file}:{site.line}"
        effect = " → ".join(_sides(later, disclosure)) + place
    subject = origin.variable or ("an input" if origin.is_unexplained else "")
    return ChangedLine(
        file=origin.site.file,
        line=origin.site.line,
        code=origin.site.code,
        kind="values" if kind == "rounding" else kind,
        before=before,
        after=after,
        where=subject + disclosure.value(gap.part) + (str(list(gap.index)) if gap.index else ""),
        effect=effect,
        follows=len(origin.follows),
        module=operation.module or None,
        backward=operation.backward.partition(" ")[0] or None,
        error=gap.error if gap.error < float("inf") else None,
    )


def _sides(gap: Gap, disclosure: Disclosure) -> list[str]:
    if gap.aspect in ("exception", "warnings"):
        nothing = "no error" if gap.aspect == "exception" else "no warning"
        return [disclosure.message(text) if text else nothing for text in (gap.before, gap.after)]
    # A text that only spells a missing value is nobody's data.
    gaps = ("'None'", "'nan'", "'NaT'", "'<NA>'")
    return [text if text in gaps else disclosure.value(text) for text in (gap.before, gap.after)]


def _tests(trace: Trace, origins: list[Origin]) -> dict[Line, list[str]]:
    """The test in which a line first differed comes first."""
    reaching = trace.tests_reaching({origin.site.gate for origin in origins})
    return {
        origin.line: list(dict.fromkeys(filter(None, [origin.test, *reaching[origin.site.gate]])))
        for origin in origins
    }


def _answer(
    traced: Traced, differences: list[ChangedLine], options: Options
) -> tuple[Verdict, str]:
    old, new = traced.old.run, traced.new.run
    lines = len({(one.file, one.line) for one in differences})
    if lines:
        gets = "gets another result" if lines == 1 else "get other results"
        return "changed", f"{units.plural(lines, 'line')} of your code {gets}. {_ends(traced)}"
    for name, run in ((options.from_, old), (options.to, new)):
        if run.status != "ok" and not any(t.status == "passed" for t in run.tests.values()):
            return (
                "inconclusive",
                f"Inconclusive: with {name}, the workload ends early: {run_text(run)}.",
            )
    if "" in traced.disturbed:
        return "inconclusive", "Inconclusive: the workload ends otherwise when it is traced."
    if not traced.old.reached or not traced.new.reached:
        return "inconclusive", "Inconclusive: none of your own code ran in a traced process."
    if changed_tests(old, new).keys() - traced.disturbed or old.status != new.status:
        return "inconclusive", f"Inconclusive: no line was seen to differ. {_ends(traced)}"
    if traced.origins and any(origin.excuse == "unread" for origin in traced.origins.found):
        return "inconclusive", "Inconclusive: values differ that were too large to keep."
    return "unchanged", f"No line of your code gets another result. {_ends(traced)}"


def _ends(traced: Traced) -> str:
    old, new = traced.old.run, traced.new.run
    if changed := changed_tests(old, new).keys() - traced.disturbed:
        ends = "ends" if len(changed) == 1 else "end"
        return f"{units.plural(len(changed), 'test')} {ends} otherwise on the new side."
    passed = sum(test.status == "passed" for test in new.tests.values())
    if failed := len(new.failed_tests):
        return f"On both sides, {passed} of the tests pass and {failed} fail."
    if passed:
        return f"{f'All {passed} tests pass' if passed > 1 else 'The test passes'} on both sides."
    if old.status == new.status == "ok":
        return "It runs to its end on both sides."
    return f"Old side: {run_text(old)}. New side: {run_text(new)}."


def _finding(options: Options, reference: str, origin: Origin) -> str:
    watching = replace(
        options, watch=f"{origin.site.file}:{origin.site.line}", all=False, explain=False
    )
    return watching.command_line(reference, "" if options.package else "deps")


def _for_failures(traced: Traced, options: Options, reference: str) -> list[Command]:
    old, new = traced.old.run, traced.new.run
    if old.status == new.status and not changed_tests(old, new):
        return []
    text = replace(options, all=False).command_line(reference, "" if options.package else "deps")
    return [Command(purpose="Find out why the sides end differently", text=text)]


def _commands(differences: list[ChangedLine], options: Options) -> list[Command]:
    if not differences:
        return []
    first = min(differences, key=lambda one: not one.changes_meaning)
    what = "release" if options.package else "package and the release"
    others = ", or another line in its place" if differences[1:] else ""
    purpose = f"Find the {what} that changed {first.file}:{first.line}{others}"
    return [Command(purpose=purpose, text=first.command)]

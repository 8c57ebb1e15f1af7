"""From the traces of `torchbisect diff` to its result."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from torchbisect.agent.rewriting import line_of
from torchbisect.compare.errors import changed_tests
from torchbisect.compare.origins import Line, Origin
from torchbisect.compare.traces import Gap, Trace
from torchbisect.diagnose.differences import Traced
from torchbisect.envs.machines import Machine
from torchbisect.model.result import ChangedLine, Command, Result
from torchbisect.options import Options
from torchbisect.report import findings, headlines
from torchbisect.report.behaviour import run_text
from torchbisect.report.text import abridged
from torchbisect.run.siblings import visible_files
from torchbisect.system import logs, units
from torchbisect.system.disclosure import Disclosure
from torchbisect.workload import Workload

_KINDS = ("exception", "shape", "mutation", "values", "dtype", "rounding", "warnings")
_MOST_TESTS = 50
_OPERATIONS = (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp, ast.Compare)
_EXCUSES = {
    "draws": "The sides draw other random numbers at {}, so what follows from there is not listed.",
    "unread": "The values at {} differ, and were too large to keep and compare.",
    "version": "A package's version is read at {}, and what follows from that is not listed.",
}


def diff_result(
    traced: Traced, options: Options, workload: Workload, machine: Machine, reference: str
) -> Result:
    old, new = traced.old.run, traced.new.run
    drift = traced.origins.drifts.layers(options.rtol) if traced.origins else []
    origins = _listed(traced, has_drift=bool(drift) and options.rtol is None)
    sources = [workload.source, workload.named_code, *(it.code for it in traced.new.sites.values())]
    disclosure = Disclosure([old, new], *sources)
    reaching = traced.new.tests_reaching({origin.site.gate for origin in origins})
    bisecting, differences = "" if options.package else "deps", []
    for origin in origins:
        # The test in which a line first differed comes first.
        tests = list(dict.fromkeys(filter(None, [origin.test, *reaching[origin.site.gate]])))
        watching = replace(options, watch=_named([origin.line]), all=False, explain=False)
        command = watching.command_line(reference, bisecting)
        differences.append(_changed_line(origin, disclosure, tests, command))
    commands = []
    if first := min(differences, key=lambda one: not one.changes_meaning, default=None):
        what = "release" if options.package else "package and the release"
        others = ", or another line in its place" if differences[1:] else ""
        purpose = f"Find the {what} that changed {first.file}:{first.line}{others}"
        commands.append(Command(purpose=purpose, text=first.command))
    if old.status != new.status or changed_tests(old, new):
        text = replace(options, all=False).command_line(reference, bisecting)
        commands.append(Command(purpose="Find out why the sides end differently", text=text))
    result = replace(
        findings.blank(options, workload, [machine], options.command_line(reference, "diff")),
        probes=[*map(findings.probe_of, (old, new), (str(options.from_), str(options.to)))],
        traced=True,
        differences=differences,
        drift=drift,
        commands=commands,
    )
    listed = {origin.line for origin in origins}
    if listed:
        gets = "gets another result" if len(listed) == 1 else "get other results"
        answer = f"{units.plural(len(listed), 'line')} of your code {gets}. {_ends(traced)}"
        result = replace(result, verdict="changed")
    elif doubt := _doubt(traced, options):
        answer = f"Inconclusive: {doubt}"
    else:
        answer = f"No line of your code gets another result. {_ends(traced)}"
        result = replace(result, verdict="unchanged")
    notes = [*_unseen(traced, workload), *_unlisted(traced, listed)]
    return headlines.concluded(result, answer, notes)


def _listed(traced: Traced, *, has_drift: bool) -> list[Origin]:
    """Return the most telling origin of each line, in the order in which the lines parted."""
    found = [it for it in traced.origins.found if not it.excuse] if traced.origins else []
    by_line: dict[tuple[Line, str], list[Origin]] = defaultdict(list)
    for origin in found:
        if not origin.is_mere_rounding or (has_drift and origin is found[0]):
            by_line[origin.line, origin.operation.module].append(origin)
    listed = []
    for (line, _), alike in by_line.items():
        follows = {other for origin in alike for other in origin.follows} - {line}
        listed.append(replace(min(alike, key=_rank), follows=follows))
    return listed


def _rank(origin: Origin) -> tuple[bool, int]:
    """The first four kinds change the meaning, and so does any that has an effect."""
    place = _KINDS.index(_kind(origin))
    return place >= 4 and not origin.effect, place


def _kind(origin: Origin) -> str:
    is_mutation = origin.variable and origin.gap.aspect in ("values", "shape")
    return "mutation" if is_mutation else origin.gap.aspect


def _changed_line(origin: Origin, shown: Disclosure, tests: list[str], command: str) -> ChangedLine:
    gap, operation, kind = origin.gap, origin.operation, _kind(origin)
    before, after = _sides(gap, shown)
    effect = ""
    if origin.effect:
        site, later = origin.effect
        place = "" if (site.file, site.line) == origin.line else f" at {site.file}:{site.line}"
        effect = " → ".join(_sides(later, shown)) + place
    subject = origin.variable or ("an input" if origin.is_unexplained else "")
    return ChangedLine(
        file=origin.site.file,
        line=origin.site.line,
        code=origin.site.code,
        kind="values" if kind == "rounding" else kind,
        before=before,
        after=after,
        where=subject + shown.value(gap.part) + (str(list(gap.index)) if gap.index else ""),
        effect=effect,
        follows=len(origin.follows),
        tests=tests[:_MOST_TESTS],
        test_count=len(tests),
        command=command,
        module=operation.module or None,
        backward=operation.backward.partition(" ")[0] or None,
        error=gap.error if gap.error < float("inf") else None,
    )


def _sides(gap: Gap, disclosure: Disclosure) -> list[str]:
    if gap.aspect in ("exception", "warnings"):
        nothing = "no error" if gap.aspect == "exception" else "no warning"
        return [disclosure.message(text) if text else nothing for text in (gap.before, gap.after)]
    # A text that only spells a missing value is nobody's data.
    nulls = ("'None'", "'nan'", "'NaT'", "'<NA>'")
    old, new = (it if it in nulls else disclosure.value(it) for it in (gap.before, gap.after))
    return [old, new.replace("<str of", "<another str of") if new == old else new]


def _doubt(traced: Traced, options: Options) -> str:
    """Say why it means little that no line differs, if it does."""
    old, new = traced.old.run, traced.new.run
    for name, run in ((options.from_, old), (options.to, new)):
        if run.status != "ok" and not any(t.status == "passed" for t in run.tests.values()):
            return f"with {name}, the workload ends early: {run_text(run)}"
    if "" in traced.disturbed:
        return "the workload ends otherwise when it is traced"
    if not traced.old.reached or not traced.new.reached:
        return "none of your own code ran in a traced process"
    if changed_tests(old, new).keys() - traced.disturbed or old.status != new.status:
        return f"no line was seen to differ. {_ends(traced)}"
    if traced.origins and any(origin.excuse == "unread" for origin in traced.origins.found):
        return "values differ that were too large to keep"
    return ""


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


def _unseen(traced: Traced, workload: Workload) -> Iterator[str]:
    trace, runs = traced.new, (traced.old.run, traced.new.run)
    ran = _lines(trace, trace.reached)
    if every := {(site.file, site.line) for site in trace.sites.values()}:
        total = len(every) + _never_imported(workload, {file for file, _ in every})
        missed = total - len(ran)
        yield (
            f"Of the {total:,} lines of your code that compute something, {missed:,}"
            f" ({missed / total:.0%}) never ran under the tracer."
        )
    if any(run.chance is None and run.status == "ok" for run in runs):
        yield "The workload started other processes, which were not traced."
    if trace.in_threads:
        yield f"Other threads were not traced. They ran {_named(_lines(trace, trace.in_threads))}."
    if trace.thinned:
        lines = units.plural(len(_lines(trace, trace.thinned)), "line")
        yield f"Only some of the repeats of {lines} were compared. `--all` compares every one."
    if any(run.study and run.study.compiled for run in runs):
        yield "torch.compile was switched off, since compiled code can't be traced."
    if tests := sorted(traced.disturbed - {""}):
        yield f"These tests fail only when they are traced, and are left out: {abridged(tests, 4)}."


def _unlisted(traced: Traced, listed: set[Line]) -> Iterator[str]:
    if not traced.origins:
        return
    found = [origin for origin in traced.origins.found if origin.line not in listed]
    if traced.shared_draws:
        yield "Both sides were given the weights and the random tensors that the old side drew."
    if noisy := traced.origins.noisy - listed:
        yield f"What varies from run to run was not compared, at {_named(noisy)}."
    if rounded := {origin.line for origin in found if origin.is_mere_rounding}:
        yield f"Results differ only by rounding at {_named(rounded)}. `--rtol 0` lists them."
    for excuse, sentence in _EXCUSES.items():
        if lines := {origin.line for origin in found if origin.excuse == excuse}:
            yield sentence.format(_named(lines))


def _lines(trace: Trace, gates: set[str]) -> set[Line]:
    return {(site.file, site.line) for site in trace.sites.values() if site.gate in gates}


def _named(lines: Iterable[Line]) -> str:
    return abridged([f"{file}:{line}" for file, line in sorted(lines)], 4)


def _never_imported(workload: Workload, imported: set[str]) -> int:
    """Count the lines with operations in the project's other modules."""
    count = 0
    for module in workload.project.modules().values() if workload.project else ():
        for path in visible_files(module) if module.is_dir() else [module]:
            names = {"/".join(path.parts[start:]) for start in range(len(path.parts))}
            if path.suffix == ".py" and not names & imported:
                with logs.suppressed(OSError, SyntaxError, ValueError):
                    nodes = ast.walk(ast.parse(path.read_bytes()))
                    count += len({line_of(node) for node in nodes if isinstance(node, _OPERATIONS)})
    return count

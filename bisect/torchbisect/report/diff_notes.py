"""What `torchbisect diff` did not see, or saw and did not list."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from torchbisect.agent.gates import line_of
from torchbisect.compare.origins import Line, Origin
from torchbisect.compare.traces import Trace
from torchbisect.diagnose.differences import Traced
from torchbisect.report.text import abridged
from torchbisect.run.siblings import visible_files
from torchbisect.system import logs, units
from torchbisect.workload import Workload

_OPERATIONS = (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp, ast.Compare)
_EXCUSES = {
    "draws": "The sides draw other random numbers at {}, so what follows from there is not listed.",
    "unread": "The values at {} differ, and were too large to keep and compare.",
    "version": "A package's version is read at {}, and what follows from that is not listed.",
}


def notes(traced: Traced, listed: list[Origin], workload: Workload) -> list[str]:
    return [*_unseen(traced, workload), *_unlisted(traced, {origin.line for origin in listed})]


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

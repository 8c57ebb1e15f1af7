"""A first script that shows the change under plain Python, from which edits can go on."""

from __future__ import annotations

import ast
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from torchbisect.compare import errors
from torchbisect.compare.predicate import Predicate
from torchbisect.diagnose.cause.cause import Location
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.shrink import isolation, passes
from torchbisect.diagnose.shrink.symptoms import (
    NotShrunk,
    Shortfall,
    Symptom,
    SymptomCheck,
    is_visible,
)
from torchbisect.model.records import Run
from torchbisect.model.study_messages import Statement, StudyOrders
from torchbisect.system import logs
from torchbisect.workload import Workload
from torchbisect.workload.text import to_text

_log = logging.getLogger(__name__)

_NAME = "minimal.py"
# These say what a value is. Its text also changes when only the way of writing it does.
_VIEWS = (".shape", ".dtype", ".tolist()", ".to_dict('list')", ".stride()")
_PROBE = "try: print('@{0}', str({1})[:2000].encode())\nexcept Exception: pass\n"

Script = Callable[[str], Workload]


@dataclass(frozen=True)
class Start:
    source: str
    script: Script
    """This makes the workload that runs for the source, or for a smaller version of it."""
    symptom: Symptom


def isolated(check: SymptomCheck, site: Location) -> Start | None:
    """Try the statement alone. For a command, also try the lines that lead up to it."""
    side = min(check.sides, key=lambda side: side.typical.status != "ok")
    original = side.request.workload
    code = "" if site.file or original.command else original.source
    if site.file and original.folder:
        with logs.suppressed(OSError):
            code = to_text((original.folder / site.file).read_bytes())[1]
    if not (statements := isolation.leading_to(code, site.line or 0)):
        return None
    disclosure = side.disclosure(code)
    alone = Workload(name=_NAME, source="", device=original.device)
    for part in (statements[-1:], statements)[: 2 if original.command and statements[1:] else 1]:
        lines = part[0].lineno, part[0].end_lineno or part[0].lineno
        orders = StudyOrders(statement=Statement(site.file, lines, isolation.expressions(part)))
        study = side.study(orders).study
        found = list(isolation.scripts(part, study.operands, disclosure)) if study else []
        for fill in (str, isolation.counting):
            for source, variables in found:
                if fill is not str and fill(source) == source:
                    continue
                source = passes.seeded(passes.without_unused_imports(source))
                _log.debug("trying this alone:\n%s", fill(source))
                if passes.undefined_names(source) or passes.harmless(source) != source:
                    continue
                for start in _revealed(check, source, variables, partial(_filled, alone, fill)):
                    if not _stand_ins_differ(check, start):
                        return start
    return None


def _stand_ins_differ(check: SymptomCheck, start: Start) -> bool:
    """Tell whether the output differs even without the statement."""
    body = ast.parse(start.source).body
    rest = passes.written(ast.Module([*body[:-2], body[-1]], []))
    if not ast.unparse(body[-1]).startswith("print(") or passes.undefined_names(rest):
        return False
    return bool(check.symptom(start.script(rest), start.symptom))


def _filled(workload: Workload, fill: Callable[[str], str], source: str) -> Workload:
    return replace(workload, source=fill(source))


def whole(check: SymptomCheck) -> Start:
    """Turn the whole script into one that needs no arguments, seeds or predicate from outside."""
    request = check.sides[1].request
    if request.workload.command:
        raise NotShrunk(Shortfall.NOT_ISOLATED)
    source = passes.written(ast.parse(request.workload.source))
    if request.arguments:
        source = passes.after_imports(source, f"import sys\nsys.argv[1:] = {[*request.arguments]}")
    if request.default_device:
        placed = f"import torch\ntorch.set_default_device({request.device!r})"
        source = passes.after_imports(source, placed)
    script = partial(_filled, replace(request.workload, name=_NAME, path=None), str)
    harmless = passes.harmless(source)
    for version in dict.fromkeys((harmless, source) if request.sandbox else (harmless,)):
        if start := _showing(check, passes.seeded(version), script):
            return start
    deletes = harmless != source and not request.sandbox
    raise NotShrunk(Shortfall.DELETES if deletes else Shortfall.NOT_SHOWN)


def _showing(check: SymptomCheck, source: str, script: Script) -> Start | None:
    """Use the script as it is if it shows the change, or else make it print what was judged."""
    request, sides = check.sides[1].request, check.sides[1].sides
    printed = Predicate(output=sides.predicate.output, error=sides.predicate.error)
    difference = sides.comparator.difference(sides.old, sides.new)
    judges_a_value = sides.predicate.kinds or request.expect or request.watch
    failed = sides.old.status != "ok" or sides.new.status != "ok"
    if difference and (printed or failed or (is_visible(difference) and not judges_a_value)):
        symptom = check.symptom(
            script(source), Symptom((sides.old, sides.new), difference, printed)
        )
        return Start(source, script, symptom) if symptom else None
    source = passes.silenced(source)
    last = ast.parse(source).body[-1]
    judged = request.expect or request.watch or (sides.new.watched and sides.new.watched.name)
    if difference and difference.channel[0] == "variables" and not request.expect:
        expression, is_bare, _ = difference.where.partition(" on line ")
        judged = expression if is_bare else re.split(r"\W", expression)[0]
    if not judged and isinstance(last, ast.Expr):
        judged = ast.unparse(last)
    return next(_revealed(check, source, [f"({judged})"], script), None) if judged else None


def _revealed(
    check: SymptomCheck, source: str, variables: Sequence[str], script: Script
) -> Iterator[Start]:
    """Yield the source with a print of each thing that differs, and alone if it fails or warns."""
    probes = [(variable, view) for variable in variables for view in (*_VIEWS, "")]
    probing = "".join(_PROBE.format(n, "".join(probe)) for n, probe in enumerate(probes))
    runs = [check.run(side, script(source + probing)) for side in check.sides]
    if not all(map(_is_expected, runs, check.sides)):
        return
    endings = [f"print({variable}{view})\n" for variable, view in _differing(probes, runs)]
    warned = any(_warns_alike(run, side) for run, side in zip(runs, check.sides, strict=True))
    if warned or any(run.status != "ok" for run in runs):
        endings.append("")
    for ending in endings:
        shown = passes.written(ast.parse(source + ending))
        if symptom := check.symptom(script(shown)):
            yield Start(shown, script, symptom)


def _differing(probes: list[tuple[str, str]], runs: list[Run]) -> Iterator[tuple[str, str]]:
    """Yield the probes that differ. A value's own text counts only if no view applies to it."""
    old, new = (
        {probes[int(n)]: text for n, text in re.findall(r"^@(\d+) (b.*)", run.stdout, re.MULTILINE)}
        for run in runs
    )
    viewed = [variable for variable, view in old if view]
    for (variable, view), text in old.items():
        has_a_view = any(one.partition("[")[0] == variable.partition("[")[0] for one in viewed)
        if new.get((variable, view), text) != text and (view or not has_a_view):
            yield variable, view


def _is_expected(run: Run, side: Side) -> bool:
    """A stand-in that a release rejects for a reason of its own would be another bug."""
    typical = side.typical
    if not run.error:
        return run.status in ("ok", typical.status)
    known = filter(None, (typical.error, *(test.error for test in typical.tests.values())))
    if any(errors.similar(run.error.message, error.message) for error in known):
        return True
    first_line = run.error.message.strip().partition("\n")[0]
    return bool(first_line) and first_line in typical.stdout + typical.stderr


def _warns_alike(run: Run, side: Side) -> bool:
    return any(errors.similar(a, b) for a in run.warnings for b in side.typical.warnings)

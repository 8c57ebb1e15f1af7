"""A small script as a test that passes on one release and fails on the other.

The test needs no import of pytest, which the environments may lack, so it can be run in both.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.shrink import passes
from torchbisect.model.records import Run
from torchbisect.system import logs
from torchbisect.system.redaction import redact_text

NAME = "test_regression.py"
_CALL = '\n__name__ = "test_regression"\ntest_regression()\n'
_OTHER_SEED = 7002
_RAISES = """
try:
    SCRIPT
except Exception as error:
    assert type(error).__name__ == {type!r}
    assert {message!r} in str(error)
else:
    raise AssertionError('nothing was raised')
"""
_PRINTS = """
import contextlib
import io
with contextlib.redirect_stdout(io.StringIO()) as printed:
    SCRIPT
assert {line!r} {operator} printed.getvalue().splitlines()
"""
_WARNS = """
import warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter('always')
    SCRIPT
assert {line!r} {operator} ' '.join((str(warning.message) for warning in caught))
"""


def regression_test(script: str, broken: Side, wanted: Side) -> str:
    """Return the plainest test that is seen to tell the sides apart, or nothing."""
    workload = replace(
        wanted.request.workload, name=NAME, path=None, command=(), named_code="", only_tests=()
    )

    def run(side: Side, source: str, seed: int = 0) -> Run:
        return side.run_alone(replace(workload, source=source), seed=seed)

    good, bad = run(wanted, script), run(broken, script)
    package = broken.request.candidate.package
    title = f"This passes with {package} {wanted.version} and fails with {broken.version}."
    statements = _without_main_guard(ast.parse(script).body)
    imports = list(takewhile(lambda one: isinstance(one, passes.IMPORTS), statements[:-1]))
    for body in _bodies(statements[len(imports) :], good, bad):
        # Under the package's own imports, those that the assertion needs would look out of place.
        own = list(takewhile(lambda one: isinstance(one, ast.Import), body[:-1]))
        (function,) = _around("def test_regression(): SCRIPT", body[len(own) :])
        code = passes.written(ast.Module([*imports, *own, function], []))
        test = redact_text(f'"""{title}"""\n\n{code}'.replace("\n\ndef test_", "\n\n\ndef test_"))
        passing = (run(wanted, test + _CALL, seed) for seed in (0, _OTHER_SEED))
        failing = (run(broken, test + _CALL, seed) for seed in (0, _OTHER_SEED))
        failures = {"raised", bad.status} - {"ok"}
        if all(r.status == "ok" for r in passing) and all(r.status in failures for r in failing):
            return test
    return ""


def _bodies(script: list[ast.stmt], good: Run, bad: Run) -> Iterator[list[ast.stmt]]:
    """Yield the script with each assertion that may hold only for the good run."""
    if good.error:
        message = good.error.message.strip().partition("\n")[0]
        name = good.error.type.rpartition(".")[2]
        yield _around(_RAISES.format(type=name, message=message), script)
        return
    for assertion in _for_last_print(script, good):
        yield [*script[:-1], *ast.parse(assertion).body]
    if bad.status != "ok":
        yield script
    printed = [run.stdout.splitlines() for run in (good, bad)]
    warned = [[text.partition(": ")[2][:60] for text in run.warnings] for run in (good, bad)]
    for template, (ours, theirs) in ((_PRINTS, printed), (_WARNS, warned)):
        for operator, lines, others in (("in", ours, theirs), ("not in", theirs, ours)):
            for line in [line for line in lines if line not in others][:1]:
                yield _around(template.format(line=line, operator=operator), script)


def _for_last_print(script: list[ast.stmt], good: Run) -> Iterator[str]:
    match script[-1]:
        case ast.Expr(ast.Call(ast.Name("print"), [_, *_] as values, [])):
            pass
        case _:
            return
    text = good.stdout.removesuffix("\n")
    if any("print(" in ast.unparse(statement) for statement in script[:-1]):
        text = text.rpartition("\n")[2]
    shown = [ast.unparse(value) for value in values]
    if len(shown) > 1:
        yield f"assert ' '.join(map(str, [{', '.join(shown)}])) == {text!r}"
        return
    literal = ""
    with logs.suppressed(ValueError, SyntaxError, TypeError):
        literal = repr(ast.literal_eval(text))
    if literal:
        yield f"assert ({shown[0]}) == {literal}"
    yield f"assert ({shown[0]}) == {text!r}"
    yield f"assert str({shown[0]}) == {text!r}"


def _around(template: str, script: list[ast.stmt]) -> list[ast.stmt]:
    """Put the script in the place of the word SCRIPT."""
    tree = ast.parse(template)
    for statement in tree.body:
        if "SCRIPT" in map(ast.unparse, getattr(statement, "body", [])):
            vars(statement)["body"][-1:] = script
    return tree.body


def _without_main_guard(script: list[ast.stmt]) -> list[ast.stmt]:
    """pytest imports the file, so the guard would leave nothing to run."""
    match script[-1]:
        case ast.If(ast.Compare(ast.Name("__name__")), body):
            return [*script[:-1], *body]
    return script

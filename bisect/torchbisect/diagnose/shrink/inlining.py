"""Edits that put a function or a value in the place where it is used."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchbisect.diagnose.shrink.edits import blocks_of, replaced

_LONGEST_LINE = 64


def functions(source: str) -> Iterator[str]:
    """A function's body in place of its only call."""
    tree = ast.parse(source)
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        uses = _uses(tree, function.name)
        calls = [n for n in ast.walk(tree) if isinstance(n, ast.Call) and [n.func] == uses]
        if not calls:
            continue
        steps = function.body
        result: ast.expr = ast.Constant(None)
        if isinstance(last := steps[-1], ast.Return) and last.value:
            steps, result = steps[:-1], last.value
        holder = _statement_of(tree, calls[0])
        steps = [*_arguments(function, calls[0]), *steps]
        if ast.unparse(holder) != ast.unparse(calls[0]) or function.body[-1] not in steps:
            steps += ast.parse(replaced(ast.Module([holder], []), {calls[0]: result})).body
        yield replaced(tree, {function: [], holder: steps})


def values(source: str) -> Iterator[str]:
    """A value in place of its name, if it is plain or used once, and no name if it is not used."""
    tree = ast.parse(source)
    for statement in ast.walk(tree):
        if not isinstance(statement, ast.Assign):
            continue
        target, value = statement.targets[0], statement.value
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs = zip(target.elts, value.elts, strict=False)
            yield replaced(tree, {statement: [ast.Assign([one], its) for one, its in pairs]})
        names = (node.id for node in ast.walk(target) if isinstance(node, ast.Name))
        uses = [use for name in names for use in _uses(tree, name)]
        if not uses:
            yield replaced(tree, {statement: [ast.Expr(value)]})
        elif isinstance(target, ast.Name):
            uses = [use for use in uses if use not in ast.walk(value)]
            if isinstance(value, ast.Constant | ast.Name) or _fits(tree, uses, value):
                yield replaced(tree, {statement: [], **dict.fromkeys(uses, value)})


def _fits(tree: ast.Module, uses: list[ast.Name], value: ast.expr) -> bool:
    """Whether its one use would stay easy to read."""
    if len(uses) != 1 or any(uses[0] is getattr(node, "func", None) for node in ast.walk(tree)):
        return False
    line = ast.unparse(_statement_of(tree, uses[0])).partition("\n")[0]
    return len(line) + len(ast.unparse(value)) <= _LONGEST_LINE


def _arguments(function: ast.FunctionDef, call: ast.Call) -> list[ast.stmt]:
    names = [parameter.arg for parameter in function.args.args]
    given = dict(zip(names[::-1], function.args.defaults[::-1], strict=False))
    given |= dict(zip(names, call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return [
        ast.Assign([ast.Name(name, ast.Store())], value)
        for name, value in given.items()
        if ast.unparse(value) != name
    ]


def _uses(tree: ast.Module, name: str) -> list[ast.Name]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return [node for node in names if node.id == name and isinstance(node.ctx, ast.Load)]


def _statement_of(tree: ast.Module, part: ast.expr) -> ast.stmt:
    statements = (s for node in ast.walk(tree) for block in blocks_of(node) for s in block)
    return [statement for statement in statements if part in ast.walk(statement)][-1]

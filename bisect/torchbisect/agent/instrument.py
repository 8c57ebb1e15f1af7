"""Compiling the script with a few calls to the watcher added.

The file is not touched, and line numbers stay. Only the top level is instrumented, and functions
that nothing else can reach, such as ``main``: code that a model, TorchScript or torch.compile runs
is compiled as written, but for its handlers of exceptions.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from importlib.util import decode_source
from types import CodeType

from .devices import NOTE_CAUGHT
from .watch import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

HANDLE = "__torchbisect__"
_PRINTERS = ("print", "pprint", "display", "displayhook")
_WRITERS = ("write", "debug", "info", "warning")
_FORMATTERS = ("format", "round", "str", "repr")
_COMPILES = re.compile(rb"\b(compile|export|_dynamo|cond|while_loop|flex_attention)\b")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def compile_script(
    path: str,
    watcher: Watcher,
    *,
    time_imports: bool = False,
    last_pass: ast.NodeTransformer | None = None,
) -> CodeType:
    with open(path, "rb") as file:
        source = file.read()
    try:
        tree = _instrumented(ast.parse(source, path), source, watcher, time_imports)
        if last_pass:
            tree = last_pass.visit(ast.fix_missing_locations(tree))
        if b"torch" in source:
            _note_caught_errors(tree)
        return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
    except RecursionError:  # Python compiles deeper expressions than its syntax trees can hold
        return compile(source, path, "exec", dont_inherit=True)


def guard_body(node: Any, handlers: list[ast.ExceptHandler], finally_: list[ast.stmt]) -> None:
    """Put the body of a block or a function into a ``try`` statement. A docstring stays outside."""
    start = int(isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None)
    if node.body[start:]:
        guarded = ast.Try(node.body[start:], handlers, [], finally_)
        node.body[start:] = [ast.copy_location(guarded, node.body[start])]


def call(dotted: str, *arguments: ast.expr) -> ast.Call:
    name, *attributes = dotted.split(".")
    function: ast.expr = ast.Name(name, ast.Load())
    for attribute in attributes:
        function = ast.Attribute(function, attribute, ast.Load())
    return ast.Call(function, list(arguments), [])


def _instrumented(tree: ast.Module, source: bytes, watcher: Watcher, time_imports: bool) -> Any:
    lines = decode_source(source).split("\n")
    functions = _only_called(tree, _SCOPES + _LOOPS)
    watcher.assigned = {
        "<module>": _assignments(tree) + _declared_global(tree),
        **{f.name: _assignments(f) for f in functions},
    }
    if not any(map(_printer, ast.walk(tree))):
        _watch_bare_expressions(tree.body[:-1], lines)
        if tree.body and isinstance(tree.body[-1], ast.Assign):
            watcher.result = getattr(tree.body[-1].targets[0], "id", "")
    _watch_last_expression(tree.body, lines)
    for scope in (tree, *functions):
        for node in list(_walk(scope)):
            if _printer(node):
                _PrintedShapes(lines).generic_visit(node)
        if time_imports:
            _time_imports(scope)
    helpers = functions if _COMPILES.search(source) else _only_called(tree, _SCOPES)
    for scope in (tree, *helpers):
        for node in list(_walk(scope)):
            if isinstance(node, ast.Call) and _printer(node, _PRINTERS + _WRITERS):
                node.args = [_shown(argument, node.lineno) for argument in node.args]
    for function in functions:
        guard_body(function, [], [ast.Expr(call(f"{HANDLE}.watcher.leave", call("locals")))])
    return tree


def _walk(scope: ast.AST, skip: tuple[type, ...] = _SCOPES) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        if not isinstance(node, skip):
            yield node
            pending += ast.iter_child_nodes(node)


def _only_called(tree: ast.Module, outside: tuple[type, ...]) -> list[ast.FunctionDef]:
    """Plain functions that are only ever called, `outside` these, from the top level or another."""
    mentions = Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    plain = {
        node.name: node
        for node in tree.body
        if isinstance(node, ast.FunctionDef)
        and not node.decorator_list
        and not any(isinstance(inner, (ast.Yield, ast.YieldFrom)) for inner in _walk(node))
    }
    calls: Counter[str] = Counter()
    scopes: list[Any] = [tree]
    for scope in scopes:
        for node in _walk(scope, outside):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                name = node.func.id
                calls[name] += 1
                if name in plain and calls[name] == mentions[name]:
                    scopes.append(plain.pop(name))
    return scopes[1:]


def _assignments(scope: ast.AST) -> list[tuple[int, str]]:
    """Lines and names, the latest first."""
    names = [n for n in _walk(scope) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return [(n.lineno, n.id) for n in sorted(names, key=lambda n: (-n.lineno, n.col_offset))]


def _declared_global(tree: ast.Module) -> list[tuple[int, str]]:
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.Global))
    return [(0, name) for statement in statements for name in statement.names]


def _shown(node: ast.expr, line: int) -> ast.expr:
    """Hand the watcher each value in an argument of ``print``, before it is rounded or elided."""
    if isinstance(node, ast.JoinedStr):
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                part.value = _shown(part.value, line)
    elif isinstance(node, ast.BinOp) and isinstance(_literal(node.left), str):
        node.right = _shown(node.right, line)
    elif isinstance(node, ast.Call) and _printer(node, _FORMATTERS):
        node.args = [_shown(argument, line) for argument in node.args]
    elif not isinstance(node, ast.Starred) and _literal(node) is None:
        return _watched("shown", f"{getattr(node, 'id', 'printed')} on line {line}", node)
    return node


def _watch_bare_expressions(body: list[ast.stmt], lines: list[str]) -> None:
    """Code that prints nothing was tried at a prompt, where each expression shows its value."""
    for node in body:
        if isinstance(node, ast.Expr) and _literal(node.value) is None:
            node.value = _wrap("bare", node.value, lines)


def _watch_last_expression(body: list[ast.stmt], lines: list[str]) -> None:
    last = body[-1] if body else None
    if isinstance(last, (ast.If, ast.With, ast.Try)):
        _watch_last_expression(last.body, lines)
    elif isinstance(last, ast.Expr):
        value = last.value
        if isinstance(value, ast.Call) and _printer(value):
            if value.args and isinstance(value.args[-1], (ast.Call, ast.BinOp, ast.Subscript)):
                value.args[-1] = _wrap("printed_last", value.args[-1], lines)
        elif _shape_owner(value):
            _wrap_owner("last", value, lines)
        elif not isinstance(_literal(value), str):
            last.value = _wrap("last", value, lines)


class _PrintedShapes(ast.NodeTransformer):
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines

    def visit(self, node: ast.AST) -> ast.AST:
        if _shape_owner(node):
            _wrap_owner("printed", node, self._lines)
            return node
        return node if isinstance(node, _SCOPES) else self.generic_visit(node)


def _time_imports(scope: ast.AST) -> None:
    for node in [scope, *_walk(scope)]:
        body = getattr(node, "body", None)
        for place, statement in enumerate(body if isinstance(body, list) else []):
            is_import = isinstance(statement, (ast.Import, ast.ImportFrom))
            if is_import and body and getattr(statement, "module", "") != "__future__":
                timed = ast.With(
                    [ast.withitem(call(f"{HANDLE}.meter.importing"), None)], [statement]
                )
                body[place] = ast.copy_location(timed, statement)


def _note_caught_errors(tree: ast.AST) -> None:
    for handler in [node for node in ast.walk(tree) if isinstance(node, ast.ExceptHandler)]:
        note = ast.parse(NOTE_CAUGHT).body[0]
        for node in ast.walk(note):
            ast.copy_location(node, handler)
        handler.body.insert(0, note)


def _printer(node: ast.AST, names: tuple[str, ...] = _PRINTERS) -> bool:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", getattr(function, "attr", "")) in names


def _shape_owner(node: ast.AST) -> ast.Attribute | None:
    """The attribute access in ``x.shape`` or ``x.size()``."""
    if isinstance(node, ast.Call) and not node.args and not node.keywords:
        return (
            node.func if isinstance(node.func, ast.Attribute) and node.func.attr == "size" else None
        )
    return node if isinstance(node, ast.Attribute) and node.attr == "shape" else None


def _wrap_owner(method: str, node: ast.AST, lines: list[str]) -> None:
    access = _shape_owner(node)
    assert access
    access.value = _wrap(method, access.value, lines)


def _wrap(method: str, value: ast.expr, lines: list[str]) -> ast.expr:
    """The watcher is told the value under its own source text."""
    name = getattr(value, "id", "") or f"line {value.lineno}"
    if not hasattr(value, "id") and getattr(value, "end_lineno", None) == value.lineno:
        text = lines[value.lineno - 1].encode()[value.col_offset : value.end_col_offset]
        name = text.decode(errors="replace")[:80] or name
    return _watched(method, name, value)


def _watched(method: str, name: str, value: ast.expr) -> ast.expr:
    """Turn ``value`` into ``watcher.method(name, value)``, which returns it."""
    return ast.copy_location(call(f"{HANDLE}.watcher.{method}", ast.Constant(name), value), value)


def _literal(node: ast.expr) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return None

"""A source file as its definitions: functions, classes, assignments and imported names."""

from __future__ import annotations

import ast
import copy
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from torchbisect.system import logs
from torchbisect.workload.syntax import bound_names

_FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
_ImportNode = ast.Import | ast.ImportFrom


@dataclass(frozen=True)
class Scope:
    """A scope is a module, or the body of a class."""

    members: Mapping[tuple[str, int], Definition]
    """The key is a name and how often it was defined before. The order is the file's."""
    lines: range
    """The lines run from the first statement to the last."""
    preamble: int
    """This many of the file's lines have to stay in front of any new member."""


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    node: ast.stmt
    """For an import, this is a statement that imports only this name."""
    lines: range
    """Lines are counted from 0, and include the decorators."""
    body: Scope | None
    """Only a class has a body."""

    @property
    def is_function(self) -> bool:
        return isinstance(self.node, _FunctionNode)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, _ImportNode)

    @property
    def is_assignment(self) -> bool:
        return isinstance(self.node, ast.Assign | ast.AnnAssign)

    @cached_property
    def meaning(self) -> int:
        """Return a hash of the code that ignores comments, docstrings and layout."""
        node = copy.copy(self.node)
        if isinstance(node, _FunctionNode):
            node.body = node.body[1:] if ast.get_docstring(node) is not None else node.body
        elif isinstance(node, ast.ClassDef):
            node.body = []  # its members are compared one by one
        elif isinstance(node, ast.ImportFrom):
            node.module = public(node.module or "", ".")
        return hash(ast.dump(node))

    @cached_property
    def docstring(self) -> range:
        """Return the lines of a function's docstring."""
        node = self.node
        if not isinstance(node, _FunctionNode) or ast.get_docstring(node) is None:
            return range(0)
        return range(node.body[0].lineno - 1, _end(node.body[0]))

    @cached_property
    def binds(self) -> frozenset[str]:
        """Return the names that it provides and the attributes that it sets."""
        attributes = (node for node in ast.walk(self.node) if isinstance(node, ast.Attribute))
        stored = (node.attr for node in attributes if isinstance(node.ctx, ast.Store))
        return frozenset({self.name, *stored, *bound_names(self.node)})

    @cached_property
    def uses(self) -> frozenset[str]:
        return mentions(self.node)

    @cached_property
    def decorators(self) -> frozenset[str]:
        """Return the names that its decorators mention."""
        return frozenset().union(*map(mentions, getattr(self.node, "decorator_list", ())))

    @cached_property
    def touches(self) -> frozenset[str]:
        """Return the keys and objects that a statement alters when it runs on import."""
        if not isinstance(self.node, ast.Expr | ast.Assign | ast.With | ast.For | ast.If | ast.Try):
            return frozenset()
        names: set[str] = set()
        for node in ast.walk(self.node):
            match node:
                case ast.Expr(value=ast.Call(func=ast.Attribute(value=altered))):
                    names |= mentions(altered)
                case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                    names |= mentions(node)
            if isinstance(node, ast.Call) and not self.name.isidentifier():
                names.update(*(mentions(key) for key in node.args if isinstance(key, ast.Constant)))
        return frozenset(names)


def mentions(tree: ast.AST) -> frozenset[str]:
    """Return the variables, attributes, modules and string keys that the code names."""
    names: list[str] = []
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                names.append(name)
            case ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                names += name.split(".")
            case ast.Constant(value=str(key)) if key.replace(".", "").isidentifier():
                names += key.split(".")
    return frozenset(names)


def public(path: str, separator: str) -> str:
    """Turn ``numpy._core`` into ``numpy.core``, since packages make modules private over time."""
    return separator.join(part.lstrip("_") for part in path.split(separator))


@lru_cache(maxsize=4)
def outline(source: str) -> Scope | None:
    """Return the definitions of a file, or None if it is not valid Python.

    A syntax tree is many times the size of its source, so callers should not keep the result.
    """
    with logs.suppressed(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # old code is full of invalid escapes
        return _scope(ast.parse(source).body)
    return None


def _scope(statements: Sequence[ast.stmt]) -> Scope:
    members, counts = {}, Counter[str]()
    start, preamble, end = None, None, 0
    for statement in statements:
        decorators = getattr(statement, "decorator_list", [])
        lines = range(min(node.lineno for node in (statement, *decorators)) - 1, _end(statement))
        names = _names(statement)
        end = lines.stop
        if start is None:
            start = lines.start
        if getattr(statement, "module", "") == "__future__":
            continue
        if names and preamble is None:
            preamble = lines.start
        if any("overload" in mentions(decorator) for decorator in decorators):
            continue
        body = _scope(statement.body) if isinstance(statement, ast.ClassDef) else None
        for index, name in enumerate(names):
            node = statement
            if isinstance(node, _ImportNode):
                node = copy.copy(node)
                node.names = [node.names[index]]
            members[name, counts[name]] = Definition(name, node, lines, body)
            counts[name] += 1
    return Scope(members, range(start or 0, end), end if preamble is None else preamble)


def _names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, _FunctionNode | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, _ImportNode):
        return [ast.unparse(statement) if name == "*" else name for name in bound_names(statement)]
    if isinstance(statement, ast.Assign):
        return [ast.unparse(statement.targets[0])]
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return [ast.unparse(statement.target)]
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        keys = [ast.unparse(first) for first in call.args[:1] if isinstance(first, ast.Constant)]
        return [f"{ast.unparse(call.func)}({', '.join([*keys, '…'])})"]
    if isinstance(getattr(statement, "value", None), ast.Constant):  # a docstring
        return []
    return [ast.unparse(statement).partition("\n")[0][:60]]


def _end(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno

"""A source file as its definitions: functions, classes, assignments and imported names."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from torchbisect.diagnose.cause.file_text import FileText, NotPython, Piece
from torchbisect.system import logs

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom


@dataclass(frozen=True)
class Scope:
    """A module, or the body of a class."""

    members: Mapping[tuple[str, int], Definition]
    """In order, by name and by how often that name came before."""
    lines: range
    """From its first statement to its last."""
    preamble: int
    """The number of the file's lines that have to stay in front of any new member."""


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    kind: type[ast.stmt]
    lines: range
    """Counted from 0, with decorators."""
    body: Scope | None
    """Only a class has one."""
    piece: Piece
    place: tuple[int, ...]
    """Its index in the piece's tree, and then in each class around it."""
    nth: int
    """Its index among the names of an import."""

    @property
    def node(self) -> ast.stmt:
        """For an import, a statement that imports this one name. It may be parsed anew."""
        node: Any = self.piece.tree
        for index in self.place:
            node = node.body[index]
        statement: ast.stmt = node
        if isinstance(statement, Import):
            statement = copy.copy(statement)
            statement.names = [statement.names[self.nth]]
        return statement

    @property
    def is_function(self) -> bool:
        return issubclass(self.kind, Function)

    @property
    def is_import(self) -> bool:
        return issubclass(self.kind, Import)

    @property
    def is_assignment(self) -> bool:
        return self.kind in (ast.Assign, ast.AnnAssign)

    @cached_property
    def meaning(self) -> int:
        """Equal for two that differ only in comments, docstrings and layout."""
        node = copy.copy(self.node)
        if isinstance(node, Function):
            node.body = node.body[1:] if ast.get_docstring(node) is not None else node.body
        elif isinstance(node, ast.ClassDef):
            node.body = []  # its members are compared one by one
        elif isinstance(node, ast.ImportFrom):
            node.module = public(node.module or "", ".")
        return hash(ast.dump(node))

    @cached_property
    def docstring(self) -> range:
        """Its lines, if it is a function's."""
        node = self.node
        if not isinstance(node, Function) or ast.get_docstring(node) is None:
            return range(0)
        return range(node.body[0].lineno - 1, _end(node.body[0]))

    @cached_property
    def binds(self) -> frozenset[str]:
        """The names that it provides, with the attributes that it sets."""
        inner = list(ast.walk(self.node))
        stored = [n for n in inner if isinstance(getattr(n, "ctx", None), ast.Store)]
        names = {n.attr for n in stored if isinstance(n, ast.Attribute)}
        if not self.is_function and not self.body:
            names |= {n.id for n in stored if isinstance(n, ast.Name)}
            names |= {n.name for n in inner if isinstance(n, Function | ast.ClassDef)}
            names |= {_bound(n) for n in inner if isinstance(n, ast.alias)}
        return frozenset({self.name, *names})

    @cached_property
    def uses(self) -> frozenset[str]:
        return mentions(self.node)

    @cached_property
    def decorators(self) -> frozenset[str]:
        """The names in them."""
        return frozenset().union(*map(mentions, getattr(self.node, "decorator_list", ())))

    @cached_property
    def touches(self) -> frozenset[str]:
        """If it is there for its effect on import: the keys it gives and the objects it alters."""
        if self.kind not in (ast.Expr, ast.Assign, ast.With, ast.For, ast.If, ast.Try):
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
    """The variables, attributes and modules that it names, and the keys."""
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
    """``numpy.core`` for ``numpy._core``: packages make their modules private over time."""
    return separator.join(part.lstrip("_") for part in path.split(separator))


@lru_cache(maxsize=32)
def outline(file: FileText) -> Scope | None:
    """None if it is not valid Python."""
    statements = (
        (statement, piece, (index,))
        for piece in file.pieces()
        for index, statement in enumerate(piece.tree.body)
    )
    with logs.suppressed(NotPython, RecursionError):
        return _scope(statements)
    return None


def _scope(statements: Iterable[tuple[ast.stmt, Piece, tuple[int, ...]]]) -> Scope:
    members, counts = {}, Counter[str]()
    start, preamble, end = None, None, 0
    for statement, piece, place in statements:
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
        inner = None
        if isinstance(statement, ast.ClassDef):
            inner = _scope((one, piece, (*place, n)) for n, one in enumerate(statement.body))
        for nth, name in enumerate(names):
            definition = Definition(name, type(statement), lines, inner, piece, place, nth)
            members[name, counts[name]] = definition
            counts[name] += 1
    return Scope(members, range(start or 0, end), end if preamble is None else preamble)


def _names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, Function | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, Import):
        return [ast.unparse(statement) if a.name == "*" else _bound(a) for a in statement.names]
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


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _end(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno

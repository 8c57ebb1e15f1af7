"""One statement of the workload as a script of its own, with stand-ins for what it works on."""

from __future__ import annotations

import ast
import copy
import keyword
import math
import re
from collections.abc import Iterator
from itertools import count
from string import ascii_lowercase

from torchbisect.diagnose.shrink.passes import IMPORTS, blocks
from torchbisect.model.study_messages import Operands
from torchbisect.system import credentials
from torchbisect.system.disclosure import Disclosure

RESULT = "out"
_CUSTOMARY = {"ones": "x", "DataFrame": "df", "Series": "s"}
_ONES = re.compile(r"\b(torch|np)\.ones\((\(\d[\d, ]*\)|\d+(?:, \d+)*)([^()]*)\)")
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)
_STEPS = (ast.Assign, ast.AugAssign, ast.Expr, ast.For, ast.With, *IMPORTS)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MOST_RESULTS = 3


def leading_to(source: str, line: int) -> list[ast.stmt]:
    """Return a function's statements up to the one at `line`, or up to the header there.

    The last has its result, if it has one, assigned to `RESULT`.
    """
    found, before = None, list[ast.stmt]()
    block = ast.parse(source).body
    while holder := next((s for s in block if _holds(s, line)), None):
        before += block[: block.index(holder)]
        if isinstance(holder, _SCOPES):
            before = []
        part = holder if isinstance(holder, _SIMPLE) else _header(holder)
        if part and _holds(part, line):
            found = _with_result(part)
        block = next((inner for inner in blocks(holder) if any(_holds(s, line) for s in inner)), [])
    return [*(s for s in before if isinstance(s, _STEPS)), found] if found else []


def expressions(statements: list[ast.stmt]) -> tuple[str, ...]:
    """Return the names, attributes and items that they mention, such as ``self.conv``."""
    paths = (node for statement in statements for node in ast.walk(statement) if _is_path(node))
    return tuple(dict.fromkeys(map(ast.unparse, paths)))


def scripts(
    statements: list[ast.stmt], operands: Operands, disclosure: Disclosure
) -> Iterator[tuple[str, list[str]]]:
    """Yield a script for each set of operands, with the expressions that it could print."""
    for variant in operands.variants:
        stand_ins = _StandIns(variant, {*operands.modules, RESULT})
        tree = stand_ins.visit(ast.Module(copy.deepcopy(statements), []))
        stand_ins.rename_locals(tree)
        body = ast.unparse(tree)
        modules = (
            f"import {module}" if alias == module else f"import {module} as {alias}"
            for alias, module in operands.modules.items()
        )
        imports = sorted({*modules, *operands.imports}, key=lambda line: (line[0] == "f", line))
        tree = ast.parse("\n".join([*imports, *stand_ins.definitions, body]))
        _relabel(tree, operands.labels, named_in=body)
        _blank_private(tree, set(operands.texts), disclosure)
        # What it changes in place comes first, since the workload may not use the result.
        results = [RESULT, *(f"{RESULT}[{place}]" for place in range(_MOST_RESULTS))]
        yield ast.unparse(tree), [*stand_ins.names.values(), *results]


def counting(source: str) -> str:
    """Replace arrays of ones by arrays that count up, for a change that ones don't show."""

    def counted(ones: re.Match[str]) -> str:
        library, sizes, options = ones.groups()
        count = math.prod(map(int, re.findall(r"\d+", sizes)))
        number = count if "dtype" in options else float(count)
        return f"{library}.arange({number}{options}).reshape({sizes.strip('(,)')})"

    return _ONES.sub(counted, source)


class _StandIns(ast.NodeTransformer):
    def __init__(self, written: dict[str, str], taken: set[str]) -> None:
        self._written, self._taken = written, taken
        self.names: dict[str, str] = {}
        self.definitions: list[str] = []

    def visit(self, node: ast.AST) -> ast.AST:
        path = ast.unparse(node) if _is_path(node) else ""
        if path not in self._written or self._is_part_of_an_operand(node):
            return self.generic_visit(node)
        value = ast.parse(self._written[path], mode="eval").body
        updated = isinstance(getattr(node, "ctx", None), ast.Store)
        if path == RESULT and updated:
            return node
        if not updated and not isinstance(value, ast.Call | ast.List | ast.Dict):
            return value
        if path not in self.names:
            self.names[path] = self._name_for(self._written[path])
            self.definitions.append(f"{self.names[path]} = {self._written[path]}")
        return ast.Name(self.names[path], ast.Load())

    def rename_locals(self, tree: ast.AST) -> None:
        """Rename the variables that the statements bind, since those names are the user's too."""
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.arg)]
        for node in nodes:
            name = _name_of(node)
            bound = isinstance(node, ast.arg) or isinstance(node.ctx, ast.Store)
            if bound and name not in (RESULT, *self.names, *self.names.values()):
                self.names[name] = self._name_for("")
        for node in nodes:
            name = _name_of(node)
            if name not in self.names.values():
                setattr(node, node._fields[0], self.names.get(name, name))

    def _is_part_of_an_operand(self, node: ast.AST) -> bool:
        """``df["a"]`` is an operation on ``df``, whereas ``config["size"]`` is just a value."""
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return False
        owner = self._written.get(ast.unparse(node.value), "")
        if isinstance(node, ast.Subscript) and owner.startswith(("{", "[", "(")):
            return isinstance(node.ctx, ast.Store)
        return bool(owner) or self._is_in_a_module(node.value)

    def _is_in_a_module(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return isinstance(node, ast.Name) and node.id in self._taken - {RESULT}

    def _name_for(self, source: str) -> str:
        """Name a value after its type, because the user's own name for it may be private."""
        called = re.match(r"(?:\w+\.)*([A-Za-z]\w*?)(?:\dd)?\(", source)
        kind = called[1] if called and called[1] != "float" else "value"
        stem = _CUSTOMARY.get(kind) or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        choices = (f"{stem}{number if number > 1 else ''}" for number in count(1))
        used = {*self._taken, *self.names.values(), *keyword.kwlist}
        return next(name for name in choices if name not in used)


def _relabel(tree: ast.Module, labels: list[str], named_in: str) -> None:
    """Rename columns to a, b and c, starting with those that the statement names."""
    ordered = sorted(dict.fromkeys(labels), key=lambda label: label not in named_in)
    neutral = {
        label: ascii_lowercase[place % 26] * (place // 26 + 1)
        for place, label in enumerate(ordered)
    }
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = neutral.get(node.value, node.value)
        elif isinstance(node, ast.Attribute) and node not in called and _is_table(node.value):
            node.attr = neutral.get(node.attr, node.attr)


def _blank_private(tree: ast.Module, traced: set[str], disclosure: Disclosure) -> None:
    """Leave of a private string only its length and its spaces. Unequal strings stay unequal."""
    letters: dict[str, str] = {}
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Constant) and isinstance(text := node.value, str)):
            continue
        if credentials.hide(text) != text or (text in traced and not disclosure.allows(text)):
            letter = letters.setdefault(text, ascii_lowercase[-1 - len(letters) % 26])
            node.value = re.sub(r"\S", letter, text)


def _is_table(node: ast.expr) -> bool:
    return ast.unparse(node).startswith(_CUSTOMARY["DataFrame"])


def _name_of(node: ast.Name | ast.arg) -> str:
    return node.id if isinstance(node, ast.Name) else node.arg


def _holds(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def _with_result(part: ast.stmt | ast.expr) -> ast.stmt | None:
    match part:
        case ast.Assign([ast.Attribute(ast.Name("self"))]):
            pass
        case ast.AugAssign() | ast.Assign([ast.Subscript() | ast.Attribute()]):
            return part
    value = part if isinstance(part, ast.expr) else getattr(part, "value", None)
    if not value:
        return None
    if isinstance(value, ast.Call) and ast.unparse(value.func) == "print" and value.args:
        computed = [a for a in value.args if not isinstance(a, ast.Constant)] or value.args
        value = ast.Tuple(computed, ast.Load()) if computed[1:] else computed[0]
    return ast.copy_location(ast.Assign([ast.Name(RESULT, ast.Store())], value), part)


def _header(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.If | ast.While | ast.Assert):
        # Of `assert f(x) == 3`, what f gives says more than whether that is 3.
        test = node.test
        if isinstance(test, ast.Compare) and not any(map(_calls, test.comparators)):
            return test.left if _calls(test.left) else test
        return test
    if isinstance(node, ast.For):
        listed = ast.Call(ast.Name("list", ast.Load()), [node.iter], [])
        return ast.copy_location(listed, node.iter)
    return node.items[0].context_expr if isinstance(node, ast.With) else None


def _calls(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Call) for part in ast.walk(node))


def _is_path(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Constant | ast.Name) and _is_path(node.value)
    if isinstance(node, ast.Attribute):
        return _is_path(node.value)
    return isinstance(node, ast.Name)

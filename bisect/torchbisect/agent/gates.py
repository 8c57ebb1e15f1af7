"""Rewriting the workload for `torchbisect diff`, so that an operation can also run untraced.

``a * b + c`` becomes ``<traced> if due(site) else a * b + c``. The outermost operation is the
*gate* of those inside it, and a hot loop costs little once its gates have closed.
"""

from __future__ import annotations

import ast
import pickle
import re
from typing import Any

from ..model.study_messages import Site, StudyOrders
from .rewriting import HANDLE, Rewriter, hook, is_constant, variables_in

_DEFERRED = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_COMPILED = re.compile(r"jit|vectorize")
"""numba reads the bytecode of a function with such a decorator."""


class GatedRewriter(Rewriter):
    def __init__(self, file: str, lines: list[str], sites: dict[str, Site], orders: StudyOrders):
        super().__init__(file, lines, sites, orders)
        self._skipped = ()
        self._may_leave_alone = bool(re.search(r"yield|await|:=", "".join(lines)))
        self._gate = ""
        self._statement: ast.AST | None = None

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.FunctionDef):
            names = (self._dotted(getattr(one, "func", one)) for one in node.decorator_list)
            if any(map(_COMPILED.search, names)):
                return node
        elif isinstance(node, ast.Expr):
            self._statement = node.value
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Attribute):
            return self._update(node, node.targets[0], "attribute assignment")
        return super().visit(node)

    def _expression(self, node: Any) -> Any:
        if isinstance(node, _DEFERRED):
            outer, self._gate = self._gate, ""
            self._descend(node)
            self._gate = outer
            return node
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        is_operation = is_read and self._label(node) and not is_constant(node)
        if self._gate or not is_operation or self._is_left_alone(node):
            return super()._expression(node)
        plain, due = self._open_gate(node)
        traced = super()._expression(node)
        self._gate = ""
        return ast.copy_location(ast.IfExp(due, traced, plain), node)

    def _update(self, node: Any, target: Any, name: str) -> Any:
        if self._is_left_alone(node):
            return self._descend(node)
        self._statement = node
        plain, due = self._open_gate(node)
        begin, *rest = super()._update(node, target, name)
        if isinstance(target, ast.Name):
            rest.insert(0, ast.Expr(hook("operand", variables_in([target]).values[0])))
        else:
            target.value = self._operand(target.value)
        self._gate = ""
        return ast.copy_location(ast.If(due, [begin, *rest], [plain]), node)

    def _open_gate(self, node: Any) -> tuple[Any, ast.Call]:
        """Return a copy of the node as it is, and the test that chooses between the two."""
        self._gate = f"{self.file}:{self._count + 1}"
        return pickle.loads(pickle.dumps(node)), hook("due", ast.Constant(self._gate))

    def _operand(self, node: Any) -> Any:
        if isinstance(node, ast.FormattedValue):
            node.value = self._operand(node.value)
            return node
        node = super()._operand(node)
        if _hook_name(node) == "operand" and _hook_name(node.args[0]) == "end":
            node = node.args[0]  # its value need not be read twice
            node.func.attr = "end_as_operand"
        return node

    def _label(self, node: Any) -> str:
        return "formatting" if isinstance(node, ast.JoinedStr) else super()._label(node)

    def _site(self, node: Any, name: str) -> ast.Constant:
        self._count += 1
        key = f"{self.file}:{self._count}"
        line, code = line_of(node), self._source(node)
        is_statement = node is self._statement
        self._sites[key] = Site(name, self.file, line, code, self._gate or key, is_statement)
        return ast.Constant(key)

    def _source(self, node: Any) -> str:
        """Return the part of the operation that is on its line."""
        line = line_of(node)
        text = "".join(self._lines[line - 1 : line]).encode("utf-8", "replace")
        start = getattr(node, "col_offset", 0) if getattr(node, "lineno", 0) == line else 0
        end = node.end_col_offset if getattr(node, "end_lineno", 0) == line else None
        return text[start:end].decode("utf-8", "replace").strip()[:300]


def _hook_name(node: Any) -> str:
    function: Any = node.func if isinstance(node, ast.Call) else None
    is_hook = isinstance(function, ast.Attribute) and getattr(function.value, "id", "") == HANDLE
    return function.attr if is_hook else ""


def line_of(node: Any) -> int:
    """In a chain of calls over several lines, each belongs to the line of its method's name."""
    named = node.func if isinstance(node, ast.Call) else node
    last = getattr(named, "end_lineno", 0) if isinstance(named, ast.Attribute) else 0
    return last or getattr(node, "lineno", 0)

"""Rewriting the workload's code so that each operation reports its operands and its result.

A trace function sees neither ``a * b`` nor what a native function returns. So ``a * b`` becomes
``end(begin(site), operand(a) * operand(b))``, which runs in the same frame and on the same line.
"""

from __future__ import annotations

import ast
from typing import Any, Iterable

from ..model.study_messages import Site, StudyOrders
from . import instrument, torch_study

HANDLE = "__torchbisect_tracer__"
_SYMBOLS = {
    **{"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "FloorDiv": "//", "Mod": "%", "Pow": "**"},
    **{"MatMult": "@", "BitAnd": "&", "BitOr": "|", "BitXor": "^", "LShift": "<<", "RShift": ">>"},
    **{"Eq": "==", "NotEq": "!=", "Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">=", "In": "in"},
    **{"NotIn": "not in", "Is": "is", "IsNot": "is not", "Not": "not", "Invert": "~"},
    **{"USub": "-", "UAdd": "+"},
}
_UNTOUCHED = ("annotation", "returns", "pattern", "type_params")
_PYTEST_REPORTING = ("@pytest_ar", "@py_builtins", "@py_format")


class Rewriter(ast.NodeTransformer):
    """This adds the operations of one file to `sites`. Every Python numbers them alike."""

    def __init__(self, file: str, lines: list[str], sites: dict[str, Site], orders: StudyOrders):
        self.file = file
        self.statements: dict[int, tuple[int, int]] = {}
        """For each line, this has the first and the last line of its simple statement."""
        self._lines, self._sites, self._orders = lines, sites, orders
        for_workaround = orders.defaults or orders.argument
        functions = for_workaround or not torch_study.may_capture("".join(lines))
        self._skipped = () if functions else (ast.FunctionDef, ast.Lambda)
        self._count = 0
        self._may_leave_alone = True
        self._aliases: dict[str, str] = {}
        """pytest takes an assertion apart into variables such as ``@py_assert1``."""

    def visit(self, node: Any) -> Any:
        # Functions such as ``main`` are part of the top level, and the watcher has marked them.
        if isinstance(node, self._skipped) and instrument.HANDLE not in ast.dump(node):
            return node
        if isinstance(node, ast.expr):
            return self._expression(node)
        if isinstance(node, ast.stmt) and not hasattr(node, "body"):
            first, last = node.lineno, getattr(node, "end_lineno", None) or node.lineno
            self.statements.update(dict.fromkeys(range(first, last + 1), (first, last)))
        if isinstance(node, ast.AugAssign):
            return self._update(node, node.target, self._label(node))
        if isinstance(node, ast.Assign):
            target = node.targets[0]
            if isinstance(target, ast.Subscript):
                return self._update(node, target, "index assignment")
            if isinstance(target, ast.Name) and target.id.startswith("@"):
                self._aliases[target.id] = self._dotted(node.value)
        self._descend(node)
        if isinstance(node, ast.For) or (isinstance(node, ast.comprehension) and not node.is_async):
            site = self._site(node.iter, "iteration")
            node.iter = ast.copy_location(hook("each", site, node.iter), node.iter)
        if isinstance(node, (ast.Try, ast.With, ast.FunctionDef)):
            _report_exceptions(node)
        return node

    def _descend(self, node: Any) -> Any:
        kept = {name: getattr(node, name) for name in _UNTOUCHED if getattr(node, name, None)}
        vars(node).update(dict.fromkeys(kept))
        self.generic_visit(node)
        vars(node).update(kept)
        return node

    def _expression(self, node: Any) -> Any:
        name = self._label(node)
        if name.startswith(instrument.HANDLE):
            node.args[1:] = map(self.visit, node.args[1:])  # the script's own value comes second
            return node
        if is_constant(node) or self._is_left_alone(node):
            return node
        if not name or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return self._descend(node)
        site, variables = self._site(node, name), variables_in([])
        if isinstance(node, ast.Call):
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
            named = [argument for argument in given if isinstance(argument, ast.Name)]
            variables = variables_in([node.func, *named])
            self._operands(node.func if isinstance(node.func, ast.Attribute) else node)
            if isinstance(node.func, ast.Attribute):
                node.args = [self._operand(argument) for argument in node.args]
                node.keywords = [self._operands(keyword) for keyword in node.keywords]
            self._serve_workaround(node, site)
        else:
            self._operands(node)
        begin = hook("begin", site, variables)
        return ast.copy_location(hook("end", begin, node, variables), node)

    def _serve_workaround(self, call: ast.Call, site: ast.Constant) -> None:
        """Add the argument that is on trial, or have the call report what it leaves out."""
        keywords: Any = tuple(keyword.arg or "" for keyword in call.keywords)
        name, _, value = self._orders.argument.partition("=")
        if site.value in self._orders.argument_at and name not in keywords:
            call.keywords.append(ast.keyword(name, ast.Constant(ast.literal_eval(value))))
        unpacks = "" in keywords or any(isinstance(one, ast.Starred) for one in call.args)
        if self._orders.defaults and not unpacks:
            callee = hook("callee", call.func, ast.Constant(len(call.args)), ast.Constant(keywords))
            call.func = ast.copy_location(callee, call.func)

    def _operands(self, node: Any) -> Any:
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, field, [self._operand(item) for item in value])
            elif isinstance(value, ast.AST):
                setattr(node, field, self._operand(value))
        return node

    def _operand(self, node: Any) -> Any:
        if not isinstance(node, ast.expr) or isinstance(node, (ast.Starred, ast.Slice, ast.Tuple)):
            return self._operands(node)
        if is_constant(node):
            return node
        return ast.copy_location(hook("operand", self.visit(node)), node)

    def _update(self, node: Any, target: Any, name: str) -> Any:
        """Report a statement that changes a variable in place."""
        if self._is_left_alone(node):
            return self._descend(node)
        site, variables = self._site(node, name), variables_in([target])
        if isinstance(target, ast.Subscript):
            target.slice = self._operand(target.slice)
        node.value = self._operand(node.value)
        calls = hook("begin", site, variables), hook("end", site, ast.Constant(None), variables)
        begin, end = (ast.copy_location(ast.Expr(call), node) for call in calls)
        return [begin, node, end]

    def _site(self, node: Any, name: str) -> ast.Constant:
        self._count += 1
        key, line = f"{self.file}:{self._count}", getattr(node, "lineno", 0)
        code = "".join(self._lines[line - 1 : line]).strip()
        self._sites[key] = Site(name, self.file, line, code[:300])
        return ast.Constant(key)

    def _label(self, node: Any) -> str:
        """Name the operation that `node` performs, or return nothing if it performs none."""
        if isinstance(node, ast.Call):
            return self._dotted(node.func) or "call"
        if isinstance(node, ast.Attribute):
            return self._dotted(node)
        if isinstance(node, ast.Subscript):
            return "indexing"
        if isinstance(node, ast.UnaryOp):
            return f"{_SYMBOLS[type(node.op).__name__]} a"
        if isinstance(node, ast.AugAssign):
            return f"a {_SYMBOLS[type(node.op).__name__]}= b"
        if isinstance(node, (ast.BinOp, ast.Compare)):
            operator = node.ops[0] if isinstance(node, ast.Compare) else node.op
            return f"a {_SYMBOLS[type(operator).__name__]} b"
        return ""

    def _is_left_alone(self, node: ast.AST) -> bool:
        """Tell whether it suspends its function, binds a name, or is pytest's failure report."""
        return self._may_leave_alone and any(
            type(inner).__name__ in ("Yield", "YieldFrom", "Await", "NamedExpr")
            or getattr(inner, "id", "").startswith(_PYTEST_REPORTING)
            for inner in ast.walk(node)
        )

    def _dotted(self, node: Any) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}".lstrip(".")
        name = str(getattr(node, "id", ""))
        return self._aliases.get(name, name)


def variables_in(expressions: Iterable[Any]) -> ast.Dict:
    """Build ``{"frame": frame}`` for an expression such as ``frame["a"].fillna``.

    Only variables are looked at afterwards, since pandas notices a reference to a temporary.
    """
    names = set()
    for node in expressions:
        while isinstance(node, (ast.Attribute, ast.Subscript)):
            node = node.value
        if isinstance(node, ast.Name):
            names.add(node.id)
    keys: list[Any] = [ast.Constant(name) for name in sorted(names)]
    return ast.Dict(keys, [ast.Name(name, ast.Load()) for name in sorted(names)])


def _report_exceptions(node: Any) -> None:
    start = int(isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None)
    if node.body[start:]:
        handler = ast.ExceptHandler(None, None, [ast.Expr(hook("fail")), ast.Raise(None, None)])
        guarded = ast.Try(node.body[start:], [handler], [], [])
        node.body[start:] = [ast.copy_location(guarded, node.body[start])]


def hook(method: str, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(HANDLE, ast.Load()), method, ast.Load())
    return ast.Call(function, list(arguments), [])


def is_constant(node: Any) -> bool:
    inner = node.operand if isinstance(node, ast.UnaryOp) else node
    return type(inner).__name__ in ("Constant", "Num", "Str", "Bytes", "NameConstant", "Ellipsis")

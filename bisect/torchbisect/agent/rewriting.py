"""Rewriting the workload's code so that each operation reports its operands and its result.

A trace function sees neither ``a * b`` nor what a native function returns. So ``a * b`` becomes
``end(begin(site), operand(a) * operand(b)) if due(site) else a * b``, which runs in the same frame
and on the same line. The outermost operation of an expression is the *gate* of those inside it, so
a hot loop costs little once its gates have closed.
"""

from __future__ import annotations

import ast
import pickle
import re
from typing import Any, Iterable

from ..model.study_messages import Site, StudyOrders
from . import instrument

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
_DEFERRED = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_COMPILING_DECORATOR = re.compile(r"jit|vectorize")
_CAPTURES = re.compile(r"\b(export|_dynamo|cond|while_loop|flex_attention)\b")
"""These hand Dynamo a function other than by ``torch.compile``, which can be switched off."""


class Rewriter(ast.NodeTransformer):
    """This adds the operations of one file to `sites`. Every Python numbers them alike."""

    def __init__(self, file: str, lines: list[str], sites: dict[str, Site], orders: StudyOrders):
        self.file = file
        self.statements: dict[int, tuple[int, int]] = {}
        """For each line, this has the first and the last line of its simple statement."""
        self._lines, self._sites, self._orders = lines, sites, orders
        self._is_for_diff, source = bool(orders.effort), "".join(lines)
        needs_functions = self._is_for_diff or orders.defaults or orders.argument
        self._skips_functions = not needs_functions and bool(_CAPTURES.search(source))
        self._may_leave_alone = not self._is_for_diff or bool(re.search("yield|await|:=", source))
        self._count, self._gate = 0, ""
        self._statement: ast.AST | None = None
        self._aliases: dict[str, str] = {}
        """pytest takes an assertion apart into variables such as ``@py_assert1``."""

    def visit(self, node: Any) -> Any:
        if isinstance(node, (ast.FunctionDef, ast.Lambda)) and self._may_be_compiled(node):
            return node
        if isinstance(node, ast.expr):
            return self._expression(node)
        if isinstance(node, ast.stmt) and not hasattr(node, "body"):
            first, last = node.lineno, _last_line(node) or node.lineno
            self.statements.update(dict.fromkeys(range(first, last + 1), (first, last)))
        if isinstance(node, ast.Expr):
            self._statement = node.value
        if isinstance(node, ast.AugAssign):
            return self._update(node, node.target, self._label(node))
        if isinstance(node, ast.Assign):
            target = node.targets[0]
            if isinstance(target, ast.Subscript):
                return self._update(node, target, "index assignment")
            if isinstance(target, ast.Attribute) and self._is_for_diff:
                return self._update(node, target, "attribute assignment")
            if isinstance(target, ast.Name) and target.id.startswith("@"):
                self._aliases[target.id] = self._dotted(node.value)
        self._descend(node)
        if isinstance(node, ast.For) or (isinstance(node, ast.comprehension) and not node.is_async):
            site = self._site(node.iter, "iteration")
            node.iter = ast.copy_location(_hook("each", site, node.iter), node.iter)
        if isinstance(node, (ast.Try, ast.With, ast.FunctionDef)):
            report = ast.ExceptHandler(None, None, [ast.Expr(_hook("fail")), ast.Raise(None, None)])
            instrument.guard_body(node, [report], [])
        return node

    def _may_be_compiled(self, function: Any) -> bool:
        """numba and Dynamo read a function's bytecode, and would meet the recorder in it."""
        decorators = (getattr(it, "func", it) for it in getattr(function, "decorator_list", ()))
        if any(_COMPILING_DECORATOR.search(self._dotted(it)) for it in decorators):
            return True
        # Functions such as ``main`` are part of the top level, and the watcher has marked them.
        return self._skips_functions and instrument.HANDLE not in ast.dump(function)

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
        if _is_constant(node) or self._is_left_alone(node):
            return node
        if isinstance(node, _DEFERRED):
            outer, self._gate = self._gate, ""
            self._descend(node)
            self._gate = outer
            return node
        if not name or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return self._descend(node)
        if self._gate:
            return self._reporting(node, name)
        plain, due = self._open_gate(node)
        reporting = self._reporting(node, name)
        self._gate = ""
        return ast.copy_location(ast.IfExp(due, reporting, plain), node)

    def _open_gate(self, node: Any) -> tuple[Any, ast.Call]:
        """Return a copy of the node as it is, and the test that chooses between the two."""
        self._gate = f"{self.file}:{self._count + 1}"
        return pickle.loads(pickle.dumps(node)), _hook("due", ast.Constant(self._gate))

    def _reporting(self, node: Any, name: str) -> ast.Call:
        site, variables = self._site(node, name), _variables_in([])
        if isinstance(node, ast.Call):
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
            named = [argument for argument in given if isinstance(argument, ast.Name)]
            variables = _variables_in([node.func, *named])
            self._operands(node.func if isinstance(node.func, ast.Attribute) else node)
            if isinstance(node.func, ast.Attribute):
                node.args = [self._operand(argument) for argument in node.args]
                node.keywords = [self._operands(keyword) for keyword in node.keywords]
            self._serve_workaround(node, site)
        else:
            self._operands(node)
        begin = _hook("begin", site, variables)
        return ast.copy_location(_hook("end", begin, node, variables, ast.Constant(False)), node)

    def _serve_workaround(self, call: ast.Call, site: ast.Constant) -> None:
        """Add the argument that is on trial, or have the call report what it leaves out."""
        keywords: Any = tuple(keyword.arg or "" for keyword in call.keywords)
        name, _, value = self._orders.argument.partition("=")
        if site.value in self._orders.argument_at and name not in keywords:
            call.keywords.append(ast.keyword(name, ast.Constant(ast.literal_eval(value))))
        unpacks = "" in keywords or any(isinstance(one, ast.Starred) for one in call.args)
        if self._orders.defaults and not unpacks:
            callee = _hook(
                "callee", call.func, ast.Constant(len(call.args)), ast.Constant(keywords)
            )
            call.func = ast.copy_location(callee, call.func)

    def _operands(self, node: Any) -> Any:
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, field, [self._operand(item) for item in value])
            elif isinstance(value, ast.AST):
                setattr(node, field, self._operand(value))
        return node

    def _operand(self, node: Any) -> Any:
        if isinstance(node, ast.FormattedValue):
            node.value = self._operand(node.value)
            return node
        if not isinstance(node, ast.expr) or isinstance(node, (ast.Starred, ast.Slice, ast.Tuple)):
            return self._operands(node)
        if _is_constant(node):
            return node
        visited = self.visit(node)
        if visited is node:
            return ast.copy_location(_hook("operand", node), node)
        visited.args[-1] = ast.Constant(True)  # `end` reports it, so that it is read only once
        return visited

    def _update(self, node: Any, target: Any, name: str) -> Any:
        """Report a statement that changes a variable in place."""
        if self._is_left_alone(node):
            return self._descend(node)
        self._statement = node
        plain, due = self._open_gate(node)
        site, variables = self._site(node, name), _variables_in([target])
        first = [_hook("begin", site, variables)]
        if isinstance(target, ast.Subscript):
            target.slice = self._operand(target.slice)
        node.value = self._operand(node.value)
        if isinstance(target, ast.Name):
            first.append(_hook("operand", variables.values[0]))
        else:
            target.value = self._operand(target.value)
        self._gate = ""
        end = _hook("end", site, ast.Constant(None), variables, ast.Constant(False))
        reporting = [*map(ast.Expr, first), node, ast.Expr(end)]
        return ast.copy_location(ast.If(due, reporting, [plain]), node)

    def _site(self, node: Any, name: str) -> ast.Constant:
        """For `diff`, the site has only the part of its line that is the operation."""
        self._count += 1
        key = f"{self.file}:{self._count}"
        line = line_of(node) if self._is_for_diff else getattr(node, "lineno", 0)
        text = "".join(self._lines[line - 1 : line]).encode("utf-8", "replace")
        if self._is_for_diff:
            start = node.col_offset if getattr(node, "lineno", 0) == line else 0
            text = text[start : node.end_col_offset if _last_line(node) == line else None]
        code, is_statement = text.decode("utf-8", "replace").strip()[:300], node is self._statement
        self._sites[key] = Site(name, self.file, line, code, self._gate or key, is_statement)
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
        return "formatting" if isinstance(node, ast.JoinedStr) and self._is_for_diff else ""

    def _is_left_alone(self, node: ast.AST) -> bool:
        """Tell whether it suspends its function, binds a name, or is pytest's failure report."""
        is_unchecked = self._may_leave_alone and not self._gate
        return is_unchecked and any(
            type(inner).__name__ in ("Yield", "YieldFrom", "Await", "NamedExpr")
            or getattr(inner, "id", "").startswith(_PYTEST_REPORTING)
            for inner in ast.walk(node)
        )

    def _dotted(self, node: Any) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}".lstrip(".")
        name = str(getattr(node, "id", ""))
        return self._aliases.get(name, name)


def line_of(node: Any) -> int:
    """In a chain of calls over several lines, each belongs to the line of its method's name."""
    named = node.func if isinstance(node, ast.Call) else node
    return (isinstance(named, ast.Attribute) and _last_line(named)) or getattr(node, "lineno", 0)


def _last_line(node: Any) -> int:
    """Python 3.7 does not know it."""
    return getattr(node, "end_lineno", None) or 0


def _variables_in(expressions: Iterable[Any]) -> ast.Dict:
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


def _hook(method: str, *arguments: ast.expr) -> ast.Call:
    return instrument.call(f"{HANDLE}.{method}", *arguments)


def _is_constant(node: Any) -> bool:
    inner = node.operand if isinstance(node, ast.UnaryOp) else node
    return type(inner).__name__ in ("Constant", "Num", "Str", "Bytes", "NameConstant", "Ellipsis")

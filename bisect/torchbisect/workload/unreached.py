"""The parts of a script that a run does not get to."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from torchbisect.workload.repairs import Repair, Repaired
from torchbisect.workload.syntax import bound_names, dotted, parse
from torchbisect.workload.workload import Workload

_SETUP = re.compile(
    r"(.*\.)?(\w*seed(_all)?|set_\w+|device|is_available|getLogger|basicConfig)|print"
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def does_work(node: ast.stmt) -> bool:
    """Whether a statement does more than define and set up."""
    if isinstance(node, _DEFINITIONS):
        return node.name.lower().startswith("test") or "TestCase" in ast.dump(node)
    if re.search(r"__version__|is_available", ast.dump(node)) and isinstance(node, ast.Expr):
        return False
    calls = [dotted(inner.func) for inner in ast.walk(node) if isinstance(inner, ast.Call)]
    if isinstance(node, ast.Expr) and calls in ([], ["print"]):
        return True
    computes = any(isinstance(n, ast.BinOp | ast.Subscript | ast.Assert) for n in ast.walk(node))
    return computes or isinstance(node, ast.AugAssign) or not all(map(_SETUP.fullmatch, calls))


def only_defines(tree: ast.Module) -> bool:
    """Assignments count as definitions if the script ends with a function or a class."""
    rest = [node for node in tree.body if not isinstance(node, _DEFINITIONS)]
    if tree.body and isinstance(tree.body[-1], _DEFINITIONS):
        rest = [node for node in rest if not isinstance(node, ast.Assign | ast.AnnAssign)]
    return not any(map(does_work, rest))


def never_called(tree: ast.Module) -> str:
    """Name the last function or class that nothing uses, in a script that only defines things."""
    if not only_defines(tree):
        return ""
    used = _names_read(tree)
    defined = (node for node in tree.body if isinstance(node, _DEFINITIONS))
    return next((node.name for node in reversed([*defined]) if node.name not in used), "")


def past_failure(workload: Workload, line: int) -> Workload | None:
    """Comment out the statement at `line` and its dependents. Return None if no work is left."""
    lines, missing, work_left = workload.source.split("\n"), set[str](), False
    body = parse(workload.source).body
    statements = [node for node in body if line <= (node.end_lineno or node.lineno)]
    if statements and isinstance(statements[0], ast.Import | ast.ImportFrom):
        work_left = any(does_work(node) for node in body if node not in statements)
    for node in statements:
        if node.lineno <= line or _names_read(node) & missing:
            missing |= set(bound_names(node))
            start = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            for number in range(start, (node.end_lineno or start) + 1):
                lines[number - 1] = f"# {lines[number - 1]}".rstrip()
        else:
            missing -= set(bound_names(node))
            work_left = work_left or (does_work(node) and bool(_names_read(node) - {"print"}))
    if not work_left:
        return None
    repairs = (*workload.repairs, Repair(Repaired.LEFT_OUT_FAILING, str(line)))
    return replace(workload, source="\n".join(lines), path=None, repairs=repairs)


def _names_read(node: ast.AST) -> set[str]:
    found = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return {name.id for name in found if isinstance(name.ctx, ast.Load)}

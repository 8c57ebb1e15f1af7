"""Rewriting a script. A pass yields changes that make it smaller, and may break it."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_lowercase
from typing import Any

from torchbisect.workload import completing

Changes = Mapping[Any, ast.expr | Sequence[ast.stmt]]
"""Each node of a tree is replaced by its value. An empty list removes it."""

IMPORTS = (ast.Import, ast.ImportFrom)
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_HARMFUL = re.compile(
    r"(.*\.)?(rmtree|unlink|rmdir|removedirs|Popen|check_call|check_output)"
    r"|(os\.)?(remove|system|popen|kill|rename)|os\.replace|shutil\.move|subprocess\.\w+"
)
_SEEDS = {
    r"^import torch$": "torch.manual_seed(0)",
    r"\bnp\.random\.": "np.random.seed(0)",
    r"^import random$": "random.seed(0)",
}
_LONGEST_LINE = 64


def written(tree: ast.Module) -> str:
    """Unparse a script without its docstring, with blank lines after imports and definitions."""
    body = tree.body[1:] if ast.get_docstring(tree) is not None else tree.body
    text = ""
    for before, statement in zip([None, *body], body, strict=False):
        imports_end = isinstance(before, IMPORTS) and not isinstance(statement, IMPORTS)
        defines = isinstance(before, _DEFINITIONS) or isinstance(statement, _DEFINITIONS)
        if before and (imports_end or defines):
            text += "\n"
        text += ast.unparse(ast.fix_missing_locations(statement)) + "\n"
    return text


def after_imports(source: str, lines: str) -> str:
    body = ast.parse(source).body
    place = next((n for n, s in enumerate(body) if not isinstance(s, IMPORTS)), len(body))
    return written(ast.Module([*body[:place], *ast.parse(lines).body, *body[place:]], []))


def seeded(source: str) -> str:
    """Add the seeds that torchbisect sets in a run, so that plain Python has them too."""
    for pattern, lines in _SEEDS.items():
        if re.search(pattern, source, re.MULTILINE):
            source = after_imports(source, lines)
    return source


def harmless(source: str) -> str:
    """Remove calls that delete files or start programs, which a pass could aim elsewhere."""
    tree = ast.parse(source)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    harmful = {c: ast.Constant(None) for c in calls if _HARMFUL.fullmatch(ast.unparse(c.func))}
    return replaced(tree, harmful) if harmful else source


def lost_its_guard(source: str, original: str) -> bool:
    """On macOS and Windows a worker process imports the script, so that needs its main guard."""
    starts_workers = re.search(r"multiprocessing|ProcessPoolExecutor|num_workers=[^0]", source)
    return bool(starts_workers) and "__main__" in original and "__main__" not in source


def silenced(source: str) -> str:
    """Remove the prints, but still compute what they printed."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Call(ast.Name("print"), arguments)):
                node.value = ast.Tuple(arguments, ast.Load())
    return written(tree)


def undefined_names(source: str) -> set[str]:
    return set(completing.undefined_names(ast.parse(source)))


def without_unused_imports(source: str) -> str:
    tree = ast.parse(source)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {"*"}
    for statement in tree.body:
        if isinstance(statement, IMPORTS):
            statement.names = [
                name for name in statement.names if (name.asname or name.name.split(".")[0]) in used
            ]
    tree.body = [s for s in tree.body if not isinstance(s, IMPORTS) or s.names]
    return written(tree)


def blocks(tree: ast.AST) -> list[list[ast.stmt]]:
    """List the statements of each block, outer blocks first."""
    return [block for node in ast.walk(tree) for block in _own_blocks(node)]


def _own_blocks(node: ast.AST) -> list[list[ast.stmt]]:
    found = (getattr(node, name, None) for name in ("body", "orelse", "finalbody"))
    return [block for block in found if block and isinstance(block, list)]


def replaced(tree: ast.Module, changes: Changes) -> str:
    """Return the source of `tree` with `changes` in place of some nodes. The tree is unchanged."""
    copies: dict[int, object] = {}
    changed = copy.deepcopy(tree, copies)
    by_copy = {copies[id(old)]: new for old, new in changes.items()}

    class Replacer(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> object:
            if node in by_copy:
                return by_copy[node]
            self.generic_visit(node)
            if node is not changed and getattr(node, "body", None) == []:
                vars(node)["body"] = [ast.Pass()]
            return node

    Replacer().visit(changed)
    return written(changed)


def unwrapped(tree: ast.Module) -> Iterator[Changes]:
    """Put a block in place of the statement around it, or of a bare call of its function."""
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    for node in ast.walk(tree):
        match node:
            case ast.For(target, items, body):
                first = ast.parse(f"{ast.unparse(target)} = next(iter({ast.unparse(items)}))")
                yield {node: body}
                yield {node: first.body + body}
            case ast.If() | ast.While() | ast.With() | ast.Try():
                yield from ({node: block} for block in _own_blocks(node))
            case ast.Expr(ast.Call(ast.Name(name))) if name in functions:
                yield {node: functions[name].body, functions[name]: []}


def simplified(tree: ast.Module) -> Iterator[Changes]:
    """Put an operand in place of its operation."""
    for node in ast.walk(tree):
        parts: list[ast.expr] = []
        if isinstance(node, ast.Call) and ast.unparse(node.func) != "print":
            parts = [a for a in node.args if isinstance(a, ast.Call | ast.Name | ast.BinOp)]
            if isinstance(node.func, ast.Attribute) and isinstance(node.func.value, ast.Call):
                parts.append(node.func.value)
        elif isinstance(node, ast.BinOp):
            parts = [node.left, node.right]
        elif isinstance(node, ast.IfExp):
            parts = [node.body, node.orelse]
        yield from ({node: part} for part in parts)


def with_fewer_arguments(tree: ast.Module) -> Iterator[Changes]:
    """Drop one keyword argument, list item or dictionary entry."""
    for node in ast.walk(tree):
        match node:
            case ast.Dict(keys, values):
                entries = zip(keys[::-1], values[::-1], strict=True)
                yield from ({key: [], value: []} for key, value in entries if key)
            case ast.Call(keywords=items) | ast.List([_, _, *_] as items):
                yield from ({item: []} for item in items[::-1])


def with_inlined_values(tree: ast.Module) -> Iterator[Changes]:
    """Put a plain or once-used value in place of its name, and drop names that are unused."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for statement in (node for node in ast.walk(tree) if isinstance(node, ast.Assign)):
        target, value = statement.targets[0], statement.value
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs = zip(target.elts, value.elts, strict=False)
            yield {statement: [ast.Assign([one], its) for one, its in pairs]}
        bound = {node.id for node in ast.walk(target) if isinstance(node, ast.Name)}
        uses = [name for name in names if name.id in bound and isinstance(name.ctx, ast.Load)]
        if not uses:
            yield {statement: [ast.Expr(value)]}
        elif isinstance(target, ast.Name):
            uses = [use for use in uses if use not in ast.walk(value)]
            if isinstance(value, ast.Constant | ast.Name) or _fits(tree, uses, value):
                yield {statement: [], **dict.fromkeys(uses, value)}


def _fits(tree: ast.Module, uses: list[ast.Name], value: ast.expr) -> bool:
    """Tell whether the value has one use, on a line that would stay easy to read."""
    if len(uses) != 1 or any(uses[0] is getattr(node, "func", None) for node in ast.walk(tree)):
        return False
    *_, holder = (one for block in blocks(tree) for one in block if uses[0] in ast.walk(one))
    return len(ast.unparse(holder).partition("\n")[0]) + len(ast.unparse(value)) <= _LONGEST_LINE


def with_smaller_numbers(tree: ast.Module) -> Iterator[Changes]:
    """Make a number smaller wherever it occurs, because sizes have to agree."""
    for number in sorted({c.value for c in _constants(tree) if type(c.value) is int}, reverse=True):
        for smaller in sorted({1, 2, 4, number // 4}):
            if 0 < smaller < number and number > 2:
                yield _with_values(tree, {number: smaller})


def with_neutral_values(tree: ast.Module) -> Iterator[Changes]:
    """Replace texts and fractions with neutral ones: all at once, singly, then word by word."""
    values = [node.value for node in _constants(tree)]
    letters = (letter for letter in ascii_lowercase if letter not in values)
    neutral: dict[object, object] = {}
    for value in dict.fromkeys(values):
        if isinstance(value, str) and len(value) > 1:
            neutral[value] = next(letters, "x")
        elif isinstance(value, float) and value not in (0, 0.5, 1, 2, 3):
            neutral[value] = 0.5
    if len(neutral) > 1:
        yield _with_values(tree, neutral)
    for own, other in neutral.items():
        yield _with_values(tree, {own: other})
    for text in (value for value in neutral if isinstance(value, str)):
        for word in re.findall(r"[^\W\d]{2,}", text):
            yield _with_values(tree, {text: text.replace(word, "a")})


def _with_values(tree: ast.Module, values: Mapping[Any, Any]) -> Changes:
    """The types have to agree, since 2.0 and True are found under 2 and 1 too."""
    found = (c for c in _constants(tree) if isinstance(values.get(c.value, ()), type(c.value)))
    return {constant: ast.Constant(values[constant.value]) for constant in found}


def _constants(tree: ast.Module) -> list[ast.Constant]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Constant)]

"""Rewriting a script. A pass yields smaller versions, and does not check that they still work."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from string import ascii_lowercase
from typing import Any

from torchbisect.workload import completing

Pass = Callable[[str], Iterator[str]]
StatementStart = tuple[int, int]
"""A statement is known by its line and column."""

_BLOCKS = ("body", "orelse", "finalbody")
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
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and _HARMFUL.fullmatch(ast.unparse(node.func)):
            return harmless(replaced(tree, {node: ast.Constant(None)}))
    return source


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


def blocks(source: str) -> list[list[StatementStart]]:
    """List the statements of each block, outer blocks first."""
    return [
        [(statement.lineno, statement.col_offset) for statement in block]
        for node in ast.walk(ast.parse(source))
        for block in blocks_of(node)
    ]


def without(source: str, places: Collection[StatementStart]) -> str:
    tree = ast.parse(source)
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    return replaced(tree, {s: [] for s in statements if (s.lineno, s.col_offset) in places})


def unwrapped(source: str) -> Iterator[str]:
    """Put a block in place of the statement around it."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.For):
            first = ast.parse(f"{ast.unparse(node.target)} = next(iter({ast.unparse(node.iter)}))")
            yield replaced(tree, {node: node.body})
            yield replaced(tree, {node: first.body + node.body})
        elif isinstance(node, ast.If | ast.While | ast.With | ast.Try):
            for block in blocks_of(node):
                yield replaced(tree, {node: block})


def simplified(source: str) -> Iterator[str]:
    """Put an operand in place of its operation."""
    tree = ast.parse(source)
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
        for part in parts:
            yield replaced(tree, {node: part})


def with_fewer_arguments(source: str) -> Iterator[str]:
    """Drop one keyword argument, list item or dictionary entry."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        lists: list[list[Any]] = []
        if isinstance(node, ast.Dict):
            lists = [node.keys, node.values]
        elif isinstance(node, ast.Call):
            lists = [node.keywords]
        elif isinstance(node, ast.List) and len(node.elts) > 1:
            lists = [node.elts]
        for place in reversed(range(len(lists[0]) if lists else 0)):
            taken = [items.pop(place) for items in lists]
            smaller = written(tree)
            for items, item in zip(lists, taken, strict=True):
                items.insert(place, item)
            yield smaller


def with_smaller_numbers(source: str) -> Iterator[str]:
    """Make a number smaller wherever it occurs, because sizes have to agree."""
    tree = ast.parse(source)
    constants = [node for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    for number in sorted({c.value for c in constants if type(c.value) is int}, reverse=True):
        for smaller in sorted({1, 2, 4, number // 4}):
            if 0 < smaller < number and number > 2:
                yield _with_values(tree, {number: smaller})


def with_neutral_values(source: str) -> Iterator[str]:
    """Replace texts and fractions with neutral ones: all at once, singly, then word by word."""
    tree = ast.parse(source)
    values = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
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


def _with_values(tree: ast.Module, values: Mapping[Any, Any]) -> str:
    changed = copy.deepcopy(tree)
    for node in ast.walk(changed):
        if isinstance(node, ast.Constant):
            new = values.get(node.value, node.value)
            if isinstance(new, type(node.value)):  # 2.0 and True are found under 2 and 1 too
                node.value = new
    return written(changed)


def replaced(tree: ast.Module, changes: Mapping[Any, ast.expr | Sequence[ast.stmt]]) -> str:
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


def blocks_of(node: ast.AST) -> list[list[ast.stmt]]:
    found = (getattr(node, name, None) for name in _BLOCKS)
    return [block for block in found if block and isinstance(block, list)]


def with_inlined_functions(source: str) -> Iterator[str]:
    """Put a function's body in place of its only call."""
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


def with_inlined_values(source: str) -> Iterator[str]:
    """Put a plain or once-used value in place of its name, and drop names that are unused."""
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
    """Tell whether the value has one use, on a line that would stay easy to read."""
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

"""Ways to make a script smaller. Each takes source and gives source, whether or not that works."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from string import ascii_lowercase
from typing import Any

from pyflakes import checker, messages

Edit = Callable[[str], Iterator[str]]
Place = tuple[int, int]
"""Where a statement begins."""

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


def written(tree: ast.Module) -> str:
    """Without its docstring, and with a blank line after the imports and around definitions."""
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
    """A run's seeds come from torchbisect. Under plain Python the script has to set them."""
    for pattern, lines in _SEEDS.items():
        if re.search(pattern, source, re.MULTILINE):
            source = after_imports(source, lines)
    return source


def harmless(source: str) -> str:
    """Without the calls that delete files or start programs, which an edit could aim elsewhere."""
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
    """What it printed is still computed."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Call(ast.Name("print"), arguments)):
                node.value = ast.Tuple(arguments, ast.Load())
    return written(tree)


def undefined_names(source: str) -> set[str]:
    problems = checker.Checker(ast.parse(source)).messages
    return {str(p.message_args[0]) for p in problems if isinstance(p, messages.UndefinedName)}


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


def blocks(source: str) -> list[list[Place]]:
    """The statements of each block, outer blocks first."""
    return [
        [(statement.lineno, statement.col_offset) for statement in block]
        for node in ast.walk(ast.parse(source))
        for block in blocks_of(node)
    ]


def without(source: str, places: Collection[Place]) -> str:
    tree = ast.parse(source)
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    return replaced(tree, {s: [] for s in statements if (s.lineno, s.col_offset) in places})


def unwrapped(source: str) -> Iterator[str]:
    """A block in place of the statement around it."""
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
    """An operand in place of its operation."""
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
    """One keyword argument, item or entry less."""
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
    """Equal numbers change together, because sizes have to agree."""
    tree = ast.parse(source)
    constants = [node for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    for number in sorted({c.value for c in constants if type(c.value) is int}, reverse=True):
        for smaller in sorted({1, 2, 4, number // 4}):
            if 0 < smaller < number and number > 2:
                yield _with_values(tree, {number: smaller})


def with_neutral_values(source: str) -> Iterator[str]:
    """A text or a fraction stays only if the change needs it. All at once, or word by word."""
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
    """`changes` has what takes the place of some nodes of `tree`, which is left as it is."""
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

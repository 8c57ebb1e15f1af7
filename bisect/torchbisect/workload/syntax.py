"""Parses and edits Python source that somebody else wrote."""

from __future__ import annotations

import ast
import functools
import re
import warnings
from collections.abc import Iterator

LITERALS = (
    r"""\#.*|\'\'\'[\s\S]*?\'\'\'|\"\"\"[\s\S]*?\"\"\""""
    r"""|'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\""""
)
"""A comment or a string."""


def parse(source: str, minor: int | None = None) -> ast.Module:
    """Parse as Python 3.`minor`, without warning about someone else's code."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source, feature_version=(3, minor) if minor else None)


@functools.lru_cache(maxsize=4)
def syntax_error(source: str, flags: int = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT) -> SyntaxError | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(source, "<repro>", "exec", flags, dont_inherit=True)
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error) or "nested too deeply")
    return None


def dotted(node: ast.AST) -> str:
    """Spell a chain of attributes as ``a.b.c``. It starts with a dot if ``a`` is not a name."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def bound_names(node: ast.AST) -> Iterator[str]:
    """Yield the names that a statement defines, outside its functions and classes."""
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.alias(name=name, asname=asname):
            yield asname or name.partition(".")[0]
        case ast.Name(id=name, ctx=ast.Store()):
            yield name
        case ast.AnnAssign(value=None):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from bound_names(child)


class Editor:
    """Changes text at the positions of syntax nodes, which count UTF-8 bytes."""

    def __init__(self, source: str) -> None:
        self.data = source.encode()
        self._lines = [0, *(match.end() for match in re.finditer(b"\n", self.data))]
        self._edits: list[tuple[int, int, str]] = []

    def start(self, node: ast.expr | ast.stmt) -> int:
        return self._lines[node.lineno - 1] + node.col_offset

    def end(self, node: ast.expr | ast.stmt) -> int:
        return self._lines[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)

    def text(self, node: ast.expr | ast.stmt) -> str:
        return self.data[self.start(node) : self.end(node)].decode(errors="replace")

    def replace(self, start: int, end: int, new: str) -> None:
        self._edits.append((start, end, new))

    def result(self) -> str:
        """Return the edited source. An edit inside a replaced span is void."""
        parts, done = [], 0
        for start, end, new in sorted(self._edits, key=lambda edit: (edit[0], -edit[1])):
            if start >= done:
                parts += [self.data[done:start], new.encode()]
                done = end
        return b"".join([*parts, self.data[done:]]).decode(errors="replace")

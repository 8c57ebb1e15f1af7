"""Questions about Python source."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections.abc import Iterator


def parse(source: str, minor: int | None = None) -> ast.Module:
    """Parse as Python 3.`minor`, without warning about someone else's code."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source, feature_version=(3, minor) if minor else None)


def syntax_error(source: str) -> SyntaxError | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(source, "<repro>", "exec", dont_inherit=True)
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error) or "nested too deeply")
    return None


def dotted(node: ast.AST) -> str:
    """``a.b.c`` for a chain of attributes. It starts with a dot if ``a`` is not a name."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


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
        """The edited source. An edit inside a replaced span is void."""
        parts, done = [], 0
        for start, end, new in sorted(self._edits, key=lambda edit: (edit[0], -edit[1])):
            if start >= done:
                parts += [self.data[done:start], new.encode()]
                done = end
        return b"".join([*parts, self.data[done:]]).decode(errors="replace")


def min_python(source: str, tree: ast.Module) -> tuple[int, int]:
    for minor in range(max(_unchecked_features(source, tree), default=7), sys.version_info[1]):
        try:
            parse(source, minor)
        except SyntaxError:
            continue
        return 3, minor
    return 3, sys.version_info[1]


def _unchecked_features(source: str, tree: ast.Module) -> Iterator[int]:
    """The minor versions needed by what ``feature_version`` lets through."""
    editor = Editor(source)
    lazy_annotations = re.search(r"(?m)^from __future__ import .*annotations", source)
    for node in ast.walk(tree):
        match node:
            case ast.JoinedStr(values=values):
                if re.search(r"\{[^{}]*[^{}=!<>]=\s*(![rsa])?[:}]", editor.text(node)):
                    yield 8
                if sys.version_info >= (3, 12):
                    fields = [v.value for v in values if isinstance(v, ast.FormattedValue)]
                    quote = re.match(r"""(?i)r?fr?('''|\"\"\"|'|")""", editor.text(node))
                    if quote and any(re.search(rf"{quote[1]}|\\", editor.text(f)) for f in fields):
                        yield 12
            case ast.Return(value=ast.Tuple() as value) | ast.Yield(value=ast.Tuple() as value):
                if _bare_star(value, editor):
                    yield 8
            case ast.Subscript(slice=ast.Tuple() as value) if _bare_star(value, editor):
                yield 11
            case ast.With(items=items) if any(item.optional_vars for item in items):
                header = editor.data[editor.start(node) : editor.start(node.body[0])]
                if re.match(rb"(?s)with\s*\(.*\sas\s+\w+[\s,]*\)\s*:", header):
                    yield 9
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        for part in ast.walk(annotation) if annotation and not lazy_annotations else ():
            match part:
                case ast.Subscript(value=ast.Name(id="list" | "dict" | "tuple" | "set" | "type")):
                    yield 9
                case ast.BinOp(op=ast.BitOr()):
                    yield 10


def _bare_star(node: ast.Tuple, editor: Editor) -> bool:
    starred = any(isinstance(item, ast.Starred) for item in node.elts)
    return starred and editor.start(node) == editor.start(node.elts[0])

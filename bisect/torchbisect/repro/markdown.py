"""Cells from the text of an issue or a forum post."""

from __future__ import annotations

import ast
import html
import re
from collections.abc import Iterator
from dataclasses import replace

from markdown_it import MarkdownIt

from torchbisect.repro.cells import OUTPUT, Cell, mend
from torchbisect.repro.imports import CONVENTIONAL, undefined_names
from torchbisect.repro.interactive import PROMPT, transcript_cells
from torchbisect.repro.syntax import dotted, parse, syntax_error

_STATEMENT = re.compile(
    r"""[^\S\n]*(?:
        import\ [\w.]+(?:\ as\ \w+)?\s*(?:[,;\#]|$) | from\ [\w.]+\ import\b | @\w+[.(] | @\w+$
      | (?:async\ )?def\ \w+\( | class\ \w+[(:] | try: | assert\ .*[=(<>] | del\ \w+$
      | (?:for\ [\w,\ ()]+\ in|if|while|with)\ .*:\s*(?:\#.*)?$
      | [a-zA-Z_][\w.]*(?:\[.*\])?(?:,\ ?[\w.]+)*\ ?[-+*/@]?=(?!=) | [a-zA-Z_][\w.]*\(
      | [a-z_]\w*(?:\.\w+)+$
    )""",
    re.VERBOSE,
)
_ASIDE = re.compile(
    r"(?i)\W*(work.?around|alternatives?|(possible|suggested|proposed) (fix|solution)|root cause)"
)
_IMPORT = re.compile(r"(?m)^\s*(import \w|from [\w.]+ import )")


def markdown_cells(text: str, repairs: list[str]) -> list[Cell]:
    fenced, prose = _split(text)
    blocks = [cells for block in fenced if (cells := _code(*block, repairs))]
    if not any(_IMPORT.search(cell.code) for cells in blocks for cell in cells):
        loose = [cells for block in _unfenced(prose) if (cells := _code(block, "", repairs))]
        if not blocks or any(_IMPORT.search(cell.code) for cells in loose for cell in cells):
            blocks = sorted(blocks + loose, key=lambda cells: cells[0].line)
    blocks = _without_excerpts(blocks, repairs)
    count = "one block" if len(blocks) == 1 else f"{len(blocks)} blocks"
    repairs.insert(0, f"Took {count} of code from the text.")
    return [cell for cells in blocks for cell in cells]


def _split(text: str) -> tuple[list[tuple[Cell, str]], str]:
    """The fenced blocks with their languages, and the text with blank lines in their place."""
    text = re.sub(r"(?ms)^<!--.*?-->", lambda comment: "\n" * comment[0].count("\n"), text)
    text = re.sub(
        r"(?s)<pre[^>]*>\s*?(?:<code[^>]*>)?\n?(.*?)\n?(?:</code>)?\s*</pre>",
        lambda pre: f"```\n{html.unescape(pre[1])}\n```",
        text,
    )
    text = re.sub(r"(?m)^\[/?code\]$", "```", text)
    text = re.sub(r"(?m)^([^`\n]*[^`\s>]|.*</summary>) ?(```\w*) *\n\n?", r"\1\n\2\n", text)
    lines, blocks, aside = text.split("\n"), [], False
    # With HTML on, a fence right below <details> would be part of the HTML.
    tokens = MarkdownIt("commonmark", {"html": False}).disable("code").parse(text)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            aside = bool(_ASIDE.match(tokens[index + 1].content))
        elif token.type == "fence" and token.map:
            start, end = token.map
            lines[start:end] = [""] * (end - start)
            if _STATEMENT.match(token.info):
                blocks.append((Cell(f"{token.info.strip()}\n{token.content}", start + 1), ""))
            elif not (aside and blocks):
                blocks.append((Cell(token.content, start + 2), token.info.strip().lower()))
    return blocks, "\n".join(lines)


def _unfenced(text: str) -> Iterator[Cell]:
    if PROMPT.search(text):
        yield Cell(text)
        return
    run: list[str] = []
    start = depth = 0
    in_traceback = False
    for number, line in enumerate([*text.split("\n"), "End"], 1):
        line = re.sub(r"^`([^`]+)`\s*$", r"\1", line)
        in_traceback = line.startswith("Traceback (") or (in_traceback and line[:1].isspace())
        starts = _STATEMENT.match(line) and not OUTPUT.match(line) and not in_traceback
        follows = re.match(r"\s|$|# |[)\]}]|(else|finally):|(elif|except)\b.*:", line)
        if starts or (run and (follows or depth > 0)):
            start = start if run else number
            run.append(line)
            bare = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", line)
            depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
        elif run:
            # A lone line that does not compile is a sentence that starts with a call.
            cell = Cell("\n".join(run), start)
            if "\n" in cell.code.strip() or not syntax_error(mend(cell, []).code):
                yield cell
            run, depth = [], 0
    if run:
        yield Cell("\n".join(run[:-1]), start)


def _code(block: Cell, language: str, repairs: list[str]) -> list[Cell]:
    """The cells in a block: none if it is output or another language."""
    if PROMPT.search(block.code) and not _is_script(block.code):
        return transcript_cells(block.code, block.line, repairs)
    python = language.startswith(("py", "ipy"))
    if heredoc := re.search(r"(?ms)python.*?<<-? ?['\"]?(\w+)['\"]?\n(.*?)^\1$", block.code):
        skipped = block.code.count("\n", 0, heredoc.start(2))
        block, python = Cell(heredoc[2], block.line + skipped), True
    if language and not python and not re.search(r"(?m)^import torch", block.code):
        return []
    made: list[str] = []
    cell = mend(block, made)
    lines = [line for line in cell.code.split("\n") if line.strip()[:1] not in ("", "#")]
    if not lines or OUTPUT.match(lines[0]):
        return []
    if syntax_error(cell.code):
        statements = sum(bool(_STATEMENT.match(line)) for line in lines)
        is_code = statements * 2 > len(lines) or (python and statements) or _IMPORT.match(lines[0])
    else:
        is_code = any(map(_acts, parse(cell.code).body))
        if (output := _trailing_output(cell.code)) and is_code:
            cell = replace(cell, code="\n".join(cell.code.split("\n")[: output - 1]))
            made.append("Removed output pasted after the code.")
    if not is_code:
        return []
    repairs += made
    return [cell]


def _is_script(code: str) -> bool:
    """Whether its prompts are only a docstring's."""
    return not syntax_error(code) and bool(re.search("'''|\"\"\"", code))


def _acts(node: ast.stmt) -> bool:
    """Whether a statement is code. Much output happens to parse too."""
    match node:
        case ast.AnnAssign(value=None):
            return False
        case ast.Expr(value=ast.Call(func=function)):
            printed = r"tensor|array|device|torch\.(Size|return_types\.\w+)|[A-Z]\w*"
            return not re.fullmatch(printed, dotted(function))
        case ast.Expr(value=ast.Attribute() as value):
            return not re.fullmatch(r"torch\.\w+", dotted(value))
        case ast.Expr(value=value):
            parts = [getattr(value, "left", None), getattr(value, "value", None)]
            return any(isinstance(part, ast.Name | ast.Call | ast.Attribute) for part in parts)
    return True


def _trailing_output(code: str) -> int:
    """The line from which all that is left is output, or 0."""
    lines, first = code.split("\n"), 0
    for node in reversed(parse(code).body):
        if _acts(node) or not OUTPUT.match(lines[node.lineno - 1]):
            break
        first = node.lineno
    return first


def _without_excerpts(blocks: list[list[Cell]], repairs: list[str]) -> list[list[Cell]]:
    """Beside a complete repro, a block that can't run is a quotation or a sketch."""
    sources = ["\n".join(cell.code for cell in cells) for cells in blocks]
    if len(sources) < 2:
        return blocks
    valid = [source for source in sources if not syntax_error(source)]
    whole = "\n".join(valid)
    unknown = set(undefined_names(parse(whole))) - CONVENTIONAL.keys()
    sound = [s for s in valid if not unknown & undefined_names(parse(s)).keys()]
    if not any(isinstance(node, ast.Expr | ast.Assert) for node in _last_statements(sound)):
        return blocks
    for cells, source in zip(blocks, sources, strict=True):
        if source not in sound:
            repairs.append(f"Left out the block at line {cells[0].line}, which can't run.")
    return [cells for cells, source in zip(blocks, sources, strict=True) if source in sound]


def _last_statements(sources: list[str]) -> Iterator[ast.stmt]:
    for source in sources:
        node: ast.AST = parse(source)
        while getattr(node, "body", None) and not isinstance(node, ast.FunctionDef | ast.ClassDef):
            node = getattr(node, "body")[-1]  # noqa: B009
        if isinstance(node, ast.stmt):
            yield node

"""A cell is one stretch of pasted code. Cells are made valid Python, and joined into a script."""

from __future__ import annotations

import ast
import json
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from typing import Literal

from torchbisect.model.errors import InputError
from torchbisect.workload.repairs import Repair, Repaired
from torchbisect.workload.syntax import LITERALS, Editor, bound_names, dotted, parse, syntax_error

_TOKENS = re.compile(
    rf"(?P<kept>{LITERALS})"
    r"""
      | [“”„]{3}(?P<long>[\s\S]*?)[“”]{3}
      | [“”„](?P<double>[^“”"\n]*)[“”"]
      | [‘’](?P<single>[^‘’'\n]*)[‘’']
      | [^\x00-\x7f]""",
    re.VERBOSE,
)
_PLAIN = str.maketrans(
    dict.fromkeys("“”„", '"')
    | dict.fromkeys("‘’", "'")
    | dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\xad", "")
    | dict.fromkeys("\u2212\u2013", "-")
    | dict(zip("\uff08\uff09\uff0c\uff1a", "(),:", strict=True))
    | {"…": "..."}
)
_MAGIC = re.compile(
    r"(\s*)(?:(?:\w+\s*=\s*)?[%!]+ ?[\w./].*|\?*[\w.]+\?+|(?:pip3?|conda) install .*)"
)
_PROMPT_COMMAND = re.compile(r"(exit|quit|clear)(\(\))?|help\(.*\)|(ls|cd|pwd)( [\w~./]\S*)?|")
_TIMED = re.compile(r"%(?:time|timeit|prun|memit)\s+(?:-[nrp]\s*\d+\s+|-[a-z]\s+)*")

_NUMBERED = re.compile(r" *(\d+)(?:[.:]| *[|│])?(?:[ \t](.*))?")

_PYTHON_CELL_MAGICS = {"time", "timeit", "capture", "prun", "memit", "python", "python3"}

_SILENT = re.compile(r"(.*\.)?(p?print|display|\w*seed(_all)?)|plt\..*")
_VERSION_QUERY = re.compile(r"(print\()?[\w.]+\.(__version__|version[\w.]*)\)?|")


@dataclass(frozen=True)
class Cell:
    code: str
    line: int = 1
    """Where it starts in what the user gave."""
    place: str = ""
    """What `line` counts from, if not the start of the document."""
    echo: Literal["none", "last", "all"] = "none"
    """Which bare expressions were displayed."""
    raised: str = ""
    """The exception that its output shows."""


def mend(cell: Cell, repairs: list[Repair]) -> Cell:
    """Undo what pasting did, as far as needed to compile. Lines keep their numbers."""
    code = cell.code
    for step, kind in (
        (_plain_characters, Repaired.TYPOGRAPHY),
        (_fix_indentation, Repaired.INDENTATION),
        (_without_magics, Repaired.MAGICS),
    ):
        if syntax_error(code) is None:
            break
        if (mended := step(code)) != code:
            code = mended
            repairs.append(Repair(kind))
    return replace(cell, code=code)


def without_line_numbers(text: str) -> str:
    """Remove the numbers from each run of lines that count up, if that leaves code with a call."""
    lines = text.split("\n")
    numbered = ((index, _NUMBERED.fullmatch(line)) for index, line in enumerate(lines))
    found = [(index, int(match[1]), match[2] or "") for index, match in numbered if match]
    for _, group in groupby(found, key=lambda one: one[1] - one[0]):
        run = list(group)
        start, end = run[0][0], run[-1][0] + 1
        # IPython numbers the lines that it quotes in a traceback, and points at one of them.
        quoted = any(re.match(r"-*> *\d", line) for line in lines[max(start - 1, 0) : end + 1])
        if quoted or len(run) < 2 or len(run) != end - start:
            continue
        code = textwrap.dedent("\n".join(line for _, _, line in run))
        if not syntax_error(code) and re.search(r"\w\(|\bimport ", code):
            lines[start:end] = code.split("\n")
    return "\n".join(lines)


def with_event_loop(source: str, repairs: list[Repair]) -> str:
    """Move code that awaits at the top level, as a notebook's may, into a coroutine."""
    if not syntax_error(source, 0):
        return source
    repairs.append(Repair(Repaired.EVENT_LOOP))
    source = _displayed(source, parse(source).body[-1:])
    body, lines = parse(source).body, source.rstrip("\n").split("\n")
    imports = list(takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), body))
    start = (imports[-1].end_lineno or 0) if imports else 0
    rest = body[len(imports) :]
    names = {name for node in rest for name in bound_names(node)}
    names -= {dotted(node.target) for node in rest if isinstance(node, ast.AnnAssign)}
    header = ["import asyncio", "", "", "async def _main():"]
    if names:
        header.append(f"    global {', '.join(sorted(names))}")
    inner = _indented("\n".join(lines[start:]))
    return "\n".join([*lines[:start], *header, *inner, "", "", "asyncio.run(_main())", ""])


def without_typos(cells: list[Cell], repairs: list[Repair]) -> list[Cell]:
    """Drop the mistakes at a prompt that their author went on from, and lines such as exit()."""
    kept = []
    for cell in cells:
        if cell is not cells[-1] and (
            cell.raised in ("SyntaxError", "IndentationError", "TabError", "KeyboardInterrupt")
            or (cell.raised == "NameError" and "\n" not in cell.code.strip())
        ):
            repairs.append(Repair(Repaired.LEFT_OUT_TYPO, cell.raised))
        elif not _PROMPT_COMMAND.fullmatch(cell.code.strip()):
            kept.append(cell)
    return kept


def importing_from_main(code: str, module: str) -> str:
    """Redirect the imports of a `module` whose code has been joined to the script."""
    for old, new in (
        (f"from {module} import ", "from __main__ import "),
        (f"import {module} as ", "import __main__ as "),
        (f"import {module} *$", f"import __main__ as {module}"),
    ):
        code = re.sub(rf"(?m)^( *){old}", rf"\1{new}", code)
    return code


def check_syntax(cell: Cell, label: str) -> None:
    """Refuse a cell that does not compile."""
    error = syntax_error(cell.code)
    if error is None:
        return
    where, shown = cell.place, ""
    if error.lineno:
        where += f", line {cell.line + error.lineno - 1}"
        shown = "".join(cell.code.split("\n")[error.lineno - 1 : error.lineno]).strip()[:120]
    shown = f": {shown!r}" if shown else ""
    cause = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + cell.line - 1), error.msg)
    raise InputError(
        f"{label}{where}: syntax error ({cause}){shown}.",
        "Correct it. If the syntax is newer than Python {}.{}, run torchbisect on a newer "
        "Python.".format(*sys.version_info),
    )


def _plain_characters(code: str) -> str:
    def plain(token: re.Match[str]) -> str:
        for group, quote in (("kept", ""), ("long", '"""'), ("double", '"'), ("single", "'")):
            if token[group] is not None:
                return quote + token[group] + quote
        return token[0].translate(_PLAIN)

    careful = _TOKENS.sub(plain, code)
    # A string opened by a plain quote and closed by a curly one hides its end from the pattern.
    blunt = code.translate(_PLAIN)
    return blunt if syntax_error(careful) and not syntax_error(blunt) else careful


def _fix_indentation(code: str) -> str:
    """Expand tabs and dedent, since a notebook's cell may be indented as a whole."""
    tries = [textwrap.dedent(code.expandtabs(width)) for width in (4, 8)]
    return next((each for each in tries if not syntax_error(each)), code)


def _without_magics(code: str) -> str:
    # Only lines that Python rejects are touched: `% 2` may continue an expression.
    lines = code.split("\n")
    while (error := syntax_error("\n".join(lines))) and 0 < (error.lineno or 0) <= len(lines):
        index = (error.lineno or 0) - 1
        line = lines[index]
        if not (magic := _MAGIC.fullmatch(line)):
            break
        if _TIMED.search(line):
            lines[index] = _TIMED.sub("", line, count=1)
        elif env := re.match(r"\s*%(?:set_)?env\s+(\w+)\s*[= ]\s*(.*)", line):
            lines[index] = f"{magic[1]}import os; os.environ[{env[1]!r}] = {env[2].strip()!r}"
        else:
            lines[index] = f"{magic[1]}pass" if magic[1] else ""
            while line.endswith("\\") and index + 1 < len(lines):
                index += 1
                line, lines[index] = lines[index], ""
    return "\n".join(lines)


def notebook_cells(text: str, label: str, repairs: list[Repair]) -> list[Cell]:
    """Read the code cells of a Jupyter notebook."""
    repairs.append(Repair(Repaired.NOTEBOOK))
    hint = "Save it again from Jupyter, or copy its code into a script."
    try:
        notebook = json.loads(text)
        entries = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
        cells = [
            Cell(
                re.sub(r"\r\n?", "\n", "".join(entry.get("source") or entry.get("input") or "")),
                place=f", cell {number}",
                echo="last",
                raised="".join(output.get("ename", "") for output in entry.get("outputs") or ()),
            )
            for number, entry in enumerate(entries, 1)
            if entry["cell_type"] == "code"
        ]
    except json.JSONDecodeError as error:
        message = f"{label}, line {error.lineno}: not a valid notebook ({error.msg})."
        raise InputError(message, hint) from None
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{label} is not a Jupyter notebook.", hint) from None
    kept, written = [], list[str]()
    for cell in without_typos(cells, repairs):
        magic = re.match(r"\s*%%(\w+)(.*)", cell.code)
        if magic and magic[1] not in _PYTHON_CELL_MAGICS and not magic[2].strip().endswith(".py"):
            repairs.append(Repair(Repaired.LEFT_OUT_CELL, magic[1]))
            continue
        for module in written:
            cell = replace(cell, code=importing_from_main(cell.code, module))
        written += re.findall(r"(\w+)\.py\s*$", magic[2]) if magic else []
        kept.append(mend(cell, repairs))
    return kept


def join_cells(cells: list[Cell], repairs: list[Repair]) -> str:
    """Make one script that does and shows what the cells did."""
    # Asking for the version after the failure doesn't make the failure any less the point.
    last = max(
        (i for i, c in enumerate(cells) if not _VERSION_QUERY.fullmatch(c.code.strip())), default=0
    )
    parts = []
    for index, cell in enumerate(cells):
        code = _echoed(cell)
        if code != cell.code:
            repairs.append(Repair(Repaired.ECHO))
        if cell.raised and index < last and parse(code).body:
            code = _with_error_caught(code.strip("\n"))
            repairs.append(Repair(Repaired.CAUGHT_ERROR, cell.raised))
        if code.strip():
            parts.append(code.strip("\n"))
    return "\n".join(parts) + "\n"


def _echoed(cell: Cell) -> str:
    tree = parse(cell.code)
    if cell.echo == "none" or cell.code.rstrip().endswith(";"):
        return cell.code
    return _displayed(
        cell.code, tree.body[-1:] if cell.echo == "last" else [*_top_level_statements(tree)]
    )


def _displayed(code: str, statements: list[ast.stmt]) -> str:
    editor = Editor(code)
    for node in statements:
        if not isinstance(node, ast.Expr) or isinstance(node.value, ast.Constant):
            continue
        if isinstance(node.value, ast.Call) and _SILENT.fullmatch(dotted(node.value.func)):
            continue
        text = f"({editor.text(node)})" if isinstance(node.value, ast.Tuple) else editor.text(node)
        editor.replace(editor.start(node), editor.end(node), f"displayhook({text})")
    return editor.result()


def _top_level_statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Yield the statements outside functions and classes, at any depth."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, ast.expr | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from _top_level_statements(child)


def _indented(code: str) -> list[str]:
    in_strings = {
        number
        for node in ast.walk(parse(code))
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for number in range(node.lineno, node.end_lineno or 0)
    }
    return [
        line if number in in_strings else f"    {line}"
        for number, line in enumerate(code.split("\n"))
    ]


def _with_error_caught(code: str) -> str:
    # Only the type is printed, so that a reworded message is not taken for a changed result.
    handler = ["except Exception as _error:", "    print(type(_error).__name__)"]
    return "\n".join(["try:", *_indented(code), *handler])

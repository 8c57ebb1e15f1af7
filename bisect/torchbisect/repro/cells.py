"""A cell is one stretch of pasted code. This module makes it valid Python."""

from __future__ import annotations

import ast
import re
import sys
import textwrap
from dataclasses import dataclass, replace
from typing import Literal

from torchbisect.errors import InputError
from torchbisect.repro.syntax import Editor, dotted, parse, syntax_error

OUTPUT = re.compile(
    r"""\s*(?:
        Traceback\ \(most | File\ ".*",\ line | -{20,} | Out\s?\[\d*\]: | (?i:outputs?):\s*$
      | [\w.]*(?:Error|Exception|Warning)(?::|\s+Traceback) | \S+:\d+:\ \w*Warning
      | (?:tensor|array|torch\.Size)\( | Segmentation\ fault | Aborted
    )""",
    re.VERBOSE,
)
"""The start of a line that a program printed."""

_TOKENS = re.compile(
    r"""(?P<kept>\#.*|'''[\s\S]*?'''|\"\"\"[\s\S]*?\"\"\"|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")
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
    r"(\s*)(?:(?:\w+\s*=\s*)?[%!]+[\w./].*|[%!$] .*|\?*[\w.]+\?+|(?:pip3?|conda) install .*)"
)
_TIMED = re.compile(r"%(?:time|timeit|prun|memit)\s+(?:-[nrp]\s*\d+\s+|-[a-z]\s+)*")
_SILENT = re.compile(r"(.*\.)?(p?print|display|displayhook|backward|\w*seed(_all)?)|plt\..*")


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


def mend(cell: Cell, repairs: list[str]) -> Cell:
    """Undo what pasting did, as far as needed to compile. Lines keep their numbers."""
    code = cell.code
    for step, repair in (
        (_plain_characters, "Replaced typographic quotes and spaces with plain ones."),
        (_dedent, "Corrected the indentation."),
        (_without_magics, "Removed shell commands and IPython magics, keeping timed statements."),
        (_without_output, "Removed output pasted after the code."),
    ):
        if syntax_error(code) is None:
            break
        if (mended := step(code)) != code:
            code = mended
            repairs.append(repair)
    return replace(cell, code=code)


def refusal(cell: Cell, label: str) -> InputError | None:
    """The error to show if the cell does not compile."""
    error = syntax_error(cell.code)
    if error is None:
        return None
    where, shown = cell.place, ""
    if error.lineno:
        where += f", line {cell.line + error.lineno - 1}"
        shown = "".join(cell.code.split("\n")[error.lineno - 1 : error.lineno]).strip()[:120]
    shown = f": {shown!r}" if shown else ""
    cause = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + cell.line - 1), error.msg)
    return InputError(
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


def _dedent(code: str) -> str:
    if not isinstance(syntax_error(code), IndentationError):
        return code
    first, _, rest = code.partition("\n")
    margin = re.search(r"(?m)^([ \t]*)[^#\s]", code)
    candidates = [re.sub(rf"(?m)^{margin[1]}", "", code) if margin else code]
    candidates += [textwrap.dedent(code.expandtabs(width)) for width in (4, 8)]
    if rest.strip().count("\n"):  # A selection often starts after the first line's indentation.
        candidates.append(f"{first.lstrip()}\n{textwrap.dedent(rest)}")
    return next((c for c in candidates if not syntax_error(c)), textwrap.dedent(code))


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


def _without_output(code: str) -> str:
    lines = code.split("\n")
    for index, line in enumerate(lines):
        if OUTPUT.match(line) and not line[0].isspace():
            head = "\n".join(lines[:index]) + "\n"
            more_code = any(re.match(r"[\w.]+ = |print\(", rest) for rest in lines[index:])
            return head if head.strip() and not more_code and not syntax_error(head) else code
    return code


def join(cells: list[Cell], repairs: list[str]) -> str:
    """One script that does and shows what the valid `cells` did."""
    # Asking for the version after the failure doesn't make the failure any less the point.
    aside = re.compile(r"(print\()?[\w.]+\.(__version__|version[\w.]*)\)?|")
    last = max((i for i, c in enumerate(cells) if not aside.fullmatch(c.code.strip())), default=0)
    recalls = any(re.search(r"(?<![\w.])_(?:[.\[)]|$)", c.code, re.MULTILINE) for c in cells)
    parts = []
    for index, cell in enumerate(cells):
        code = _echoed(cell, recalls).strip("\n")
        if code != cell.code.strip("\n"):
            repairs.append("Printed the expressions that an interactive prompt would show.")
        if cell.raised and index < last and code:
            code = _survived(code)
            repairs.append(f"Carried on past a statement that is shown raising {cell.raised}.")
        parts += [code] if code.strip() else []
    return "\n".join(parts) + "\n"


def _echoed(cell: Cell, recalls: bool) -> str:
    editor, body = Editor(cell.code), parse(cell.code).body
    last = [] if cell.code.rstrip().endswith(";") else body[-1:]
    for node in {"none": [], "last": last, "all": body}[cell.echo]:
        if not isinstance(node, ast.Expr) or isinstance(node.value, ast.Constant):
            continue
        if isinstance(node.value, ast.Call) and _SILENT.fullmatch(dotted(node.value.func)):
            continue
        # The hook skips None, and sets `_`.
        show = "sys.displayhook" if recalls or isinstance(node.value, ast.Call) else "print"
        text = f"({editor.text(node)})" if isinstance(node.value, ast.Tuple) else editor.text(node)
        editor.replace(editor.start(node), editor.end(node), f"{show}({text})")
    return editor.result()


def _survived(code: str) -> str:
    in_strings = {
        number
        for node in ast.walk(parse(code))
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for number in range(node.lineno, node.end_lineno or 0)
    }
    lines = [
        line if number in in_strings else f"    {line}"
        for number, line in enumerate(code.split("\n"))
    ]
    # Only the type is printed, so that a reworded message is not taken for a changed result.
    handler = ["except Exception as _error:", "    print(type(_error).__name__)"]
    return "\n".join(["try:", *lines, *handler]) if parse(code).body else code

"""A cell is one stretch of pasted code. This module makes it valid Python."""

from __future__ import annotations

import re
import sys
import textwrap
from dataclasses import dataclass, replace
from typing import Literal

from torchbisect.model.errors import InputError
from torchbisect.workload.repairs import Repair, ShownFailing, Tidied
from torchbisect.workload.syntax import LITERALS, syntax_error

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
_LEAVING = re.compile(r"(exit|quit|clear)(\(\))?|help\(.*\)|(ls|cd|pwd)( [\w~./]\S*)?|")
_TIMED = re.compile(r"%(?:time|timeit|prun|memit)\s+(?:-[nrp]\s*\d+\s+|-[a-z]\s+)*")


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
    for step, repair in (
        (_plain_characters, Tidied.TYPOGRAPHY),
        (_expand_tabs, Tidied.INDENTATION),
        (_without_magics, Tidied.MAGICS),
    ):
        if syntax_error(code) is None:
            break
        if (mended := step(code)) != code:
            code = mended
            repairs.append(repair)
    return replace(cell, code=code)


def without_slips(cells: list[Cell], repairs: list[Repair]) -> list[Cell]:
    """Without the mistakes at a prompt that their author went on from."""
    kept = []
    for cell in cells:
        if cell is not cells[-1] and (
            cell.raised in ("SyntaxError", "IndentationError", "TabError", "KeyboardInterrupt")
            or (cell.raised == "NameError" and "\n" not in cell.code.strip())
        ):
            repairs.append(ShownFailing(cell.raised, kept=False))
        elif not _LEAVING.fullmatch(cell.code.strip()):
            kept.append(cell)
    return kept


def importing_from_main(code: str, module: str) -> str:
    """For a `module` whose code has been joined to the script."""
    for old, new in (
        (f"from {module} import ", "from __main__ import "),
        (f"import {module} as ", "import __main__ as "),
        (f"import {module} *$", f"import __main__ as {module}"),
    ):
        code = re.sub(rf"(?m)^( *){old}", rf"\1{new}", code)
    return code


def check(cell: Cell, label: str) -> None:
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


def _expand_tabs(code: str) -> str:
    """Also dedents, since a notebook's cell may be indented as a whole."""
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

"""A result as one self-contained HTML page. In blocks.html, a macro draws each kind of block."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from torchbisect.model.result import Result
from torchbisect.report.render import charts, facts
from torchbisect.report.render.fit import Room, fit
from torchbisect.report.render.outline import outline
from torchbisect.report.text import QUOTED, excerpt, is_web_link, shorten
from torchbisect.system import units

_LIMIT = 4_900_000
_ROOM = Room(output=2_400_000, script=100_000, diffs=90_000)

_HUNK = re.compile(r"@@ -(\d{1,9})\S* \+(\d{1,9})")
_SIGNS = {"-": "del", "+": "ins", " ": "same", "": "same"}
_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")


def to_html(result: Result) -> str:
    return fit(result, _render, _ROOM, _LIMIT)


def _render(result: Result, room: Room) -> str:
    template = templates().get_template("report.html")
    return template.render(
        blocks=outline(result),
        listing=lambda source, marked: _listing(excerpt(source, marked, room.script)),
    )


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(facts=facts, charts=charts, units=units, diff=_diff)
    environment.filters.update(letter=_letter, short=_short, shorten=shorten, prose=_prose)
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.tests["web_link"] = is_web_link
    environment.tests["a"] = lambda block, kind: type(block).__name__ == kind
    return environment


def _prose(text: str) -> str:
    return Markup(QUOTED.sub(r"<code>\1</code>", str(escape(text))))


def _letter(behaviour: int) -> str:
    return chr(ord("A") + behaviour) if 0 <= behaviour < 26 else str(behaviour + 1)


def _short(version: str) -> str:
    """Cut a nightly build's version to its month and day."""
    nightly = re.search(r"\.dev\d{4}(\d\d)(\d\d)", version)
    return f"{nightly[1]}-{nightly[2]}" if nightly else version


@dataclass(frozen=True)
class _DiffLine:
    kind: str
    """``del``, ``ins``, ``same`` or ``hunk``."""
    old: int | None
    new: int | None
    html: str


@lru_cache(maxsize=256)
def _python(*lines: str) -> list[Markup]:
    """Highlighting is slow, and a page that is too large is rendered again."""
    html = highlight("\n".join(lines) + "\n", PythonLexer(stripnl=False), _FORMATTER)
    return [Markup(line) for line in html.split("\n")[: len(lines)]]


def _listing(rows: list[tuple[int | None, str]]) -> list[tuple[int | None, Markup]]:
    """Each stretch is read afresh, so that a string left open at a gap ends there."""
    lines: list[tuple[int | None, Markup]] = []
    for _, stretch in groupby(rows, lambda row: row[0] is None):
        numbers, texts = zip(*stretch, strict=True)
        lines += zip(numbers, _python(*texts), strict=False)
    return lines


def _diff(text: str) -> list[_DiffLine]:
    """Lines are read one by one, because a hunk can start inside a string."""
    lines = []
    old = new = 0
    for line in text.rstrip("\n").split("\n"):
        kind = _SIGNS.get(line[:1])
        if kind is None:
            if not line.startswith("\\"):
                hunk = _HUNK.match(line)
                old, new = (int(hunk[1]), int(hunk[2])) if hunk else (0, 0)
            lines.append(_DiffLine("hunk", None, None, line))
            continue
        left = old if kind != "ins" and old else None
        right = new if kind != "del" and new else None
        lines.append(_DiffLine(kind, left, right, _python(line[1:])[0] if line[1:] else ""))
        if left:
            old += 1
        if right:
            new += 1
    return lines

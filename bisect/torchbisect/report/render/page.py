"""Blocks as one self-contained HTML page. In page.html, a macro draws each kind of block."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from torchbisect.model.result import Result
from torchbisect.report.render import blocks, facts
from torchbisect.report.render.fit import LINES_CUT, Room, fit
from torchbisect.report.render.outline import outline
from torchbisect.report.text import QUOTED, is_web_link

_LIMIT = 4_900_000
_ROOM = Room(output=2_400_000, script=100_000, diffs=90_000)
_HUNK = re.compile(r"@@ -(\d{1,9})\S* \+(\d{1,9})")
_SIGNS = {"-": "del", "+": "ins", " ": "same", "": "same"}
_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")
_Rows = Iterator[tuple[str, list[int], str]]
"""Each line of code has a class, its numbers and its HTML. The number 0 is not shown."""


def to_html(result: Result) -> str:
    def render(short: Result) -> str:
        headline, name = facts.headline(short), short.script.name
        return page(headline, outline(short), verdict=short.verdict, name=name)

    return fit(result, render, _ROOM, _LIMIT)


def page(headline: str, body: Iterable[blocks.Block], *, verdict: str = "", name: str) -> str:
    shown = blocks.select(body, blocks.PAGE)
    return _template().render(headline=headline, body=shown, verdict=verdict, name=name).lstrip()


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(spans=blocks.spans, python=_python, diff=_diff)
    environment.filters.update(prose=_prose, kind=lambda block: type(block).__name__)
    environment.tests["web_link"] = is_web_link
    return environment.get_template("page.html")


def _prose(text: str) -> str:
    return Markup(QUOTED.sub(r"<code>\1</code>", str(escape(text))))


@lru_cache(maxsize=256)
def _highlighted(*lines: str) -> list[Markup]:
    """Highlighting is slow, and a page that is too large is rendered again."""
    html = highlight("\n".join(lines) + "\n", PythonLexer(stripnl=False), _FORMATTER)
    return [Markup(line) for line in html.split("\n")[: len(lines)]]


def _python(listing: blocks.Listing) -> _Rows:
    """Each stretch is read afresh, so that a string left open at a cut ends there."""
    number = 0
    for cut, lines in groupby(listing.text.rstrip().split("\n"), LINES_CUT.fullmatch):
        if cut:
            number += int(cut[1])
            yield "hunk", [0], cut[0]
            continue
        for html in _highlighted(*lines):
            number += 1
            yield "marked" if number in listing.marked else "", [number], html


def _diff(listing: blocks.Listing) -> _Rows:
    """Lines are read one by one, because a hunk can start inside a string."""
    old = new = 0
    for line in listing.text.rstrip("\n").split("\n"):
        if kind := _SIGNS.get(line[:1]):
            left, right = 0 if kind == "ins" else old, 0 if kind == "del" else new
            yield kind, [left, right], _highlighted(line[1:])[0]
            old, new = old + bool(left), new + bool(right)
            continue
        if not line.startswith("\\"):
            hunk = _HUNK.match(line)
            old, new = (int(hunk[1]), int(hunk[2])) if hunk else (0, 0)
        yield "hunk", [0, 0], line

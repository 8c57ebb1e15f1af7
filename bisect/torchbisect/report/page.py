"""A result as one self-contained HTML page."""

from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from torchbisect.model.result import Result
from torchbisect.report import highlight, history, pictures, tables, view, what_now
from torchbisect.report.fit import Room, fit
from torchbisect.report.plot import plot
from torchbisect.report.strip import Strip, letter, short
from torchbisect.report.text import QUOTED, excerpt, is_web_link, shorten
from torchbisect.system import units

_LIMIT = 4_900_000
_ROOM = Room(output=2_400_000, script=100_000, diffs=90_000)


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
    environment.globals |= {
        "view": view,
        "tables": tables,
        "history": history,
        "pictures": pictures,
        "what_now": what_now,
        "units": units,
    }
    environment.filters.update(letter=letter, short=short, shorten=shorten, prose=_prose)
    environment.tests["web_link"] = is_web_link
    return environment


def _prose(text: str) -> str:
    return Markup(QUOTED.sub(r"<code>\1</code>", str(escape(text))))


def to_html(result: Result) -> str:
    return fit(result, _render, _ROOM, _LIMIT)


def _render(result: Result, room: Room) -> str:
    marked = view.marked_lines(result)
    source = result.script.source
    template = templates().get_template("report.html")
    return template.render(
        result=result,
        comparisons=view.compared(result),
        strip=Strip(result),
        plot=plot(result),
        marked=marked,
        script=highlight.listing(excerpt(source, marked, room.script)) if source.strip() else [],
        listing=lambda text: highlight.listing(excerpt(text, (), room.script)),
        diff=highlight.diff,
    )

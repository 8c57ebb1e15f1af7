"""A result as lines for the terminal, each with whether it is bold."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

import rich.console
import rich.table
import rich.text

from torchbisect.model.result import Mark, Result
from torchbisect.report.render import blocks
from torchbisect.report.render.outline import outline
from torchbisect.report.text import visible

_Lines = Iterator[tuple[str, bool]]


def to_paragraphs(result: Result) -> _Lines:
    """Return what follows the headline, which the terminal shows as soon as it is known."""
    return _lines(blocks.select(outline(result), blocks.TERMINAL))


def table(header: Sequence[blocks.Text], rows: Sequence[Sequence[blocks.Text]]) -> _Lines:
    """Align the columns. No cell is wrapped or cut, so that a row can be found with grep."""
    grid = rich.table.Table.grid(padding=(0, 2))
    for row in (header, *rows) if rows else ():
        grid.add_row(*(rich.text.Text(visible(_text(cell))) for cell in row))
    for n, line in enumerate(rich.console.Console(width=1_000_000).render_lines(grid, pad=False)):
        if text := "".join(segment.text for segment in line).rstrip():
            yield text, n == 0


def _lines(shown: Iterable[blocks.Block], indent: str = "") -> _Lines:
    for block in shown:
        match block:
            case blocks.Paragraph(text) | blocks.Listing(text):
                yield textwrap.indent(_text(text).rstrip(), indent), False
            case blocks.Bullets(items):
                flush = indent.removesuffix("  ")  # the dash stands under the title
                for first, *beneath in items:
                    yield from ((f"{flush}- {text}", bold) for text, bold in _lines([first]))
                    yield from _lines(beneath, f"{indent}  ")
            case blocks.Table(rows, header):
                yield "", False
                yield from ((indent + text, bold) for text, bold in table(header, rows))
            case blocks.Section(inner, title=title):
                if title:
                    yield f"\n{indent}{_text(title)}{'' if block.style == 'pair' else ':'}", True
                yield from _lines(inner, f"{indent}  " if title else indent)


def _text(text: blocks.Text) -> str:
    words = (span for span in blocks.spans(text) if not isinstance(span, Mark))
    return " ".join(span if isinstance(span, str) else span.text for span in words)

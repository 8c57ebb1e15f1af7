"""A result as a comment for a tracker: one screen with the answer, and the rest folded."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from urllib.parse import quote

from torchbisect.model.result import Command, Commit, Link, Result
from torchbisect.report.ownership import SEAL_LENGTH
from torchbisect.report.render import blocks, facts
from torchbisect.report.render.advice import Point, WhatNow
from torchbisect.report.render.fit import Room, fit
from torchbisect.report.render.local_paths import without_local_paths
from torchbisect.report.render.outline import outline
from torchbisect.report.render.tables import Table
from torchbisect.report.text import QUOTED, excerpt, is_web_link

_LIMIT = 65_536 - SEAL_LENGTH
_ROOM = Room(output=24_000, script=40_000, diffs=18_000)
_SHORT_SCRIPT_LINES = 15
_OPEN_NOTES = 3

# Backslashes don't stop a tracker from linking @name, #123 or an address. A code span does.
_MARKUP = re.compile(
    r"[\\`*<>&|~@#$]|(?<![^\W_])_|_(?![^\W_])|\][(:]|://|www\.|GH-\d|(?<!\w):[\w+-]+:|^--", re.I
)
_WORD = re.compile(rf"{QUOTED.pattern}([.,;:)]*)|\S+")
_BLOCK_START = re.compile(r"(?:\d{1,9}(?=[.)](?: |$))|(?=[-+=]|\[[ xX]\]))")

_PARTING, _EVIDENCE, _COMMANDS = "Where the releases part", "The evidence", "Commands"
_WHOLE_SCRIPT = "The whole script"


class _Screen(IntEnum):
    """The places on the first screen, from the top."""

    START = auto()
    COMMIT = auto()
    SCRIPT = auto()
    ANSWER = auto()
    END = auto()


_Piece = tuple[_Screen | str, str]
"""A place on the first screen or the title of a fold, and the Markdown that goes there."""


def to_markdown(result: Result) -> str:
    return fit(without_local_paths(result), _render, _ROOM, _LIMIT)


def _render(result: Result, room: Room) -> str:
    *body, footer = outline(result)
    assert isinstance(footer, blocks.Footer)
    has_several = any(isinstance(block, blocks.Contents) for block in body)
    pieces: list[_Piece] = []
    if footer.command:
        pieces.append((_COMMANDS, _command(Command(purpose="This search", text=footer.command))))
    for block in body:
        if has_several and isinstance(block, blocks.Pair):
            title = html.escape(" ".join(f"{block.name}{facts.on(block.device)}".split()))
            pieces.append((f"<code>{title}</code>", _arranged(_pieces(block, room))))
        else:
            pieces += _pieces(block, room)
    about = " · ".join(filter(None, [footer.tool, footer.platform, footer.created[:10]]))
    return f"{_arranged(pieces)}\n\n<sub>Found by {_prose(about)}</sub>\n"


def _arranged(pieces: Iterable[_Piece]) -> str:
    """Put the first screen in order, and below it a fold for each title, with the commands last."""
    places: dict[_Screen | str, list[str]] = {place: [] for place in _Screen}
    for place, text in pieces:
        if text:
            places.setdefault(place, []).append(text)
    parts = []
    for place in sorted(places, key=lambda place: place == _COMMANDS):
        body = "\n\n".join(places[place])
        if isinstance(place, str):
            body = f"<details><summary>{place}</summary>\n\n{body}\n\n</details>"
        parts.append(body)
    return "\n\n".join(filter(None, parts))


def _pieces(block: blocks.Block, room: Room) -> Iterator[_Piece]:
    match block:
        case blocks.Headline():
            yield _Screen.START, f"### {_prose(block.text)}"
            if block.interrupted:
                yield _Screen.START, "**Interrupted.** This is what was known by then."
            if block.predicate:
                yield _Screen.START, f"Predicate: {_code(block.predicate)}"
        case blocks.Section():
            for inner in block.blocks:
                for place, text in _pieces(inner, room):
                    yield block.fold if block.fold and isinstance(place, _Screen) else place, text
        case Table():
            styles = [_code if n in block.code else _prose for n in range(len(block.header))]
            rows = [
                [style(cell) for style, cell in zip(styles, row, strict=False)]
                for row in block.rows
            ]
            yield _Screen.START, _table([*map(_prose, block.header)], rows)
        case blocks.Statements():
            yield _Screen.START, _bullets(block.sentences)
        case blocks.Contents():
            yield _Screen.START, "\n".join(map(_contents_item, block.pairs))
        case blocks.Pair():
            for inner in (*block.blocks, *block.appendix):
                for place, text in _pieces(inner, room):
                    # A profile belongs beneath the cause that it bears out.
                    yield _Screen.ANSWER if isinstance(inner, Table) else place, text
            for probe in block.probes:
                for name, text in facts.streams(probe).items():
                    release = _prose(probe.version + facts.on(probe.device))
                    yield "Output", f"{release}, {name.lower()}:\n\n{_fence(text)}"
        case blocks.Notice():
            yield _Screen.START, _prose(block.text)
        case blocks.Sides():
            details = [row for row in block.rows if row.label != "Tensor"]
            outcomes = facts.Row("Result", block.outcomes)
            table = _side_by_side(block, [outcomes, *details])
            yield _WHOLE_SCRIPT if block.change and block.change.minimal else _Screen.ANSWER, table
        case blocks.SmallRepro():
            yield _Screen.SCRIPT, _fence(block.source, "python")
            rows = [["Result", *map(_code, block.results.values())]] if block.results else []
            yield _Screen.SCRIPT, _table(["", *map(_prose, block.results)], rows)
        case blocks.Figure():
            yield _Screen.ANSWER, _prose(block.caption)
        case blocks.Cause():
            yield from _cause(block)
        case blocks.Commits():
            yield _Screen.COMMIT, _best_commit(block.ranked[0][0])
            items = (f"- {_commit(commit)} {_prose(reason)}" for commit, reason in block.ranked)
            yield block.title, "\n".join(items)
        case WhatNow():
            items = (_point(point) for point in block.points)
            yield _Screen.ANSWER, f"**{block.title}**\n\n" + "\n".join(items)
        case blocks.Suspects():
            for suspect in block.explanation.suspects:
                renamed = f" (was {_code(suspect.renamed_from)})" if suspect.renamed_from else ""
                yield _PARTING, f"{_code(suspect.function)}{renamed} in {_code(suspect.file)}:"
                yield _PARTING, _fence(suspect.diff, "diff")
                yield _PARTING, " · ".join(map(_link, suspect.links))
        case blocks.Evidence():
            yield _EVIDENCE, _bullets(block.sentences)
            if block.tensor:
                yield _EVIDENCE, f"The tensor that was compared: {_prose(block.tensor)}"
        case blocks.Environments():
            yield _EVIDENCE, _side_by_side(block, [row for row in block.rows if row.differs])
        case blocks.Links():
            yield _EVIDENCE, " · ".join(map(_link, block.links))
        case Command():
            yield _Screen.END, _command(block)
        case blocks.Notes():
            yield _Screen.END, _bullets(block.sentences[:_OPEN_NOTES])
            yield "More notes", _bullets(block.sentences[_OPEN_NOTES:])
        case blocks.Script():
            yield from _script(block, room)
        case blocks.Runs():
            yield _Screen.END, _runs(block)


def _contents_item(pair: blocks.Pair) -> str:
    item = f"- {_prose(pair.title)}"
    if pair.change and pair.change.commits:
        item += f"  \n  {_best_commit(pair.change.commits[0])}"
    return item


def _cause(block: blocks.Cause) -> Iterator[_Piece]:
    cause = block.explanation
    if cause.summary:
        yield _Screen.ANSWER, f"**Cause.** {_prose(cause.summary)}"
    if cause.file and cause.code:
        yield _Screen.ANSWER, f"{_prose(facts.place(cause))}: {_code(cause.code)}"
    if cause.problem:
        yield _PARTING, f"**Not fully explained.** {_prose(cause.problem)}"
    items = (f"- {_prose(label)}: {_code(text)}" for label, text in block.facts.items())
    yield _PARTING, "\n".join(items)
    yield _PARTING, _fence(cause.stack)


def _script(block: blocks.Script, room: Room) -> Iterator[_Piece]:
    repro, source = block.repro, block.repro.source.strip()
    is_short = source.count("\n") < _SHORT_SCRIPT_LINES and len(source) < 100 * _SHORT_SCRIPT_LINES
    is_open = is_short and not block.has_smaller
    fold = "About the script" if is_open else _WHOLE_SCRIPT
    if repro.link:
        yield fold, _link(Link(text="Source", url=repro.link))
    listing = "\n".join(line for _, line in excerpt(repro.source, block.marked, room.script))
    language = "sh" if repro.is_command else "python"
    yield _Screen.SCRIPT if is_open else fold, _fence(listing, language)
    if repro.repairs:
        yield fold, f"Repaired before it ran:\n\n{_bullets(repro.repairs)}"


def _best_commit(commit: Commit) -> str:
    label = "Commit, proved" if commit.evidence == "proved" else "Likeliest commit, not proved"
    return f"**{label}:** {_commit(commit)}"


def _commit(commit: Commit) -> str:
    """The title and the author are code, so that they notify nobody and link to nothing."""
    sha, pr = commit.sha[:10], f"PR {commit.pr}" if commit.pr else ""
    names = [
        _link(Link(text=text, url=url)) if url else _prose(text)
        for text, url in ((sha, commit.url), (pr, commit.pr_url))
        if text
    ]
    who = f"{_code(commit.title)} by {_code(commit.author)}"
    return f"{who} ({', '.join(names)})."


def _runs(block: blocks.Runs) -> str:
    rows = [
        [
            _prose(f"{probe.package} {probe.version}{facts.on(probe.device)}"),
            _prose(probe.python),
            _code(facts.outcome(probe)),
        ]
        for probe in block.probes
    ]
    return _table(["Release", "Python", "Result"], rows)


def _point(point: Point) -> str:
    quote = f"> {_prose(point.quote)}" if point.quote else ""
    beneath = "\n".join(filter(None, (quote, _fence(point.command, "sh"))))
    return "\n  ".join([f"- {_prose(point.text)}", *beneath.splitlines()])


def _command(command: Command) -> str:
    return f"{_prose(command.purpose)}\n\n{_fence(command.text, 'sh')}"


def _prose(text: str) -> str:
    """One line of text, in which any word that could be read as markup is code."""
    line = _WORD.sub(_word, " ".join(text.split()))
    start = _BLOCK_START.match(line)
    return f"{start[0]}\\{line[start.end() :]}" if start else line


def _word(match: re.Match[str]) -> str:
    word = match[0]
    if match[1] or not _MARKUP.search(word):
        return word
    stem = word.rstrip(".,;")
    return _code(stem) + word[len(stem) :]


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, max(map(len, re.findall("`+", text)), default=0) + 1)


def _code(text: str) -> str:
    text = " ".join(text.split())
    if "`" in text:
        text = f" {text} "
    ticks = _ticks(text, 1)
    return f"{ticks}{text}{ticks}" if text else ""


def _fence(text: str, language: str = "") -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{text.rstrip()}\n{ticks}" if text.strip() else ""


def _link(link: Link) -> str:
    if not is_web_link(link.url):
        return _prose(f"{link.text} {link.url}")
    text = _code(link.text) if re.search(r"[\[\]]", link.text) else _prose(link.text)
    return f"[{text or 'link'}]({quote(link.url, safe=':/?#@!$&*+,;=%')})"


def _bullets(items: list[str]) -> str:
    return "\n".join(f"- {_prose(item)}" for item in items)


def _side_by_side(block: blocks.Sides | blocks.Environments, rows: list[facts.Row]) -> str:
    devices = (facts.on(probe.device) for probe in block.probes)
    header = [_prose(name + device) for name, device in zip(block.names, devices, strict=True)]
    return _table(["", *header], [[_prose(row.label), *map(_code, row.values)] for row in rows])


def _table(header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )

"""A result as a comment for a tracker: one screen with the answer, and the rest folded."""

import html
import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

from torchbisect.model.result import Link, Result
from torchbisect.report.render import blocks, facts
from torchbisect.report.render.fit import Room, fit
from torchbisect.report.render.outline import COMMANDS, outline
from torchbisect.report.text import QUOTED, is_web_link
from torchbisect.system import logs
from torchbisect.system.redaction import edit_texts

_LIMIT = 65_536 - 50  # the checksum that ends a file has to fit too
_ROOM = Room(output=24_000, script=40_000, diffs=18_000)

# Backslashes don't stop a tracker from linking @name, #123 or an address. A code span does.
_MARKUP = re.compile(
    r"[\\`*<>&|~@#$]|(?<![^\W_])_|_(?![^\W_])|\][(:]|://|www\.|GH-\d|(?<!\w):[\w+-]+:|^--", re.I
)
_WORD = re.compile(rf"{QUOTED.pattern}([.,;:)]*)|'[^'`]*'\S*|\S+")
_TWO_VALUES = re.compile(r"((?:.*?: )?(?:prints|gives|value)) (.+?) (→|in place of) (.+?)(\.?)")
_BLOCK_START = re.compile(r"(?:\d{1,9}(?=[.)](?: |$))|(?=[-+=]|\[[ xX]\]))")

_ABSOLUTE = re.compile(r"(?:/|\.\./|[A-Za-z]:[\\/]|file:)")
_PATH_START = r"(?<![\w./\\~-])"
_IN_HOME = r"~(?:[\\/][^\s\\/'\":]+)*[\\/]"
_IN_TRACEBACK = r'(?<=File ")(?:/|~|[A-Za-z]:\\)(?:[^"\n]*?site-packages|[^"\n]*)[\\/]'


def to_markdown(result: Result) -> str:
    return fit(_without_local_paths(result), _render, _ROOM, _LIMIT)


def _render(result: Result) -> str:
    body = _document(blocks.select(outline(result), blocks.MARKDOWN))
    found_by = _prose(f"Found by {facts.about(result)}")
    return f"### {_prose(facts.headline(result))}\n\n{body}\n\n<sub>{found_by}</sub>\n"


def _document(shown: Iterable[blocks.Block]) -> str:
    """Write the first screen, and below it the folds, with the commands last."""
    folds: dict[str, list[blocks.Block]] = {}
    parts = list(_parts(shown, folds))
    for name in sorted(folds, key=lambda name: name == COMMANDS):
        summary = html.escape(" ".join(name.split()))
        summary = f"<code>{summary}</code>" if _MARKUP.search(name) else summary
        body = _document(folds[name])
        parts.append(f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>")
    return "\n\n".join(parts)


def _parts(shown: Iterable[blocks.Block], folds: dict[str, list[blocks.Block]]) -> Iterator[str]:
    """Write the blocks, except those that are to be folded, which are added to `folds`."""
    for block in shown:
        match block:
            case blocks.Section(title=title, fold=fold) if fold:
                unfolded = replace(block, fold="", title="" if title == fold else title)
                folds.setdefault(fold, []).append(unfolded)
            case blocks.Section(inner, title=title):
                if title:
                    yield _text(title) if block.style else f"**{_text(title)}**"
                yield from _parts(inner, folds)
            case blocks.Paragraph(text, style):
                yield f"> {_text(text)}" if style == "quote" else _text(text)
            case blocks.Bullets(items):
                texts = (textwrap.indent("\n".join(_parts(item, folds)), "  ") for item in items)
                yield "\n".join(f"- {text.lstrip()}" for text in texts)
            case blocks.Listing(text, language):
                ticks = _ticks(text, 3)
                yield f"{ticks}{language}\n{text.rstrip()}\n{ticks}"
            case blocks.Table(rows, header):
                cells = [[_text(one).replace("|", "\\|") for one in row] for row in (header, *rows)]
                cells.insert(1, ["---"] * len(header))
                yield "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _text(text: blocks.Text) -> str:
    return " ".join(filter(None, map(_span, blocks.spans(text))))


def _span(span: blocks.Span) -> str:
    match span:
        case blocks.Styled(text, "code"):
            return _code(text)
        case blocks.Styled(text, "bold"):
            return f"**{_prose(text)}**"
        case str(text) | blocks.Styled(text):
            return _prose(text)
        case Link(text=text, url=url) if is_web_link(url):
            label = _code(text) if re.search(r"[\[\]]", text) else _prose(text)
            return f"[{label or 'link'}]({quote(url, safe=':/?#@!$&*+,;=%')})"
        case Link(text=text, url=url):
            return _prose(f"{text} {url}")
    return ""


def _prose(text: str) -> str:
    """Make one line of text, in which a word or value that could be read as markup is code."""
    line = " ".join(text.split())
    symptom = _TWO_VALUES.fullmatch(line)
    if symptom and _MARKUP.search(f"{symptom[2]} {symptom[4]}"):
        opening, one, between, other, stop = symptom.groups()
        line = f"{_WORD.sub(_word, opening)} {_code(one)} {between} {_code(other)}{stop}"
    else:
        line = _WORD.sub(_word, line)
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


def _without_local_paths(result: Result) -> Result:
    """Only known folders are dropped: ``/model/conv`` in a run's output may be the difference."""
    folders = sorted(_folders(result), key=len, reverse=True)
    known = "|".join([*map(re.escape, folders), _IN_HOME])
    pattern = re.compile(f"{_IN_TRACEBACK}|{_PATH_START}(?:{known})")
    cwd = Path.cwd()  # pytest, for one, prints it
    here = re.compile(rf"{_PATH_START}{re.escape(str(cwd))}(?![\w.-])")

    def edit(text: str) -> str:
        # Looking for a separator first spares megabytes of output the much slower patterns.
        if "/" not in text and "\\" not in text:
            return text
        text = pattern.sub("", text)
        return here.sub(".", text) if cwd.name else text

    edited = edit_texts(result, edit)
    return replace(edited, script=replace(edited.script, source=result.script.source))


def _folders(result: Result) -> set[str]:
    """Find the folders of the repro, and of whatever else the command names by its full path."""
    paths = [source for source in result.sources if _ABSOLUTE.match(source)]
    with logs.suppressed(ValueError):
        for flag, word in pairwise(shlex.split(result.command)):
            path = word.rpartition("=")[2]
            is_repro = flag == "torchbisect" and "://" not in word and "::" not in word
            is_path = _ABSOLUTE.match(path) or path.startswith("~")
            if is_repro or (is_path and not flag.startswith("--expect")):
                paths.append(path)
    return {re.sub(r"[^\\/]*[\\/]?$", "", path) for path in paths} - {"", "/", "../"}

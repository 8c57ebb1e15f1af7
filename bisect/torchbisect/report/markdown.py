"""A result as a comment for a tracker: one screen with the answer, and the rest folded."""

import html
import re
from collections.abc import Iterator
from urllib.parse import quote

from torchbisect.model.result import Change, Command, Commit, Explanation, Link, Probe, Result
from torchbisect.report import history, pictures, tables, view, what_now
from torchbisect.report.fit import Room, fit
from torchbisect.report.local_paths import without_local_paths
from torchbisect.report.text import QUOTED, excerpt, is_web_link

_LIMIT = 65_536
_ROOM = Room(output=24_000, script=40_000, diffs=18_000)
_SHORT_SCRIPT_LINES = 15
_OPEN_NOTES = 3

# Backslashes don't stop a tracker from linking @name, #123 or an address. A code span does.
_MARKUP = re.compile(
    r"[\\`*<>&|~@#$]|(?<![^\W_])_|_(?![^\W_])|\][(:]|://|www\.|GH-\d|(?<!\w):[\w+-]+:|^--", re.I
)
_WORD = re.compile(rf"{QUOTED.pattern}([.,;:)]*)|\S+")
_BLOCK_START = re.compile(r"(?:\d{1,9}(?=[.)](?: |$))|(?=[-+=]|\[[ xX]\]))")


def to_markdown(result: Result) -> str:
    return fit(without_local_paths(result), _render, _ROOM, _LIMIT)


def _render(result: Result, room: Room) -> str:
    return "\n\n".join(block for block in _blocks(result, room) if block) + "\n"


def _blocks(result: Result, room: Room) -> Iterator[str]:
    yield from _first_screen(result, room)
    for comparison in view.compared(result):
        change = comparison.change
        if change and len(result.changes) > 1:
            title = _html_code(view.sides(change, result))
            yield _details(title, *_answer(comparison, result), *_proof(comparison, result))
        else:
            yield from _proof(comparison, result)
    yield from _background(result, room)
    about = [f"torchbisect {result.tool_version}", result.platform, result.created[:10]]
    yield f"<sub>Found by {_prose(' · '.join(filter(None, about)))}</sub>"


def _first_screen(result: Result, room: Room) -> Iterator[str]:
    yield f"### {_prose(view.headline(result))}"
    if result.interrupted:
        yield "**Interrupted.** This is what was known by then."
    if result.predicate:
        yield f"Predicate: {_code(result.predicate)}"
    yield from map(_plain_table, tables.of_answer(result))
    script = _listing(result, room) if _script_is_open(result) else ""
    if len(result.changes) > 1:
        yield "\n".join(
            f"- {_prose(view.title(change, result))}  \n  {_best_commit(change)}".rstrip()
            for change in result.changes
        )
        yield script
    else:
        for comparison in view.compared(result):
            yield from _answer(comparison, result, script)
            script = ""
        yield script
    yield from _commands([result.remedy] if result.remedy else [])
    yield _bullets(result.notes[:_OPEN_NOTES])


def _answer(comparison: view.Comparison, result: Result, script: str = "") -> Iterator[str]:
    change = comparison.change
    if change and change.untested:
        yield _prose(view.range_note(change, result))
    if change:
        yield _best_commit(change)
    yield _fence(change.minimal, "python") if change and change.minimal else script
    if comparison.probes:
        outcomes = view.Row("Result", view.outcomes(comparison))
        facts = [row for row in view.facts(comparison, result) if row.label != "Tensor"]
        yield _side_by_side(comparison, result, [outcomes, *facts])
    if change:
        yield " ".join(map(_prose, pictures.captions(change)))
    if change and change.explanation.summary:
        yield f"**Cause.** {_prose(change.explanation.summary)}"
    if change and change.explanation.file and change.explanation.code:
        yield f"{_prose(view.place(change.explanation))}: {_code(change.explanation.code)}"
    if change and (points := what_now.points(change, result)):
        yield f"**{what_now.HEADING}**"
        yield "\n".join(map(_point, points))


def _point(point: what_now.Point) -> str:
    quote = f"\n  > {_prose(point.quote)}" if point.quote else ""
    return f"- {_prose(point.text)}{quote}"


def _background(result: Result, room: Room) -> Iterator[str]:
    yield _details("More notes", _bullets(result.notes[_OPEN_NOTES:]))
    script, is_open = result.script, _script_is_open(result)
    yield _details(
        "About the script" if is_open else "The whole script",
        _link(Link(text="Source", url=script.link)) if script.link else "",
        "" if is_open else _listing(result, room),
        "Repaired before it ran:" if script.repairs else "",
        _bullets(script.repairs),
    )
    yield _details(tables.mixes(result).title, _plain_table(tables.mixes(result)))
    yield _details("Every release that was run", _every_run(result))
    commands = [Command(purpose="This search", text=result.command)] if result.command else []
    commands += [command for change in result.changes for command in change.commands]
    yield _details("Commands", *_commands([*commands, *result.commands]))


def _best_commit(change: Change) -> str:
    if not change.commits:
        return ""
    best = change.commits[0]
    label = "Commit, proved" if best.evidence == "proved" else "Likeliest commit, not proved"
    return f"**{label}:** {_commit(best)}"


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


def _proof(comparison: view.Comparison, result: Result) -> Iterator[str]:
    change = comparison.change
    subject = f" on {_html_code(comparison.device)}" if view.on(comparison.device) else ""
    if change:
        subject = f" for {_html_code(view.sides(change, result))}"
        yield _details("Where the releases part", *_cause(change.explanation))
    if change and change.commits:
        reasons = (f"- {_commit(one)} {_prose(history.reason(one))}" for one in change.commits)
        yield _details(history.heading(change), "\n".join(reasons))
    judged = view.judged(comparison)
    differences = [row for row in view.environment(comparison) if row.differs]
    yield _details(
        f"The evidence{subject}",
        _bullets(change.evidence) if change else "",
        f"The tensor that was compared: {_prose(judged)}" if judged else "",
        _side_by_side(comparison, result, differences),
        " · ".join(map(_link, change.links)) if change else "",
    )
    yield _details("Output", *(b for probe in comparison.probes for b in _output(probe)))


def _cause(cause: Explanation) -> Iterator[str]:
    if cause.problem:
        yield f"**Not fully explained.** {_prose(cause.problem)}"
    facts = view.cause_facts(cause).items()
    yield "\n".join(f"- {_prose(label)}: {_code(text)}" for label, text in facts)
    yield _fence(cause.stack)
    for suspect in cause.suspects:
        renamed = f" (was {_code(suspect.renamed_from)})" if suspect.renamed_from else ""
        yield f"{_code(suspect.function)}{renamed} in {_code(suspect.file)}:"
        yield _fence(suspect.diff, "diff")
        yield " · ".join(map(_link, suspect.links))


def _script_is_open(result: Result) -> bool:
    if len(result.changes) == 1 and result.changes[0].minimal:
        return False
    source = result.script.source.strip()
    return source.count("\n") < _SHORT_SCRIPT_LINES and len(source) < 100 * _SHORT_SCRIPT_LINES


def _listing(result: Result, room: Room) -> str:
    lines = excerpt(result.script.source, view.marked_lines(result), room.script)
    language = "sh" if result.script.is_command else "python"
    return _fence("\n".join(line for _, line in lines), language)


def _plain_table(table: tables.Table) -> str:
    header, *rows = ([_prose(cell) for cell in row] for row in (table.header, *table.rows))
    return _table(header, rows)


def _every_run(result: Result) -> str:
    rows = [
        [
            _prose(f"{probe.package} {probe.version}{view.on(probe.device)}"),
            _prose(probe.python),
            _code(view.outcome(probe)),
        ]
        for probe in view.runs(result)
    ]
    return _table(["Release", "Python", "Result"], rows)


def _output(probe: Probe) -> Iterator[str]:
    for name, text in view.streams(probe).items():
        yield f"{_prose(probe.version)}, {name.lower()}:"
        yield _fence(text)


def _commands(commands: list[Command]) -> Iterator[str]:
    for command in commands:
        yield _prose(command.purpose)
        yield _fence(command.text, "sh")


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


def _html_code(text: str) -> str:
    """Markdown is not read inside a ``<summary>``."""
    return f"<code>{html.escape(' '.join(text.split()))}</code>"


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


def _side_by_side(comparison: view.Comparison, result: Result, rows: list[view.Row]) -> str:
    names = [view.probe_name(p, result) + view.on(p.device) for p in comparison.probes]
    cells = [[_prose(row.label), *map(_code, row.values)] for row in rows]
    return _table(["", *map(_prose, names)], cells)


def _table(header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def _details(title: str, *blocks: str) -> str:
    body = "\n\n".join(filter(None, blocks))
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if body else ""

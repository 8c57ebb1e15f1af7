"""Many results on one page, with duplicates standing together."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from urllib.parse import quote

from torchbisect.model.result import Change, Result
from torchbisect.report.render import facts
from torchbisect.report.render.blocks import Block, Section, Styled, Table, Text, aside, code
from torchbisect.report.render.page import page
from torchbisect.report.text import shorten, visible
from torchbisect.system import units


@dataclass(frozen=True)
class Entry:
    """One repro of a batch, and what became of it."""

    name: str
    result: Result | None
    problem: str = ""
    """Why there is no result."""
    report: str = ""
    """The file name of its HTML report, relative to the overview."""
    json: str = ""


def to_overview(entries: Iterable[Entry]) -> str:
    changed, unchanged, unclear = list[Entry](), list[Entry](), list[Entry]()
    for entry in (every := _without_shared_folder(list(entries))):
        verdict = entry.result.verdict if entry.result else ""
        {"changed": changed, "unchanged": unchanged}.get(verdict, unclear).append(entry)
    heading: Text = ["Changed", aside("by release, then by likely cause")]
    body = [Section([*_by_release(changed)], heading=heading)]
    for name, group in (("No change", unchanged), ("Inconclusive or unusable", unclear)):
        rows = [_row(e, facts.headline(e.result) if e.result else e.problem) for e in group]
        body.append(Section([Table(rows, style="entries")], heading=name))
    groups = {"changed": changed, "with no change": unchanged, "inconclusive or unusable": unclear}
    counts = ", ".join(f"{len(group)} {words}" for words, group in groups.items() if group)
    headline = f"{units.plural(len(every), 'repro')}: {counts}".removesuffix(": ")
    return page(headline, body, name="triage")


def _by_release(entries: list[Entry]) -> Iterator[Block]:
    releases: dict[tuple[str, str, str], dict[str, list[tuple[Change, list[Text]]]]] = {}
    for entry in entries:
        assert entry.result
        count = len(entry.result.changes)
        for change in entry.result.changes:
            causes = releases.setdefault((entry.result.package, change.after, change.before), {})
            alike = (name for name, group in causes.items() if _one_cause(group[0][0], change))
            tags = [facts.on(change.device).strip(), "range" if change.untested else ""]
            row = _row(entry, change.summary, *tags, f"one of {count} changes" if count > 1 else "")
            causes.setdefault(next(alike, _cause(change)), []).append((change, row))
    for edge in sorted(releases, key=lambda edge: (edge[0], *map(facts.release_order, edge[1:]))):
        tables = []
        for cause, group in sorted(releases[edge].items(), key=lambda c: -len(c[1]) if c[0] else 0):
            tag = Styled(f"{len(group)} alike" if group[1:] else "", "tag")
            header: Text = [code(_brief(cause)), tag] if cause else "No cause found"
            tables.append(Table([row for _, row in group], [header], "entries"))
        package, after, before = edge
        yield Section(tables, title=_brief(f"{package} {before} → {after}"))


def _row(entry: Entry, text: str, *tags: str) -> list[Text]:
    state = "unusable" if not entry.result else "interrupted" if entry.result.interrupted else ""
    described: Text = [_brief(text), *(Styled(_brief(tag), "tag") for tag in (*tags, state))]
    name = _link(entry.name, entry.report) if entry.report else _brief(entry.name)
    return [name, described, _link("JSON", entry.json) if entry.json else ""]


def _link(text: str, file: str) -> Styled:
    return Styled(_brief(text), "anchor", quote(file.lstrip("/"), errors="replace"))


def _brief(text: str) -> str:
    return visible(shorten(text, 400))


def _without_shared_folder(entries: list[Entry]) -> list[Entry]:
    shared = os.path.commonprefix([entry.name for entry in entries])  # noqa: RUF071 (cut below)
    folder = "" if "://" in shared else re.sub(r"[^/\\]*\Z", "", shared)
    return [replace(entry, name=entry.name.removeprefix(folder) or entry.name) for entry in entries]


def _one_cause(one: Change, other: Change) -> bool:
    """Two repros of one change can be proved with different parts of it, and in another order."""
    both = one, other
    commits = [{c.sha for c in change.commits if c.evidence == "proved"} for change in both]
    if all(commits):
        return commits[0] == commits[1]
    ours, theirs = ([(s.file, s.function) for s in change.explanation.suspects] for change in both)
    return bool(ours and theirs) and (ours[0] in theirs or theirs[0] in ours)


def _cause(change: Change) -> str:
    """It is empty if none was found: changes of one kind are not therefore alike."""
    names = [f"{one.sha[:10]} {one.title}" for one in change.commits if one.evidence == "proved"]
    names += [f"{one.function} in {one.file}" for one in change.explanation.suspects]
    return names[0] if names else change.explanation.operation

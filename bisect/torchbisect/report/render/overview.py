"""Many results on one page, with duplicates standing together."""

import os
import re
from collections.abc import Iterable, Sized
from dataclasses import dataclass, replace
from urllib.parse import quote

from torchbisect.model.result import Change, Result
from torchbisect.report.render.facts import release_order
from torchbisect.report.render.page import templates
from torchbisect.report.text import clip, visible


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
    changes: dict[tuple[str, str, str], dict[str, list[tuple[Entry, Change]]]] = {}
    changed, unchanged, unclear = [], [], []
    for entry in _without_shared_folder(list(entries)):
        result = entry.result
        if result and result.verdict == "changed" and result.changes:
            changed.append(entry)
            for change in result.changes:
                causes = changes.setdefault((result.package, change.before, change.after), {})
                alike = (name for name, group in causes.items() if _one_cause(group[0][1], change))
                causes.setdefault(next(alike, _cause(change)), []).append((entry, change))
        elif result and result.verdict == "unchanged":
            unchanged.append(entry)
        else:
            unclear.append(entry)

    order = sorted(changes, key=lambda e: (e[0], release_order(e[2]), release_order(e[1])))
    template = templates().get_template("overview.html")
    return template.render(
        changes=[(e, sorted(changes[e].items(), key=_largest_first)) for e in order],
        changed=changed,
        unchanged=unchanged,
        unclear=unclear,
        brief=lambda text: visible(clip(text, 400)),
        relative=lambda name: quote(name.lstrip("/"), errors="replace"),
    )


def _largest_first(group: tuple[str, Sized]) -> int:
    cause, members = group
    return -len(members) if cause else 0


def _without_shared_folder(entries: list[Entry]) -> list[Entry]:
    shared = os.path.commonprefix([entry.name for entry in entries])  # noqa: RUF071 (cut below)
    folder = "" if "://" in shared else re.sub(r"[^/\\]*\Z", "", shared)
    return [replace(entry, name=entry.name.removeprefix(folder) or entry.name) for entry in entries]


def _one_cause(one: Change, other: Change) -> bool:
    """Two repros of one change can be proved with different parts of it, and in another order."""
    commits = [{c.sha for c in change.commits if c.evidence == "proved"} for change in (one, other)]
    if all(commits):
        return commits[0] == commits[1]
    ours, theirs = (
        [(s.file, s.function) for s in change.explanation.suspects] for change in (one, other)
    )
    return bool(ours and theirs) and (ours[0] in theirs or theirs[0] in ours)


def _cause(change: Change) -> str:
    """Empty if none was found: changes of one kind are not therefore alike."""
    explanation = change.explanation
    for commit in change.commits:
        if commit.evidence == "proved":
            return f"{commit.sha[:10]} {commit.title}"
    if explanation.suspects:
        return f"{explanation.suspects[0].function} in {explanation.suspects[0].file}"
    return explanation.operation

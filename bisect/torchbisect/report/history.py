"""Commits, and what kept a search from them, in words."""

from __future__ import annotations

from torchbisect.diagnose.commit.notes import HistoryNote, Lack
from torchbisect.model.result import Change, Commit
from torchbisect.system import units

_UNNAMED = "No commit is named, because "
_NOTES = {
    Lack.GIT: _UNNAMED + "git is not installed.",
    Lack.ADDRESS: _UNNAMED
    + "{subject} does not say where its repository is. Give it with `--repo`.",
    Lack.NETWORK: _UNNAMED + "the history could not be fetched: {detail}. `--repo` takes a clone.",
    Lack.TIME: _UNNAMED + "git took too long. `--repo` takes a clone.",
    Lack.READABLE_CLONE: _UNNAMED + "the history could not be read: {detail}.",
    Lack.TAG: _UNNAMED + "the repository has no tag or commit for {subject}.",
    Lack.DEPTH: _UNNAMED + "the history is cut short between the two releases. In a clone, run"
    " `git fetch --unshallow`.",
    Lack.LIKELY_COMMIT: "No commit between {subject} stands out as the likely cause.",
    Lack.MAIN_COMMIT: "A nightly build's commit is a copy, whose message names the commit on main."
    " That could not be read from GitHub, so the range is between the copies.",
    Lack.SECOND_COMMIT: "Both builds come from one commit, so look at how they were built.",
}
_PLACES = {
    "title": "its title",
    "message": "its message",
    "paths": "the name of a file",
    "patch": "its patch",
}


def note_text(note: HistoryNote) -> str:
    return _NOTES[note.lack].format(subject=note.subject, detail=note.detail[:300].rstrip("."))


def heading(change: Change) -> str:
    if change.commits[0].evidence == "proved":
        return "Commit, proved"
    return f"Likely {'commits' if change.commits[1:] else 'commit'}, ranked and not proved"


def reason(commit: Commit) -> str:
    """Text from the commit stands between backticks."""
    places: dict[str, list[str]] = {}
    for mention in commit.mentions:
        places.setdefault(_PLACES[mention.place], []).append(f"`{mention.text.replace('`', '')}`")
    if commit.evidence == "proved":
        text = "Laid over the wheel, its source flips the behaviour against its parent's."
    elif places:
        mentions = (f"{units.listed(texts)} in {place}" for place, texts in places.items())
        text = f"It has {'; '.join(mentions)}."
    else:
        text = "Experiments lead here, but it or its parent could not be tested."
    if commit.old_only:
        text += " Only the older release has this commit."
    return text

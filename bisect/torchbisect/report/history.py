"""What kept a search from naming a commit, in words."""

from __future__ import annotations

from torchbisect.diagnose.commit.git import Lack, NoHistory

_UNNAMED = "No commit is named, because "
_NOTES = {
    Lack.GIT: _UNNAMED + "git 2.31 or later is not installed.",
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


def note_text(note: NoHistory) -> str:
    return _NOTES[note.lack].format(subject=note.subject, detail=note.detail[:300].rstrip("."))

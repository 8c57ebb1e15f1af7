"""Why no commit was named, or a repro was not shrunk, in words."""

from torchbisect.diagnose.commit.git import Lack, NoHistory
from torchbisect.diagnose.shrink.symptoms import Shortfall

_UNNAMED = "No commit is named, because "
_OF_COMMITS = {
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
}
_NOT = "The repro of the change in {release} was not shrunk"
_OF_SHRINKING = {
    Shortfall.COST: _NOT + ", because a smaller script has another cost.",
    Shortfall.FLAKY: _NOT + ", because it shows the change in some runs only.",
    Shortfall.NOT_ISOLATED: _NOT + ": no line of the command was found that shows the change"
    " alone. Put the code in one script, and shrink that.",
    Shortfall.NOT_SHOWN: _NOT + ", because what differs could not be made to show under plain"
    " Python. Make the script print it.",
    Shortfall.DELETES: _NOT + ", because it has to delete files or start programs, and an edit"
    " could aim that at something else. `--sandbox` makes it safe.",
    Shortfall.OUT_OF_BUDGET: "Shrinking the repro of the change in {release} used all of its runs.",
    Shortfall.NEEDS_FILES: "The small repro of the change in {release} still needs files from the"
    " script's folder.",
    Shortfall.FAILED: "Shrinking the repro of the change in {release} failed: `-v` shows how.",
}


def history_text(note: NoHistory) -> str:
    return _OF_COMMITS[note.lack].format(subject=note.subject, detail=note.detail[:300].rstrip("."))


def shortfall_text(release: str, shortfall: Shortfall) -> str:
    return _OF_SHRINKING[shortfall].format(release=release)

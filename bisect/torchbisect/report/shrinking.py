"""What kept a repro from being shrunk, in words."""

from torchbisect.diagnose.shrink.symptoms import Shortfall

_NOT = "The repro of the change in {release} was not shrunk"
_TEXTS = {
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


def shortfall_text(release: str, shortfall: Shortfall) -> str:
    return _TEXTS[shortfall].format(release=release)

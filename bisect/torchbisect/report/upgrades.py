"""What `torchbisect deps` found, in words."""

from __future__ import annotations

from collections.abc import Callable

from torchbisect.envs.mixes import PYTHON, Mix, Mixes, PinSet
from torchbisect.model.result import Result
from torchbisect.report.answer import sentence
from torchbisect.report.behaviour import clause
from torchbisect.report.doubts import doubt_text
from torchbisect.report.remarks import part_name, remark_text
from torchbisect.report.skips import skip_text
from torchbisect.search.doubts import Doubt, Untestable
from torchbisect.search.upgrades import FoundCulprit, UpgradeFindings
from torchbisect.system import units


def headline(result: Result, found: UpgradeFindings, old: str, new: str) -> str:
    moves = [_move(result, culprit.package) for culprit in result.culprits]
    if result.interrupted:
        return (
            f"Interrupted: so far the cause is {units.listed(moves)}." if moves else "Interrupted."
        )
    if result.verdict == "unchanged":
        probe = result.probes[-1]
        if probe.status != "ok":
            failure = clause(probe.summary, probe.failed_tests)
            return f"Not a regression: {failure} with both {old} and {new}."
        return f"No change between {old} and {new}."
    if not moves:
        reason = _doubt(found.doubts[0]) if found.doubts else "no mix of their packages shows why"
        return sentence(f"Inconclusive: {reason}")
    first, summary = result.culprits[0], result.changes[0].summary
    if len(moves) == 1:
        return sentence(f"The cause is {moves[0]}: {summary}")
    if len(moves) == len(first.partners) + 1:
        return sentence(f"The cause is {units.listed(moves)} together: {summary}")
    if len(moves) == len(first.inseparable) + 1:
        return sentence(f"The cause is {' or '.join(moves)}, which only move together: {summary}")
    return f"There are {len(moves)} causes: {units.listed(moves)}."


def _move(result: Result, package: str) -> str:
    culprit = next(culprit for culprit in result.culprits if culprit.package == package)
    if culprit.from_ is None:
        return f"the addition of {package} {culprit.to}"
    if culprit.to is None:
        return f"the removal of {package} {culprit.from_}"
    changes = [change for change in result.changes if change.package == package]
    return f"{part_name(package)} {changes[0].before} → {changes[-1].after}"


def place(side: PinSet, package: str) -> str:
    """The package's version on that side, with what tells it from a release of that number."""
    pin = side.pins.get(package)
    if pin and pin.url:
        return f"{pin.version} ({pin.url.rpartition('/')[2]})"
    return side.version(package) or "absent"


def confirmation(
    culprit: FoundCulprit, found: UpgradeFindings, name: Callable[[Mix], str]
) -> list[str]:
    change = culprit.change
    text = f"Confirmed both ways: `{change.after}` shows the change and `{change.before}` doesn't"
    if found.cleared is None:
        return [f"`{change.after}` shows the change, and `{change.before}` doesn't."]
    if name(found.cleared) == change.before:
        return [f"{text}."]
    return [f"{text}, and `{name(found.cleared)}` behaves as `old`."]


def notes(found: UpgradeFindings, mixes: Mixes, interrupted: bool) -> list[str]:
    if interrupted:
        return []
    unsaid = found.doubts if found.culprits else found.doubts[1:]
    texts = [sentence(_doubt(doubt)) for doubt in unsaid]
    if found.culprits and found.cleared is None:
        texts.append(
            "The new side with the cause held back could not be shown to behave as the old, so"
            " there may be another cause."
        )
    if found.ends and not found.ends.changes:
        texts += map(remark_text, found.ends.notes)
    python = f"Both sides ran on Python {mixes.old.version(PYTHON)}"
    if PYTHON in mixes.everything:
        python = "Python is one of them"
    count = units.plural(len(mixes.everything), "difference")
    return [*texts, f"The sides have {count}. {python}."]


def not_bisected(package: str, mixes: Mixes, inner: Result | None) -> list[str]:
    if inner:
        return [f"The releases of {package} in between were not narrowed down. {inner.summary}"]
    if package in mixes.old.pins and package in mixes.new.pins:
        return [f"{package} has no wheels on an index to bisect between these two."]
    return []


def remedy(python: str | None, side_effects: list[str]) -> str:
    what = f"Go back to Python {python}" if python else "To get going"
    if side_effects:
        others = units.plural(len(side_effects), "other test")
        return f"{what} (it undid the change, but changed {others}, such as {side_effects[0]})"
    return f"{what} (the new side ran like this, and behaved as the old)"


def _doubt(doubt: Doubt) -> str:
    if isinstance(doubt, Untestable):
        return f"`{doubt.version}` can't be tested: {skip_text(doubt.skip)}"
    return doubt_text(doubt, "")

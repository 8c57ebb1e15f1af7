"""What `torchbisect deps` found, in words."""

from collections.abc import Mapping

from torchbisect.envs.machines import Python
from torchbisect.envs.mixes import PYTHON, Mix, Mixes, PinSet
from torchbisect.model.records import Run
from torchbisect.model.result import Result
from torchbisect.report.behaviour import clause, run_text
from torchbisect.report.doubts import doubt_text
from torchbisect.report.headlines import with_symptom
from torchbisect.report.remarks import part_name, remark_text
from torchbisect.report.render.facts import search_was_cut_short
from torchbisect.report.skips import skip_text
from torchbisect.report.text import abridged, sentence
from torchbisect.search import failures
from torchbisect.search.doubts import Doubt, Untestable
from torchbisect.search.upgrade_plan import NEW, OLD, FoundCulprit, UpgradeFindings, UpgradePlan
from torchbisect.system import units

_MOST_NAMED = 4


def mix_name(mixes: Mixes, mix: Mix, old: str, new: str) -> str:
    """Describe a mix from the side that it is nearer to. `old` and `new` are the sides' names."""
    base, names, source = old, mix, mixes.new
    if len(mixes.everything - mix) < len(mix):
        base, names, source = new, mixes.everything - mix, mixes.old
    return _with(base, [_at(source, name) for name in sorted(names)])


def pinned_name(pins: Mapping[str, str], python: Python, usual: Python) -> str:
    base = NEW if python == usual else f"{NEW} for Python 3.{python[1]}"
    return _with(base, [pin or f"no {name}" for name, pin in pins.items()])


def _with(base: str, changes: list[str]) -> str:
    if not changes:
        return base
    return f"{base}{', and' if ' with ' in base else ''} with {abridged(changes, _MOST_NAMED)}"


def _at(side: PinSet, package: str) -> str:
    version = place(side, package)
    return f"no {package}" if version == "absent" else f"{part_name(package)} {version}"


def place(side: PinSet, package: str) -> str:
    """The package's version on that side, with what tells it from a release of that number."""
    pin = side.pins.get(package)
    if pin and pin.url:
        return f"{pin.version} ({pin.url.rpartition('/')[2]})"
    return side.version(package) or "absent"


def move(mixes: Mixes, package: str) -> str:
    return _moved(package, place(mixes.old, package), place(mixes.new, package))


def _moved(package: str, before: str, after: str) -> str:
    if before == "absent":
        return f"the addition of {package} {after}"
    if after == "absent":
        return f"the removal of {package} {before}"
    return f"{part_name(package)} {before} → {after}"


def headline(result: Result, plan: UpgradePlan, found: UpgradeFindings) -> str:
    moves = []
    for culprit in result.culprits:
        changes = [change for change in result.changes if change.package == culprit.package]
        moves.append(_moved(culprit.package, changes[0].before, changes[-1].after))
    if search_was_cut_short(result):
        return f"Interrupted: so far the cause is {units.listed(moves)}" if moves else "Interrupted"
    if result.verdict == "unchanged":
        return f"No change between {plan.sides.old.name} and {plan.sides.new.name}."
    if not moves:
        return f"Inconclusive: {_why_not(plan, found)}"
    first, change = result.culprits[0], result.changes[0]
    if len(moves) == 1:
        return with_symptom(f"The cause is {moves[0]}", change)
    if len(moves) == len(first.partners) + 1:
        return with_symptom(f"The cause is {units.listed(moves)} together", change)
    if len(moves) == len(first.inseparable) + 1:
        return with_symptom(f"The cause is {' or '.join(moves)}, which only move together", change)
    return f"There are {len(moves)} causes: {abridged(moves, 3)}"


def _why_not(plan: UpgradePlan, found: UpgradeFindings) -> str:
    if found.doubts:
        return _doubt(found.doubts[0])
    old, new = plan.first_run(OLD), plan.first_run(NEW)
    if old.status == "ok" or new.status == "ok" or failures.regressions(old, new):
        return "no mix of their packages shows why"
    return (
        f"no past was found in which it passes. With {plan.sides.new.name} {_outcome(new)}."
        " For --from, give a lock file, a virtualenv or a date from when it worked"
    )


def _outcome(run: Run | None) -> str:
    if not run:
        return "the packages do not install"
    return skip_text(run.skip) if run.skip else clause(run_text(run), run.failed_tests)


def confirmation(culprit: FoundCulprit) -> str:
    return sentence(f"{culprit.after.name} show the change, and {culprit.before.name} don't")


def notes(plan: UpgradePlan, found: UpgradeFindings) -> list[str]:
    mixes = plan.sides.mixes
    unsaid = found.doubts if found.culprits else found.doubts[1:]
    texts = [*_about_the_past(plan, found), *map(_doubt, unsaid)]
    if found.culprits and found.cleared is None:
        texts.append(
            "The new side with the cause held back could not be shown to behave as the old, so"
            " there may be another cause."
        )
    texts += map(remark_text, found.notes)
    texts += filter(None, (plan.sides.old.note, plan.sides.new.note))
    old, new = (side.version(PYTHON) for side in (mixes.old, mixes.new))
    python = f"Both ran on Python {old}" if old == new else f"Python goes from {old} to {new}"
    return [*texts, f"The sides have {units.plural(len(mixes.everything), 'difference')}. {python}"]


def _about_the_past(plan: UpgradePlan, found: UpgradeFindings) -> list[str]:
    chosen, texts = plan.sides.old.name, []
    is_given = plan.given is not None and plan.given.name == chosen
    if found.culprits and not is_given:
        texts.append(f"The old side is {chosen}, a past that torchbisect chose.")
    tried: dict[str, list[str]] = {}
    for past in plan.passed_over:
        if past.name != chosen or not found.culprits:
            tried.setdefault(_outcome(past.run), []).append(past.name)
    texts += (f"With {units.listed(names)} {what}" for what, names in tried.items())
    old, new = (failures.errors(plan.first_run(side)) for side in (OLD, NEW))
    if found.culprits and (both := [name for name in new if name and name in old]):
        texts.append(f"No upgrade is blamed for what fails on both sides: {abridged(both, 3)}.")
    return texts


def not_bisected(culprit: FoundCulprit) -> list[str]:
    package = culprit.package
    if culprit.releases:
        return [f"No one release of {package} in between was found to bring the change."]
    if package in culprit.before.pinned.pins and package in culprit.after.pinned.pins:
        return [f"The releases of {package} in between were not bisected."]
    return []


def remedy(python: str | None, pins: list[str], remaining: list[str]) -> str:
    what = _with(f"Go back to Python {python}", pins) if python else "To get going"
    if remaining:
        tests = f"{units.plural(len(remaining), 'test')} still failed"
        return f"{what} (it undid the change, but {tests}, such as {remaining[0]})"
    return f"{what} (the new side ran like this, and behaved as the old)"


def _doubt(doubt: Doubt) -> str:
    if isinstance(doubt, Untestable):
        return f"{doubt.version} can't be tested: {skip_text(doubt.skip)}"
    return doubt_text(doubt, "")

"""What to do about a change: a pin, or an old default to pass. It may have been announced."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice

from packaging.version import Version

from torchbisect.compare.comparator import Comparator
from torchbisect.diagnose.case import Case
from torchbisect.diagnose.cause.side import Side
from torchbisect.envs.bounds import pin_before, pin_from
from torchbisect.model.result import Advice, Explanation, Line, Warned, Workaround
from torchbisect.model.study_messages import OwnCall, StudyOrders, StudyRecord
from torchbisect.search.criterion import FoundChange
from torchbisect.system import logs
from torchbisect.system.disclosure import Disclosure

_MOST_ARGUMENTS = 6
_MARKUP = re.compile(r":[\w:]+:(?=`)|\*\*")


def find_advice(case: Case, cause: Explanation, life: Advice) -> Advice:
    """`life` is what is known of the other releases."""
    change, fix = case.change, life.fix
    advice = replace(life, pin=_pin(case.options.package, change, fix=fix))
    with logs.suppressed(Exception):  # the verdict stands whatever happens here
        steady = not change.flaky and not change.sides.metric
        if case.options.explain and not fix and steady and change.kind != "warnings":
            warned, workaround = look_for_way_round(case.old, case.new, cause, case.strict)
            advice = replace(advice, warned=warned, workaround=workaround)
    return advice


def _pin(package: str, change: FoundChange, *, fix: bool) -> str:
    """The release that an installer would choose under it is one that the search has run."""
    if Version(change.before).is_prerelease or Version(change.after).is_prerelease:
        return ""
    if fix:
        return pin_from(package, change.after)
    return pin_before(package, change.before, change.after, bool(change.untested))


def look_for_way_round(
    old: Side, new: Side, cause: Explanation, strict: Comparator
) -> tuple[Warned | None, Workaround | None]:
    """Find the old release's warning, and an argument that brings its behaviour back.

    The argument counts only if `strict` also finds no difference from the old release.
    """
    in_python = not cause.native and not cause.backends
    before = _note_defaults(old) if in_python or old.typical.warnings else StudyRecord()
    if not before.announcements and not (before.calls and in_python):
        return None, None
    after, found = _note_defaults(new), None

    @cache
    def disclosure() -> Disclosure:
        """What the package's own source says is public, unlike the values that it fills in."""
        module = old.typical.setting.module
        return old.disclosure("\n".join(old.read([f"{module}.py", f"{module}/**/*.py"]).values()))

    # The text that replaced a default may have come from the user's data.
    public = (
        (argument, sites)
        for argument, sites in dict.fromkeys(_arguments(before, after, cause))
        if not argument.endswith(("'", '"')) or disclosure().value(argument) == argument
    )
    for argument, sites in islice(public, _MOST_ARGUMENTS if in_python else 0):
        run = new.study(StudyOrders(argument=argument, argument_at=sites))
        if old.shows(run) and not strict.difference(old.typical, run):
            calls = [before.calls[site] for site in sites]
            places = list(dict.fromkeys(Line(file=call.file, number=call.line) for call in calls))
            documented = next(after.calls[site].cautions for site in sites if site in after.calls)
            caution = _caution(argument, new, documented)
            found = Workaround(
                argument=argument, call=calls[0].name, places=places, caution=caution
            )
            break
    warned = _warned(before, after, cause, found)
    if warned and not old.disclosure().allows(warned.text):  # a plain run does not show it
        kind, _, message = warned.text.partition(": ")
        warned = replace(warned, text=f"{kind}: {disclosure().words(message)}")
    return warned, found


def _note_defaults(side: Side) -> StudyRecord:
    run = side.study(StudyOrders(backend="off", defaults=True))
    return run.study if run.study and side.shows(run) else StudyRecord()


def _arguments(
    before: StudyRecord, after: StudyRecord, cause: Explanation
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield the old defaults, nearest to the cause first: at one call, then at all like it."""
    calls = before.calls
    for site in sorted(
        calls.keys() & after.calls.keys(),
        key=lambda s: (calls[s].file != cause.file, abs(calls[s].line - (cause.line or 0)), s),
    ):
        alike = [key for key, other in calls.items() if other.function == calls[site].function]
        for name, value in _old_defaults(calls[site], after.calls[site]):
            yield f"{name}={value}", (site,)
            yield f"{name}={value}", tuple(key for key in alike if name in calls[key].defaults)


def _old_defaults(old: OwnCall, new: OwnCall) -> Iterator[tuple[str, str]]:
    for name, default in new.defaults.items():
        now = new.settled.get(name, default)
        if name in old.defaults:
            pairs = (old.settled.get(name, ""), now), (old.defaults[name], default)
            yield from ((name, then) for then, since in pairs if then and then != since)
        elif now in ("True", "False"):  # a new switch may bring back what there was before it
            yield name, str(now == "False")


def _caution(argument: str, new: Side, documented: list[str]) -> str:
    """Quote the error's line about this argument, or else the docstring's warning about it."""
    name, _, value = argument.partition("=")
    error = new.typical.error.message if new.typical.error else ""
    passages = [line for line in error.splitlines() if _mentions(line, value.strip("'"))]
    text = next((passage for passage in (*passages, *documented) if _mentions(passage, name)), "")
    return " ".join(_MARKUP.sub("", text).replace("``", "`").split())


def _mentions(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _warned(
    before: StudyRecord, after: StudyRecord, cause: Explanation, found: Workaround | None
) -> Warned | None:
    """A warning that the new release still gives is about something else."""
    places = [*(found.places if found else ()), Line(file=cause.file, number=cause.line or 0)]
    still = {one.text for one in after.announcements}
    gone = [one for one in before.announcements if one.text not in still]
    name = found.argument.partition("=")[0] if found else ""
    for one in sorted(gone, key=lambda one: name not in one.text):
        for place in places:
            if one.file == place.file and one.first <= place.number <= one.last:
                return Warned(place=place, text=one.text)
    return None

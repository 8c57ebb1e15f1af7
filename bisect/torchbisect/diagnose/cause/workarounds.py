"""Whether the old release warned of a change, and whether passing an old default undoes it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

from torchbisect.compare.comparator import Comparator
from torchbisect.diagnose.cause.side import Side
from torchbisect.model.result import Explanation, Line, Warned, Workaround
from torchbisect.model.study_messages import OwnCall, StudyOrders, StudyRecord
from torchbisect.system.disclosure import Disclosure

_MOST_TRIALS = 6
_MARKUP = re.compile(r":[\w:]+:(?=`)|\*\*")


@dataclass(frozen=True)
class _ArgumentTrial:
    argument: str
    sites: tuple[str, ...]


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
    after = _note_defaults(new)
    found, disclosure = None, cache(partial(_disclosure, old))
    trials = (t for t in _trials(before, after, cause) if _is_public(t.argument, disclosure))
    for trial in islice(trials, _MOST_TRIALS if in_python else 0):
        run = new.study(StudyOrders(argument=trial.argument, argument_at=trial.sites))
        if old.shows(run) and not strict.difference(old.typical, run):
            found = _workaround(trial, before, after, new)
            break
    warned = _warned(before, after, cause, found)
    if warned and not old.disclosure().allows(warned.text):  # a plain run does not show it
        kind, _, message = warned.text.partition(": ")
        warned = replace(warned, text=f"{kind}: {disclosure().words(message)}")
    return warned, found


def _disclosure(side: Side) -> Disclosure:
    """What the package's own source says is public, unlike the values that it fills in."""
    module = side.typical.setting.module
    return side.disclosure("\n".join(side.read([f"{module}.py", f"{module}/**/*.py"]).values()))


def _is_public(argument: str, disclosure: Callable[[], Disclosure]) -> bool:
    """The value that replaced a default may have come from the user's data."""
    return not argument.endswith(("'", '"')) or disclosure().value(argument) == argument


def _note_defaults(side: Side) -> StudyRecord:
    run = side.study(StudyOrders(backend="off", defaults=True))
    return run.study if run.study and side.shows(run) else StudyRecord()


def _trials(
    before: StudyRecord, after: StudyRecord, cause: Explanation
) -> Iterator[_ArgumentTrial]:
    """Yield the old defaults, nearest to the cause first: at one call, then at all like it."""

    def distance(site: str) -> tuple[bool, int]:
        call = before.calls[site]
        return call.file != cause.file, abs(call.line - (cause.line or 0))

    tried = set()
    for site in sorted(before.calls.keys() & after.calls.keys(), key=lambda s: (distance(s), s)):
        call = before.calls[site]
        for name, value in _old_defaults(call, after.calls[site]):
            alike = (
                key
                for key, other in before.calls.items()
                if other.function == call.function and name in other.defaults
            )
            for sites in ((site,), tuple(alike)):
                if (trial := _ArgumentTrial(f"{name}={value}", sites)) not in tried:
                    tried.add(trial)
                    yield trial


def _old_defaults(old: OwnCall, new: OwnCall) -> Iterator[tuple[str, str]]:
    for name, default in new.defaults.items():
        now = new.settled.get(name, default)
        if name in old.defaults:
            pairs = (old.settled.get(name, ""), now), (old.defaults[name], default)
            yield from ((name, then) for then, since in pairs if then and then != since)
        elif now in ("True", "False"):  # a new switch may bring back what there was before it
            yield name, str(now == "False")


def _workaround(
    trial: _ArgumentTrial, before: StudyRecord, after: StudyRecord, new: Side
) -> Workaround:
    calls = [before.calls[site] for site in trial.sites]
    documented = next(after.calls[site].cautions for site in trial.sites if site in after.calls)
    error = new.typical.error.message if new.typical.error else ""
    return Workaround(
        argument=trial.argument,
        call=calls[0].name,
        places=list(dict.fromkeys(Line(file=call.file, number=call.line) for call in calls)),
        caution=_caution(trial.argument, error, documented),
    )


def _caution(argument: str, error: str, documented: list[str]) -> str:
    """Quote the error's line about this argument, or else the docstring's warning about it."""
    name, _, value = argument.partition("=")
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

"""The answer in one line. For a change, that is the bug's life and its symptom."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from torchbisect.model.result import Change, Probe, Result
from torchbisect.report.behaviour import clause
from torchbisect.report.render.facts import search_was_cut_short
from torchbisect.report.text import sentence, shorten
from torchbisect.system import units
from torchbisect.system.redaction import redact, redact_text

_WIDTH, _LEAST_ROOM = 100, 25
_LAST_CLAUSE = re.compile(rf".{{{_LEAST_ROOM},{_WIDTH - 1}}}(?=\. |: |, and |, so )")
_VALUE = re.compile(r"""'[^',]*'|"[^",]*"|[\w.]+\([^(),]*\)|[^\s,()\[\]{}]+""")
_RAISES = re.compile(r"(?:\d\S* )?raises \S+: ")
_QUOTING_VERBS = ("prints", "gives", "value", "says", "raises", "warnings")


def concluded(result: Result, answer: str, notes: Iterable[str]) -> Result:
    """Finish and redact a result. An answer too long for a headline is also the first note."""
    notes = list(dict.fromkeys(map(sentence, [*notes, *result.notes])))
    result = redact(replace(result, summary=sentence(answer), notes=notes))
    whole = result.summary
    if len(whole) <= _WIDTH:
        return result
    start = _LAST_CLAUSE.match(whole)
    headline = sentence(start[0]) if start else shorten(whole, _WIDTH - 1)
    return replace(result, summary=headline, notes=[whole, *result.notes])


def of_releases(result: Result, doubts: list[str]) -> str:
    if search_was_cut_short(result):
        ranges = units.listed([f"between {c.before} and {c.after}" for c in result.changes])
        return f"Interrupted: so far the change lies {ranges}" if ranges else "Interrupted"
    ran = [probe for probe in result.probes if probe.status != "skipped"]
    several_devices = len({mark.device for mark in result.releases}) > 1
    opening = _by_device(ran)
    if result.changes:
        return _changed(result, opening, several_devices)
    if doubts:
        return f"{opening}Inconclusive: {doubts[0]}"
    if several_devices:
        return f"{opening}No change in {result.package} from {ran[0].version} to {ran[-1].version}"
    return _unchanged(result, ran[0], ran[-1])


def _by_device(ran: list[Probe]) -> str:
    devices = list(dict.fromkeys(probe.device for probe in ran))
    if len(devices) < 2:
        return ""
    if failing := [d for d in devices if any(p.failures for p in ran if p.device == d)]:
        return f"Fails on {units.listed(failing)}{'' if failing == devices else ' only'}. "
    shapes = {(p.version, str(p.watched.shape)) for p in ran if p.watched}
    differ = len(shapes) > len({version for version, _ in shapes})
    return f"Runs on {units.listed(devices)}{', with different shapes' if differ else ''}. "


def _unchanged(result: Result, old: Probe, new: Probe) -> str:
    ends = f"{result.package} {old.version} and {new.version}"
    a, b = (probe.summary.removeprefix(f"{result.metric} ") for probe in (old, new))
    both = f"{a} in both {ends}"
    if a != b:
        both = f"{a} in {result.package} {old.version}, {b} in {new.version}"
    if result.metric:
        return f"No change in {result.metric}: {both}"
    if result.predicate:
        where = "both ends" if old.holds else "neither end"
        return f"No change, as the predicate holds at {where}: {both}"
    if old.status != "ok":
        text = f"Not a regression in this range: {clause(b, new.failed_tests)}"
        whole = f"{text}{'' if a == b else ', or the like,'} in both {ends}"
        return whole if len(whole) < _WIDTH else shorten(text, _WIDTH - 1)
    if a == b and len(both) <= _room("No change"):
        return f"No change: {both}"
    return f"No change between {ends}"


def _changed(result: Result, opening: str, several_devices: bool) -> str:
    """Lead with the first change that makes the workload fail, or else with the first."""

    def where(change: Change, package: str = "") -> str:
        text = f"in {package}{change.after}"
        if change.untested:
            text = f"between {package}{change.before} and {change.after}"
        return f"{text} on {change.device}" if several_devices else text

    lead = next((c for c in result.changes if _course(c, result) == "breaks"), result.changes[0])
    advice, course, place = lead.advice, _course(lead, result), where(lead, f"{result.package} ")
    old, new = lead.outcomes or ("", "")
    if course == "breaks":
        life, failure = f"Broke {place}", new
        if advice.fixed_in:
            life += f", fixed in {advice.fixed_in}"
        elif advice.newest and advice.newest.like == "new":
            life += ", still broken in the newest"
    elif course == "mends" and advice.broke_in:
        life, failure = f"Broke in {result.package} {advice.broke_in}, fixed {where(lead)}", old
    elif course == "mends" and lead.kind != "missing-api":  # a function that is new is no fix
        life, failure = f"Fixed {place}", old and f"{lead.before} {old}"
    else:
        life, failure = f"Changed {place}", ""
        life += f", and back in {advice.fixed_in}" if advice.fixed_in else ""
    told = lead.after, advice.fixed_in, advice.broke_in
    others = [where(c) for c in result.changes if c.after not in told or c.device != lead.device]
    if others[3:]:
        life += f", with {len(others)} other changes"
    elif others:
        life += f", also changed {units.listed(others)}"
    return with_symptom(opening + life, lead, failure)


def _course(change: Change, result: Result) -> str:
    """Tell which side alone raises, crashes or hangs. Under a metric or flakiness none does."""
    failing = {p.version for p in result.probes if p.device == change.device and p.status != "ok"}
    old, new = change.before in failing, change.after in failing
    if old == new or result.metric or change.basis.flaky:
        return ""
    return "breaks" if new else "mends"


def with_symptom(start: str, change: Change, failure: str = "") -> str:
    """Add the failure or else both sides. If those don't fit, add the first values that differ."""
    # Redaction comes first, as it can't find half a name.
    text, *outcomes = map(redact_text, [failure or change.summary, *change.outcomes])
    room = _room(start)
    if len(text) > room:
        text = re.sub(r"\S+\.py::", "", text)  # a test's own name will do
    # What a side printed may begin in the middle of a list.
    is_cut_open = any(re.match(r"\w+ (…|,|[^(\[{]*[)\]}])", side) for side in outcomes)
    if failure or not outcomes or (len(text) <= room and not is_cut_open):
        return f"{start}: {_gist(text, room)}"
    if "raises " in outcomes[1] and "raises " not in outcomes[0]:
        return with_symptom(start, change, outcomes[1])
    if outcomes[0] == "warnings none":
        return with_symptom(start, change, outcomes[1].replace("warnings", "warns", 1))
    (verb, _, old), (new_verb, _, new) = (side.partition(" ") for side in outcomes)
    if verb == new_verb and verb not in ("raises", "warnings") and (pair := _replaced(old, new)):
        width = max((room - len(verb) - 16) // 2, 12)
        was, now = (shorten(value, width) for value in _from_difference(*pair, width))
        return f"{start}: {verb} {now} in place of {was}"
    first, _, second = text.partition(" → ")
    if verb == new_verb and verb in _QUOTING_VERBS and old != new:
        old, second = _from_difference(old, new, room // 2 - len(verb) - 4)
        first = f"{verb} {old}"
    first = shorten(first, max(room // 2, room - len(second)) - 3)
    return f"{start}: {first} → {shorten(second, room - len(first) - 3)}"


def _gist(text: str, room: int) -> str:
    """An error gives up its type and then its middle, since its last words name what is wrong."""
    if len(text) > room and (raises := _RAISES.match(text)):
        text = text[raises.end() :]
    if len(text) > room and (end := re.search(rf" .{{0,{room // 3}}}[^…]$", text)):
        return shorten(text, room - len(end[0]) - 1) + end[0]
    return shorten(text, room)


def _replaced(old: str, new: str) -> tuple[str, str] | None:
    """Return the first two values that differ, if they are whole and stand in the same place."""
    for a, b in zip(_VALUE.finditer(old), _VALUE.finditer(new), strict=False):
        if a[0] != b[0]:
            before = {"".join(value.string[: value.start()].split()) for value in (a, b)}
            is_call = old.startswith("(", a.end()) or new.startswith("(", b.end())
            return (a[0], b[0]) if len(before) == 1 and not is_call else None
    return None


def _from_difference(old: str, new: str, width: int) -> tuple[str, str]:
    """Drop as much of a common start as would push the difference out of `width` characters."""
    same = len(os.path.commonprefix([old, new]))  # noqa: RUF071 (they are not paths)
    if same <= width // 3 or max(len(old), len(new)) <= width:
        return old, new
    earliest = same - max(width // 3, 0)
    word = re.compile(r"(?<=\W)(?! )").search(old, earliest, same)
    start = word.start() if word else earliest
    return f"…{old[start:]}", f"…{new[start:]}"


def _room(rest: str) -> int:
    return max(_WIDTH - len(rest) - 3, _LEAST_ROOM)

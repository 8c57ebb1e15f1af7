"""The headline of a search that found a change: the bug's life and its symptom, in one line."""

from __future__ import annotations

import re

from torchbisect.model.result import Change, Result
from torchbisect.report.text import shorten
from torchbisect.system import units

WIDTH = 100
_LEAST_ROOM = 40
_VALUE = re.compile(r"""'[^',]*'|"[^",]*"|[\w.]+\([^(),]*\)|[^\s,()\[\]{}]+""")


def changed(result: Result, *, several_devices: bool) -> str:
    """Lead with the first change that makes the workload fail, or else with the first."""
    lead = next((one for one in result.changes if _breaks(one, result)), result.changes[0])
    start, symptom = _life(lead, result, several_devices)
    told = lead.after, lead.advice.fixed_in, lead.advice.broke_in
    others = [c for c in result.changes if c.after not in told or c.device != lead.device]
    if others[3:]:
        start += f", with {len(others)} other changes"
    elif others:
        start += f", also changed {units.listed([_where(c, '', several_devices) for c in others])}"
    room = max(WIDTH - len(start) - 3, _LEAST_ROOM)
    return f"{start}: {shorten(symptom, room) if symptom else _both_sides(lead, room)}"


def _life(change: Change, result: Result, several_devices: bool) -> tuple[str, str]:
    """Return the opening words, and what the failing side does if there is one."""
    advice, package = change.advice, f"{result.package} "
    where = _where(change, package, several_devices)
    old, new = change.outcomes or ("", "")
    if _breaks(change, result):
        if advice.fixed_in:
            return f"Broke {where}, fixed in {advice.fixed_in}", new
        if advice.newest and advice.newest.like == "new":
            return f"Broke {where}, still broken in the newest", new
        return f"Broke {where}", new
    if _failures(change, result) == (True, False):
        if advice.broke_in:
            fixed = _where(change, "", several_devices)
            return f"Broke in {package}{advice.broke_in}, fixed {fixed}", old
        if change.kind != "missing-api":  # a function that is new is no fix
            return f"Fixed {where}", old and f"{change.before} {old}"
    return f"Changed {where}" + (f", and back in {advice.fixed_in}" if advice.fixed_in else ""), ""


def _where(change: Change, package: str, several_devices: bool) -> str:
    text = f"in {package}{change.after}"
    if change.untested:
        text = f"between {package}{change.before} and {change.after}"
    return f"{text} on {change.device}" if several_devices else text


def _breaks(change: Change, result: Result) -> bool:
    return _failures(change, result) == (False, True)


def _failures(change: Change, result: Result) -> tuple[bool, ...]:
    """Tell whether each side raises, crashes or hangs. Under a metric or a flaky test none does."""
    if result.metric or change.basis.flaky:
        return False, False
    status = {p.version: p.status for p in result.probes if p.device == change.device}
    return tuple(status.get(version, "ok") != "ok" for version in (change.before, change.after))


def _both_sides(change: Change, room: int) -> str:
    """If the two can't be quoted whole, quote only the first values that differ."""
    summary, outcomes = change.summary, change.outcomes
    if not outcomes or (len(summary) <= room and not any(map(_is_cut_open, outcomes))):
        return shorten(summary, room)
    old, new = (_VALUE.findall(text) for text in outcomes)
    pair = next(((a, b) for a, b in zip(old, new, strict=False) if a != b), None)
    if not pair or old[0] != new[0] or old[0] in ("raises", "warnings"):
        first = shorten(outcomes[0], room // 2 - 3)
        return f"{first} → {shorten(outcomes[1], room - len(first) - 5)}"
    was, now = (shorten(value, max((room - len(old[0]) - 20) // 2, 12)) for value in pair)
    return f"{old[0]} {now} in place of {was}"


def _is_cut_open(text: str) -> bool:
    """Tell whether what it quotes begins in the middle of a list."""
    return bool(re.match(r"\w+ (…|,|[^(\[{]*[)\]}])", text))

"""A divergence and its suspects, put into words."""

from __future__ import annotations

from dataclasses import replace

from torchbisect.explain.alignment import Pair
from torchbisect.explain.blame import blame
from torchbisect.explain.differences import ALARMS, Difference, of_inputs, say, spell
from torchbisect.explain.divergence import Divergence
from torchbisect.explain.outcomes import brief, outcome
from torchbisect.explain.side import Side
from torchbisect.explain.source import Sources
from torchbisect.explain.suspects import one_sided, suspect
from torchbisect.result import Explanation

_MOST_SUSPECTS = 3


def account(root: Pair, divergence: Divergence, sides: tuple[Side, Side]) -> Explanation:
    sources = Sources(sides[0].read), Sources(sides[1].read)
    # Two functions that look like one renamed, and that both still exist, are two functions.
    for pair in reversed(divergence.pair.path()):
        old_call, new_call = pair.calls
        swapped = old_call.file and old_call.short != new_call.short
        if swapped and pair.parent and sources[1].named(old_call.file, old_call.name):
            divergence = replace(divergence, pair=pair.parent)
    found = blame(root, divergence, sources)
    last, path = divergence.pair, divergence.pair.path()
    blamed = list(found.blamed.values())
    if not blamed and (lone := one_sided(last, sources)):
        blamed = [lone]
    suspects = [s for s in (suspect(b, sides) for b in blamed) if s.diff][:_MOST_SUSPECTS]

    start = max(place for place, pair in enumerate(path) if pair.after.key)
    step = path[start].after
    agreeing = [p for p in path[start:] if not of_inputs(*p.calls, divergence.aspects)]
    # The calls beneath the one that was given other inputs only pass the difference on.
    located = path[start + 1 :] if suspects or found.operation else []
    first = next((pair for pair in located if pair not in agreeing), None)
    shown = first.parent if first and first.parent and first.parent.after.file else first or last
    before, after = _results(shown, divergence, sides)
    # The script's own words say more than a bare `norm` or `wrapped`.
    direct = shown.parent is path[start] and shown.after.file and "." not in shown.after.name
    operation = step.name if direct else shown.after.name
    problem = _problem(last, divergence, explained=bool(suspects), fed=bool(agreeing))
    problem = problem or ("Some source on the path could not be read." if found.unread else "")
    stored = last.after.syntax == "Attribute" and not any(
        "shape" in value for value in last.after.inputs.values()
    )
    unmatched = last.after.key and any(c.file for call in last.calls for c in call.children)
    native = not (suspects or problem or stored or unmatched or last.after.relays)
    if native and found.operation:
        operation = found.operation

    old, new = (side.version for side in sides)
    did, does = _verb(before, shown, 0), _verb(after, shown, 1)
    does = does.removeprefix("gives ") if did.startswith("gives ") else does
    summary = f"`{operation}` {did} in {old} and {does} in {new}"
    if suspects:
        for name, difference in found.clues[:1]:
            was, now = map(brief, spell(difference))
            summary += f", with `{name}` going from {was} to {now}" * (was != now)
        summary += f"; the suspect is `{suspects[0].function}` in {suspects[0].file}"
    elif native:
        summary += "; no Python on the path explains it, so the suspect is its native code"
    return Explanation(
        summary=f"{summary}.",
        line=step.line,
        module=next((pair.after.module for pair in reversed(path) if pair.after.module), ""),
        operation=operation,
        calls=[pair.after.name for pair in path if not pair.after.key],
        before=before,
        after=after,
        native=native,
        suspects=suspects,
        problem=problem,
    )


def _results(pair: Pair, divergence: Divergence, sides: tuple[Side, Side]) -> tuple[str, str]:
    difference = divergence.of(pair)
    if difference is None or difference.aspect == "value":
        # The whole tuple says more than the one item of it that differs.
        whole = Difference("value", pair.before.result, pair.after.result)
        texts = spell(whole)
        if difference and (texts[0] == texts[1] or "made" in pair.after.result):
            texts = spell(difference)
    elif difference.aspect in ALARMS:
        quiet = "no warning" if difference.aspect == "warned" else ""
        old, new = (
            outcome(side.seen)
            if call.raised.startswith("Halt")
            else getattr(call, difference.aspect) or quiet or say(call.result)
            for call, side in zip(pair.calls, sides, strict=True)
        )
        texts = old, new
    else:
        texts = spell(difference)
    return brief(texts[0]), brief(texts[1])


def _verb(result: str, pair: Pair, side: int) -> str:
    call = pair.calls[side]
    if call.raised.startswith("Halt"):
        return "hangs" if result == "hang" else "crashes"
    if call.raised:
        other = pair.calls[1 - side].raised.partition(":")[0]
        name = result.partition(":")[0]
        return "words it differently" if side and name == other else f"raises {name}"
    if call.warned and result == brief(call.warned):
        return f"gives a {result.partition(':')[0]}"
    return "returns" if pair.calls[1 - side].raised else f"gives {result}"


def _problem(last: Pair, divergence: Divergence, *, explained: bool, fed: bool) -> str:
    if divergence.unsure:
        return "The two releases drew different random numbers, which may be all that differs here."
    if explained:
        return ""
    if last.before.cut or last.after.cut:
        return "Tracing reached its bound inside this call, so the cause may lie deeper."
    return "" if fed else "Its inputs differ already, and the trace does not show why."

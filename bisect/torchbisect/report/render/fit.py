"""Keep a report under a size limit, cutting the least important text first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

from torchbisect.model.result import Probe, Result
from torchbisect.report.render.facts import compared
from torchbisect.report.text import clip, visible

_ROWS = {"changes", "probes", "releases", "behaviours", "shape", "strides", "samples"}
_ROWS |= {"steps", "errors", "drift", "differences", "old", "new", "lowest", "highest"}


@dataclass(frozen=True)
class Room:
    """How much a report may show. ``output`` and ``diffs`` are totals, shared out evenly."""

    output: int
    script: int
    diffs: int
    text: int = 4000
    """Characters of any other string."""
    items: int = 200
    """Entries of any list but those that ``rows`` covers."""
    rows: int = 1000
    """Entries of the lists that would mislead if they were cut."""


def fit(result: Result, render: Callable[[Result, Room], str], room: Room, limit: int) -> str:
    """Render in ever less room, until it takes no more than ``limit`` bytes."""
    for smaller in _shrinking(room):
        text = render(_abridge(result, smaller), smaller)
        if len(text.encode()) <= limit:
            break
    return text


def _shrinking(room: Room) -> Iterator[Room]:
    yield room
    yield (room := replace(room, output=room.output // 4))
    yield (room := replace(room, script=room.script // 4, diffs=room.diffs // 2))
    yield (room := replace(room, text=500, items=20))
    yield (room := replace(room, diffs=room.diffs // 4, text=160, items=4))
    for rows in (200, 50, 10, 2):
        yield Room(output=0, script=1000, diffs=0, text=80, items=2, rows=rows)


def _abridge(result: Result, room: Room) -> Result:
    """Make every text visible and cut it to its room. The script is cut when it is listed."""
    shown = {id(probe) for comparison in compared(result) for probe in comparison.probes}
    # The runs on either side of a change get eight times the room of the others.
    shares = 3 * (len(result.probes) + 7 * len(shown)) or 1
    suspects = sum(len(change.explanation.suspects[: room.items]) for change in result.changes)
    diff = room.diffs // max(suspects, 3)
    dropped = False

    def walk(value: Any, name: str, output: int) -> Any:
        nonlocal dropped
        if isinstance(value, str):
            if name == "source" or name.endswith("_png"):
                return value
            limits = {"stdout": output, "stderr": output, "traceback": output, "diff": diff}
            limits["minimal"] = room.script
            return visible(clip(value, limits.get(name, room.text)))
        if isinstance(value, dict):
            items = walk(list(value.items()), name, output)
            return {walk(key, "", output): walk(item, "", output) for key, item in items}
        if isinstance(value, list):
            most = room.rows if name in _ROWS else room.items
            if len(value) > most:
                dropped = True
                value = sorted(value, key=lambda item: id(item) not in shown)[:most]
            return [walk(item, name, output) for item in value]
        if is_dataclass(value) and not isinstance(value, type):
            if isinstance(value, Probe):
                output = min(room.output * (8 if id(value) in shown else 1) // shares, 66_000)
            return replace(value, **{k: walk(v, k, output) for k, v in vars(value).items()})
        return value

    short: Result = walk(result, "", 0)
    if dropped:
        short.notes.append("Long lists were cut to fit this report. The JSON result has them all.")
    return short

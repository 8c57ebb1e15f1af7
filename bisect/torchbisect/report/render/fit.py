"""Keep a report under a size limit, cutting the least important text first."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, is_dataclass, replace
from itertools import groupby, product
from typing import Any

from torchbisect.model.result import Probe, Result
from torchbisect.report.render import facts
from torchbisect.report.text import visible

LINES_CUT = re.compile(r"# \[… (\d{1,9}) lines cut …\]")
_LINE_COST = 40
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


def fit(result: Result, render: Callable[[Result], str], room: Room, limit: int) -> str:
    """Render in ever less room, until it takes no more than ``limit`` bytes."""
    for smaller in _shrinking(room):
        text = render(_abridge(result, smaller))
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
    """Make every text visible, and cut it to its room."""
    shown = {id(probe) for pair in facts.pairs(result) for probe in pair.probes}
    # The runs on either side of a change get eight times the room of the others.
    shares = 3 * (len(result.probes) + 7 * len(shown)) or 1
    suspects = sum(len(change.explanation.suspects[: room.items]) for change in result.changes)
    limits = {"diff": room.diffs // max(suspects, 3), "minimal": room.script}
    dropped = False

    def walk(value: Any, name: str) -> Any:
        nonlocal dropped
        if name == "source":
            return _excerpt(value, facts.marked_lines(result), room.script)
        if isinstance(value, str) and not name.endswith("_png"):
            return visible(_clip(value, limits.get(name, room.text)))
        if isinstance(value, dict):
            return {walk(key, ""): walk(item, "") for key, item in walk([*value.items()], name)}
        if isinstance(value, list):
            most = room.rows if name in _ROWS else room.items
            if len(value) > most:
                dropped = True
                value = sorted(value, key=lambda item: id(item) not in shown)[:most]
            return [walk(item, name) for item in value]
        if isinstance(value, Probe):
            output = min(room.output * (8 if id(value) in shown else 1) // shares, 66_000)
            limits.update(stdout=output, stderr=output, traceback=output)
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{key: walk(item, key) for key, item in vars(value).items()})
        return value

    short: Result = walk(result, "")
    if dropped:
        short.notes.append("Long lists were cut to fit this report. The JSON result has them all.")
    return short


def _clip(text: str, limit: int) -> str:
    """Keep the head and the tail, about ``limit`` characters in all, in whole lines or words."""
    if len(text) <= limit + 40:
        return text
    head, tail = text[: limit // 2], text[len(text) - limit // 2 :]
    for gap in "\n ":
        if gap in head[len(head) // 2 :] and gap in tail[: len(tail) // 2]:
            head, tail = head.rpartition(gap)[0], tail.partition(gap)[2]
            break
    return f"{head}{gap}[… {len(text) - len(head) - len(tail):,} characters cut …]{gap}{tail}"


def _excerpt(source: str, marked: Collection[int], limit: int) -> str:
    """Keep the lines nearest to a mark or an end. `LINES_CUT` stands for each run of the others."""
    lines = source.rstrip().replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if len(source) + _LINE_COST * len(lines) <= limit:
        return visible(source)
    kept, room = dict[int, str](), limit
    for distance, anchor in product(range(limit // _LINE_COST), [1, len(lines), *sorted(marked)]):
        for number in {anchor - distance, anchor + distance} - kept.keys():
            if room > 0 and 1 <= number <= len(lines):
                kept[number] = visible(_clip(lines[number - 1], min(400, limit // 4)))
                room -= len(kept[number]) + _LINE_COST
    rows: list[str] = []
    for is_kept, run in groupby(range(1, len(lines) + 1), kept.__contains__):
        numbers = list(run)
        rows += [kept[n] for n in numbers] if is_kept else [f"# [… {len(numbers)} lines cut …]"]
    return "\n".join(rows)

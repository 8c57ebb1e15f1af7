"""The part of a diff that touches given lines."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from difflib import SequenceMatcher

_CONTEXT = 2
_MOST_LINES = 24
_MOST_HUNKS = 4

Excerpt = tuple[Sequence[str], range, Collection[int]]
"""A file's lines, the line numbers to compare, and those of them that matter."""


def hunks(before: Excerpt, after: Excerpt) -> str:
    (old, new), starts = (
        [[lines[number - 1] for number in span] for lines, span, _ in (before, after)],
        (before[1].start, after[1].start),
    )
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    found: list[tuple[list[int], list[str]]] = []
    ends = [0, 0]
    for place, (tag, *bounds) in enumerate(blocks):
        whole = range(*bounds[:2]), range(*bounds[2:])
        marked = [
            [index for index in part if index + start in excerpt[2]]
            for part, start, excerpt in zip(whole, starts, (before, after), strict=True)
        ]
        if tag == "equal" or not any(marked):
            continue
        gone, come = (_trimmed(part, marks) for part, marks in zip(whole, marked, strict=True))
        lead = trail = 0
        if place and (gone.start, come.start) == (whole[0].start, whole[1].start):
            room = gone.start - max(blocks[place - 1][1], ends[0])
            lead = min(_CONTEXT, room)
        if place + 1 < len(blocks) and (gone.stop, come.stop) == (whole[0].stop, whole[1].stop):
            trail = min(_CONTEXT, blocks[place + 1][2] - gone.stop)
        body = [f" {line}" for line in old[gone.start - lead : gone.start]]
        body += [f"-{old[index]}" for index in gone] + [f"+{new[index]}" for index in come]
        body += [f" {line}" for line in old[gone.stop : gone.stop + trail]]
        begins = [gone.start - lead, come.start - lead]
        if found and begins == ends:
            found[-1][1].extend(body)
        else:
            found.append((begins, body))
        ends = [gone.stop + trail, come.stop + trail]
    text = ""
    for (left, right), body in found[:_MOST_HUNKS]:
        sizes = [sum(line[0] != sign for line in body) for sign in "+-"]
        text += f"@@ -{left + starts[0]},{sizes[0]} +{right + starts[1]},{sizes[1]} @@\n"
        text += "".join(f"{line}\n" for line in body)
    return text


def _trimmed(block: range, marks: list[int]) -> range:
    if len(block) <= _MOST_LINES // 2:
        return block
    if not marks:
        return block[:0]
    around = range(max(block.start, marks[0] - _CONTEXT), min(block.stop, marks[-1] + 1 + _CONTEXT))
    return around[-_MOST_LINES:]  # later lines are nearer to the result

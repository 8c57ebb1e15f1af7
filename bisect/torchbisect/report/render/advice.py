"""What to do about a change, in words. Each sentence stands for something that was run or read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from torchbisect.model.result import Change, Line, Result
from torchbisect.report.text import shorten
from torchbisect.system import units


@dataclass(frozen=True)
class Point:
    text: str
    quote: str = ""
    """The package's own words, which follow."""


@dataclass(frozen=True)
class WhatNow:
    points: list[Point]
    title: ClassVar = "What to do now"


def points(change: Change, result: Result) -> list[Point]:
    advice, found = change.advice, []
    # Beside a second, smaller script, a bare line number could mean either.
    script = result.script.name if change.minimal else ""
    if workaround := advice.workaround:
        where = _lines(workaround.places, script)
        text = (
            f"Pass `{workaround.argument}` to `{workaround.call}` on {where}."
            f" With that, {change.after} was run, and behaved like {change.before}."
        )
        if workaround.caution:
            text += f" But read what {change.package} says of it:"
        found.append(Point(text, shorten(workaround.caution, 600)))
    # The pins of `deps` were run with all the other upgrades, and take this one's place.
    if advice.pin and not result.culprits:
        if advice.fix:
            found.append(Point(f"To have the fix, require `{advice.pin}`."))
        else:
            found.append(Point(f"To keep the old behaviour, pin `{advice.pin}`."))
    if text := _newest(change, result):
        found.append(Point(text))
    if warned := advice.warned:
        text = f"It was announced: {change.before} warns on {_lines([warned.place], script)}."
        found.append(Point(text, shorten(warned.text, 240)))
    if change.commits and change.commits[0].breaking:
        if change.commits[0].evidence == "proved":
            found.append(Point("It was intended: the commit is marked as a breaking change."))
        else:
            found.append(Point("The likeliest commit is marked as a breaking change."))
    return found


def _newest(change: Change, result: Result) -> str:
    newest = change.advice.newest
    if not newest:
        return ""
    if newest.version == change.after:
        return f"{newest.version} is the newest release."
    subject = f"The newest release, {newest.version},"
    if newest.like == "new":
        return f"{subject} still behaves like {change.after}."
    if newest.like == "old":
        return f"{subject} behaves like {change.before} again."
    last = [other for other in result.changes if other.package == change.package][-1]
    if change.after != last.after:
        return ""
    return f"{subject} behaves like neither side: {newest.summary}."


def _lines(places: list[Line], script: str) -> str:
    files: dict[str, list[str]] = {}
    for place in places:
        files.setdefault(place.file or script, []).append(str(place.number))
    texts = []
    for file, numbers in files.items():
        text = f"{'lines' if numbers[1:] else 'line'} {units.listed(numbers)}"
        texts.append(f"{text} of {file}" if file else text)
    return units.listed(texts)

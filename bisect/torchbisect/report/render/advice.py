"""What to do about a change, in words. Each sentence stands for something that was run or read."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import ClassVar

from torchbisect.model.result import Change, Fix, Line, Result, Suite
from torchbisect.report.text import abridged, shorten
from torchbisect.system import units

_SITE_PACKAGES = '''"$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"'''


@dataclass(frozen=True)
class Point:
    text: str
    quote: str = ""
    """The package's own words, which follow."""
    command: str = ""
    """One line for a shell, which follows too."""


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
    found += _fix(change) if change.fix else _offer_of_fix(change, result)
    if advice.fixed_in:
        wanted = f"{change.package or result.package}>={advice.fixed_in}"
        found.append(Point(f"It is gone in {advice.fixed_in}, so require `{wanted}`."))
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
    if newest.like == "neither" and (change.advice.fix or change.advice.fixed_in):
        return ""  # that is another change, long after this bug
    if newest.like == "new":
        return f"{subject} still behaves like {change.after}."
    if newest.like == "old":
        return f"{subject} behaves like {change.before} again."
    last = [other for other in result.changes if other.package == change.package][-1]
    if change.after != last.after:
        return ""
    return f"{subject} behaves like neither side: {newest.summary}."


def _offer_of_fix(change: Change, result: Result) -> list[Point]:
    if not change.explanation.proved or not result.command:
        return []
    command = f"{result.command} --fix fix"
    if " -- " in command:  # what follows is the script's
        command = re.sub(r"^torchbisect( deps(?= ))?", r"\g<0> --fix fix", result.command)
    test = "" if result.metric else ", with a regression test"
    text = f"To get the proved lines as a patch and a shim{test}, run:"
    return [Point(text, command=command)]


def _fix(change: Change) -> Iterator[Point]:
    files, advice = change.fix or Fix(), change.advice
    wanted = advice.wanted
    broken = change.before if wanted == change.after else change.after
    if files.shim:
        yield Point(
            f"Copy `{files.shim}` beside your code, and `import {PurePath(files.shim).stem}` before"
            f" anything else. It was run on {units.listed(advice.shim_releases)}, and gave the"
            f" behaviour of {wanted}. It does nothing on other releases."
        )
    if advice.suite:
        yield Point(_suite(advice.suite))
    if files.patch:
        text = f"To patch the {broken} that is installed for your `python`, run:"
        yield Point(text, command=f"patch -p1 -d {_SITE_PACKAGES} < {shlex.quote(files.patch)}")
    for commit in [commit for commit in change.commits if commit.evidence == "proved"]:
        wanted_has_it = (wanted == change.before) == commit.old_only
        verb = "cherry-pick" if wanted_has_it else "revert"
        words = ["git", verb, *(["-m", "1"] if commit.merge else []), commit.sha]
        yield Point(
            f"In a checkout of {broken}, {verb} the proved commit:", command=shlex.join(words)
        )
    if files.test:
        yield Point(f"`{files.test}` passed on {wanted} and failed on {broken}.")
    yield from map(Point, advice.not_written)


def _suite(suite: Suite) -> str:
    ran = f"The project's {units.plural(suite.tests, 'test')} ran on {suite.release} with the shim"
    if not suite.others:
        return f"{ran}, and no other test changed."
    others = [f"`{name}` ({status})" for name, status in suite.others.items()]
    return f"{ran}, which also changes {abridged(others, 10)}."


def _lines(places: list[Line], script: str) -> str:
    files: dict[str, list[str]] = {}
    for place in places:
        files.setdefault(place.file or script, []).append(str(place.number))
    texts = []
    for file, numbers in files.items():
        text = f"{'lines' if numbers[1:] else 'line'} {units.listed(numbers)}"
        texts.append(f"{text} of {file}" if file else text)
    return units.listed(texts)

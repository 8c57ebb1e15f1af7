"""Which Python a release gets. It depends on the release alone, never on the range."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchbisect.envs.index import Wheel
from torchbisect.envs.machines import Machine, Python, tag_ranks
from torchbisect.system import logs

OLDEST: Python = (3, 7)
# 3.11 and 3.8 come first because between them they cover torch from 1.4 on with one switch.
PREFERRED: list[Python] = [(3, minor) for minor in (11, 8, 10, 9, 12, 13, 14, 15, 16, 17, 7)]


def fits(wheel: Wheel, machine: Machine) -> Iterator[tuple[Python, int]]:
    """Yield each Python that can install the wheel on `machine`, with the rank of its tag."""
    tags, allowed = wheel.parsed.tags, SpecifierSet()
    with logs.suppressed(InvalidSpecifier):
        allowed = SpecifierSet(wheel.requires_python or "")
    if not any(tag.platform == "any" or tag.platform in machine.platforms for tag in tags):
        return
    for python in PREFERRED:
        spelled = f"cp3{python[1]}"
        if all(tag.abi.startswith("cp") and tag.interpreter != spelled for tag in tags):
            continue
        known = tag_ranks(machine.platforms, python)
        ranks = [known[tag] for tag in tags if tag in known]
        if ranks and allowed.contains(f"3.{python[1]}.99"):
            yield python, min(ranks)


def too_new(wheel: Wheel, python: Python) -> bool:
    """Return whether the wheel came out before `python`, which it accepts only as it does any.

    The dependencies of its time would have no wheels for that Python.
    """
    if any(tag.interpreter == f"cp3{python[1]}" for tag in wheel.parsed.tags):
        return False
    # Python 3.N comes out in October of 2011 + N, and wheels for it follow within months.
    return python > OLDEST and (wheel.uploaded or "9") < f"{2012 + python[1]}-03"


def of_day(day: date) -> Python:
    """Return the newest Python that had been out for a year by then."""
    return max((3, day.year - (2012 if day.month >= 10 else 2013)), OLDEST)

"""The pins that may undo an upgrade's change, and the candidates in which to try them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from torchbisect.cli.commands.deps_sides import candidate_of
from torchbisect.cli.commands.resources import Resources
from torchbisect.envs.bounds import pin_before, pin_from
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.mixes import PYTHON, Mixes
from torchbisect.model.result import Change
from torchbisect.search.upgrades import NEW, FoundCulprit
from torchbisect.workload.project import held


def worth_trying(
    culprits: Sequence[FoundCulprit], changes: Mapping[str, list[Change]], mixes: Mixes
) -> list[tuple[str, ...]]:
    """Sets of pins, the mildest first. No pin takes a package away or changes the Python."""
    names = [culprit.package for culprit in culprits]
    if any(name == PYTHON or name not in mixes.old.pins for name in names):
        return []
    # Of packages that only break together, holding back one is enough.
    enough: list[str] = []
    for culprit in culprits:
        if not {*culprit.partners, *culprit.inseparable} & {*enough}:
            enough.append(culprit.package)
    found = (
        tuple(_pin(name, changes.get(name, []), mixes, latest) for name in some)
        for some in (enough, names)
        for latest in (True, False)
    )
    return list(dict.fromkeys(found))


def name_with(pins: tuple[str, ...]) -> str:
    return f"{NEW} with {' '.join(pins)}"


def candidate_with(resources: Resources, mixes: Mixes, pins: tuple[str, ...]) -> Candidate:
    """The new side with `pins`. Its other packages move only where those force them to."""
    rest = held.of_pins(mixes.new, "", resources.resolver.excluded)
    return replace(
        candidate_of(resources, mixes.new, name_with(pins)),
        requirements=(*pins, *(text for text in rest.requirements if not _among(text, pins))),
        held=tuple(f"{name}=={version}" for name, version in rest.held if name != PYTHON),
        excluded=rest.excluded,
        complete=False,
    )


def _among(requirement: str, pins: tuple[str, ...]) -> bool:
    names = [re.split(r"[ <>=]", text)[0] for text in (requirement, *pins)]
    return names[0] in names[1:]


def _pin(name: str, changes: list[Change], mixes: Mixes, latest: bool) -> str:
    """Just short of the change that is nearest to the new side, or else to the old."""
    old = mixes.old.pins[name]
    if not changes:
        return old.requirement(name)
    if Version(old.version) > Version(mixes.new.pins[name].version):
        return pin_from(name, changes[0 if latest else -1].after)
    change = changes[-1 if latest else 0]
    return pin_before(name, change.before, change.after, bool(change.untested))

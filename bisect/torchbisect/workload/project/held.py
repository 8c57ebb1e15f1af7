"""What stays the same while one package's releases are tried."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from packaging.requirements import Requirement

from torchbisect.envs import pythons, torch
from torchbisect.envs.dependencies import Dependencies
from torchbisect.envs.mixes import PYTHON, PinSet
from torchbisect.workload.project.declared import Declared, allows, name_of, pinned_version, spell
from torchbisect.workload.project.resolver import Resolver
from torchbisect.workload.project.states import State


def of_project(resolver: Resolver, package: str) -> Dependencies:
    """Hold the project's requirements and those of ``-r``, or else of its lock file."""
    project, states = resolver.project, resolver.given
    if project and project.lock_file and not states:
        states = [resolver.read(str(project.lock_file))]
    if not project and not states:
        return Dependencies()
    files, own = Declared.of_all([state.declared for state in states]), resolver.own()
    declared = Declared.of_all([files, *own])
    day = next((state.day for state in states if state.day), None)
    name = " with ".join(state.name for state in states) or "The project"
    pinned = resolver.pin([State(name, _lifted(declared, package), day)], without=package)[0]
    exact = {name_of(r) for r in declared.requirements + declared.constraints if pinned_version(r)}
    held = {
        name: pin.version
        for name, pin in pinned.pins.items()
        if (day or name in exact) and not pin.url
    }
    if held or declared.python:
        held[PYTHON] = f"3.{pinned.python[1]}"
    allowed = [python for python in pythons.PREFERRED if allows(declared.requires_python, python)]
    wanted = [one for one in declared.requirements if not _comes_with(package, name_of(one))]
    return Dependencies(
        requirements=_loosened(wanted, package),
        constraints=_loosened([c for c in declared.constraints if not pinned_version(c)], package),
        overrides=tuple(str(one) for one in declared.overrides if name_of(one) != package),
        held=tuple(sorted(held.items())),
        sdists=tuple(sorted(pinned.sdists)),
        excluded=resolver.excluded,
        bound=pinned.sources.bound,
        min_python=min(allowed, default=pythons.OLDEST),
    )


def of_pins(pinned: PinSet, package: str, excluded: tuple[str, ...]) -> Dependencies:
    others = {name: pin for name, pin in pinned.pins.items() if name != package}
    held = {name: pin.version for name, pin in others.items() if not pin.url}
    if package in torch.FAMILY and package in pinned.pins:
        held["build"] = pinned.pins[package].version.partition("+")[2]
    return Dependencies(
        requirements=tuple(
            pin.requirement(name) if pin.url else name
            for name, pin in sorted(others.items())
            if not _comes_with(package, name)
        ),
        held=tuple(sorted({**held, PYTHON: f"3.{pinned.python[1]}"}.items())),
        sdists=tuple(sorted(pinned.sdists - {package})),
        excluded=excluded,
        bound=pinned.sources.bound,
    )


def _comes_with(package: str, name: str) -> bool:
    """Each release of torch brings the gigabytes of libraries that it needs."""
    return package == "torch" and bool(torch.BUNDLED.fullmatch(name))


def _lifted(declared: Declared, package: str) -> Declared:
    overrides = tuple(one for one in declared.overrides if name_of(one) != package)
    return replace(declared.without([package]), overrides=overrides)


def _loosened(requirements: Iterable[Requirement], package: str) -> tuple[str, ...]:
    """Drop exact versions, which are held, and any limit on `package`."""
    texts = []
    for one in requirements:
        if name_of(one) != package and not pinned_version(one):
            texts.append(str(one))
        elif name_of(one) != package or one.extras:
            texts.append(spell(name_of(one), one.extras, "", one.marker))
    return tuple(dict.fromkeys(texts))

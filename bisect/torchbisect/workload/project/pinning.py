"""Resolving one state to exact versions, without installing, for a Python that need not be here."""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date

from packaging.version import Version

from torchbisect.envs import pythons, torch
from torchbisect.envs.index import Index
from torchbisect.envs.machines import Python, this_machine
from torchbisect.envs.mixes import Pin, PinSet
from torchbisect.envs.resolve import UNDATED, Resolution, address_of, date_flags, named_in
from torchbisect.envs.uv import NotOnIndex, Unsolvable, Uv
from torchbisect.model.scratch import temporary_folder
from torchbisect.workload.project.declared import Declared, Table, name_of
from torchbisect.workload.project.states import State

_log = logging.getLogger(__name__)
_LACKS_WHEEL = re.compile(
    r"([\w.-]+)(?:==(\S+))? (?:ha(?:s|ve) no (?:usable wheels|wheels with)|depends on Python)"
)
_LACKS_BUILD_TOOLS = re.compile(r"Failed to resolve requirements from .* when resolving: (.*?`):")


class Pinner:
    """Pins one state on any Python, and learns from each refusal what need not be tried."""

    def __init__(self, state: State, excluded: Sequence[str]) -> None:
        self._state, self._excluded = state, excluded
        self._day = state.day if state.day and state.day < date.today() else None
        self._undated = set(state.undated)
        self._sdists = {
            name_of(one) for one in state.declared.requirements if one.url and ".whl" not in one.url
        }
        """The packages that have no wheel for any Python."""
        self._no_wheels: dict[Python, Unsolvable] = {}
        self._results: dict[tuple[Python, bool], PinSet | NotOnIndex] = {}

    def pin(self, uv: Uv, python: Python, *, build_any: bool) -> PinSet | NotOnIndex:
        """Unless `build_any` is set, a package is built only if it has no wheel at all."""
        if not build_any and python in self._no_wheels:
            return self._no_wheels[python]
        while (python, build_any) not in self._results:
            try:
                entries = self._compile(uv, self._state.declared, python, self._day, build_any)
                self._results[python, build_any] = self._pin_set(uv, python, entries)
            except NotOnIndex as refusal:
                _log.debug("%s does not resolve on %s: %s", self._state.name, python, refusal)
                if not (self._learn_wheels(uv, refusal) or self._lift_date(uv, python, refusal)):
                    self._results[python, build_any] = refusal
        return self._results[python, build_any]

    def lacks_wheels(self, python: Python) -> bool:
        """Tell whether an earlier refusal has shown that a pin has no wheel for `python`."""
        return python in self._no_wheels

    def _learn_wheels(self, uv: Uv, refusal: NotOnIndex) -> bool:
        """Read which Pythons the refused package has wheels for. Return True if it has none."""
        found = _LACKS_WHEEL.search(str(refusal))
        if not found or not isinstance(refusal, Unsolvable) or found[1] in self._sdists:
            return False
        name, version = found.groups()
        wheels = [
            wheel
            for wheel in _index(uv).wheels(name)
            if (not version or wheel.parsed.version == Version(version))
            and (wheel.uploaded or "") <= str(self._day or date.max)
        ]
        machine = this_machine(with_gpu=False)
        served = {python for wheel in wheels for python, _ in pythons.fits(wheel, machine)}
        if not served:
            self._sdists.add(name)
            return True
        pins = (str(one).lower() for one in self._state.declared.requirements)
        if f"{name}=={version}" in pins:  # any other might not be needed on another Python
            self._no_wheels |= dict.fromkeys(set(pythons.PREFERRED) - served, refusal)
        return False

    def _lift_date(self, uv: Uv, python: Python, refusal: NotOnIndex) -> bool:
        """Exempt a package that came later, or one that a build or the exempt ones need."""
        if not self._day:
            return False
        if building := _LACKS_BUILD_TOOLS.search(str(refusal)):
            tools = {*re.findall(r"`(\w[\w.-]*)[^`]*`", building[1])} - self._undated
            self._undated |= tools
            return bool(tools)
        late = re.search(r"no versions of ([\w.-]+) ", str(refusal))
        wheels = _index(uv).wheels(late[1]) if late and late[1] not in self._undated else []
        if late and any((wheel.uploaded or "") > str(self._day) for wheel in wheels):
            self._undated.add(late[1])
            return True
        if not self._state.undated:
            return False
        declared = self._state.declared
        exempt = declared.without(declared.names - set(self._state.undated))
        try:
            needed = [one["name"] for one in self._compile(uv, exempt, python, None, False)]
        except NotOnIndex:
            return False
        blamed = named_in(str(refusal), [name for name in needed if name not in self._undated])
        self._undated.update(blamed[:1])
        return bool(blamed)

    def _compile(
        self, uv: Uv, declared: Declared, python: Python, day: date | None, build_any: bool
    ) -> list[Table]:
        wanted, constraints = [*map(str, declared.requirements)], [*map(str, declared.constraints)]
        flags = ["--python", sys.executable, f"--python-version=3.{python[1]}.99"]
        flags += uv.source_flags(None if build_any else sorted(self._sdists))
        if declared.complete:
            flags.append("--no-deps")
        if day:
            newest = _newest_torch(uv, day, self._undated)
            constraints += [f"{name}<={version}" for name, version in newest.items()]
            own_dates = dict.fromkeys((*self._undated, *newest), UNDATED)
            flags += date_flags(f"{day}T23:59:59Z", own_dates)
        with temporary_folder() as scratch:
            limits = constraints, declared.overrides, self._excluded
            return Resolution(uv, scratch, wanted, flags, *limits).run("pylock.toml")

    def _pin_set(self, uv: Uv, python: Python, entries: list[Table]) -> PinSet:
        pins = {one["name"]: Pin(one.get("version", "0"), address_of(one)) for one in entries}
        unbuilt = (one["name"] for one in entries if not one.get("wheels"))
        asked = self._state.declared.requirements
        return PinSet(
            python=python,
            pins=pins,
            sources=uv.sources,
            sdists=frozenset(name for name in unbuilt if not pins[name].url.endswith(".whl")),
            extras={name_of(one): one.extras for one in asked if one.extras},
        )


def _newest_torch(uv: Uv, day: date, undated: Collection[str]) -> dict[str, Version]:
    """Find the releases of torch and its companions that were the newest on `day`.

    PyTorch's index has no times of release, only of the last change to a file. So a release's day
    is the earliest that any source gives for it.
    """
    sources, newest = uv.sources, {}
    general = _index(replace(uv, sources=replace(sources, bound=())))
    for name in set(torch.FAMILY) - set(undated):
        bound = (index for package, index in sources.bound if package == name)
        places = *bound, *sources.extra_indexes
        if any(map(torch.is_index_folder, places)) or any("://" in one for one in sources.folders):
            wheels = [*general.wheels(name), *_index(uv).wheels(name)]
            out = [one.parsed.version for one in wheels if (one.uploaded or "9") <= str(day)]
            if final := [version for version in out if not version.is_prerelease]:
                newest[name] = Version(max(final).public)
    return newest


def _index(uv: Uv) -> Index:
    return Index(uv.sources, uv.cache.pages, fresh=False)

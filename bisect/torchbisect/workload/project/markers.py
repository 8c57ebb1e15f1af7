"""Markers that name extras or groups, which only their own project's tool can evaluate."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection

from packaging.markers import Marker

from torchbisect.envs import pythons
from torchbisect.envs.machines import Python

_EXTRA = re.compile(r"""\bextra\s*(==|!=)\s*(['"].*?['"])""")
_parsed = functools.cache(Marker)


def holds(marker: object, python: Python, chosen: Collection[str] = ()) -> bool:
    """Evaluate `marker` for this machine with `python`, and with the `chosen` extras and groups."""
    if not marker:
        return True
    # To Poetry, `extra != "cuda"` means that cuda is not among the extras.
    text = _EXTRA.sub(lambda m: f"{m[2]} {'in' if m[1] == '==' else 'not in'} extras", str(marker))
    spelled, names = f"3.{python[1]}", frozenset(chosen)
    versions = {"python_version": spelled, "python_full_version": f"{spelled}.99"}
    sets = {"extras": names, "dependency_groups": names}
    return _parsed(text).evaluate({**versions, **sets}, context="lock_file")


def pythons_where(marker: object, chosen: Collection[str] = ()) -> list[Python]:
    return [python for python in sorted(pythons.PREFERRED) if holds(marker, python, chosen)]


def marker_for(some: Collection[Python]) -> str:
    """Write a marker that holds for these Pythons and no other."""
    if len(some) == len(pythons.PREFERRED):
        return ""
    return " or ".join(f"python_version == '3.{minor}'" for _, minor in some)

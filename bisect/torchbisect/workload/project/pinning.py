"""Resolving what a project declares to exact versions, without installing them."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Collection
from datetime import date
from pathlib import Path

import tomli

from torchbisect.envs.machines import Python
from torchbisect.envs.mixes import Pin, PinSet
from torchbisect.envs.resolve import address_of, list_flags, write_lines
from torchbisect.envs.uv import Uv
from torchbisect.workload.project.declared import Declared, name_of


def pin_all(
    uv: Uv,
    declared: Declared,
    python: Python,
    *,
    day: date | None,
    excluded: Collection[str],
    sdists: bool,
) -> PinSet:
    """`python` need not be installed. Raises `NotOnIndex` if there is no solution."""
    flags = ["--quiet", "--python", sys.executable, f"--python-version=3.{python[1]}.99"]
    flags += [flag for flag in uv.source_flags() if not (sdists and flag == "--no-build")]
    if declared.complete:
        flags.append("--no-deps")
    if day and day < date.today():
        flags.append(f"--exclude-newer={day}T23:59:59Z")
    with tempfile.TemporaryDirectory(prefix="torchbisect-") as scratch:
        folder = Path(scratch)
        write_lines(folder / "wanted.txt", declared.requirements)
        flags += list_flags(folder, declared.constraints, declared.overrides, excluded)
        uv.compile("wanted.txt", "--output-file=pylock.toml", *flags, cwd=folder)
        lock = tomli.loads((folder / "pylock.toml").read_text(encoding="utf-8"))
    entries = lock.get("packages", [])
    pins = {one["name"]: Pin(one.get("version", "0"), address_of(one)) for one in entries}
    unbuilt = (one["name"] for one in entries if not one.get("wheels"))
    return PinSet(
        python=python,
        pins=pins,
        sdists=frozenset(name for name in unbuilt if not pins[name].url.endswith(".whl")),
        extras={name_of(one): one.extras for one in declared.requirements if one.extras},
    )

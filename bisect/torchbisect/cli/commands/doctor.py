"""Checking what a bisection needs of this machine, without installing anything."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from torchbisect.cli.commands.resources import open_cache
from torchbisect.diagnose.commit.git import is_too_old
from torchbisect.envs import torch
from torchbisect.envs.index import Index
from torchbisect.envs.interpreters import Interpreters
from torchbisect.envs.listing import read_own_index
from torchbisect.envs.machines import this_machine
from torchbisect.envs.pythons import PREFERRED
from torchbisect.envs.sources import WheelSources, find_sources, label
from torchbisect.envs.uv import Uv
from torchbisect.model.errors import CommandError, MachineError
from torchbisect.model.progress import Progress
from torchbisect.options import Options
from torchbisect.run import sandbox
from torchbisect.run.local import LocalRunner
from torchbisect.system import units

_LEAST_DISK = 5 * 10**9


class Topic(Enum):
    PYTORCH_INDEX = auto()
    INDEX = auto()
    PYTHONS = auto()
    DISK = auto()
    GIT = auto()
    DEVICE = auto()
    SANDBOX = auto()


@dataclass(frozen=True)
class Checkup:
    topic: Topic
    essential: bool
    """Without it no bisection can work."""
    found: tuple[str, ...] = ()
    failure: CommandError | None = None


def checkups(options: Options) -> Iterator[Checkup]:
    options = options.checked()
    sources = find_sources(options.index, tuple(options.find_links), options.offline)
    checks = [
        (Topic.INDEX, True, partial(_index, options, sources)),
        (Topic.PYTHONS, False, partial(_pythons, options, sources)),
        (Topic.DISK, True, partial(_disk, options)),
        (Topic.GIT, False, _git),
        (Topic.DEVICE, True, partial(_devices, options)),
        (Topic.SANDBOX, False, lambda: [sandbox.require()]),
    ]
    if options.package in torch.FAMILY and not sources.named:
        checks.insert(0, (Topic.PYTORCH_INDEX, False, partial(_pytorch_index, options, sources)))
    with ThreadPoolExecutor() as threads:
        yield from threads.map(lambda check: _attempt(*check), checks)


def _attempt(topic: Topic, essential: bool, check: Callable[[], list[str]]) -> Checkup:
    try:
        return Checkup(topic, essential, found=tuple(check()))
    except CommandError as failure:
        return Checkup(topic, essential, failure=failure)


def _pytorch_index(options: Options, sources: WheelSources) -> list[str]:
    index = Index(sources, open_cache(options).pages, fresh=True)
    hint = "Bisections use the other index. Pass --index pypi so that they don't wait for this one."
    try:
        base, wheels = read_own_index(index, options.package, options.variant or "cpu", False)
    except MachineError as error:
        raise MachineError(error.message, hint) from None
    if not wheels:
        raise MachineError(f"{label(torch.index_bases()[0])} lists no {options.package}.", hint)
    return [label(base)]


def _index(options: Options, sources: WheelSources) -> list[str]:
    index = Index(sources, open_cache(options).pages, fresh=True)
    if not (wheels := index.wheels(options.package)):
        raise MachineError(
            f"No wheels of {options.package} are listed.",
            "Check the name, or give another source with --index or --find-links.",
        )
    index.require_host(wheels)
    return sorted({wheel.source for wheel in wheels})


def _pythons(options: Options, sources: WheelSources) -> list[str]:
    uv, pythons = Uv(open_cache(options), sources, threading.Event()), Interpreters(Progress())
    wanted = [options.interpreter] if options.interpreter else sorted(PREFERRED)
    found = {python: pythons.get(uv, python, fetch=False) for python in wanted}
    versions = [one.version for one in found.values() if one]
    usual = wanted if options.interpreter else PREFERRED[:2]
    if missing := [f"3.{python[1]}" for python in usual if not found[python]]:
        raise MachineError(
            f"Not installed: {', '.join(missing)}. Installed: {', '.join(versions) or 'none'}.",
            "A missing one is fetched from uv or conda-forge when a release needs it."
            " If those are out of reach, install it with pyenv or the system's packages.",
        )
    return versions


def _disk(options: Options) -> list[str]:
    root = open_cache(options).root
    free = shutil.disk_usage(root).free
    if options.package in torch.FAMILY and free < _LEAST_DISK:
        raise MachineError(
            f"{root} has {units.size(free)} free, and a release of torch takes up to 7 GB.",
            "Free some space, or point --cache-dir at another disk.",
        )
    return [units.size(free), str(root)]


def _git() -> list[str]:
    if not (path := shutil.which("git")):
        raise MachineError("git is not on PATH.", "Install it to have a change's commit named.")
    if is_too_old(path):
        raise MachineError(f"{path} is older than 2.31.", "Update it to have a commit named.")
    return [path]


def _devices(options: Options) -> list[str]:
    runner = LocalRunner(open_cache(options), Progress())
    for device in options.device:
        runner.machine(device, False)
    machine = this_machine(with_gpu=True)
    return [device for device in ("cpu", "cuda", "mps") if machine.has(device)]

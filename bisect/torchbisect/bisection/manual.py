"""Looking at releases by hand: what would be tested, and one release's Python."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace

from torchbisect.bisection.options import Options
from torchbisect.bisection.workbench import Workbench
from torchbisect.errors import InputError
from torchbisect.events import Events
from torchbisect.probe.lab import LocalLab
from torchbisect.probe.launch import activated
from torchbisect.releases.catalog import Needs, Unusable
from torchbisect.releases.machines import planned_machine, this_machine


@dataclass(frozen=True, kw_only=True)
class Planned:
    """A row of `torchbisect releases`. Field names are its JSON keys."""

    version: str
    device: str
    wheel: str | None = None
    python: str | None = None
    size: int | None = None
    cached: bool = False
    reason: str | None = None


def plan(options: Options, platform: str | None, events: Events) -> list[Planned]:
    options = options.checked()
    bench, rows = Workbench(options, events), []
    for device in options.device or ["cpu"]:
        machine = planned_machine(platform) if platform else this_machine(with_gpu=device == "cuda")
        if not platform and not machine.has(device):
            events.say(f"This machine has no {device} device; the plan is for one that has.")
            machine = (
                planned_machine("macos-arm64")
                if device == "mps"
                else replace(machine, planned=True)
            )
        if not machine.has(device):
            raise InputError(
                f"{machine.name} has no {device} device.", "Choose another --platform."
            )
        catalog, versions = bench.releases(machine, device, options.from_, options.to)
        for version in versions:
            try:
                recipe = catalog.recipe(version, _needs(options))
            except Unusable as problem:
                rows.append(Planned(version=version, device=device, reason=str(problem)))
                continue
            build = recipe.builds[0]
            rows.append(
                Planned(
                    version=version,
                    device=device,
                    wheel=build.wheel.filename,
                    python=f"3.{build.python[1]}",
                    size=build.wheel.size,
                    cached=bench.lab.has(recipe),
                )
            )
    return rows


def execute(
    version: str,
    options: Options,
    progress: Callable[[], contextlib.AbstractContextManager[Events]],
) -> int:
    """Runs Python in the foreground, and returns its exit status. 1.4 means the last 1.4.x."""
    options = options.checked()
    device = (options.device or ["cpu"])[-1]
    with contextlib.ExitStack() as stack:
        with progress() as events:
            bench = Workbench(options, events)
            lab = stack.enter_context(contextlib.closing(LocalLab(bench.cache, events)))
            catalog, versions = bench.releases(lab.machine(device, False), device, version, version)
            try:
                recipe = catalog.recipe(versions[-1], _needs(options))
                env = stack.enter_context(lab.environment(recipe))
            except Unusable as problem:
                raise InputError(
                    f"{options.package} {versions[-1]} can't be used: {problem}.",
                    "`torchbisect releases` shows which can.",
                ) from None
        variables = activated(env, dict(os.environ)) | dict(options.variables)
        child = subprocess.Popen([env.interpreter, *options.arguments], env=variables)
        # Ctrl-C reaches the child too, which may well go on.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        code = child.wait()
    return code if code >= 0 else 128 - code


def _needs(options: Options) -> Needs:
    return Needs(requirements=tuple(options.with_), python=options.interpreter)

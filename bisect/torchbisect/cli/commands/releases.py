"""`torchbisect releases`: what would be tested."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchbisect.cli.commands.resources import Resources
from torchbisect.envs.machines import planned_machine, this_machine
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.skips import Skipped
from torchbisect.options import Options
from torchbisect.report.skips import skip_text
from torchbisect.run.release_range import needs_of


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


def list_releases(options: Options, platform: str | None, progress: Progress) -> list[Planned]:
    options = replace(options, package=options.package or "torch").checked()
    resources, rows = Resources(options, progress), []
    needs = needs_of(options, resources.dependencies)
    for device in options.device or ["cpu"]:
        machine = planned_machine(platform) if platform else this_machine(with_gpu=device == "cuda")
        if not platform and not machine.has(device):
            progress.tell(f"This machine has no {device} device; the plan is for one that has.")
            machine = (
                planned_machine("macos-arm64")
                if device == "mps"
                else replace(machine, planned=True)
            )
        if not machine.has(device):
            raise InputError(
                f"{machine.name} has no {device} device.", "Choose another --platform."
            )
        catalog, versions = resources.releases(options, machine, device)
        for version in catalog.with_yanked(versions):
            try:
                candidate = catalog.candidate(version, needs)
            except Skipped as problem:
                rows.append(Planned(version=version, device=device, reason=skip_text(problem.skip)))
                continue
            assert candidate.wheel
            rows.append(
                Planned(
                    version=version,
                    device=device,
                    wheel=candidate.wheel.filename,
                    python=f"3.{candidate.pythons[0][1]}",
                    size=candidate.wheel.size,
                    cached=resources.runner.has(candidate),
                )
            )
    return rows

"""The machine that wheels are chosen for: this one, a worker, or one named by --platform."""

from __future__ import annotations

import functools
import os
import platform
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from packaging import tags

from torchbisect.system import logs

Python = tuple[int, int]


@dataclass(frozen=True)
class Gpu:
    driver: tuple[int, ...]
    capability: int | None
    """86 for sm_86. Drivers before 510 don't tell."""


@dataclass(frozen=True, kw_only=True)
class Machine:
    name: str
    """Such as ``linux-x86_64``."""
    platforms: tuple[str, ...]
    macos: tuple[int, ...] | None = None
    gpu: Gpu | None = None
    planned: bool = False
    """Only its kind is known, so its driver and OS version are taken to be new enough."""

    def has(self, device: str) -> bool:
        if device == "cuda":
            return not self.name.startswith("macos") if self.planned else self.gpu is not None
        return device == "cpu" or self.name.startswith("macos")


def this_machine(*, with_gpu: bool, variables: Mapping[str, str] = os.environ) -> Machine:
    """Describe this machine as runs see it, which get the environment `variables`."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    processor = platform.machine().lower().replace("amd64", "x86_64")
    macos = _numbers(platform.mac_ver()[0])
    return Machine(
        name=f"{system}-{processor}",
        platforms=tuple(tags.platform_tags()),
        macos=macos if macos and macos != (10, 16) else None,  # what old Pythons call 11 and later
        gpu=_gpu(variables) if with_gpu else None,
    )


def planned_machine(name: str) -> Machine:
    system, processor = name.split("-")
    if system == "macos":
        platforms = list(tags.mac_platforms((40, 0), processor))
    elif system == "windows":
        platforms = ["win_amd64"]
    else:
        kinds = [f"manylinux_2_{minor}" for minor in range(50, 4, -1)]
        kinds += ["manylinux2014", "manylinux2010", "manylinux1", "linux"]
        platforms = [f"{kind}_{processor}" for kind in kinds]
    return Machine(name=name, platforms=tuple(platforms), planned=True)


@functools.cache
def tag_ranks(platforms: tuple[str, ...], python: Python) -> dict[tags.Tag, int]:
    """Rank the wheel tags that `python` accepts on `platforms`. A lower rank is a closer fit."""
    interpreter = f"cp{python[0]}{python[1]}"
    abi = interpreter + ("m" if python < (3, 8) else "")
    accepted = [
        *tags.cpython_tags(python, [abi], platforms),
        *tags.compatible_tags(python, interpreter, platforms),
    ]
    return {tag: rank for rank, tag in reversed(list(enumerate(accepted)))}


def _gpu(variables: Mapping[str, str]) -> Gpu | None:
    """Find the GPU that a script's ``cuda:0`` will be."""
    visible = variables.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    if visible in ("", "-1"):
        return None
    gpus = _listed_gpus([f"--id={visible}"] if visible.startswith("GPU-") else [])
    if variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        # nvidia-smi lists them by bus. CUDA puts first what it takes for the fastest.
        gpus.sort(key=lambda gpu: -(gpu.capability or 0))
    place = int(visible) if visible.isdecimal() else 0
    return gpus[place] if place < len(gpus) else None


def _listed_gpus(flags: list[str]) -> list[Gpu]:
    gpus = []
    for fields in ("driver_version,compute_cap", "driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader", *flags]
        with logs.suppressed(OSError, subprocess.SubprocessError):
            answer = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
            for line in answer.stdout.splitlines():
                driver, _, capability = map(_numbers, line.partition(","))
                architecture = capability[0] * 10 + capability[1] if len(capability) == 2 else None
                if driver:
                    gpus.append(Gpu(driver, architecture))
            break
    return gpus


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.strip().split(".") if part.isdigit())

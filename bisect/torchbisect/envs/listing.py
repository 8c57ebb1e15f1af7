"""Which source each release of a package comes from."""

from __future__ import annotations

import logging
from collections import defaultdict
from dataclasses import dataclass, field

from packaging.utils import parse_sdist_filename
from packaging.version import Version

from torchbisect.envs import torch
from torchbisect.envs.index import Index, Wheel, only_wheels
from torchbisect.envs.sources import label
from torchbisect.model.errors import InputError, MachineError
from torchbisect.system import logs

_log = logging.getLogger(__name__)
_UNREACHABLE = "PyTorch's own index can't be reached"
WheelsByRelease = dict[Version, list[Wheel]]


@dataclass
class Listing:
    general: WheelsByRelease
    """From the user's sources."""
    pytorch: WheelsByRelease = field(default_factory=dict)
    """From PyTorch's index, which is preferred."""
    pytorch_base: str = ""
    source_only: set[Version] = field(default_factory=set)
    """The releases that have a source distribution and no wheel."""
    notes: list[str] = field(default_factory=list)


def read_listing(index: Index, package: str, folder: str | None, nightly: bool) -> Listing:
    """`folder` is the flavour's folder on PyTorch's index; None reads every flavour."""
    sources = index.sources
    names = " and ".join(label(source) for source in (sources.index, *sources.folders) if source)
    listing = Listing({})
    if package in torch.FAMILY and not sources.named:
        try:
            listing.pytorch_base, wheels = read_own_index(index, package, folder, nightly)
            listing.pytorch = _by_version(package, wheels)
            if not wheels:
                lack = f"has no {folder or 'CUDA'} {package}"
                listing.notes.append(f"{_UNREACHABLE}, or {lack}: using {names} instead.")
        except MachineError as error:
            _log.debug("doing without PyTorch's index: %s", error.message)
            listing.notes.append(f"{_UNREACHABLE}: using {names} instead.")
    files = index.files(package)
    listing.general = _by_version(package, only_wheels(files))
    listing.source_only = _with_source(package, files) - {*listing.general, *listing.pytorch}
    if not listing.general and not listing.pytorch:
        raise InputError(
            f"No wheels of {package} were found in {names}.",
            "Check the name, or give another source with --index or --find-links.",
        )
    return listing


def read_own_index(
    index: Index, package: str, folder: str | None, nightly: bool
) -> tuple[str, list[Wheel]]:
    def page(root: str) -> list[Wheel]:
        wheels = index.page(f"{root}/{folder}" if folder else root, package, quick=True)
        return [wheel for wheel in wheels if not torch.is_stray(wheel)]

    for base in torch.index_bases():
        wheels = page(base) + (page(f"{base}/nightly") if nightly else [])
        if wheels:
            return base, wheels
    return "", []


def _with_source(package: str, files: list[Wheel]) -> set[Version]:
    releases = set()
    for file in (file for file in files if not file.filename.endswith(".whl")):
        with logs.suppressed(ValueError):
            name, version = parse_sdist_filename(file.filename)
            if name == package and not file.yanked and not version.is_prerelease:
                releases.add(Version(version.public))
    return releases


def _by_version(package: str, wheels: list[Wheel]) -> WheelsByRelease:
    releases: WheelsByRelease = defaultdict(list)
    for wheel in wheels:
        with logs.suppressed(ValueError):
            if wheel.parsed.package == package:
                releases[Version(wheel.parsed.version.public)].append(wheel)
    return dict(releases)

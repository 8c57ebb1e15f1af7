"""The layout of PyTorch's own index, as projects and their lock files meet it."""

from __future__ import annotations

import re

from packaging.version import Version


def is_folder(url: str) -> bool:
    """Tell whether `url` is one flavour's folder of the index, or of a mirror of it."""
    return bool(re.search(r"/whl(/nightly|/test)?/(cpu|cu\d+|rocm[\d.]+|xpu)/?$", url))


def folder_with(version: Version, base: str) -> str:
    """Return the folder that has a build such as ``2.6.0.dev20241010+cpu``."""
    nightly = "/nightly" if version.is_devrelease else ""
    return f"{base}{nightly}/{version.local or 'cpu'}"


def needs_rocm_packages(flavour: str) -> bool:
    """From ROCm 7.14 on its libraries are packages, which only the wheel's own folder has."""
    numbers = tuple(map(int, re.findall(r"\d+", flavour)))
    return flavour.startswith("rocm") and numbers >= (7, 14)

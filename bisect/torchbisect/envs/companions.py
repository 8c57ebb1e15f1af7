"""What is built alongside a release of torch.

The resolver can't be left to find these: some wheels accept any torch, and PyTorch's index has
no dates that would keep the later ones out.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta

from packaging.version import Version

from torchbisect.envs.index import Wheel

NAMES = ("torchvision", "torchaudio")

# Where the last number is not torch's own.
_IRREGULAR = {
    "torchvision": {
        "1.2.0": "0.4.0",
        "1.3.0": "0.4.1",
        "1.3.1": "0.4.2",
        "1.7.0": "0.8.1",
        "1.7.1": "0.8.2",
        "1.10.0": "0.11.1",
        "1.10.1": "0.11.2",
        "1.10.2": "0.11.3",
        "2.0.0": "0.15.1",
        "2.0.1": "0.15.2",
    },
    "torchaudio": {
        "1.2.0": "0.3.0",
        "1.3.0": "0.3.1",
        "1.3.1": "0.3.2",
        "1.7.1": "0.7.2",
        "2.0.0": "2.0.1",
        "2.0.1": "2.0.2",
    },
}
# From this torch on, the companion uses the stable ABI, and this version or a later one serves.
_STABLE_ABI = {"torchvision": ((2, 15), "0.29.2"), "torchaudio": ((2, 11), "2.11")}
# From this torch on, PyTorch's x86-64 wheels of the companion carry the same tag, such as +cpu.
_TAGGED = {"torchvision": (1, 2), "torchaudio": (1, 10)}


def of_release(name: str, torch: Version, *, same_tag: bool) -> str:
    """The constraint on the companion `name`. With `same_tag` it covers the build too."""
    major, minor, patch = torch.major, torch.minor, torch.micro
    if name == "torchvision":
        series = 0, minor + (1 if major == 1 else 15)
    else:
        series = 0 if major == 1 else major, minor
    stable_from, oldest = _STABLE_ABI[name]
    if major > 2:
        return f"{name}>={oldest}"
    if (major, minor) >= stable_from:
        return f"{name}>={oldest},<{series[0]}.{series[1] + 1}"
    if (major, minor) < (1, 2):
        return f"{name}<0.4"
    version = _IRREGULAR[name].get(torch.base_version, f"{series[0]}.{series[1]}.{patch}")
    tagged = same_tag and torch.local and (major, minor) >= _TAGGED[name]
    return f"{name}=={version}+{torch.local}" if tagged else f"{name}=={version}"


def of_nightly(name: str, day: int, listed: Iterable[Wheel]) -> tuple[str, str]:
    """The constraint on `name`, and the version to prefer.

    The next day's is allowed, since a companion may be built before that night's torch is out.
    """
    following = int(f"{datetime.strptime(str(day), '%Y%m%d') + timedelta(days=1):%Y%m%d}")
    versions = [
        wheel.parsed.version
        for wheel in listed
        if f"dev{day}" in wheel.filename or f"dev{following}" in wheel.filename
    ]
    if not versions:
        return f"{name}==0.dev{day}", ""  # nothing meets this
    first, last = min(versions), max(versions)
    return f"{name}>={first.public},<={last.public}", str(first)


def tritons(flavour: str, *, nightly: bool) -> tuple[str, ...]:
    """The names that triton has had on PyTorch's index, for builds that can't take PyPI's."""
    for kind in ("rocm", "xpu"):
        if flavour.startswith(kind):
            return f"pytorch-triton-{kind}", f"triton-{kind}"
    return ("triton", "pytorch-triton") if nightly and flavour.startswith("cu") else ()

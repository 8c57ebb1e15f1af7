"""Everything that is special about torch's releases. Other packages need none of it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from packaging.version import Version

from torchbisect.envs.index import Wheel
from torchbisect.envs.machines import Machine, Python
from torchbisect.model.skips import Reason, Skip

COMPANIONS = ("torchvision", "torchaudio")
FAMILY = ("torch", *COMPANIONS)
REPOSITORIES = {
    "torch": "pytorch/pytorch",
    "torchvision": "pytorch/vision",
    "torchaudio": "pytorch/audio",
}
AREAS = {
    "cuda|cudnn|thc|thcunn|cu|cuh|gpu": "cuda",
    "rocm|hip|miopen": "rocm",
    "mps|metal": "mps",
    "jit|torch_?script|nnc|tensorexpr": r"jit|onnx",
    "onnx": "onnx",
    "quant|quantized|quantization": "quant",
    "sparse": "sparse",
    "distributed|c10d|rpc": "distributed",
    "dynamo|inductor": "compile|export",
    "mkldnn": "mkldnn|conv",
    "caffe2|c2": "caffe2",
    "vulkan|xpu|mobile|android|ios": "vulkan|xpu|mobile",
    r"csrc/api|c\+\+ api": "cpp_extension",
}
"""Parts of torch's source, each with what a workload that reaches it would mention."""
VARIABLES = (
    "PYTORCH_ENABLE_MPS_FALLBACK",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_LAUNCH_BLOCKING",
    "OMP_NUM_THREADS",
)
"""Recorded with each run."""
BUNDLED = re.compile(
    r"nvidia-.*|cuda-.*|nccl.*|rocm(-sdk-.*)?|(pytorch-)?triton(-rocm|-xpu)?|torch(vision|audio)?"
)
"""Dependencies that are built for one release, so that they can't be held still across two."""
COMPILER = re.compile(r"torch/(_dynamo/|_inductor/|__init__\.py:compile$)")
"""This matches ``file:function`` in the code of torch.compile."""
COMPILER_ERRORS = {
    Reason.NO_COMPILER: r"InvalidCxxCompiler|No working C\+\+ compiler|Compiler: cl is not found",
    Reason.COMPILE_UNSUPPORTED: r"not (yet )?supported (for torch\.compile|on Python 3)",
}
"""With these errors that code refuses the machine, which says nothing about a release."""
LATE_ERROR = re.compile(r"CUDA error|cuda runtime error|CU(BLAS|DNN)_STATUS_|device-side assert")
"""A kernel's failure, which is raised by whichever later call waits for the GPU."""

_INDEX = "https://download.pytorch.org/whl"
_FLAVOUR = re.compile(r"cpu|cu\d+|rocm[\d.]+|xpu")

# The CUDA version of PyPI's untagged Linux x86-64 wheel, from each release on.
_PYPI_CUDA = {"1.0": 90, "1.2": 100, "1.3": 101, "1.5": 102, "1.13": 117, "2.1": 121}
_PYPI_CUDA |= {"2.5": 124, "2.7": 126, "2.8": 128, "2.11": 130}
_PYPI_CUDA_KNOWN_BEFORE = Version("2.15")
# From each CUDA version on: the oldest driver on Linux, and on Windows.
_DRIVERS = {
    80: ((375, 26), (376, 51)),
    90: ((384, 81), (385, 54)),
    92: ((396, 26), (398, 26)),
    100: ((410, 48), (411, 31)),
    101: ((418, 39), (418, 96)),
    102: ((440, 33), (441, 22)),
    110: ((450, 36, 6), (451, 22)),
    111: ((450, 80, 2), (452, 39)),
    120: ((525, 60, 13), (528, 33)),
    130: ((580,), (580,)),
}
# From each CUDA version on: the GPUs that its builds have code for. Code for sm_XY also runs on
# later GPUs of the generation X. The kernel that runs before each script has the last word.
_GPUS = {80: (30, 79), 110: (35, 89), 118: (35, 99), 120: (50, 99), 128: (70, 999), 130: (75, 999)}
# From each release on: the oldest macOS on which MPS works. Wheel tags understate it.
_MPS = {"1.12": (12, 3), "2.5": (13,), "2.9": (14,)}
# A companion's version, where its last number is not torch's own.
_IRREGULAR_COMPANIONS = {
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


def index_bases() -> list[str]:
    """List where PyTorch's index may be: a mirror is named by its ``whl`` folder or one above."""
    base = (os.environ.get("TORCHBISECT_PYTORCH_INDEX") or _INDEX).rstrip("/")
    return [base] if base.endswith("/whl") else [base, f"{base}/whl"]


def is_index_folder(url: str) -> bool:
    """Tell whether `url` is one flavour's folder of PyTorch's index, or of a mirror of it."""
    return bool(re.search(r"/whl(/nightly|/test)?/(cpu|cu\d+|rocm[\d.]+|xpu)/?$", url))


def index_folder(version: Version, base: str) -> str:
    """Return the folder that has a build such as ``2.6.0.dev20241010+cpu``."""
    nightly = "/nightly" if version.is_devrelease else ""
    return f"{base}{nightly}/{version.local or 'cpu'}"


def needs_rocm_packages(flavour: str) -> bool:
    """From ROCm 7.14 on its libraries are packages, which only the wheel's own folder has."""
    numbers = tuple(map(int, re.findall(r"\d+", flavour)))
    return flavour.startswith("rocm") and numbers >= (7, 14)


def is_stray(wheel: Wheel) -> bool:
    """Every flavour's page also lists the wheels at the index's root, whatever they are for."""
    return "+" not in wheel.filename and _folder(wheel) == "whl"


def flavour(wheel: Wheel, machine: Machine) -> str:
    """Name the build, such as ``cpu`` or ``cu118``, or return "" if nothing tells which it is."""
    version = wheel.parsed.version
    if version.local:
        return version.local
    folder = _folder(wheel)
    if machine.name.startswith("macos"):
        return "cpu"
    if _FLAVOUR.fullmatch(folder):
        return folder
    if machine.name.startswith("windows") and wheel.source == "PyPI":
        return "cpu"
    known = machine.name == "linux-x86_64" and version < _PYPI_CUDA_KNOWN_BEFORE
    if known and wheel.source == "PyPI" and wheel.filename.startswith("torch-"):
        return next(
            (f"cu{c}" for v, c in reversed(_PYPI_CUDA.items()) if version >= Version(v)), ""
        )
    return ""


def device_problem(
    version: Version | None, build: str, device: str, machine: Machine
) -> Skip | None:
    """Say why a build can't use `device` on `machine`. `version` is torch's, if it is known."""
    if device == "mps" and version:
        needed = [
            macos for start, macos in _MPS.items() if version.release >= Version(start).release
        ]
        if not needed:
            return Skip(Reason.NO_MPS_YET)
        if machine.macos and machine.macos < needed[-1]:
            return Skip(Reason.MACOS_TOO_OLD, _dotted(needed[-1]))
    if device != "cuda" or not build:
        return None
    if not (match := re.fullmatch(r"cu(\d+)", build)):
        return Skip(Reason.NO_SUCH_BUILD, "CUDA")
    cuda, gpu = max(int(match[1]), 80), machine.gpu
    if gpu is None:
        return None
    driver = _DRIVERS[max(c for c in _DRIVERS if c <= cuda)][machine.name.startswith("windows")]
    if gpu.driver < driver:
        return Skip(Reason.DRIVER_TOO_OLD, _dotted(driver), _dotted(gpu.driver), build)
    oldest, newest = _GPUS[max(c for c in _GPUS if c <= cuda)]
    if cuda in (128, 129) and version and not (2, 8) <= version.release[:2] <= (2, 10):
        oldest = 75
    if gpu.capability and not oldest <= gpu.capability <= newest:
        return Skip(Reason.NO_CODE_FOR_GPU, f"sm_{gpu.capability}", build=build)
    return None


def avoids_python(version: Version, python: Python) -> bool:
    """torch.compile rejects 3.11 in 2.0; keeping 1.13 off it too saves two switches."""
    return python >= (3, 11) and version.release < (2, 1)


def constraints(version: Version, machine: Machine) -> tuple[str, ...]:
    """List the limits that torch's metadata lacks, which matter where an index has no dates."""
    numpy_2_from = (2, 4, 1) if machine.name.startswith("windows") else (2, 3)
    limits = []
    if version.release < numpy_2_from:
        limits.append("numpy<2")
    if version.release < (2, 2):
        limits.append("setuptools<70")
    return tuple(limits)


def extras(version: Version | None, source: str, compiles: bool) -> tuple[str, ...]:
    """List what torch uses without declaring it, given what the script does."""
    wanted = ["numpy"]
    # 1.10.0 imports pkg_resources at once, and later ones when a script compares their version.
    needs_pkg_resources = version is None or (1, 9) <= version.release < (2, 2)
    if needs_pkg_resources or compiles:
        wanted.append("setuptools")
    if version and re.search(r"\btorch\.onnx\b|from torch import .*\bonnx\b", source):
        if version.release >= (2, 0):
            wanted.append("onnx")
        if version.release >= (2, 5):
            wanted.append("onnxscript")
    return tuple(wanted)


def companion_constraint(name: str, torch: Version, *, same_tag: bool) -> str:
    """Constrain `name` to what was built for `torch`, with its build tag if `same_tag` is set.

    The resolver can't be left to find it: some wheels accept any torch, and PyTorch's index has
    no dates that would keep the later ones out.
    """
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
    version = _IRREGULAR_COMPANIONS[name].get(
        torch.base_version, f"{series[0]}.{series[1]}.{patch}"
    )
    tagged = same_tag and torch.local and (major, minor) >= _TAGGED[name]
    return f"{name}=={version}+{torch.local}" if tagged else f"{name}=={version}"


def nightly_companion(name: str, day: int, listed: Iterable[Wheel]) -> tuple[str, str]:
    """Return the constraint on `name` for the nightly of `day`, and the version to prefer.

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


def triton_names(flavour: str, *, nightly: bool) -> tuple[str, ...]:
    """List triton's names on PyTorch's index, for the builds that can't take PyPI's triton."""
    for kind in ("rocm", "xpu"):
        if flavour.startswith(kind):
            return f"pytorch-triton-{kind}", f"triton-{kind}"
    return ("triton", "pytorch-triton") if nightly and flavour.startswith("cu") else ()


def _folder(wheel: Wheel) -> str:
    return urlsplit(wheel.url).path.rpartition("/")[0].rpartition("/")[2]


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))

"""Everything that is special about torch's releases. Other packages need none of it."""

from __future__ import annotations

import os
import re
from urllib.parse import urlsplit

from packaging.version import Version

from torchbisect.envs.index import Wheel
from torchbisect.envs.machines import Machine, Python
from torchbisect.model.skips import Reason, Skip

FAMILY = ("torch", "torchvision", "torchaudio")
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
    r"nvidia-.*|cuda-.*|nccl.*|(pytorch-)?triton(-rocm|-xpu)?|torch(vision|audio)?"
)
"""Dependencies that are built for one release, so that they can't be held still across two."""
GPU_LIBRARIES = ("nvidia-", "cuda-", "triton")
MACHINE_ERRORS = {
    Reason.NO_COMPILER: r"InvalidCxxCompiler|No working C\+\+ compiler|Compiler: cl is not found",
    Reason.COMPILE_UNSUPPORTED: r"not (yet )?supported (for torch\.compile|on Python 3)",
    Reason.NO_GPU: (
        r"not compiled with CUDA enabled|Found no NVIDIA driver|No CUDA GPUs are available"
        r"|no CUDA-capable device is detected|not linked with support for mps"
    ),
    Reason.NO_KERNEL_IMAGE: r"no kernel image is available",
}
"""Patterns of torch's errors that are the machine's doing, and say nothing about a release."""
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


def index_bases() -> list[str]:
    """PyTorch's index. A mirror may be named by its ``whl`` folder or by the level above."""
    base = (os.environ.get("TORCHBISECT_PYTORCH_INDEX") or _INDEX).rstrip("/")
    return [base] if base.endswith("/whl") else [base, f"{base}/whl"]


def is_stray(wheel: Wheel) -> bool:
    """Every flavour's page also lists the wheels at the index's root, whatever they are for."""
    return "+" not in wheel.filename and _folder(wheel) == "whl"


def flavour(wheel: Wheel, machine: Machine) -> str:
    """``cpu``, ``cu118`` and so on; empty if neither the name, the address nor history tells."""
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
    """Why that build can't use `device` on `machine`. `version` is torch's, if it is known."""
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


def shuns(version: Version, python: Python) -> bool:
    """torch.compile rejects 3.11 in 2.0; keeping 1.13 off it too saves two switches."""
    return python >= (3, 11) and version.release < (2, 1)


def constraints(version: Version, machine: Machine) -> tuple[str, ...]:
    """Limits that torch's metadata lacks. They matter where an index has no upload dates."""
    numpy_2_from = (2, 4, 1) if machine.name.startswith("windows") else (2, 3)
    limits = []
    if version.release < numpy_2_from:
        limits.append("numpy<2")
    if version.release < (2, 2):
        limits.append("setuptools<70")
    return tuple(limits)


def extras(version: Version | None, source: str, compiles: bool) -> tuple[str, ...]:
    """What torch uses without declaring it, given what the script does."""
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


def _folder(wheel: Wheel) -> str:
    return urlsplit(wheel.url).path.rpartition("/")[0].rpartition("/")[2]


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))

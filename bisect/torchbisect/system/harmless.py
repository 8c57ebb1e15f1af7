"""What is known to be fit for a public report. Any other variable's value is hidden."""

from __future__ import annotations

import builtins
import keyword
import os
import re
import sys

_VARIABLE = re.compile(
    r"""(?xi)
      (TORCH|PYTORCH|TRITON|CUDA|CUDNN|CUBLAS|NVIDIA|NCCL|ATEN|OMP|MKL|KMP|OPENBLAS|NPY|NUMPY|JAX|XLA
      |TF(?!_VAR_)|KERAS|TORCHBISECT|TORCHDYNAMO|TORCHINDUCTOR|PYTEST|PYENV|CONDA|UV|PIP|LC|XDG
      |TERM|GLIBC|GITHUB|RUNNER|PROCESSOR)_\w+
    | PYTHON\w* | MPL\w+ | VIRTUAL_ENV\w* | \w*(PATH|FLAGS) | \w+_(DIR|HOME|ROOT) | NO_PROXY
    | LANG | LANGUAGE | TZ | TERM | COLORTERM | SHELL | EDITOR | VISUAL | PAGER | CC | CXX | OS | _
    | USER | USERNAME | LOGNAME | HOSTNAME | COMPUTERNAME
    """
)
_SETTING = re.compile(
    r"""(?xi)
      true | false | yes | no | on | off | none | null
    | -?\d{1,5}(\.\d*)?(e-?\d+)?
    | v?\d+(\.\d+){1,2}((a|b|rc|\.dev|\.post)\d+)*(\+\w{1,10})?
    | (cpu|cuda|mps|xpu)(:\d+)? | cu\d+ | b?(float|fp|f|u?int|complex)\d{1,3}
    | (?-i:[a-z]{2}_[A-Z]{2}|C)(\.[\w-]{1,12})? | utf-?8 | 127\.0\.0\.1 | 0\.0\.0\.0
    """
)
# Stock account and host names, common settings, and words that scripts and reports are made of.
_WORDS = """
    admin administrator after agent alpine always arch auto backend base batch bias bisect build
    builder cache centos change changed circular client cloud cluster compile compute conda
    container conv core crash crashed cuda data debian debug default demo desktop dev develop
    developer development device disabled docker dtype eager empty enabled error eval example fast
    fedora full github grad guest hang high home host image index inductor info jupyter keras laptop
    large latest layer line linear linux local localhost login loss low machine main mark master
    mean medium memory model module name never nightly nobody node norm notebook numpy nvidia
    offline online onnx output owner package padding password pool prod production pypi pytest
    python pytorch raised release repro result root runner sandbox script secret server shape size
    skipped slow small stable staging strict stride strides system temp tensor tensorflow test
    tester testing timeout torch torchbisect torchvision train ubuntu unchanged unknown user value
    values version warning weight wheel will windows work worker
"""
_ORDINARY = {
    word.lower()
    for word in (*_WORDS.split(), *keyword.kwlist, *dir(builtins), *sys.stdlib_module_names)
}
_IN_AN_INDEX = re.compile(
    r"\+?simple|\+f|whl|wheels?|pypi|packages|files|api|v\d|artifactory|repository|projects"
    r"|nightly|scientific-python-nightly-wheels|cpu|cu\d+|rocm[\d.]+|xpu|.*\.html?|"
)


def is_public_variable(name: str, value: str) -> bool:
    """Tell whether it configures Python, a numerical library, the terminal or a CI runner."""
    if "://" in value and not name.startswith(("GITHUB_", "TORCHBISECT_")):
        return False
    return _VARIABLE.fullmatch(name) is not None


def is_setting(value: str) -> bool:
    """Tell whether it is a switch, a small number, a version, a device, a dtype or a locale."""
    return all(map(_SETTING.fullmatch, value.split(",")))


def is_known_word(word: str) -> bool:
    return word.lower() in _ORDINARY


def is_ordinary(word: str) -> bool:
    """Tell whether hiding it wherever it stands would damage innocent text."""
    return len(word) < 4 or is_known_word(word) or is_setting(word)


def is_path(value: str) -> bool:
    """Tell whether it names a file or a test, or starts in a folder of this machine."""
    top = re.match(r"(~|\.\.?|/[^/]+|[A-Za-z]:)[/\\]", value)
    path = top[0] if top else value.partition("::")[0]
    # Unlike pathlib, these take any text without raising.
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


def is_usual_in_an_index(segment: str) -> bool:
    """Tell whether it is a usual part of the path in a package index's address."""
    return _IN_AN_INDEX.fullmatch(segment) is not None or is_known_word(segment)

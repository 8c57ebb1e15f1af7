"""On a worker, a run gets the variables that it would get here, but for those about the machine."""

from __future__ import annotations

import re
from collections.abc import Mapping

from torchbisect.system.credentials import looks_secret

_ABOUT_THE_MACHINE = re.compile(
    r"(?i)\w*PATH|PATHEXT|HOME|USER\w*|LOGNAME|HOSTNAME|SHELL|(OLD)?PWD|TMPDIR|TE?MP|DISPLAY"
    r"|LANG|LC_\w+|XDG_\w+|SSH_\w+|(DY)?LD_\w+|CC|CXX|\w+_PROXY|\w+_CA_BUNDLE|SSL_\w+"
    r"|\w+_VISIBLE_DEVICES|CUDA_HOME|NVIDIA_DRIVER_\w+|SYSTEM\w+|COMSPEC|WINDIR|\w*APPDATA"
)


def for_a_worker(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not _stays(name, value)}


def on_a_worker(sent: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    return {**sent, **{name: value for name, value in own.items() if _stays(name, value)}}


def _stays(name: str, value: str) -> bool:
    """Credentials leave their machine only through --env."""
    credential = looks_secret(name) or re.search(r"://[^/]*@", value)
    return bool(credential or _ABOUT_THE_MACHINE.fullmatch(name))

"""The user's own Python, as an environment that is not one of the cache's."""

from __future__ import annotations

import json
import logging
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from torchbisect.envs.environment import Environment

_log = logging.getLogger(__name__)
_DESCRIBE = """
import importlib, json, platform, sys
sys.path[0] = sys.argv[2]
version = getattr(importlib.import_module(sys.argv[1]), "__version__", "")
print(); print(json.dumps([sys.prefix, platform.python_version(), str(version)]))
"""


@dataclass(frozen=True, kw_only=True)
class CurrentEnvironment(Environment):
    """The package may be installed in place, or be on PYTHONPATH."""

    executable: str
    isolated = False

    @property
    def interpreter(self) -> Path:
        return Path(self.executable)

    @property
    def site(self) -> Path:
        return Path(self.venv, "site-packages")


def current_environment(package: str, module: str, folder: Path | None) -> Environment | None:
    """Describe the Python on PATH, or the tool's own if that can't import the package."""
    pythons = [shutil.which("python") or shutil.which("python3"), sys.executable]
    if Path(sys.argv[0]).name == "__main__.py":  # `python -m torchbisect` names a Python
        pythons.reverse()
    for python in dict.fromkeys(filter(None, pythons)):
        done = subprocess.run(
            [python, "-B", "-c", _DESCRIBE, module, folder or os.devnull],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            _log.debug("%s can't import %s: %r", python, module, done.stderr[-300:])
            continue
        prefix, python_version, version = json.loads(done.stdout.splitlines()[-1])
        return CurrentEnvironment(
            executable=python,
            venv=prefix,
            home=prefix,
            package=package,
            version=version,
            module=module,
            python=python_version,
            packages={package: version},
            seal="",
        )
    return None

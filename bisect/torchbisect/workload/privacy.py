"""Noting the secrets that a workload brings along, before anything of it is shown."""

from __future__ import annotations

from pathlib import Path

from torchbisect.system import credentials
from torchbisect.workload.workload import Workload


def remember_secrets(workload: Workload) -> None:
    credentials.allow([workload.link])
    credentials.remember_source(f"{workload.source}\n{workload.named_code}")
    if workload.command:
        credentials.remember_command(workload.source)
    for folder in {Path.cwd(), workload.folder or Path.cwd()}:
        credentials.remember_env_files(folder)

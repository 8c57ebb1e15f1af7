"""The size of every environment, recorded when it is installed so that no command walks them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from torchbisect.envs import environment
from torchbisect.system import logs
from torchbisect.system.files import write_whole

VENV_BYTES = 200_000
"""The size of an empty virtualenv and of the files beside it."""
UNSHARED = ""
"""Stands in the place of a wheel for what belongs to one environment: folders and bytecode."""
_BLOCK = 4096


class Copy(NamedTuple):
    """One wheel's files on disk. Environments that hard-link them hold the same copy."""

    origin: str
    """The virtualenv that it was downloaded into, relative to the folder of environments."""
    size: int


Copies = dict[str, Copy]
"""What one environment holds, by the identity of each wheel."""


@dataclass
class Ledger:
    environments: dict[str, Copies] = field(default_factory=dict)
    other_bytes: int = 0
    """The size of everything in the cache but the environments."""
    other_measured_at: float = 0

    def total(self, keys: Iterable[str]) -> int:
        """Return the size of a cache that holds only these environments."""
        sizes = {
            (wheel, copy.origin): copy.size
            for key in keys
            for wheel, copy in self.environments.get(key, {}).items()
        }
        return self.other_bytes + sum(sizes.values())

    def save(self, file: Path) -> None:
        write_whole(file, json.dumps(vars(self)))


def load(file: Path) -> Ledger:
    """A missing or damaged file gives an empty ledger, which the cache fills again."""
    with logs.suppressed(OSError, ValueError, TypeError, AttributeError):
        ledger = Ledger(**json.loads(file.read_bytes()))
        ledger.environments = {
            key: {wheel: Copy(*copy) for wheel, copy in copies.items()}
            for key, copies in ledger.environments.items()
        }
        return ledger
    return Ledger()


def measure(site: Path) -> dict[str, int]:
    """Return the size of each installed package, and of `UNSHARED`, from the RECORD files.

    Runs write bytecode later, so room is set aside for as much of it as there is source.
    """
    sizes, folders, bytecode = {}, set(), 0
    for package, (_, info) in environment.distributions(site).items():
        sizes[package] = 0
        for file in environment.files_of(info):
            on_disk = -(-file.size // _BLOCK) * _BLOCK
            sizes[package] += on_disk
            folder = file.path.rpartition("/")[0]
            folders.add(folder)
            if file.path.endswith(".py"):
                folders.add(f"{folder}/__pycache__")
                bytecode += on_disk
    return sizes | {UNSHARED: VENV_BYTES + len(folders) * _BLOCK + bytecode}


def adopt(env: environment.Environment) -> Copies:
    """Describe an environment that the ledger lacks, such as one that version 0.1 built.

    Which wheels it was built from is not known, so no new environment links to it.
    """
    sizes = measure(env.site)
    copies = {UNSHARED: Copy(env.venv, sizes[UNSHARED])}
    for package, (_, info) in environment.distributions(env.site).items():
        copies[info.name] = Copy(f"inode {(info / 'METADATA').stat().st_ino}", sizes[package])
    return copies

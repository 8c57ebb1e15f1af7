"""Keeping writes apart with overlays on every disk, which `agent/mounts.py` mounts for the run."""

from __future__ import annotations

import errno
import functools
import logging
import os
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import psutil

from torchbisect.agent import mounts
from torchbisect.agent.mirror import SYSTEM
from torchbisect.model import scratch
from torchbisect.model.messages import Folders
from torchbisect.run.workspace import Private, Written, entries, home, walk
from torchbisect.system import logs

_log = logging.getLogger(__name__)
_SYSTEM = tuple(map(Path, (*SYSTEM, "/run")))
_REMOVABLE_DISKS = Path("/run/media")
_CAP_SYS_ADMIN = 1 << 21
MountPlan = Mapping[Path, bool]
"""The folders to cover: with an overlay, or else by making them read-only."""


class Mounted(Private):
    """The run uses the real paths."""

    def __init__(self, plan: MountPlan, needed: Sequence[Path], folders: Folders) -> None:
        run = Path(folders.run)
        super().__init__(needed[0], run / "tmp", run / "work")
        self.folders, self._layers = folders, _make_layers(plan, run)
        folders.layers = {str(folder): str(self._layers.get(folder, "")) for folder in plan}
        folders.shared += [folders.run, *SYSTEM, *_listening_sockets()]
        if Path("/run") not in plan:
            folders.shared.append("/run")
        if not _shares_gpu_with_a_service():
            (run / "memory").mkdir()
            folders.layers.setdefault(mounts.SHARED_MEMORY, str(run / "memory"))
        if not _is_privileged():
            # Such an overlay can't copy another user's folder, as on the way to a home folder.
            links = [Path(os.path.realpath(p)) for p in entries(self.start) if p.is_symlink()]
            for folder in filter(os.path.isdir, (*needed, home(), *links)):
                self.place_for(folder / "_")
        if not self.start.is_relative_to(run):
            # A file can be renamed from there into the working folder only within one overlay.
            self.temporary = _covering(self.start, plan) / ".tb-tmp"
            self.new_temporary = (self.place_for(self.temporary / "_") or self.temporary).parent

    def place_for(self, path: Path, *, real: bool = False) -> Path | None:
        folder = _covering(path, self._layers)
        if folder not in self._layers:
            return None
        upper = self._layers[folder] / "upper"
        for part in path.relative_to(folder).parts[:-1]:
            folder, upper = folder / part, upper / part
            if not upper.exists():
                upper.mkdir()
                if folder.is_dir():
                    upper.chmod(folder.stat().st_mode | stat.S_IRWXU)
        return upper / path.name

    def written(self) -> Written:
        yield from super().written()
        for folder, layer in self._layers.items():
            yield from _changes(layer / "upper", folder, folder, folder)

    def escaped(self, output: str) -> list[Path]:
        """An overlay can't rename or copy up every folder, and some disks can't have one.

        The signs of that only send the workload to a copy, where it is seen what it does.
        """
        signs = map(os.strerror, (errno.EROFS, errno.EOVERFLOW, errno.EXDEV))
        return [self.start] if any(sign in output for sign in signs) else []


def _changes(upper: Path, real: Path, beneath: Path | None, disk: Path) -> Written:
    """Compare the folder `real` with what the run has in its place: `upper`, over `beneath`."""
    names = {path.name for path in entries(upper)}
    for name in names:
        status = (upper / name).lstat()
        if stat.S_ISDIR(status.st_mode):
            lower = _beneath(upper / name, beneath, disk)
            yield from _changes(upper / name, real / name, lower, disk)
        elif not stat.S_ISCHR(status.st_mode):
            yield real / name, upper / name
        elif os.path.lexists(real / name):  # a device is how an overlay notes that a file is gone
            yield real / name, None
    if beneath != real:  # it was deleted and made again, or another was given its name
        moved = [path for path in (entries(beneath) if beneath else ()) if path.name not in names]
        for path in moved:
            for file in [file for file, _ in walk(path)] if os.path.isdir(path) else [path]:  # noqa: PTH112
                yield real / file.relative_to(path.parent), file
        names.update(path.name for path in moved)
        yield from ((path, None) for path in entries(real) if path.name not in names)


def _beneath(upper: Path, beneath_parent: Path | None, disk: Path) -> Path | None:
    """Return the real folder that shows through `upper`, as the overlay has noted on it."""
    for attribute in os.listxattr(upper) if os.access(upper, os.R_OK) else ():
        if attribute.endswith(".overlay.opaque"):
            return None
        if attribute.endswith(".overlay.redirect"):
            origin = os.fsdecode(os.getxattr(upper, attribute))
            if origin.startswith("/"):
                return disk / origin[1:]
            return beneath_parent and beneath_parent / origin
    return beneath_parent and beneath_parent / upper.name


def _shares_gpu_with_a_service() -> bool:
    """NVIDIA's Multi-Process Service has to see what its clients put into shared memory."""
    return os.path.lexists(f"{os.getenv('CUDA_MPS_PIPE_DIRECTORY', '/tmp/nvidia-mps')}/control")


def mount_plan(own: Sequence[Path]) -> MountPlan | None:
    """Return None unless the user's `own` folders and the home folder can have an overlay."""
    if sys.platform != "linux":
        return None
    return _tried_plan((*own, home()))


@functools.cache
def _tried_plan(needed: tuple[Path, ...]) -> MountPlan | None:
    needed = tuple(filter(os.path.isdir, needed))
    disks = {Path(disk.mountpoint): disk.opts.split(",") for disk in psutil.disk_partitions(True)}
    if _is_privileged():
        plan = {
            point: "rw" in options and os.path.isdir(point)  # noqa: PTH112 (it never raises)
            for point, options in disks.items()
            if not _is_system(point)
        }
        plan.setdefault(Path("/"), True)
    elif all((s.st_uid, s.st_gid) == (os.geteuid(), os.getegid()) for s in map(os.stat, needed)):
        plan = _between_mounts(disks, Path("/")) | _between_mounts(disks, _REMOVABLE_DISKS)
    else:
        _log.debug("no overlay: only the user's own files can be copied up")
        return None
    # Sockets work on a disk that is read-only.
    services = {Path("/run"), *(point for point in disks if point.is_relative_to("/run"))}
    writable = (point for point in filter(os.path.isdir, services) if os.access(point, os.W_OK))
    plan |= dict.fromkeys(filter(_is_system, writable), False)
    plan |= {folder: True for folder in needed if _is_system(folder)}
    with scratch.temporary_folder() as trial:
        layers = _make_layers(plan, trial)
        pairs = [(folder, layers.get(folder, "")) for folder in plan]
        command = [sys.executable, "-I", "-S", "-B", mounts.__file__, *map(str, chain(*pairs))]
        done = subprocess.run(command, capture_output=True, check=False)
    _log.debug("overlays: %r, but for %r", done.stderr.strip()[-200:] or "they work", done.stdout)
    plan |= {Path(os.fsdecode(line)): False for line in done.stdout.splitlines()}
    covered = all(plan.get(_covering(folder, plan)) for folder in needed)
    return plan if covered and not done.returncode else None


def _between_mounts(disks: Mapping[Path, list[str]], folder: Path) -> dict[Path, bool]:
    """Without root, an overlay can't go on a folder within which something is mounted."""
    if _is_system(folder) or os.path.islink(folder) or not os.path.isdir(folder):  # noqa: PTH112, PTH114
        return {}
    if not any(folder in point.parents for point in disks):
        return {} if "ro" in disks.get(_covering(folder, disks), ()) else {folder: True}
    plan = {folder: False} if os.access(folder, os.W_OK) else {}
    for path in entries(folder):
        plan |= _between_mounts(disks, path)
    return plan


def _is_system(path: Path) -> bool:
    return any(map(path.is_relative_to, _SYSTEM)) and not path.is_relative_to(_REMOVABLE_DISKS)


def _covering(path: Path, folders: Mapping[Path, object]) -> Path:
    return next((folder for folder in (path, *path.parents) if folder in folders), Path("/"))


def _make_layers(plan: MountPlan, run: Path) -> dict[Path, Path]:
    covered = (folder for folder, overlay in plan.items() if overlay)
    layers = {folder: run / f"layer-{number}" for number, folder in enumerate(covered)}
    for folder, layer in layers.items():
        (layer / "work").mkdir(parents=True)
        (layer / "upper").mkdir()
        with logs.suppressed(OSError):
            shutil.copymode(folder, layer / "upper")
    return layers


@functools.cache
def _is_privileged() -> bool:
    found = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text(errors="replace"))
    return bool(found and int(found[1], 16) & _CAP_SYS_ADMIN)


def _listening_sockets() -> set[str]:
    """Through an overlay, nothing could connect to a socket such as a database's."""
    with logs.suppressed(OSError):
        table = os.fsdecode(Path("/proc/net/unix").read_bytes())
        paths = map(os.path.realpath, re.findall(r" 00010000 \w+ \w+ +\d+ (/.*)", table))
        return {path for path in paths if not _is_system(Path(path)) and _is_socket(path)}
    return set()


def _is_socket(path: str) -> bool:
    with logs.suppressed(OSError):
        return Path(path).is_socket()
    return False

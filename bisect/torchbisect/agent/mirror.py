"""The copy of the file system that a run works in where there is no overlay.

A path in the copy is the real one under another root. Most of the copy is *stand-ins*, which are
links to the real files and folders. `Mirror.prepare` comes before each change that the run makes.
It replaces the stand-ins on the way by copies, or refuses a change that would reach a real file.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import stat
import sys
from os.path import basename, dirname, isdir, islink, join, lexists

from ..model.messages import Folders
from .mounts import SHARED_MEMORY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, Literal

    Change = Literal["create", "write", "overwrite", "edit", "move onto", "link to"]
    """``create`` leaves alone what is there, and ``edit`` includes removing."""

SYSTEM = ("/dev", "/proc", "/sys")
_MOST_LINKS = 40
_FEW_FILES, _SMALL_FILE = 200, 65_536
_FICLONE = 0x40049409


class Mirror:
    def __init__(self, folders: Folders) -> None:
        self._folders, self._root = folders, folders.copy
        self._notes = join(folders.run, "notes")
        self._created: set[str] = set()

    def inside(self, real: str) -> str:
        drive, rest = os.path.splitdrive(real)
        return join(self._root, drive.strip(":\\?") or "_", rest.lstrip(os.sep)).rstrip(os.sep)

    def original(self, path: str) -> str:
        drive, _, rest = path[len(self._root) + 1 :].partition(os.sep)
        return (os.sep if drive == "_" else f"{drive}:\\") + rest

    def show(self, real: str, place: str) -> None:
        """Put a stand-in for `real` at `place`. A link of the user's leads into the copy."""
        target = os.readlink(real) if islink(real) else real
        if islink(real) and os.path.isabs(target):
            target = self.inside(target)
        os.symlink(target, place, target_is_directory=os.name == "nt" and isdir(real))

    def prepare(self, path: str, change: Change, *, follow: bool, process: str = "self") -> int:
        """Return 0 if the change to the absolute `path` may go ahead, or else an error number."""
        real = self._resolve(path, follow, process)
        in_memory = within(real, [SHARED_MEMORY]) and not within(real, self._folders.shared)
        if in_memory and change != "edit" and not lexists(real):
            self.note("in memory", real)
        if change in ("write", "overwrite") and isdir(real):
            return 0  # it fails by itself, or makes a temporary file without a name
        if self._is_open(real) or (change == "create" and lexists(real)) or _is_special(real):
            return 0
        if "__pycache__" in real.split(os.sep):
            return errno.EACCES
        real = self._resolve(path, follow, process, unfold=True, empty=change == "overwrite")
        if self._is_open(real):
            return 0
        if lexists(real):
            allowed = self._was_created(real)
        elif change in ("edit", "link to") or not isdir(dirname(real)):
            return 0  # it fails by itself
        else:
            users = within(real, self._folders.originals)
            allowed = within(real, self._folders.open_to_new_files) and not users
        if allowed:
            self._created.add(real)
            self.note("moved" if change == "move onto" else "created", real)
            return 0
        if change == "link to":
            self.note("not linked", real)
            return errno.EXDEV  # after which most programs make a copy
        if os.access(real, os.W_OK) or os.access(dirname(real), os.W_OK):
            self.note("refused", real)  # otherwise the system would have refused it too
        return errno.EACCES

    def unfold(self, path: str) -> None:
        """Replace each stand-in on the way to the absolute `path`, and the one at its end."""
        self._resolve(path, True, "self", unfold=True)

    def unfold_folders(self, folder: str) -> list[str]:
        """Make real folders of those in `folder`, for a walk that skips links, and return them."""
        found = []
        for name in os.listdir(folder) if within(folder, [self._root]) else ():
            path = join(folder, name)
            if isdir(path) and not is_tooling(path) and self.original(path) not in SYSTEM:
                if self._stands_in(path):
                    self.unfold(path)
                if not islink(path):
                    found.append(path)
        return found

    def _stands_in(self, path: str) -> bool:
        if not within(path, [self._root]) or not islink(path):
            return False
        target = os.readlink(path).replace("\\\\?\\", "")
        return os.path.isabs(target) and not within(target, [self._folders.run])

    def note(self, kind: str, *paths: str) -> None:
        """Notes go to a file at once, since several processes make them and any may crash."""
        descriptor = os.open(self._notes, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(descriptor, f"{json.dumps([kind, paths])}\n".encode())
        os.close(descriptor)

    def noted(self, *kinds: str) -> list[str]:
        found: dict[str, None] = {}
        with contextlib.suppress(OSError, ValueError), open(self._notes, "rb") as file:
            for kind, paths in map(json.loads, file):
                found.update(dict.fromkeys(paths if kind in kinds else ()))
        return list(found)

    def _is_open(self, real: str) -> bool:
        if within(real, [self._folders.run, *self._folders.shared]):
            return True
        users = [folder for folder in self._folders.originals if within(folder, SYSTEM)]
        return within(real, SYSTEM) and not within(real, users)

    def _was_created(self, real: str) -> bool:
        if real in self._created:
            return True
        return real in self.noted("created") or within(real, self.noted("moved"))

    def _resolve(
        self, path: str, follow: bool, process: str, unfold: bool = False, empty: bool = False
    ) -> str:
        """Follow the path as the system would for `process`. With `unfold`, stay in the copy."""
        current, names, links = "", [path], 0
        while names:
            name = names.pop()
            if os.sep in name:
                drive, rest = os.path.splitdrive(name)
                current = drive + os.sep if os.path.isabs(name) else current
                names += reversed([part for part in rest.split(os.sep) if part])
                continue
            if current == "/proc" and name in ("self", "thread-self"):
                name = process
            step = os.path.normpath(join(current, name))
            if (follow or names) and links < _MOST_LINKS and islink(step):
                if not (unfold and self._stands_in(step)):
                    names.append(os.readlink(step))
                    links += 1
                    continue
                self._replace(step, empty=empty and not names)
            current = step
        return current

    def _replace(self, link: str, *, empty: bool) -> None:
        """The replacement is made aside, since other threads may be reading."""
        real, draft = os.readlink(link), join(self._folders.run, os.urandom(8).hex())
        if isdir(real):
            os.mkdir(draft)
            names = os.listdir(real)
            for name in names:
                # Some programs refuse a link, as git does for its HEAD.
                if len(names) <= _FEW_FILES and _is_small_file(join(real, name)):
                    shutil.copy2(join(real, name), join(draft, name))
                else:
                    self.show(join(real, name), join(draft, name))
            self.note("shown", *(join(link, name) for name in names))
            os.unlink(link)
        elif not os.path.isfile(real):
            return os.unlink(link)
        elif empty:
            open(draft, "wb").close()
            shutil.copymode(real, draft)
        elif not clone(real, draft):
            shutil.copy2(real, draft)
        os.replace(draft, link)


def clone(source: str, target: str) -> bool:
    """Make a copy that shares the file's blocks, if the file system can."""
    if sys.platform == "darwin":
        import ctypes

        return not ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0)
    if sys.platform == "linux":
        import fcntl

        with open(source, "rb") as original, open(target, "xb") as copy:
            try:
                fcntl.ioctl(copy, _FICLONE, original.fileno())
            except OSError:
                os.unlink(target)
                return False
        shutil.copystat(source, target)
        return True
    return False


def within(path: str, folders: Iterable[str]) -> bool:
    return f"{path}{os.sep}".startswith(tuple(f.rstrip(os.sep) + os.sep for f in folders))


def is_tooling(folder: str) -> bool:
    """Tell whether it is a repository's history or an environment, which runs seldom change."""
    return basename(folder) == ".git" or lexists(join(folder, "pyvenv.cfg"))


def _is_small_file(path: str) -> bool:
    if islink(path) or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    return os.path.getsize(path) <= _SMALL_FILE


def _is_special(path: str) -> bool:
    """A socket, a pipe or a device holds nothing that could be lost."""
    try:
        mode = os.lstat(path).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode))


def opening(flags: int) -> Change:
    """Return the change that opening a file with these flags makes."""
    if flags & os.O_EXCL or not flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC):
        return "create"
    if not flags & os.O_CREAT:
        return "edit"
    return "overwrite" if flags & os.O_TRUNC else "write"

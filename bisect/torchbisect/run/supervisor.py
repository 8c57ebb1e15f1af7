"""Stopping each system call that changes a file, until the copy has been made ready for it.

This is seccomp's notification, which needs Linux 5.5 and no privileges. It covers native code and
child processes. It guards against accidents, and is no sandbox.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import platform
import select
import struct
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torchbisect.agent.mirror import Mirror, opening
from torchbisect.model import scratch
from torchbisect.model.messages import Folders
from torchbisect.system import logs, processes

if TYPE_CHECKING:
    from torchbisect.agent.mirror import Change


@dataclass(frozen=True)
class _Path:
    """One path among a call's arguments. The numbers are positions."""

    folder: int | None
    name: int | None
    change: Change = "edit"
    follow: bool = True
    flags: int | None = None
    """Of an ``open``, whose change depends on them."""
    at_flags: int | None = None


_FILE, _LINK, _DESCRIPTOR = _Path(None, 0), _Path(None, 0, follow=False), _Path(0, None)
_NEW, _NEW_AT = _Path(None, 0, "create", False), _Path(0, 1, "create", False)
_RENAME_AT = [_Path(0, 1, follow=False), _Path(2, 3, "move onto", False)]
_CALLS: dict[str, tuple[int, int | None, list[_Path]]] = {
    # The numbers are those of x86-64 and of ARM64.
    "open": (2, None, [_Path(None, 0, flags=1)]),
    "openat": (257, 56, [_Path(0, 1, flags=2)]),
    "creat": (85, None, [_Path(None, 0, "overwrite")]),
    "truncate": (76, 45, [_FILE]),
    "rename": (82, None, [_LINK, _Path(None, 1, "move onto", False)]),
    "renameat": (264, 38, _RENAME_AT),
    "renameat2": (316, 276, _RENAME_AT),
    "mkdir": (83, None, [_NEW]),
    "mkdirat": (258, 34, [_NEW_AT]),
    "mknod": (133, None, [_NEW]),
    "mknodat": (259, 33, [_NEW_AT]),
    "rmdir": (84, None, [_FILE]),
    "unlink": (87, None, [_LINK]),
    "unlinkat": (263, 35, [_Path(0, 1, follow=False, at_flags=2)]),
    "link": (86, None, [_Path(None, 0, "link to"), _Path(None, 1, "create", False)]),
    "linkat": (265, 37, [_Path(0, 1, "link to"), _Path(2, 3, "create", False)]),
    "symlink": (88, None, [_Path(None, 1, "create", False)]),
    "symlinkat": (266, 36, [_Path(1, 2, "create", False)]),
    "chmod": (90, None, [_FILE]),
    "fchmod": (91, 52, [_DESCRIPTOR]),
    "fchmodat": (268, 53, [_Path(0, 1)]),
    "fchmodat2": (452, 452, [_Path(0, 1, at_flags=3)]),
    "chown": (92, None, [_FILE]),
    "lchown": (94, None, [_LINK]),
    "fchown": (93, 55, [_DESCRIPTOR]),
    "fchownat": (260, 54, [_Path(0, 1, at_flags=4)]),
    "utime": (132, None, [_FILE]),
    "utimes": (235, None, [_FILE]),
    "utimensat": (280, 88, [_Path(0, 1, at_flags=3)]),
    "setxattr": (188, 5, [_FILE]),
    "removexattr": (197, 14, [_FILE]),
}
_HIDDEN_CALLS = (425, 437)  # io_uring_setup and openat2, which programs can do without
_MACHINES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
"""How seccomp names each, and the number of the ``seccomp`` call."""
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _UNKNOWN = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER, _IGNORE_SIGNALS = 38, 1, 8, 32
_CURRENT_FOLDER, _NO_FOLLOW, _REMOVE_FOLDER = -100, 0x100, 0x200
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


class Supervisor:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._listener = mirror, -1
        self._installed, self._closed = threading.Event(), threading.Event()
        # A thread that the confined one started would be confined too.
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def confine(self) -> None:
        """Supervise the calling thread and all that it starts. Raises `OSError` if it can't."""
        if platform.machine() not in _MACHINES:
            raise OSError(errno.ENOSYS, "the system calls of this machine are not known")
        architecture, seccomp = _MACHINES[platform.machine()]
        steps = _filter(architecture)
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        libc = ctypes.CDLL(None, use_errno=True)
        # Linux lets a thread restrict itself only once `sudo` and its like can't work for it.
        libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        for flags in (_NEW_LISTENER | _IGNORE_SIGNALS, _NEW_LISTENER):  # the first needs Linux 5.19
            if self._listener < 0:
                numbers = map(ctypes.c_long, (seccomp, _SET_FILTER, flags))
                self._listener = libc.syscall(*numbers, program)
        if self._listener < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._installed.set()

    def close(self) -> None:
        self._closed.set()
        self._installed.set()
        self._thread.join()

    def _serve(self) -> None:
        """Once the listener is closed, every call that it would have been told of fails."""
        import fcntl

        self._installed.wait()
        if self._listener < 0:
            return
        calls, waiting = _calls_here(), select.poll()
        waiting.register(self._listener)
        with os.fdopen(self._listener, "rb", buffering=0):
            while not self._closed.is_set():
                if not (events := waiting.poll(100)):
                    continue
                if not events[0][1] & select.POLLIN:
                    return
                with logs.suppressed(FileNotFoundError, InterruptedError):  # the caller has gone
                    message = bytearray(_NOTIFICATION.size)
                    fcntl.ioctl(self._listener, _RECEIVE, message)
                    key, process, _, number, _, _, *arguments = _NOTIFICATION.unpack(message)
                    error = self._answer(str(process), calls[number], arguments)
                    response = _RESPONSE.pack(key, 0, -error, 0 if error else _CONTINUE)
                    fcntl.ioctl(self._listener, _SEND, response)

    def _answer(self, process: str, paths: list[_Path], arguments: list[int]) -> int:
        try:
            errors = (self._prepare(process, path, arguments) for path in paths)
            return next(filter(None, errors), 0)
        except OSError as error:
            return error.errno or errno.EACCES

    def _prepare(self, process: str, path: _Path, arguments: list[int]) -> int:
        change, follow = path.change, path.follow
        flags = _WRITING if path.flags is None else arguments[path.flags]
        if path.flags is not None:
            change, follow = opening(flags), not flags & os.O_EXCL
        if path.at_flags is not None:
            given = arguments[path.at_flags]
            follow = (follow or bool(given & _REMOVE_FOLDER)) and not given & _NO_FOLLOW
        name = "" if path.name is None else _read_text(process, arguments[path.name])
        if not name.startswith("/"):
            folder = _CURRENT_FOLDER if path.folder is None else arguments[path.folder]
            folder = ctypes.c_int(folder).value
            if folder == _CURRENT_FOLDER and not name:
                return errno.ENOENT
            base = "cwd" if folder == _CURRENT_FOLDER else f"fd/{folder}"
            name = f"/proc/{process}/{base}/{name or '.'}"
        if flags & os.O_DIRECTORY and flags & os.O_NOFOLLOW:  # as `find` and `du` walk a tree
            with logs.suppressed(OSError):
                self._mirror.unfold_folders(os.path.realpath(name))
        if flags & os.O_DIRECTORY or not flags & _WRITING:  # this includes a file without a name
            return 0
        return self._mirror.prepare(name, change, follow=follow, process=process)


def works() -> bool:
    with scratch.temporary_folder() as run, logs.suppressed(OSError):
        supervisor = Supervisor(Mirror(Folders(str(run), copy=str(run / "copy"))))
        with contextlib.closing(supervisor):
            command = ["/bin/sh", "-c", ": > written"]
            processes.run(
                command, env={}, stop=threading.Event(), cwd=run, confine=supervisor.confine
            )
        return (run / "written").exists()
    return False


def _calls_here() -> dict[int, list[_Path]]:
    on_arm = platform.machine() == "aarch64"
    numbered = ((arm if on_arm else x86, paths) for x86, arm, paths in _CALLS.values())
    return {number: paths for number, paths in numbered if number is not None}


def _filter(architecture: int) -> list[tuple[int, int, int, int]]:
    """Each step has an operation, how many steps to skip if it holds and if not, and a value."""
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _UNKNOWN)]
    steps.append((_LOAD, 0, 0, 0))
    for number in _HIDDEN_CALLS:
        steps += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _UNKNOWN)]
    for number, (first, *_) in _calls_here().items():
        if first.flags is None:
            steps += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _NOTIFY)]
        else:
            steps += [
                (_IF_EQUAL, 0, 4, number),
                (_LOAD, 0, 0, 16 + 8 * first.flags),
                (_IF_ANY_BIT, 0, 1, _WRITING | os.O_NOFOLLOW),
                (_RETURN, 0, 0, _NOTIFY),
                (_RETURN, 0, 0, _ALLOW),
            ]
    return [*steps, (_RETURN, 0, 0, _ALLOW)]


def _read_text(process: str, address: int) -> str:
    if not 0 < address < 1 << 63:
        return ""
    with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:  # noqa: PTH123
        return os.fsdecode(os.pread(memory.fileno(), 4096, address).partition(b"\0")[0])

"""Giving this process, and all that it starts, a view of the disks whose writes go elsewhere.

This is Linux's overlay file system in a mount namespace of the process's own. It needs no root,
and its cost does not depend on what the folders hold.

``python mounts.py FOLDER LAYER ...`` only tries it. It fails if the system does not allow it, and
prints the folders that can't have an overlay.
"""

from __future__ import annotations

import os
import sys

SHARED_MEMORY = "/dev/shm"
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_LOCKED_FLAGS = 0xE  # nosuid, nodev and noexec, which a user namespace may not drop
_CAPABILITIES_VERSION = 0x20080522


def enter(layers: dict[str, str], shared: list[str]) -> list[str]:
    """Raises `OSError` if the system does not allow it.

    `layers` maps each folder to one that holds the folders ``upper`` and ``work``. What is written
    appears in ``upper``, except in the `shared` paths, which stay the real ones. A folder that is
    mapped to nothing becomes read-only. So does one whose overlay fails, and those are returned.
    """
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def call(name: str, *arguments: object) -> None:
        if getattr(libc, name)(*arguments):
            raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")

    def mount(source: str, target: str, flags: int, options: str = "") -> None:
        """The source of a new file system is its type."""
        paths = map(os.fsencode, (source, target, source))
        call("mount", *paths, ctypes.c_ulong(flags), options.encode())

    user, group, start = os.geteuid(), os.getegid(), os.getcwd()
    unprivileged = libc.unshare(_NEW_MOUNTS) != 0
    if unprivileged:
        call("unshare", _NEW_MOUNTS | _NEW_USERS)
        maps = {"uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in {"setgroups": "deny", **maps}.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    mount("none", "/", _RECURSIVE | _SLAVE)
    memory = layers.get(SHARED_MEMORY)
    if memory and not os.listdir(memory):  # what is written there is to stay in memory
        mount("tmpfs", memory, 0)
        for name in ("upper", "work"):
            os.mkdir(f"{memory}/{name}")
    opened = _open_all([*layers, *filter(None, layers.values()), *shared])
    # Named by descriptor, a folder needs no quoting, and can be reached after it is covered.
    names = {path: f"/proc/self/fd/{descriptor}" for path, descriptor in opened.items()}
    # What is mounted on the root can be reached only in this way, until it becomes the root.
    root = "/.." if "/" in layers else ""
    # Without `volatile`, the end of each run would wait for the whole disk to be synced.
    options = "volatile,index=off," + ("redirect_dir=on" if _is_real_root() else "userxattr")
    failed = []
    for path in sorted(opened.keys() & {*layers, *shared}, key=len):
        if path not in shared and layers[path]:
            layer = names[layers[path]]
            folders = f"lowerdir={names[path]},upperdir={layer}/upper,workdir={layer}/work"
            try:
                mount("overlay", root + path, 0, f"{folders},{options}")
                continue
            except OSError:
                failed.append(path)
                if path == SHARED_MEMORY:  # no run could do without it
                    continue
        try:
            mount(names[path], root + path, _BIND | _RECURSIVE)
        except (FileNotFoundError, PermissionError):  # it has just gone, or is another user's
            continue
        if path not in shared:
            flags = os.statvfs(opened[path]).f_flag & _LOCKED_FLAGS
            mount("none", root + path, _REMOUNT | _BIND | _READ_ONLY | flags)
    for descriptor in opened.values():
        os.close(descriptor)
    if root:
        os.chroot(root)
    os.chdir(start)
    if unprivileged and user:
        # A new user namespace comes with every capability, which would override permissions.
        call("capset", (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION), (ctypes.c_uint32 * 6)())
    return failed


def _open_all(paths: list[str]) -> dict[str, int]:
    """Leave out what this user can't reach, and so can't change either."""
    opened = {}
    for path in set(paths):
        try:
            descriptor = os.open(path, os.O_PATH)
            os.fstat(descriptor)
        except OSError:
            continue
        opened[path] = descriptor
    return opened


def _is_real_root() -> bool:
    """Only outside a user namespace can an overlay rename a folder that was there."""
    with open("/proc/self/uid_map") as file:
        return file.read().split() == ["0", "0", "4294967295"]


if __name__ == "__main__":
    for folder in enter(dict(zip(sys.argv[1::2], sys.argv[2::2])), []):
        print(folder)

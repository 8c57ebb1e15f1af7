"""Giving this process, and all that it starts, a view of some folders whose writes go elsewhere.

This is Linux's overlay file system in a mount namespace of the process's own. It needs no root,
and its cost does not depend on what the folders hold.

``python mounts.py FOLDER LAYER ...`` only tries it, and fails if the system does not allow it.
"""

# pathlib is slow to import.
# ruff: noqa: PTH109, PTH116, PTH123

from __future__ import annotations

import os
import sys

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000
_CAPABILITIES_VERSION = 0x20080522


def enter(layers: dict[str, str], shared: list[str]) -> None:
    """Raises `OSError` if the system does not allow it.

    `layers` maps each folder to one that holds the empty folders ``upper`` and ``work``. What is
    written appears in ``upper``, except in the `shared` folders, which stay the real ones.
    """
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def call(name: str, *arguments: object) -> None:
        if getattr(libc, name)(*arguments):
            raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")

    def mount(source: str, target: str, kind: bytes | None, flags: int, options: str = "") -> None:
        paths = map(os.fsencode, (source, target))
        call("mount", *paths, kind, ctypes.c_ulong(flags), options.encode())

    user, group, start = os.geteuid(), os.getegid(), os.getcwd()
    unprivileged = libc.unshare(_NEW_MOUNTS) != 0
    if unprivileged:
        if any((os.stat(f).st_uid, os.stat(f).st_gid) != (user, group) for f in layers):
            raise PermissionError("only the user's own files can be copied up")
        call("unshare", _NEW_MOUNTS | _NEW_USERS)
        maps = {"uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in {"setgroups": "deny", **maps}.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    mount("none", "/", None, _RECURSIVE | _SLAVE)
    # Named by descriptor, a folder needs no quoting, and can be reached after it is covered.
    opened = {path: os.open(path, os.O_PATH) for path in (*layers, *layers.values(), *shared)}
    names = {path: f"/proc/self/fd/{descriptor}" for path, descriptor in opened.items()}
    for folder, layer in layers.items():
        options = f"lowerdir={names[folder]},upperdir={names[layer]}/upper"
        # Without `volatile`, the end of each run would wait for the whole disk to be synced.
        options += f",workdir={names[layer]}/work,userxattr,volatile"
        mount("overlay", folder, b"overlay", 0, options)
    for folder in shared:
        mount(names[folder], folder, None, _BIND | _RECURSIVE)
    for descriptor in opened.values():
        os.close(descriptor)
    os.chdir(start)
    if unprivileged and user:
        # A new user namespace comes with every capability, which would override permissions.
        call("capset", (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION), (ctypes.c_uint32 * 6)())


if __name__ == "__main__":
    enter(dict(zip(sys.argv[1::2], sys.argv[2::2])), [])

"""Confining a run: bubblewrap on Linux, sandbox-exec on macOS."""

from __future__ import annotations

import functools
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchbisect.model.errors import InputError
from torchbisect.model.messages import Folders

_ALLOWED = re.compile(
    r"LANG|LC_\w+|TZ|CUDA_(VISIBLE_DEVICES|DEVICE_ORDER)|(OMP|MKL)_NUM_THREADS"
    r"|PYTORCH_ENABLE_MPS_FALLBACK"
)
_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/cuda/bin"
_LINUX_SYSTEM = [
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys", "/nix/store", "/etc/localtime"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d"),
]
_MACOS_SYSTEM = [
    *("/usr", "/bin", "/sbin", "/System", "/Library", "/Applications/Xcode.app", "/dev"),
    *("/opt/homebrew/Cellar", "/opt/homebrew/opt", "/opt/homebrew/lib", "/private/var/db"),
]
_BWRAP = [
    "--unshare-all",
    "--die-with-parent",
    "--new-session",
    "--cap-drop",
    "ALL",
    "--hostname",
    "sandbox",
]


@functools.cache
def require() -> str:
    """The sandbox program, once it has been seen to work."""
    otherwise = "or pass --no-sandbox if you trust the script."
    if sys.platform == "darwin" and (found := shutil.which("sandbox-exec")):
        return found
    if sys.platform != "linux":
        raise InputError(
            "There is no sandbox on this system.", f"Use WSL 2 with bubblewrap, {otherwise}"
        )
    if not (found := shutil.which("bwrap")):
        raise InputError(
            "The sandbox needs bubblewrap, which is not installed.",
            f"Install it (apt install bubblewrap, dnf install bubblewrap), {otherwise}",
        )
    trial = [found, *_BWRAP, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    done = subprocess.run(trial, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(
            f"bubblewrap can't make a sandbox here: {done.stderr.strip()}",
            f"Allow unprivileged user namespaces (in Docker: --privileged), {otherwise}",
        )
    return found


def allowed(variables: Mapping[str, str], home: Path) -> dict[str, str]:
    kept = {name: value for name, value in variables.items() if _ALLOWED.fullmatch(name)}
    return {**kept, "PATH": _PATH, "HOME": str(home), "USER": "sandbox"}


def prefix(
    readable: Sequence[Path], writable: Sequence[Path], work: Path, device: str
) -> list[str]:
    """What to put before a command so that it sees only the system and these paths."""
    if sys.platform == "darwin":
        return [require(), "-p", macos_profile(readable, writable, device)]
    command = [require(), *_BWRAP, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in (*_LINUX_SYSTEM, *map(str, readable)):
        command += ["--ro-bind-try", path, path]
    # The machine's own would name other hosts. torch.distributed needs these two.
    (work.parent / "hosts").write_text("127.0.0.1 localhost sandbox\n")
    command += ["--ro-bind", str(work.parent / "hosts"), "/etc/hosts"]
    if device == "cuda":
        for node in map(str, (*Path("/dev").glob("nvidia*"), "/dev/dxg")):  # dxg is WSL's
            command += ["--dev-bind-try", node, node]
    for path in map(str, writable):
        command += ["--bind", path, path]
    return [*command, "--remount-ro", "/", "--chdir", str(work)]


def subpaths(*paths: str | Path) -> str:
    """Return the filter of a macOS profile that matches these folders and all within them."""
    quoted = (json.dumps(str(Path(path).resolve()), ensure_ascii=False) for path in paths)
    return " ".join(f"(subpath {path})" for path in quoted)


def macos_write_guard(folders: Folders) -> list[str]:
    """Return a prefix that only denies writes. Of two rules that match, the later counts."""
    rules = ["(version 1) (allow default) (deny file-write*)"]
    for verb, paths in (
        ("allow", ["/dev", *folders.open_to_new_files]),
        ("deny", folders.originals),
        ("allow", [folders.run, *folders.shared]),
    ):
        if paths:  # a rule without any would match everything
            rules.append(f"({verb} file-write* {subpaths(*paths)})")
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(rules)]


def macos_profile(readable: Sequence[Path], writable: Sequence[Path], device: str) -> str:
    seen, own = subpaths(*_MACOS_SYSTEM, *readable, *writable), subpaths(*writable)
    rules = [
        "(version 1) (deny default)",
        "(allow process-fork process-exec sysctl-read file-read-metadata ipc-posix*)",
        "(allow signal process-info* (target same-sandbox))",
        f'(allow file-read* file-map-executable (literal "/") {seen})',
        f'(allow file-write* (literal "/dev/null") {own})',
        # Unix sockets, for multiprocessing. Making one is an operation of its own.
        "(allow system-socket (socket-domain AF_UNIX))",
        f"(allow network-bind network-inbound (local unix-socket {own}))",
        f"(allow network-outbound (remote unix-socket {own}))",
    ]
    if device == "mps":
        rules.append("(allow iokit-open iokit-get-properties)")
        rules.append('(allow mach-lookup (xpc-service-name "com.apple.MTLCompilerService"))')
    return "\n".join(rules)

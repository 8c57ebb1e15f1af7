"""Running uv, and telling "this release can't be installed" from "the machine failed"."""

from __future__ import annotations

import os
import re
import threading
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from torchbisect import processes
from torchbisect.envs.cache import Cache
from torchbisect.errors import MachineError
from torchbisect.releases.sources import PYPI, Sources, label

# Settings about reaching servers are the user's. Those that change what gets installed are not.
_PASSED = re.compile(
    r"UV_(HTTP_.*|CONCURRENT_.*|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|KEYRING_PROVIDER|LINK_MODE"
    r"|PYTHON_(DOWNLOADS.*|INSTALL_.*))"
)
_DROPPED = re.compile(r"(UV_|PYTHON).*|VIRTUAL_ENV|CONDA_PREFIX|RUST_LOG")
_ATTEMPTS = 3
_FULL = re.compile(r"No space left|quota exceeded|not enough space|File too large", re.I)
# uv has already retried these, with pauses.
_GIVEN_UP = re.compile(r"after \d+ retries|401 Unauthorized|Network connectivity is disabled")
_NETWORK = re.compile(
    r"error sending request|error decoding response|status server error|429 Too|timed out"
    r"|Hash mismatch|connection|Failed to fetch|401 Unauthorized|Network connectivity",
    re.I,
)


class Refused(Exception):
    """uv failed, and the network and the disk were not to blame. The argument is its reason."""


@dataclass(frozen=True)
class Uv:
    cache: Cache
    sources: Sources
    stop: threading.Event
    idle: bool = False

    def variables(self) -> dict[str, str]:
        sources = self.sources
        env = {
            k: v for k, v in os.environ.items() if _PASSED.fullmatch(k) or not _DROPPED.fullmatch(k)
        }
        env |= {"UV_CACHE_DIR": str(self.cache.uv), "UV_NO_CONFIG": "1", "UV_NO_WRAP": "1"}
        env |= {"UV_SKIP_WHEEL_FILENAME_CHECK": "1", "NO_COLOR": "1"}
        if sources.index and sources.index != PYPI:
            env["UV_DEFAULT_INDEX"] = sources.index  # not an argument: it may hold a password
        if sources.cert:
            env["SSL_CERT_FILE"] = sources.cert
        if sources.proxy:
            env["HTTP_PROXY"] = env["HTTPS_PROXY"] = sources.proxy
        if sources.offline:
            env["UV_OFFLINE"] = "1"
        return env

    def source_flags(self) -> list[str]:
        flags = [f"--find-links={folder}" for folder in self.sources.folders]
        return ["--no-build", *flags, *([] if self.sources.index else ["--no-index"])]

    def __call__(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        for _ in range(_ATTEMPTS):
            done = processes.run(
                [find_uv_bin(), *arguments],
                env=self.variables(),
                cwd=cwd or self.cache.root,
                stop=self.stop,
                idle=self.idle,
            )
            if done.code == 0:
                return done.stdout
            text = label(done.stderr)
            reason = _reason(text) or f"uv exited with status {done.code}"
            if _FULL.search(text):
                raise MachineError(
                    f"The disk is full: {reason}",
                    "Free some space, run `torchbisect cache clean`, or use another --cache-dir.",
                )
            if self.sources.offline and re.search(
                "network (was|connectivity is) disabled", text, re.I
            ):
                raise MachineError(f"The cache lacks a download: {reason}", "Leave out --offline.")
            gone = re.search(r"40[34] (Forbidden|Not Found)|410 Gone", text)
            if done.code > 0 and ("No solution found" in text or gone or not _NETWORK.search(text)):
                raise Refused(reason)
            if _GIVEN_UP.search(text):
                break
        raise MachineError(
            f"A download failed: {reason}",
            "Check the network and the index, then run the same command: it goes on from here.",
        )


def _reason(text: str) -> str:
    error = re.split(r"^ *(?:error:|×)", text, maxsplit=1, flags=re.M)[-1].split("hint:")[0]
    error = re.sub(r"\n *(cause:|Caused by:|[├╰]─▶)", ":", error)
    return " ".join(re.sub(r" @ \S+?://[^\s`]+", "", error).split())[:500]

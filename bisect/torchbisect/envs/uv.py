"""Running uv, and telling "this release can't be installed" from "the machine failed"."""

from __future__ import annotations

import logging
import os
import re
import sysconfig
import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from torchbisect.envs import project_settings
from torchbisect.envs.cache import Cache
from torchbisect.envs.index import Index, Unauthorized
from torchbisect.envs.sources import PYPI, WheelSources
from torchbisect.model.errors import MachineError
from torchbisect.system import processes
from torchbisect.system.credentials import without_credentials
from torchbisect.system.files import disk_usage

_log = logging.getLogger(__name__)
# Settings about reaching servers are the user's. Those that change what gets installed are not.
_PASSED = re.compile(
    r"UV_(HTTP_.*|CONCURRENT_.*|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|KEYRING_PROVIDER"
    r"|PYTHON_(DOWNLOADS.*|INSTALL_.*))"
)
_DROPPED = re.compile(r"(UV_|PYTHON).*|VIRTUAL_ENV|CONDA_PREFIX|RUST_LOG")
FULL = re.compile(r"No space left|quota exceeded|not enough space|File too large", re.I)
_GONE = re.compile(r"40[34] (Forbidden|Not Found)|410 Gone")
_NOT_BUILT = re.compile(r"The build backend returned an error|Building source dist.* disabled")
_IN_CACHE = re.compile(r"[/\\](archive|wheels|simple)-v\d+.*os error|(read|deserialize).* cache")
_MISSING = re.compile(r"([\w.-]+) was not found in the package registry|no versions? of ([\w.-]+)")
_OFFLINE = re.compile(r"network (was|connectivity is) disabled", re.I)
_RETRY_HINT = "Check the network and the index, then run the same command: it goes on from here."
# uv has already retried these, with pauses.
_GIVEN_UP = re.compile(r"after \d+ retr|401 Unauthorized")
_PATIENCE_SECONDS, _LEAST_GROWTH = 90, 100_000

# `find_uv_bin` reads these. Before Python 3.12, a second thread can find them half filled in.
sysconfig.get_config_vars()


class NotOnIndex(Exception):
    """The sources lack what was asked for. The argument is uv's reason."""


class Unsolvable(NotOnIndex):
    """No set of versions meets the requirements."""


class NotCached(MachineError):
    """It would take a download, and --offline is set."""


class UvFailed(MachineError):
    """uv kept failing, for a reason that is not known to be the release's."""


class DamagedCache(MachineError):
    """A file in the uv cache that all resolutions share is missing or unreadable."""


def without_passwords(text: str) -> str:
    return re.sub(r"\w+://\S+", lambda address: without_credentials(address[0]), text)


def disk_full(reason: str) -> MachineError:
    return MachineError(
        f"The disk is full: {reason}",
        "Free some space, run `torchbisect cache clean`, or use another --cache-dir.",
    )


@dataclass(frozen=True)
class Uv:
    cache: Cache
    sources: WheelSources
    stop: threading.Event
    downloads: Path | None = None
    """A cache of its own for one install, in place of the one that resolutions share."""
    absent: set[tuple[WheelSources, str]] = field(default_factory=set)
    """The packages of which some sources were found to have no version at all."""
    known: dict[object, dict[str, dict[str, Any]]] = field(default_factory=dict)
    """What uv has said of exact pins, by the way in which it was asked."""

    def variables(self) -> dict[str, str]:
        sources = self.sources
        env = {
            k: v for k, v in os.environ.items() if _PASSED.fullmatch(k) or not _DROPPED.fullmatch(k)
        }
        env = dict(sources.uv_settings) | env
        env["UV_CACHE_DIR"] = str(self.downloads or self.cache.uv)
        env |= {"UV_NO_CONFIG": "1", "UV_NO_WRAP": "1"}
        env |= {"UV_SKIP_WHEEL_FILENAME_CHECK": "1", "NO_COLOR": "1"}
        env["UV_LINK_MODE"] = "hardlink"  # uv would copy where it can't clone
        # Addresses may hold passwords, which arguments would show to every user of the machine.
        if sources.index and sources.index != PYPI:
            env["UV_DEFAULT_INDEX"] = sources.index
        if others := (*sources.preferred_indexes, *sources.extra_indexes):
            env["UV_INDEX"] = " ".join(others)
            if not sources.preferred_indexes:
                env["UV_INDEX_STRATEGY"] = "unsafe-best-match"
        if sources.folders:
            urls = (f if "://" in f else Path(f).as_uri() for f in sources.folders)
            env["UV_FIND_LINKS"] = ",".join(url.replace(",", "%2C") for url in urls)
        env |= project_settings.login_variables(sources)
        if sources.cert:
            env["SSL_CERT_FILE"] = sources.cert
        if sources.proxy:
            env["HTTP_PROXY"] = env["HTTPS_PROXY"] = sources.proxy
        if sources.offline:
            env["UV_OFFLINE"] = "1"
        return env

    def source_flags(self, sdists: Collection[str] | None = ()) -> list[str]:
        """Return the flags that let uv build `sdists` and nothing else. None allows any build."""
        flags = [] if self.sources.index else ["--no-index"]
        if sdists:
            return [*flags, "--only-binary=:all:", *(f"--no-binary={name}" for name in sdists)]
        return flags if sdists is None else [*flags, "--no-build"]

    def compile(self, *arguments: str, cwd: Path) -> None:
        """Run `uv pip compile`, again from an empty cache if uv finds its cache damaged."""
        try:
            self("pip", "compile", *arguments, cwd=cwd)
        except DamagedCache:
            self.cache.clean_uv(wait_seconds=60)
            self("pip", "compile", *arguments, cwd=cwd)
        except Unsolvable as refusal:
            if missing := _MISSING.search(str(refusal)):
                self._require_login(missing[1] or missing[2])
            raise

    def _require_login(self, package: str) -> None:
        """To uv, an index that answers 401 does not have the package."""
        try:
            Index(self.sources, self.cache.pages, fresh=False).wheels(package)
        except Unauthorized:
            raise
        except MachineError as error:
            _log.debug("%s", error.message)

    def __call__(
        self,
        *arguments: str | Path,
        cwd: Path | None = None,
        attempts: int = 3,
        variables: Mapping[str, str] | None = None,
    ) -> str:
        for _ in range(attempts):
            done = processes.run(
                [find_uv_bin(), *arguments],
                env={**self.variables(), **(variables or {})},
                cwd=cwd or self.cache.root,
                stop=self.stop,
                stalled=_stall_watch(self.downloads or self.cache.uv)
                if "--no-build" in arguments
                else None,
            )
            if done.timed_out:
                raise UvFailed("The index sends next to nothing.", _RETRY_HINT)
            if done.code == 0:
                return done.stdout
            text = without_passwords(done.stderr)
            reason = reason_in(text) or f"uv exited with status {done.code}"
            _log.debug("uv failed: %s", reason)
            if FULL.search(text):
                raise disk_full(reason)
            if self.sources.offline and _OFFLINE.search(text):
                raise NotCached(f"The cache lacks a download: {reason}", "Leave out --offline.")
            if not self.downloads and _IN_CACHE.search(text):
                hint = "Run `torchbisect cache clean`."
                raise DamagedCache(f"The cache is damaged: {reason}", hint)
            # To the resolver, a wheel that was cut off on its way has an invalid format.
            if "No solution found" in text and "invalid package format" not in text:
                raise Unsolvable(reason)
            if _GONE.search(text) or _NOT_BUILT.search(text):
                raise NotOnIndex(reason)
            if "Failed to install: " in text and "os error" not in text:  # it was published so
                raise NotOnIndex(reason)
            if _GIVEN_UP.search(text):
                break
        raise UvFailed(reason.rstrip(".") + ".", _RETRY_HINT)


def _stall_watch(folder: Path) -> Callable[[], bool]:
    """Tell when `folder` has stopped growing, since uv has no deadline for a server that drips."""
    measured_at, size = time.monotonic(), None

    def is_stalled() -> bool:
        nonlocal measured_at, size
        if time.monotonic() - measured_at < _PATIENCE_SECONDS:
            return False
        earlier, size, measured_at = size, disk_usage(folder), time.monotonic()
        return earlier is not None and abs(size - earlier) < _LEAST_GROWTH

    return is_stalled


def reason_in(text: str) -> str:
    error = re.split(r"^ *(?:error:|×)", text, maxsplit=1, flags=re.M)[-1].split("hint:")[0]
    error = re.sub(r"\n *(cause:|Caused by:|[├╰]─▶)", ":", error)
    return " ".join(re.sub(r" @ \S+?://[^\s`]+", "", error).split())[:500]

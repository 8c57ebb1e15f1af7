"""Where wheels come from: the command line, else uv's and pip's settings, else PyPI."""

from __future__ import annotations

import configparser
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import platformdirs
import tomli

from torchbisect.model.errors import InputError
from torchbisect.system import logs
from torchbisect.system.credentials import remember_index, without_credentials

PYPI = "pypi"
# Settings about reaching servers, which uv also takes as variables.
_UV_SETTINGS = ("python-downloads", "python-install-mirror", "native-tls", "system-certs")


@dataclass(frozen=True, kw_only=True)
class WheelSources:
    index: str | None
    """A URL, `PYPI`, or None when there are only `folders`."""
    folders: tuple[str, ...] = ()
    extra_indexes: tuple[str, ...] = ()
    """The project's, which are equal to `index`, as in pip."""
    preferred_indexes: tuple[str, ...] = ()
    """The project's too. A package that one of them has is taken from no other, as in uv."""
    named: bool = False
    """The user named `index` and `folders`, so no default source may be used."""
    cert: str | None = None
    proxy: str | None = None
    offline: bool = False
    uv_settings: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        for address in (self.index, *self.folders, *self.extra_indexes, *self.preferred_indexes):
            remember_index(address or "")


def find_sources(index: str | None, folders: tuple[str, ...], offline: bool) -> WheelSources:
    pip = _pip_settings()
    named = bool(index or folders)
    if not named:
        index = _uv_index() or pip.get("index-url") or PYPI
    if index and index.lower() == PYPI:
        index = PYPI
    elif index and not re.match(r"(https?://[^/\s]|file:/)", index):
        if not Path(index).expanduser().is_dir():
            raise InputError(
                f"The index {label(index)!r} is not a URL.",
                "Give an http(s) address, or the word pypi.",
            )
        index = Path(index).expanduser().resolve().as_uri()
    variables = os.environ
    return WheelSources(
        index=index.rstrip("/") if index else None,
        folders=tuple(map(_folder, folders)),
        named=named,
        cert=variables.get("SSL_CERT_FILE")
        or variables.get("REQUESTS_CA_BUNDLE")
        or pip.get("cert"),
        proxy=pip.get("proxy"),
        offline=offline,
        uv_settings=tuple(
            (f"UV_{key.upper().replace('-', '_')}", str(settings[key]))
            for settings in reversed(list(_uv_settings()))
            for key in _UV_SETTINGS
            if key in settings
        ),
    )


def label(source: str) -> str:
    """Name a source for people, without its credentials."""
    return "PyPI" if source == PYPI else without_credentials(source)


def local_path(url: str) -> Path:
    from urllib.request import url2pathname  # slow to import

    return Path(url2pathname(urlsplit(url).path))


def _folder(given: str) -> str:
    if re.match("https?://", given):
        return given
    path = local_path(given) if given.startswith("file:") else Path(given).expanduser()
    if not path.is_dir():
        raise InputError(
            f"{label(given)} is not a folder.", "--find-links takes a folder of wheels."
        )
    return str(path.resolve())


def _uv_index() -> str | None:
    if named := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return re.sub(r"^[\w-]+=", "", named)
    for settings in _uv_settings():
        with logs.suppressed(AttributeError, TypeError):  # not laid out as uv wants it
            defaults = [one.get("url") for one in settings.get("index", []) if one.get("default")]
            pip = settings.get("pip", {}).get("index-url")
            for url in filter(None, (pip, *defaults, settings.get("index-url"))):
                return str(url)
    return None


def _uv_settings() -> Iterator[dict[str, Any]]:
    """Read uv's configuration files, the one that wins first."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        files = [Path(chosen)]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        files = []
    else:
        project = [Path.cwd(), *Path.cwd().parents]
        files = [folder / name for folder in project for name in ("uv.toml", "pyproject.toml")]
        files += [folder / "uv" / "uv.toml" for folder in _config_folders()]
    for file in filter(os.path.isfile, files):
        with logs.suppressed(OSError, ValueError, AttributeError):
            data = tomli.loads(file.read_text(encoding="utf-8"))
            yield data.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else data


def _pip_settings() -> dict[str, str]:
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    files = [
        Path("/etc", name),
        Path.home() / ".pip" / name,
        *(folder / "pip" / name for folder in reversed(_config_folders())),
        Path(sys.prefix, name),
        Path(chosen),
    ]
    parser = configparser.RawConfigParser()
    for file in files if chosen != os.devnull else []:
        with logs.suppressed(configparser.Error, ValueError):
            parser.read(file, encoding="utf-8")
    settings = {
        key.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    for key in ("index-url", "cert", "proxy"):
        if value := os.environ.get("PIP_" + key.upper().replace("-", "_")):
            settings[key] = value
    return settings


def _config_folders() -> list[Path]:
    """List the user's folders, then the system's. uv follows XDG on macOS too."""
    return [
        platformdirs.user_config_path(roaming=True),
        Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"),
        platformdirs.site_config_path(),
        Path("/etc"),
    ]

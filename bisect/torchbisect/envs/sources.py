"""Where wheels come from: the command line, else uv's and pip's settings, else PyPI."""

from __future__ import annotations

import configparser
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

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
    """These are equal to `index`, as in pip."""
    preferred_indexes: tuple[str, ...] = ()
    """A package that one of these has is taken from no other, as in uv."""
    bound: tuple[tuple[str, str], ...] = ()
    """Packages that are looked up on one index alone, each with that index."""
    logins: tuple[str, ...] = field(default=(), repr=False)
    """Addresses with credentials, for an index that a lock file names without them."""
    build_settings: str = ""
    """How the project has source distributions built, as JSON with the keys of uv's settings."""
    named: bool = False
    """The user named `index` and `folders`, so no default source may be used."""
    cert: str | None = None
    proxy: str | None = None
    offline: bool = False
    uv_settings: tuple[tuple[str, str], ...] = ()

    @property
    def addresses(self) -> tuple[str, ...]:
        others = *self.extra_indexes, *self.preferred_indexes, *(url for _, url in self.bound)
        return self.index or "", *self.folders, *others, *self.logins

    def logged_in(self, url: str) -> str:
        """Add to `url` the credentials that are known for that index, or else for its server."""
        address = urlsplit(url)
        for one in sorted(
            self.addresses, key=lambda one: without_login(one).rstrip("/") != url.rstrip("/")
        ):
            login = urlsplit(one)
            server = login.scheme, login.netloc.rpartition("@")[2]
            if "@" in login.netloc and server == address[:2]:
                return address._replace(netloc=login.netloc).geturl()
        return url

    def merged(self, other: WheelSources) -> WheelSources:
        """Return sources that have whatever either has. A package may then have two bindings."""
        if self == other:
            return self
        index = PYPI if other.index == PYPI else self.index
        preferred = tuple(one for one in self.preferred_indexes if one in other.preferred_indexes)
        equals = (
            one
            for side in (self, other)
            for one in (*side.preferred_indexes, *side.extra_indexes, side.index)
            if one and one not in (index, *preferred)
        )
        return replace(
            self,
            index=index,
            folders=tuple(dict.fromkeys(self.folders + other.folders)),
            extra_indexes=tuple(dict.fromkeys(equals)),
            preferred_indexes=preferred,
            bound=tuple(dict.fromkeys(self.bound + other.bound)),
            build_settings=other.build_settings or self.build_settings,
        )

    def __post_init__(self) -> None:
        for address in self.addresses:
            remember_index(address)


def find_sources(index: str | None, folders: tuple[str, ...], offline: bool) -> WheelSources:
    pip = _pip_settings()
    named = bool(index or folders)
    configured = _uv_indexes()
    extra, preferred = [], []
    if not named:
        index = next(iter(configured["default"]), None) or pip.get("index-url") or PYPI
        extra, preferred = pip.get("extra-index-url", "").split(), configured["preferred"]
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
        extra_indexes=tuple(dict.fromkeys(url.rstrip("/") for url in extra if "://" in url)),
        preferred_indexes=tuple(dict.fromkeys(url.rstrip("/") for url in preferred)),
        logins=tuple(url for urls in configured.values() for url in urls),
        named=named,
        cert=variables.get("SSL_CERT_FILE")
        or variables.get("REQUESTS_CA_BUNDLE")
        or pip.get("cert"),
        proxy=pip.get("proxy"),
        offline=offline,
        uv_settings=tuple(
            (f"UV_{key.upper().replace('-', '_')}", str(settings[key]))
            for settings, _ in reversed(list(_uv_settings()))
            for key in _UV_SETTINGS
            if key in settings
        ),
    )


def label(source: str) -> str:
    """Name a source for people, without its credentials."""
    return "PyPI" if source == PYPI else without_credentials(source)


def url_of(index: str) -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import

    return PYPI_SIMPLE_ENDPOINT if index == PYPI else index


def with_login(url: str, prefix: str) -> str:
    """Add to `url` the variables PREFIX_USERNAME and PREFIX_PASSWORD, if they are set."""
    prefix, address = re.sub(r"\W", "_", prefix.upper()), urlsplit(url)
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if not (user or password):
        return url
    login = f"{quote(user, safe='') or address.username or ''}:{quote(password, safe='')}"
    return address._replace(netloc=f"{login}@{address.netloc.rpartition('@')[2]}").geturl()


def without_login(url: str) -> str:
    address = urlsplit(url)
    return url.replace(address.netloc, address.netloc.rpartition("@")[2], 1)


def uv_index_url(table: dict[str, Any]) -> str:
    """Return the address of one of uv's ``[[index]]`` tables, with its login."""
    return with_login(table["url"], f"UV_INDEX_{table.get('name', '')}")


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


def _uv_indexes() -> dict[str, list[str]]:
    """List uv's ``default``, ``preferred`` and ``explicit`` indexes, the one that wins first."""
    found: dict[str, list[str]] = {"default": [], "preferred": [], "explicit": []}
    for kind, variables in (
        ("default", ("UV_DEFAULT_INDEX", "UV_INDEX_URL")),
        ("preferred", ("UV_INDEX", "UV_EXTRA_INDEX_URL")),
    ):
        for word in (word for name in variables for word in os.environ.get(name, "").split()):
            name, url = word.split("=", 1) if re.match(r"[\w-]+=", word) else ("", word)
            found[kind].append(uv_index_url({"name": name, "url": url}))
    for settings, is_project in _uv_settings():
        with logs.suppressed(AttributeError, TypeError, KeyError):  # not laid out as uv wants it
            pip = settings.get("pip", {})
            found["default"] += filter(None, [pip.get("index-url")])
            for table in settings.get("index", []):
                # A project's other indexes serve only when that project is used.
                other = "explicit" if is_project or table.get("explicit") else "preferred"
                found["default" if table.get("default") else other].append(uv_index_url(table))
            found["default"] += filter(None, [settings.get("index-url")])
            if not is_project:
                found["preferred"] += pip.get("extra-index-url", [])
                found["preferred"] += settings.get("extra-index-url", [])
    return found


def _uv_settings() -> Iterator[tuple[dict[str, Any], bool]]:
    """Read uv's configuration files, the one that wins first, and say which are a project's."""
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
            is_project = file.name == "pyproject.toml"
            yield data.get("tool", {}).get("uv", {}) if is_project else data, is_project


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
    for key in ("index-url", "extra-index-url", "cert", "proxy"):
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

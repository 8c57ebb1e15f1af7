"""Reading a project's wheels from an index (PEP 503 and 691) or a folder."""

from __future__ import annotations

import hashlib
import json
import time
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from packaging.tags import Tag
from packaging.utils import BuildTag, InvalidName, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from torchbisect.envs.sources import PYPI, WheelSources, label, local_path
from torchbisect.model.errors import InputError, MachineError
from torchbisect.system import logs
from torchbisect.system.credentials import without_credentials
from torchbisect.system.files import write_whole

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage
    from requests import Response

_FRESH_SECONDS = 600
_SECONDS, _QUICK_SECONDS = 60, 4
_LARGEST = 200 * 10**6
_ENDINGS = (".whl", ".tar.gz", ".zip")


class Unauthorized(MachineError):
    """An index has answered 401."""


class ParsedName(NamedTuple):
    package: str
    version: Version
    build_tag: BuildTag
    tags: frozenset[Tag]


@dataclass(frozen=True, kw_only=True)
class Wheel:
    filename: str
    url: str
    source: str
    sha256: str | None = None
    size: int | None = None
    uploaded: str | None = None
    """An ISO date."""
    requires_python: str | None = None
    yanked: bool = False

    @cached_property
    def parsed(self) -> ParsedName:
        """Raises `ValueError` if the file name is not that of a wheel."""
        return ParsedName(*parse_wheel_filename(self.filename))

    @property
    def host(self) -> str:
        """Empty for a local file."""
        return urlsplit(self.url).netloc if self.url.startswith("http") else ""

    @property
    def identity(self) -> str:
        """Tell the contents apart: by their hash, else by the address and a local file's time."""
        if self.sha256:
            return self.sha256
        with logs.suppressed(OSError):
            if self.url.startswith("file:"):
                status = local_path(self.url).stat()
                return f"{self.url} {status.st_mtime_ns} {status.st_ctime_ns}"
        return f"{self.url} {self.size}"

    def replaced_since(self, moment: float) -> bool:
        """A local wheel has no hash to tell one build from the next."""
        with logs.suppressed(OSError):
            if self.url.startswith("file:") and not self.sha256:
                status = local_path(self.url).stat()  # `mv` and `cp -p` keep an old st_mtime
                return any(moment < t <= time.time() for t in (status.st_mtime, status.st_ctime))
        return False


class Index:
    """Pages are kept in `folder`, and reused for ten minutes unless `fresh` is set."""

    def __init__(self, sources: WheelSources, folder: Path, *, fresh: bool) -> None:
        self.sources = sources
        self.fresh = fresh
        self._folder = folder
        self._read_from: list[str] = []

    def wheels(self, project: str) -> list[Wheel]:
        """List every wheel that the user's sources hold for `project`."""
        return only_wheels(self.files(project))

    def files(self, project: str) -> list[Wheel]:
        """List the source distributions too, whose names `Wheel.parsed` can't read."""
        _require_name(project)
        found = []
        if bound := [index for name, index in self.sources.bound if name == project]:
            return [file for index in bound for file in self._files(index, project)]
        for folder in self.sources.folders:
            found += self._files(folder, "") if "://" in folder else files_in(Path(folder))
        for index in self.sources.preferred_indexes:
            if only_wheels(files := self._files(index.rstrip("/"), project)):
                return found + files
        for index in filter(None, (self.sources.index, *self.sources.extra_indexes)):
            found += self._files(index.rstrip("/"), project)
        return found

    def page(self, source: str, project: str | None, *, quick: bool = False) -> list[Wheel]:
        """List a project's wheels at `source` or, with no project, those that `source` links to.

        With `quick` there is one short try, and the wheels must be served.
        """
        if project is not None:
            _require_name(project)
        return only_wheels(self._files(source, project or "", quick))

    def _files(self, source: str, project: str, quick: bool = False) -> list[Wheel]:
        self._read_from.append(source)
        saved = self._folder / hashlib.sha256(f"{source} {project}".encode()).hexdigest()[:24]
        remote = not source.startswith("file:")
        with logs.suppressed(OSError, ValueError, TypeError):
            recent = 0 <= time.time() - saved.stat().st_mtime + 1 < _FRESH_SECONDS
            if remote and (self.sources.offline or (recent and not self.fresh)):
                known = [Wheel(**wheel) for wheel in json.loads(saved.read_bytes())]
                if only_wheels(known) or self.sources.offline:
                    return known
        if remote and self.sources.offline:
            raise MachineError(
                f"The cache has no list of {project or 'the'} wheels at {label(source)}.",
                "Run once without --offline.",
            )
        files = [
            Wheel(
                filename=file.filename.strip(),
                url=_without_password(file.url),
                source=label(source),
                sha256=file.digests.get("sha256"),
                size=file.size,
                uploaded=file.upload_time.date().isoformat() if file.upload_time else None,
                requires_python=file.requires_python,
                yanked=file.is_yanked,
            )
            for file in self._read(source, project, quick)
            if file.filename.strip().endswith(_ENDINGS)
        ]
        if quick:
            self.require_host(only_wheels(files))
        with logs.suppressed(OSError):
            write_whole(saved, json.dumps([asdict(file) for file in files]))
        return files

    def answers(self, source: str) -> bool:
        """Tell whether an index can be reached at all, with one short try."""
        try:
            if source.startswith("http") and not self.sources.offline:
                self._get(f"{source}/", method="HEAD", one_try=_QUICK_SECONDS)
        except (OSError, ValueError):
            return False
        return True

    def require_host(self, wheels: list[Wheel]) -> None:
        """A firewall may let a page through and refuse the other host that serves its wheels."""
        if self.sources.offline:
            return
        for host in dict.fromkeys(wheel.host for wheel in wheels if wheel.host):
            there = [wheel for wheel in wheels if wheel.host == host]
            # One refusal proves nothing: that wheel may have been withdrawn.
            if (refusal := self._refusal(there[-1])) and self._refusal(there[0]):
                raise MachineError(
                    f"{there[-1].source} lists wheels, and {host} does not serve them: {refusal}.",
                    f"Let {host} through the firewall, or use another index, such as --index pypi.",
                )

    def _refusal(self, wheel: Wheel) -> str:
        from torchbisect.system import web

        url, start = self._with_credentials(wheel.url), {"Range": "bytes=0-1"}
        try:
            response, body = self._get(url, limit=60_000, headers=start, one_try=_QUICK_SECONDS)
        except web.AnswerTooLarge:  # the server ignores ranges
            return ""
        except (OSError, ValueError) as error:
            return web.cause(error)
        if not response.ok:
            return f"HTTP {response.status_code}"
        return "" if body.startswith(b"PK") else "the answer is not a wheel"

    def _with_credentials(self, url: str) -> str:
        return replace(self.sources, logins=(*self.sources.logins, *self._read_from)).logged_in(url)

    def size(self, wheel: Wheel) -> int:
        """Ask the server for the size of a wheel, and return 0 if it does not say."""
        if self.sources.offline:
            return 0
        with logs.suppressed(OSError, ValueError):
            response, _ = self._get(self._with_credentials(wheel.url), method="HEAD")
            return int(response.headers.get("Content-Length", 0)) if response.ok else 0
        return 0

    def part(self, wheel: Wheel, span: range) -> bytes:
        """Download a part of a wheel. Raises `OSError` if the server sends anything else."""
        headers = {"Range": f"bytes={span.start}-{span.stop - 1}", "Accept-Encoding": "identity"}
        response, body = self._get(self._with_credentials(wheel.url), len(span), headers=headers)
        if response.status_code != 206 or len(body) != len(span):
            raise OSError(f"HTTP {response.status_code} for a part of {wheel.filename}")
        return body

    def _read(self, source: str, project: str, quick: bool) -> list[DistributionPackage]:
        # These take half a second to import, which a warm command never pays.
        import pypi_simple
        from requests.exceptions import ChunkedEncodingError

        from torchbisect.system import web

        base = pypi_simple.PYPI_SIMPLE_ENDPOINT.rstrip("/") if source == PYPI else source
        url = f"{base}/{project}/" if project else base
        if url.startswith("file:"):
            file = local_path(url) / "index.html"
            return _from_html(project, file.read_bytes(), url) if file.is_file() else []
        try:
            with logs.suppressed(ChunkedEncodingError, json.JSONDecodeError):  # it was cut short
                return self._download(url, project, quick)
            return self._download(url, project, quick)
        except (OSError, ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
            raise MachineError(
                f"Could not read {label(source)}: {web.cause(error)}.",
                "Check the network and the index's address and credentials, or use --offline.",
            ) from None

    def _download(self, url: str, project: str, quick: bool) -> list[DistributionPackage]:
        from pypi_simple import ACCEPT_JSON_PREFERRED, ProjectPage

        one_try = _QUICK_SECONDS if quick else None
        response, body = self._get(url, headers={"Accept": ACCEPT_JSON_PREFERRED}, one_try=one_try)
        # PyTorch's index answers 403 for a project that it does not have.
        if response.status_code in (403, 404):
            return []
        if response.status_code == 401:
            raise Unauthorized(
                f"Could not read {label(url).removesuffix(f'/{project}/')}: HTTP 401 Unauthorized.",
                "Put the credentials in the index's address, in .netrc, or in uv's variables"
                " UV_INDEX_<NAME>_USERNAME and UV_INDEX_<NAME>_PASSWORD.",
            )
        if not response.ok:
            raise OSError(f"HTTP {response.status_code}")
        if "json" in response.headers.get("Content-Type", ""):
            return ProjectPage.from_json_data(json.loads(body), response.url).packages
        return _from_html(project, body, response.url)

    def _get(self, url: str, limit: int = _LARGEST, **options: Any) -> tuple[Response, bytes]:
        from torchbisect.system import web

        if self.sources.proxy:
            options["proxies"] = dict.fromkeys(("http", "https"), self.sources.proxy)
        return web.get(url, seconds=_SECONDS, limit=limit, verify=self.sources.cert, **options)


def _from_html(project: str, body: bytes, url: str) -> list[DistributionPackage]:
    """Links may carry their upload time, which uv reads and pypi-simple does not."""
    from pypi_simple import DistributionPackage, RepositoryPage

    files = []
    for link in RepositoryPage.from_html(body, url).links:
        files.append(DistributionPackage.from_link(link, project))
        if uploaded := link.get_str_attrib("data-upload-time"):
            with logs.suppressed(ValueError):
                files[-1].upload_time = datetime.fromisoformat(uploaded[:10])
    return files


def _require_name(project: str) -> None:
    """Anything else would make the address of another page, such as the list of all projects."""
    try:
        canonicalize_name(project, validate=True)
    except InvalidName:
        raise InputError(
            f"{project!r} is not the name of a package.", "Name one, as in --package numpy."
        ) from None


def _without_password(url: str) -> str:
    """Keep the query, which may be the signature that the wheel's server asks for."""
    address, mark, query = url.partition("?")
    return without_credentials(address) + mark + query


def only_wheels(files: list[Wheel]) -> list[Wheel]:
    return [file for file in files if file.filename.endswith(".whl")]


def files_in(folder: Path) -> list[Wheel]:
    return [
        Wheel(filename=file.name, url=file.as_uri(), source=str(folder), size=file.stat().st_size)
        for file in sorted(folder.glob("*"))
        if file.name.endswith(_ENDINGS) and file.exists()
    ]

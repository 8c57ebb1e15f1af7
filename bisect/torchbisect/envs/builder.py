"""Turning a candidate into an environment.

A wheel that another environment holds is hard-linked from there. uv installs the others through a
cache that is deleted afterwards, so that removing an environment frees all that only it held.
"""

from __future__ import annotations

import logging
import re
import shutil
import uuid
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from torchbisect.envs import environment, ledger, project_settings, torch
from torchbisect.envs.cache import Donor
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.environment import Environment
from torchbisect.envs.index import Index, Wheel
from torchbisect.envs.interpreters import Interpreter, Interpreters
from torchbisect.envs.ledger import UNSHARED, Copies, Copy
from torchbisect.envs.resolve import Resolved, resolve, write_lines
from torchbisect.envs.uv import NotOnIndex, Unsolvable, Uv, UvFailed
from torchbisect.model.errors import MachineError
from torchbisect.model.progress import Progress
from torchbisect.model.skips import Reason, Skip, Skipped
from torchbisect.system import logs, units
from torchbisect.system.files import long_path
from torchbisect.system.processes import Cancelled

_log = logging.getLogger(__name__)
_WORTH_WAITING_FOR = 10**7
"""A smaller wheel is downloaded again rather than awaited from another build."""
_MALFORMED = re.compile(r"\bzip\b|extract|invalid|malformed|METADATA|RECORD|incompatible", re.I)
_ACCIDENT = re.compile(r"os error|decoding response|sending request|timed out")


class Builder:
    """One attempt at an environment. The caller holds the lease and the lock of its key."""

    def __init__(self, uv: Uv, candidate: Candidate, progress: Progress, *, guess: bool) -> None:
        folders = (*uv.sources.folders, *(url for _, url in candidate.pages))
        self._uv = replace(uv, sources=replace(uv.sources, folders=folders))
        self._cache, self._candidate, self._progress = uv.cache, candidate, progress
        self._guess = guess
        self._folder = uv.cache.envs / candidate.key
        self._venv = self._folder / uuid.uuid4().hex[:8]
        self._origin = f"{candidate.key}/{self._venv.name}"
        self._downloads = self._folder / f"{self._venv.name}-downloads"
        self._wheel: Wheel | None = None
        self._pins: dict[str, str] = {}
        self._copies: Copies = {UNSHARED: Copy(self._origin, ledger.VENV_BYTES)}

    def build(self, pythons: Interpreters) -> Environment:
        """Raises `Skipped` or `MachineError`, and then leaves nothing behind."""
        title = self._candidate.title
        try:
            self._folder.mkdir(exist_ok=True)
            with self._progress.during(f"{title}: choosing dependencies"):
                python, packages = self._choose(pythons)
            self._make_virtualenv(python)
            donors = self._reserve(packages)
            with self._progress.during(f"{title}: installing"):
                self._install(packages, donors)
                return self._finish(python, packages)
        except BaseException:
            self._cache.discard(self._candidate.key)
            raise

    def _choose(self, pythons: Interpreters) -> tuple[Interpreter, list[Resolved]]:
        """Take the first Python that is to be had and on which the requirements can be met."""
        uv, candidate = self._uv, self._candidate
        problems: list[Skip] = []
        for version in candidate.pythons:
            self._wheel = candidate.wheel_for(version)
            try:
                # Only the first choice is worth a download.
                if python := pythons.get(uv, version, fetch=version == candidate.pythons[0]):
                    packages = resolve(uv, candidate, version, Path(python.path), self._folder)
                    _log.debug("%s: Python %s, %s", candidate.title, python.version, packages)
                    return python, packages
            except Skipped as problem:
                problems.append(problem.skip)
            except (NotOnIndex, UvFailed) as error:
                problems.insert(0, _as_skip(uv, error, candidate, self._wheel))
                if not re.search(r"Python|\bABI\b|`cp3\d", str(error)):
                    break
        raise Skipped(problems[0])

    def _make_virtualenv(self, python: Interpreter) -> None:
        # In a relocatable virtualenv, scripts hold no path, so they can be linked into another.
        flags = "--quiet", "--no-project", "--relocatable", "--python", python.path
        try:
            self._uv("venv", *flags, self._venv)
        except UvFailed as error:
            raise MachineError(
                f"Could not make a virtualenv with {python.path}: {error.message}",
                "Repair that interpreter, or choose another with --python.",
            ) from None

    def _reserve(self, packages: list[Resolved]) -> dict[str, Donor]:
        """Wait until the cache has room, and return the donors of the wheels that it holds."""
        key, title = self._candidate.key, self._candidate.title
        self._cache.measure_other_folders(only_if_stale=True)
        estimates = self._copies | {one.identity: self._estimate(one) for one in packages}
        least = sum(one.download_bytes for one in packages)
        while True:
            donors = self._cache.reserve(
                key, title, estimates, minimum_bytes=least, guess=self._guess
            )
            if donors is not None:
                self._copies = estimates | {wheel: donor.copy for wheel, donor in donors.items()}
                return donors
            with self._progress.during(f"{title}: waiting for room in the cache"):
                self._pause(0.5)

    def _install(self, packages: list[Resolved], donors: dict[str, Donor]) -> None:
        """Link before evicting, since a donor may be evicted. Wait for other builds last."""
        self._pins = {one.name: one.pin for one in packages}
        late = project_settings.built_against_others(self._uv.sources)
        built_last = [one for one in packages if one.name in late]
        packages = [one for one in packages if one.name not in late]
        awaited = [
            one
            for one in packages
            if one.identity in donors
            and not donors[one.identity].finished
            and not 0 < one.download_bytes < _WORTH_WAITING_FOR
        ]
        self._download(self._link([one for one in packages if one not in awaited], donors))
        for origin in {donors[one.identity].copy.origin for one in awaited}:
            while self._cache.is_building(origin):
                self._pause(0.1)
        self._download(self._link(awaited, donors))
        self._download(self._link(built_last, donors))

    def _link(self, packages: list[Resolved], donors: dict[str, Donor]) -> list[Resolved]:
        """Link what undamaged donors have of `packages`, and return the others."""
        by_donor: dict[str, list[str]] = {}
        for one in packages:
            if donor := donors.get(one.identity):
                by_donor.setdefault(donor.key, []).append(one.name)
        site, linked = environment.site_packages(self._venv), []
        for key, names in by_donor.items():
            with logs.suppressed(OSError, StopIteration, KeyError):  # it is being evicted
                env = environment.load(self._cache.envs / key)
                if env and env.sealed():
                    linked += environment.link_packages(env, names, site)
        return [one for one in packages if one.name not in linked]

    def _download(self, packages: list[Resolved]) -> None:
        if not packages:
            return
        uv, candidate = replace(self._uv, downloads=self._downloads), self._candidate
        if uv.sources.offline and not all(one.is_local for one in packages):
            raise Skipped(Skip(Reason.NOT_CACHED))
        self._copies |= {one.identity: self._estimate(one) for one in packages}
        self._cache.record(candidate.key, candidate.title, self._copies)
        if not uv.sources.offline:
            self._announce(packages)
        write_lines(self._folder / "pins.txt", [one.requirement for one in packages])
        flags = ["--quiet", "--no-deps", *uv.source_flags(candidate.sdists)]
        flags += project_settings.build_flags(uv.sources, self._pins, self._folder, installing=True)
        wanted = [one.requirement.partition(" --hash")[0] for one in packages]
        for file in project_settings.binding_files(uv.sources, wanted, self._folder):
            flags += ["-r", file]
        python = environment.venv_python(self._venv)
        try:
            uv("pip", "install", *flags, "--python", python, "-r", "pins.txt", cwd=self._folder)
        except (NotOnIndex, UvFailed) as error:
            raise Skipped(_as_skip(uv, error, candidate, self._wheel)) from None
        shutil.rmtree(long_path(self._downloads), ignore_errors=True)

    def _announce(self, packages: list[Resolved]) -> None:
        _log.debug("%s: fetching %s", self._candidate.title, [one.name for one in packages])
        line = f"{self._candidate.title}: downloading"
        if download := sum(one.download_bytes for one in packages):
            on_disk = ledger.VENV_BYTES + sum(self._estimate(one).size for one in packages)
            line += f" {units.size(download)}, about {units.size(on_disk)} on disk"
        self._progress.tell(f"{line}, in case it is needed" if self._guess else line)

    def _finish(self, python: Interpreter, packages: list[Resolved]) -> Environment:
        """Write the manifest, and record the real sizes in place of the estimates."""
        site = environment.site_packages(self._venv)
        try:
            seal, sizes = environment.seal(site), ledger.measure(site)
        except (FileNotFoundError, ValueError) as error:
            detail = f"A wheel's list of its files is wrong: {error}"
            raise Skipped(Skip(Reason.INSTALL_FAILED, detail=detail)) from None
        found = environment.distributions(site)
        env = Environment(
            venv=str(self._venv),
            python=python.version,
            home=python.home,
            packages={name: version for name, (version, _) in found.items()},
            seal=seal,
        )
        if (release := self._candidate.release) and self._wheel:
            info = found[release.package][1]
            env = replace(
                env,
                package=release.package,
                version=release.version,
                module=environment.import_name(release.package, info),
                wheel=self._wheel.filename,
                flavour=release.flavour,
                source=self._wheel.source,
                pinned=environment.exact_pins(info),
            )
        copies = {UNSHARED: Copy(self._origin, sizes[UNSHARED])}
        for one in packages:
            copies[one.identity] = Copy(self._copies[one.identity].origin, sizes.get(one.name, 0))
        self._cache.record(self._candidate.key, self._candidate.title, copies, is_final=True)
        env.save()
        return env

    def _estimate(self, package: Resolved) -> Copy:
        """GPU code is compressed already, while Python and CPU code shrink much more."""
        is_dense = package.download_bytes > 400e6 or package.name.startswith("nvidia-")
        return Copy(self._origin, package.download_bytes * (2 if is_dense else 4))

    def _pause(self, seconds: float) -> None:
        if self._uv.stop.wait(seconds):
            raise Cancelled


def _as_skip(
    uv: Uv, error: NotOnIndex | UvFailed, candidate: Candidate, wheel: Wheel | None
) -> Skip:
    """Turn a failure of uv into a skip, or raise it again unless the candidate is to blame."""
    reason = error.args[0]
    if isinstance(error, Unsolvable):
        detail = reason.partition(": ")[2] or reason
        for name in torch.COMPANIONS:
            if candidate.package == "torch" and re.search(rf"\b{name}\b", detail):
                return Skip(Reason.NO_COMPANION, name)
        return Skip(Reason.UNSOLVABLE, detail=detail)
    if found := re.search(r"Hash mismatch for `([\w.-]+)", reason):
        return Skip(Reason.WRONG_HASH, found[1])
    if isinstance(error, NotOnIndex) and (refused := re.search(r"https?://\S+\.whl", reason)):
        _require_host(uv, candidate, wheel, refused[0])
    if isinstance(error, UvFailed):
        # uv has tried several times, so a wheel that is still malformed was published so.
        own = wheel and (f"`{candidate.package}`" in reason or wheel.filename in reason)
        if not own or not _MALFORMED.search(reason) or _ACCIDENT.search(reason):
            raise error
    return Skip(Reason.INSTALL_FAILED, detail=reason)


def _require_host(uv: Uv, candidate: Candidate, wheel: Wheel | None, refused: str) -> None:
    """Raise `MachineError` if the host of the address `refused` serves no other wheel either."""
    index, address = Index(uv.sources, uv.cache.pages, fresh=False), urlsplit(refused)
    filename = unquote(address.path.rpartition("/")[2])
    project = canonicalize_name(filename.partition("-")[0])
    listed = index.wheels(project)
    if page := dict(candidate.pages).get(project):
        listed = index.page(page, None)
    elif wheel and wheel.filename == filename and wheel not in listed:
        listed = index.page(wheel.source, project)
    index.require_host([w for w in listed if w.host == address.netloc and w.filename != filename])

"""Turning a candidate into an environment."""

from __future__ import annotations

import logging
import re
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from torchbisect.envs import bytecode, environment, torch
from torchbisect.envs.cache import Reservation
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.environment import Environment
from torchbisect.envs.index import Index, Wheel
from torchbisect.envs.interpreters import Interpreter, Interpreters
from torchbisect.envs.resolve import Resolution, named_in, resolve, unpacked_size
from torchbisect.envs.uv import DamagedCache, NotOnIndex, Unsolvable, Uv, UvFailed
from torchbisect.model.errors import MachineError
from torchbisect.model.progress import Progress
from torchbisect.model.skips import Reason, Skip, Skipped
from torchbisect.system import units
from torchbisect.system.processes import Cancelled

_log = logging.getLogger(__name__)
_VENV_BYTES = 200_000
_MALFORMED = re.compile(r"\bzip\b|extract|invalid|malformed|METADATA|RECORD|incompatible", re.I)
_ACCIDENT = re.compile(r"os error|decoding response|sending request|timed out")


def build(
    uv: Uv,
    candidate: Candidate,
    key: str,
    pythons: Interpreters,
    progress: Progress,
    *,
    guess: bool,
) -> Environment:
    """The caller holds the lease and lock of `key`. Raises `Skipped` or `MachineError`."""
    pages = (*uv.sources.folders, *(url for _, url in candidate.pages))
    uv = replace(uv, sources=replace(uv.sources, folders=pages))
    folder = uv.cache.envs / key
    try:
        folder.mkdir(exist_ok=True)
        release = candidate.release
        if release and not guess:
            uv.cache.claim(key, environment.pin(release.package, release.version))
        with progress.during(f"{candidate.title}: choosing dependencies"):
            plan = _choose(uv, candidate, pythons, folder)
        missing = _make_room(uv, plan, progress, guess)
        with progress.during(f"{candidate.title}: installing"):
            env = _install(uv, plan, missing)
    except BaseException:
        uv.cache.discard(key)
        raise
    uv.cache.settle(key, candidate.title)
    return env


@dataclass(frozen=True)
class _Plan:
    candidate: Candidate
    wheel: Wheel | None
    python: Interpreter
    resolution: Resolution
    folder: Path


def _choose(uv: Uv, candidate: Candidate, pythons: Interpreters, folder: Path) -> _Plan:
    problems: list[Skip] = []
    for version in candidate.pythons:
        wheel = candidate.wheel_for(version)
        try:
            # Only the first choice is worth a download.
            if python := pythons.get(uv, version, fetch=version == candidate.pythons[0]):
                resolution = resolve(uv, candidate, wheel, Path(python.path), folder)
                _log.debug("%s: Python %s, %s", candidate.title, python.version, resolution.sizes)
                return _Plan(candidate, wheel, python, resolution, folder)
        except Skipped as problem:
            problems.append(problem.skip)
        except (NotOnIndex, UvFailed) as error:
            problems.insert(0, _as_skip(uv, error, candidate, wheel))
            if not re.search(r"Python|\bABI\b|`cp3\d", str(error)):
                break
    raise Skipped(problems[0])


def _make_room(uv: Uv, plan: _Plan, progress: Progress, guess: bool) -> list[str]:
    """Returns the packages that uv has no copy of."""
    title, sizes = plan.candidate.title, plan.resolution.sizes
    present = uv.cache.uv.sound(sizes, uv.stop)
    missing = _sizes(uv, plan, sizes.keys() - present)
    while True:
        download = sum(missing.values())
        likely = sum(unpacked_size(*item) for item in missing.items()) + _VENV_BYTES
        reservation = Reservation(plan.folder.name, title, list(sizes), download, likely, guess)
        if uv.cache.reserve(reservation, uv.stop):
            break
        with progress.during(f"{title}: waiting for room in the cache"):
            if uv.stop.wait(0.5):
                raise Cancelled
        # A build that waits holds no copies, so others may have evicted them.
        gone = present - set(uv.cache.uv.copies().values())
        present -= gone
        missing |= _sizes(uv, plan, gone)
    if missing and not uv.sources.offline:
        amount = f" {units.size(download)}, about {units.size(likely)} on disk" if download else ""
        why = ", in case it is needed" if guess else ""
        progress.tell(f"{title}: downloading{amount}{why}")
    return [pin.partition("==")[0] for pin in missing]


def _sizes(uv: Uv, plan: _Plan, pins: set[str]) -> dict[str, int]:
    """What each of `pins` takes to download."""
    wheel = plan.wheel
    if uv.sources.offline and not (wheel and wheel.url.startswith("file:")):
        return {}  # nothing can be downloaded, so nothing is evicted for it
    sizes = {pin: plan.resolution.sizes[pin] for pin in pins}
    for pin in sizes:
        if wheel and pin.startswith(f"{plan.candidate.package}=="):
            sizes[pin] = wheel.size or Index(uv.sources, uv.cache.pages, fresh=True).size(wheel)
    return sizes


def _install(uv: Uv, plan: _Plan, missing: list[str]) -> Environment:
    flags = uv.source_flags(plan.candidate.sdists)
    if plan.candidate.package in missing and not uv.sources.offline:
        # For a wheel given by its address, uv does not notice that its copy has been evicted.
        flags.append(f"--refresh-package={plan.candidate.package}")
    try:
        env = _fill_virtualenv(uv, plan, flags)
    except DamagedCache as damage:
        names = [pin.partition("==")[0] for pin in plan.resolution.sizes]
        uv.cache.uv.forget(named_in(str(damage), names) or names, uv.stop)
        try:
            env = _fill_virtualenv(uv, plan, flags)
        except DamagedCache as again:
            if "os error" in again.message:
                raise
            # A new download is no better, so the wheel was published that way.
            raise Skipped(Skip(Reason.INSTALL_FAILED, detail=again.reason)) from None
    bytecode.borrow(env, uv.cache.envs)
    env.save()
    return env


def _fill_virtualenv(uv: Uv, plan: _Plan, flags: list[str]) -> Environment:
    venv, python = plan.folder / uuid.uuid4().hex[:8], plan.python
    try:
        uv("venv", "--quiet", "--no-project", "--python", python.path, venv)
    except UvFailed as error:
        raise MachineError(
            f"Could not make a virtualenv with {python.path}: {error.message}",
            "Repair that interpreter, or choose another with --python.",
        ) from None
    try:
        what = "--python", environment.venv_python(venv), "-r", plan.resolution.file
        uv("pip", "install", "--quiet", "--no-deps", *flags, *what, cwd=plan.folder)
    except (NotOnIndex, UvFailed) as error:
        raise Skipped(_as_skip(uv, error, plan.candidate, plan.wheel)) from None
    site = environment.site_packages(venv)
    try:
        seal = environment.seal(site)
    except FileNotFoundError as error:  # uv links what its copy has, whether or not that is all
        raise DamagedCache(f"{error.filename} is missing.") from None
    found = environment.distributions(site)
    packages = {name: version for name, (version, _) in found.items()}
    env = Environment(
        venv=str(venv), python=python.version, home=python.home, packages=packages, seal=seal
    )
    release = plan.candidate.release
    if not (release and plan.wheel):
        return env
    info = found[release.package][1]
    return replace(
        env,
        package=release.package,
        version=release.version,
        module=environment.import_name(release.package, info),
        wheel=plan.wheel.filename,
        flavour=release.flavour,
        source=plan.wheel.source,
        pinned=environment.exact_pins(info),
    )


def _as_skip(
    uv: Uv, error: NotOnIndex | UvFailed, candidate: Candidate, wheel: Wheel | None
) -> Skip:
    """Raises `error` again unless the candidate is surely to blame."""
    reason = error.args[0]
    if isinstance(error, Unsolvable):
        detail = reason.partition(": ")[2] or reason
        for name in torch.FAMILY[1:]:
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
    """Raises `MachineError` if the host of the address `refused` serves no other wheel either."""
    index, address = Index(uv.sources, uv.cache.pages, fresh=False), urlsplit(refused)
    filename = unquote(address.path.rpartition("/")[2])
    project = canonicalize_name(filename.partition("-")[0])
    listed = index.wheels(project)
    if page := dict(candidate.pages).get(project):
        listed = index.page(page, "")
    elif wheel and wheel.filename == filename and wheel not in listed:
        listed = index.page(wheel.source, project)
    index.require_host([w for w in listed if w.host == address.netloc and w.filename != filename])

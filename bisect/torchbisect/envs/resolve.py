"""Choosing the exact version of every package, as of the candidate's day."""

from __future__ import annotations

import functools
import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchbisect.envs import project_settings, torch, torch_index
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.index import Index, Wheel, list_folder
from torchbisect.envs.machines import Python, tag_ranks, this_machine
from torchbisect.envs.uv import Unsolvable, Uv
from torchbisect.system import logs

_log = logging.getLogger(__name__)
_UNDATED = "false"
MISDATED = ("atomicwrites",)
"""All its releases were uploaded again in 2022. Without it, a day in 2019 gets pytest 3.5."""
_MOST_ATTEMPTS = 12
_Entry = dict[str, Any]
"""A package in pylock.toml."""


@dataclass(frozen=True, kw_only=True)
class Resolved:
    """One package of an environment."""

    name: str
    requirement: str = field(repr=False)
    """A line for uv, with the exact version and the hashes. An address may hold a password."""
    pin: str = field(repr=False)
    """The same as a plain requirement, by which another package's build can ask for it."""
    identity: str
    """Two packages with the same identity install the same files."""
    download_bytes: int
    """It is 0 where the index doesn't say."""
    is_local: bool


def resolve(
    uv: Uv, candidate: Candidate, python: Python, interpreter: Path, folder: Path
) -> list[Resolved]:
    """Choose the packages of `candidate`. An extra that can't be had is left out."""
    extras = [name for name in candidate.extras if (uv.sources, name) not in uv.absent]
    while True:
        attempt = functools.partial(_compile, uv, candidate, python, interpreter, folder, extras)
        try:
            entries = _dated(attempt, candidate) if candidate.date else attempt(None, {})
            packages = [_resolved(uv, candidate, python, entry) for entry in entries]
            return _tied_to_their_builds(packages, uv)
        except Unsolvable as refusal:
            if not (blamed := named_in(str(refusal), extras)):
                raise
            _log.debug("%s does without %s", candidate.title, blamed[0])
            extras.remove(blamed[0])
            if f" {blamed[0]} was not found in the package registry" in str(refusal):
                uv.absent.add((uv.sources, blamed[0]))


def _tied_to_their_builds(packages: list[Resolved], uv: Uv) -> list[Resolved]:
    """What was compiled against one torch must not be linked into an environment with another."""
    late = project_settings.built_against_others(uv.sources)
    others = hashlib.sha256(repr([one.identity for one in packages]).encode()).hexdigest()[:16]
    return [
        replace(one, identity=f"{one.name}-{others}") if one.name in late else one
        for one in packages
    ]


def _dated(
    attempt: Callable[[str | None, dict[str, str]], list[_Entry]], candidate: Candidate
) -> list[_Entry]:
    """A package with no usable wheel on the candidate's day gets a later one, and no other does."""
    day = date.fromisoformat(candidate.date or "")
    steps = [*(str(day + timedelta(days=days)) for days in (180, 730)), _UNDATED]
    later: dict[str, str] = {}
    names: list[str] = []
    for _ in range(_MOST_ATTEMPTS):
        try:
            return attempt(candidate.date, later)
        except Unsolvable as refusal:
            bare = re.search(r"([\w.-]+?)(?:[=<>]\S+)? ha(?:s|ve) no usable wheels", str(refusal))
            if bare and bare[1] not in (*later, candidate.package):
                later[bare[1]] = _UNDATED
                continue
            # If no date at all helps, this raises.
            names = names or [entry["name"] for entry in attempt(None, {})]
            movable = [n for n in names if n != candidate.package and later.get(n) != _UNDATED]
            if not (blamed := named_in(str(refusal), movable)):
                break
            step = steps.index(later[blamed[0]]) + 1 if blamed[0] in later else 0
            later[blamed[0]] = steps[step]
    return attempt(None, {})


def named_in(reason: str, names: list[str]) -> list[str]:
    """List the `names` that uv's reasoning mentions, which begins with the root of the trouble."""
    return [word for word in re.findall(r"\w[\w.-]*\w", reason) if word in names]


def _compile(
    uv: Uv,
    candidate: Candidate,
    python: Python,
    interpreter: Path,
    folder: Path,
    extras: list[str],
    cutoff: str | None,
    later: dict[str, str],
) -> list[_Entry]:
    wanted = [*candidate.requirements, *extras]
    if wheel := candidate.wheel_for(python):
        # The exact file: uv otherwise assumes that all wheels of a version share their metadata.
        wanted.insert(0, _exact_file(candidate.package, wheel))
    if candidate.complete:
        wanted = [_exactly(text) for text in wanted]
    write_lines(folder / "wanted.txt", wanted)
    others = project_settings.public_requirements(wanted)
    flags = ["--quiet", "--python", str(interpreter), *uv.source_flags(candidate.sdists)]
    flags += list_flags(folder, _constraints(candidate), candidate.overrides, candidate.excluded)
    flags += project_settings.build_flags(uv.sources, others, folder, installing=False)
    flags += project_settings.binding_files(uv.sources, wanted, folder)
    if candidate.complete:
        flags.append("--no-deps")
    if cutoff:
        undated = [name for name, _ in candidate.pages] + [
            text.split("==")[0] for text in candidate.held
        ]
        # PyTorch's index has no times of release.
        undated += [name for name, index in uv.sources.bound if torch_index.is_folder(index)]
        own_dates = later | dict.fromkeys((*undated, *MISDATED), _UNDATED)
        flags.append(f"--exclude-newer={cutoff}")
        flags += [f"--exclude-newer-package={name}={day}" for name, day in own_dates.items()]
    if candidate.held:
        _hold(uv, candidate.held, flags, folder)
        flags.append("--constraints=held.txt")
    # Only pylock.toml has sizes, but to write it uv downloads every wheel that has no hash.
    may_lack_hashes = candidate.sources.folders or (wheel and not wheel.sha256)
    file = folder / ("resolved.txt" if may_lack_hashes else "pylock.toml")
    file.unlink(missing_ok=True)
    flags += ["--no-header", "--no-annotate", f"--output-file={file.name}"]
    uv.compile("wanted.txt", *flags, cwd=folder)
    text = file.read_text(encoding="utf-8")
    if not may_lack_hashes:
        return list(tomli.loads(text).get("packages", []))
    lines = (line for line in text.splitlines() if line and not line.startswith("#"))
    return [_as_entry(Requirement(line), candidate) for line in lines]


def _as_entry(pin: Requirement, candidate: Candidate) -> _Entry:
    """Describe a pin as pylock.toml would, as far as the folders of wheels tell."""
    name = canonicalize_name(pin.name)
    if pin.url:
        listed = [{"url": pin.url}] if pin.url.endswith(".whl") else []
        return {"name": name, "archive": {"url": pin.url}, "wheels": listed}
    version, wheels = next(iter(pin.specifier)).version, []
    for folder in candidate.sources.folders:
        for wheel in [] if "://" in folder else list_folder(Path(folder)):
            with logs.suppressed(ValueError):
                if (wheel.parsed.package, wheel.parsed.version) == (name, Version(version)):
                    wheels.append({"url": wheel.url, "size": wheel.size})
    return {"name": name, "version": version, "wheels": wheels}


def _exactly(pin: str) -> str:
    """``==2.6.0`` would also take ``2.6.0+cpu``, and prefer it."""
    return re.sub(r"^([\w.-]+)==(?=[\w.!]+$)", r"\1===", pin)


def _exact_file(name: str, wheel: Wheel) -> str:
    return f"{name} @ {wheel.url}" + (f"#sha256={wheel.sha256}" if wheel.sha256 else "")


def _resolved(uv: Uv, candidate: Candidate, python: Python, entry: _Entry) -> Resolved:
    name, own = entry["name"], candidate.wheel_for(python)
    if own and name == candidate.package:
        wheels, requirement = [own], _exact_file(name, own)
        size = own.size or Index(uv.sources, uv.cache.pages, fresh=True).size(own)
    else:
        wheels = [] if name in candidate.sdists else _installable_wheels(entry, python)
        requirement, size = _pinned(entry), max((wheel.size or 0 for wheel in wheels), default=0)
    # Without a list of its wheels, a package is shared only within one Python and one source.
    sources = replace(uv.sources, offline=False)
    contents = sorted(wheel.identity for wheel in wheels) or [repr((entry, python, sources))]
    addresses = [wheel.url for wheel in wheels] or [address_of(entry) or sources.index or "file:"]
    return Resolved(
        name=name,
        requirement=requirement,
        pin=f"{name} @ {wheels[0].url}" if wheels else requirement.partition(" --hash")[0],
        identity=f"{name}-{hashlib.sha256(repr(contents).encode()).hexdigest()[:16]}",
        download_bytes=size,
        is_local=any("file:" in address.partition("//")[0] for address in addresses),
    )


def _installable_wheels(entry: _Entry, python: Python) -> list[Wheel]:
    """List those wheels of a package in pylock.toml among which uv will choose on this machine."""
    accepted = tag_ranks(this_machine(with_gpu=False).platforms, python)
    wheels = []
    for listed in entry.get("wheels", []):
        url = listed.get("url") or Path(listed["path"]).as_uri()
        wheel = Wheel(
            filename=listed.get("name") or unquote(urlsplit(url).path.rpartition("/")[2]),
            url=url,
            source="",
            sha256=listed.get("hashes", {}).get("sha256"),
            size=listed.get("size"),
        )
        if not wheel.parsed.tags.isdisjoint(accepted):
            wheels.append(wheel)
    return wheels


def list_flags(
    folder: Path,
    constraints: Iterable[object],
    overrides: Iterable[object],
    excludes: Iterable[str],
) -> list[str]:
    """Write each list to a file in `folder`, and return the flags that name them."""
    lists = {"constraints": constraints, "overrides": overrides, "excludes": excludes}
    for name, lines in lists.items():
        write_lines(folder / f"{name}.txt", lines)
    return [f"--{name}={name}.txt" for name in lists]


def _hold(uv: Uv, held: Sequence[str], flags: list[str], folder: Path) -> None:
    """Leave in held.txt the versions that are nearest to `held`."""
    file, flags = folder / "held.txt", ["--output-file=held.txt", *flags]
    # uv keeps the versions in an existing output file wherever the requirements allow.
    write_lines(file, held)
    uv.compile(*flags, "wanted.txt", cwd=folder)
    chosen = dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", file.read_text(encoding="utf-8")))
    raised = {
        name: Version(version).public
        for name, _, version in (text.partition("==") for text in held)
        if Version(chosen.get(name, version)) > Version(version)
    }
    if raised:  # each went to the newest that fits
        write_lines(file, [f"{name}=={chosen[name]}" for name in chosen if name not in raised])
        write_lines(folder / "raised.txt", [f"{name}>={least}" for name, least in raised.items()])
        uv.compile(*flags, "wanted.txt", "raised.txt", "--resolution=lowest-direct", cwd=folder)


def address_of(entry: _Entry) -> str:
    """Return where a package in pylock.toml comes from, if that is not an index."""
    if vcs := entry.get("vcs"):
        inside = f"#subdirectory={vcs['subdirectory']}" if vcs.get("subdirectory") else ""
        return f"{vcs['type']}+{vcs['url']}@{vcs['commit-id']}{inside}"
    archive = entry.get("archive")
    return (archive.get("url") or Path(archive["path"]).as_uri()) if archive else ""


def _pinned(entry: _Entry) -> str:
    if address := address_of(entry):
        return f"{entry['name']} @ {address}"
    digests = [wheel.get("hashes", {}).get("sha256") for wheel in entry.get("wheels", [])]
    hashes = [f"--hash=sha256:{digest}" for digest in digests] if all(digests) else []
    return " ".join([_exactly(f"{entry['name']}=={entry['version']}"), *hashes])


def _constraints(candidate: Candidate) -> list[str]:
    """List the candidate's constraints, but for packages whose version the user chose."""
    chosen = set()
    for requirement in map(Requirement, candidate.requirements):
        name = canonicalize_name(requirement.name)
        is_exact = any(one.operator in ("==", "===") for one in requirement.specifier)
        # A companion that was built for another torch does not load, so a range can't choose it.
        if requirement.url or is_exact or (requirement.specifier and name not in torch.COMPANIONS):
            chosen.add(name)
    return [
        constraint
        for constraint in candidate.constraints
        if canonicalize_name(Requirement(constraint).name) not in chosen
    ]


def write_lines(file: Path, lines: Iterable[object]) -> None:
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

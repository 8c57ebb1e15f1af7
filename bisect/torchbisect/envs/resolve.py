"""Choosing the exact version of every package, as of the candidate's day."""

from __future__ import annotations

import functools
import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchbisect.envs import project_settings, torch
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.index import Index, Wheel, files_in
from torchbisect.envs.machines import Python, tag_ranks, this_machine
from torchbisect.envs.uv import Unsolvable, Uv
from torchbisect.system import logs

_log = logging.getLogger(__name__)
UNDATED = "false"
_MISDATED = ("atomicwrites",)
"""All its releases were uploaded again in 2022. Without it, a day in 2019 gets pytest 3.5."""
_MOST_ATTEMPTS = 12
Entry = dict[str, Any]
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


@dataclass(frozen=True)
class Resolution:
    """One call of uv's resolver, whose files go in `folder`."""

    uv: Uv
    folder: Path
    wanted: list[str]
    flags: list[str]
    constraints: Sequence[object] = ()
    overrides: Sequence[object] = ()
    excludes: Sequence[str] = ()
    beside: Sequence[str] = ()
    """The environment's other requirements, which a build may need."""

    def run(self, output: str, preferred: Mapping[str, str] | None = None) -> list[Entry]:
        """Raises `NotOnIndex`. A text file for `output` can have `preferred` versions."""
        sources, folder, file = self.uv.sources, self.folder, self.folder / output
        flags = ["--quiet", "--no-header", "--no-annotate", f"--output-file={output}", *self.flags]
        write_lines(folder / "wanted.txt", self.wanted)
        for name in ("constraints", "overrides", "excludes"):
            write_lines(folder / f"{name}.txt", getattr(self, name))
            flags.append(f"--{name}={name}.txt")
        others = project_settings.public_requirements([*self.beside, *self.wanted])
        flags += project_settings.build_flags(sources, others, folder, installing=False)
        flags += project_settings.binding_files(sources, self.wanted, folder)
        file.unlink(missing_ok=True)
        if preferred:  # uv keeps the versions in an existing output wherever it can
            write_lines(file, (f"{name}=={version}" for name, version in preferred.items()))
        self.uv.compile("wanted.txt", *flags, cwd=folder)
        text = file.read_text(encoding="utf-8")
        if file.suffix == ".toml":
            return list(tomli.loads(text).get("packages", []))
        lines = (line for line in text.splitlines() if line and not line.startswith("#"))
        return [_as_entry(Requirement(line), sources.folders) for line in lines]


def resolve(
    uv: Uv, candidate: Candidate, python: Python, interpreter: Path, folder: Path
) -> list[Resolved]:
    """Choose the packages of `candidate`. An extra that can't be had is left out."""
    extras = [name for name in candidate.extras if (uv.sources, name) not in uv.absent]
    while True:
        attempt = functools.partial(_compile, uv, candidate, python, interpreter, folder, extras)
        try:
            entries = _dated(attempt, candidate) if candidate.date else attempt(None, {})
            entries.sort(key=lambda entry: entry["name"])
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
    attempt: Callable[[str | None, dict[str, str]], list[Entry]], candidate: Candidate
) -> list[Entry]:
    """A package with no usable wheel on the candidate's day gets a later one, and no other does."""
    day = date.fromisoformat(candidate.date or "")
    steps = [*(str(day + timedelta(days=days)) for days in (180, 730)), UNDATED]
    later: dict[str, str] = {}
    names: list[str] = []
    for _ in range(_MOST_ATTEMPTS):
        try:
            return attempt(candidate.date, later)
        except Unsolvable as refusal:
            bare = re.search(r"([\w.-]+?)(?:[=<>]\S+)? ha(?:s|ve) no usable wheels", str(refusal))
            if bare and bare[1] not in (*later, candidate.package):
                later[bare[1]] = UNDATED
                continue
            # If no date at all helps, this raises.
            names = names or [entry["name"] for entry in attempt(None, {})]
            movable = [n for n in names if n != candidate.package and later.get(n) != UNDATED]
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
) -> list[Entry]:
    wheel = candidate.wheel_for(python)
    # Only pylock.toml has sizes, but to write it uv downloads every wheel that has no hash.
    may_lack_hashes = candidate.sources.folders or (wheel and not wheel.sha256)
    output = "resolved.txt" if may_lack_hashes else "pylock.toml"
    flags = ["--python", str(interpreter), *uv.source_flags(candidate.sdists)]
    resolution = Resolution(uv, folder, [*candidate.requirements, *extras], flags)
    if candidate.complete:
        return _looked_up(resolution, output)
    if wheel:  # uv otherwise assumes that all wheels of a version share their metadata
        resolution.wanted.insert(0, _exact_file(candidate.package, wheel))
    own_dates = later | dict.fromkeys(_undated(uv, candidate), UNDATED)
    limited = replace(
        resolution,
        flags=[*flags, *date_flags(cutoff, own_dates)],
        constraints=_constraints(candidate),
        overrides=candidate.overrides,
        excludes=candidate.excluded,
    )
    if not candidate.held:
        return limited.run(output)
    entries = _nearest(limited, dict(text.split("==") for text in candidate.held))
    own = [entry for entry in entries if entry["name"] == candidate.package]
    others = [_pinned(entry) for entry in entries if entry not in own]
    return own + _looked_up(replace(resolution, wanted=others), output, built_beside=limited.wanted)


def _undated(uv: Uv, candidate: Candidate) -> list[str]:
    """PyTorch's index has no times of release, and a held version may be of any day."""
    names = [name for name, index in uv.sources.bound if torch.is_index_folder(index)]
    names += [name for name, _ in candidate.pages]
    return names + [text.split("==")[0] for text in candidate.held]


def date_flags(day: str | None, own_dates: Mapping[str, str]) -> list[str]:
    own = {**own_dates, **dict.fromkeys(_MISDATED, UNDATED)}
    exceptions = (f"--exclude-newer-package={name}={date}" for name, date in own.items())
    return [f"--exclude-newer={day}", *exceptions] if day else []


def _looked_up(
    resolution: Resolution, output: str, built_beside: Sequence[str] = ()
) -> list[Entry]:
    """Describe exact pins. Neighbouring environments share most, so each is asked about once."""
    uv, pins = resolution.uv, [_exactly(text) for text in resolution.wanted]
    known = uv.known.setdefault((uv.sources, output, *resolution.flags), {})
    unknown = {canonicalize_name(Requirement(pin).name): pin for pin in pins if pin not in known}
    if unknown:
        flags, beside = [*resolution.flags, "--no-deps"], [*built_beside, *resolution.wanted]
        rest = replace(resolution, wanted=[*unknown.values()], flags=flags, beside=beside)
        known |= {unknown[entry["name"]]: entry for entry in rest.run(output)}
    return [known[pin] for pin in pins if pin in known]


def _nearest(resolution: Resolution, held: Mapping[str, str]) -> list[Entry]:
    entries = resolution.run("held.txt", preferred=held)
    chosen = {entry["name"]: entry["version"] for entry in entries if "version" in entry}
    raised = [name for name, pin in held.items() if Version(chosen.get(name, pin)) > Version(pin)]
    if not raised:
        return entries
    # Each went to the newest that fits.
    least = [f"{name}>={Version(held[name]).public}" for name in raised]
    flags = [*resolution.flags, "--resolution=lowest-direct"]
    again = replace(resolution, wanted=[*resolution.wanted, *least], flags=flags)
    return again.run("held.txt", {name: chosen[name] for name in chosen if name not in raised})


def _as_entry(pin: Requirement, folders: Sequence[str]) -> Entry:
    """Describe a pin as pylock.toml would, as far as the folders of wheels tell."""
    name = canonicalize_name(pin.name)
    if pin.url:
        listed = [{"url": pin.url}] if pin.url.endswith(".whl") else []
        return {"name": name, "archive": {"url": pin.url}, "wheels": listed}
    version, wheels = next(iter(pin.specifier)).version, []
    for folder in folders:
        for wheel in [] if "://" in folder else files_in(Path(folder)):
            with logs.suppressed(ValueError):
                if (wheel.parsed.package, wheel.parsed.version) == (name, Version(version)):
                    wheels.append({"url": wheel.url, "size": wheel.size})
    return {"name": name, "version": version, "wheels": wheels}


def _exactly(pin: str) -> str:
    """``==2.6.0`` would also take ``2.6.0+cpu``, and prefer it."""
    return re.sub(r"^([\w.-]+)==(?=[\w.!]+$)", r"\1===", pin)


def _exact_file(name: str, wheel: Wheel) -> str:
    return f"{name} @ {wheel.url}" + (f"#sha256={wheel.sha256}" if wheel.sha256 else "")


def _resolved(uv: Uv, candidate: Candidate, python: Python, entry: Entry) -> Resolved:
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


def _installable_wheels(entry: Entry, python: Python) -> list[Wheel]:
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


def address_of(entry: Entry) -> str:
    """Return where a package in pylock.toml comes from, if that is not an index."""
    if vcs := entry.get("vcs"):
        inside = f"#subdirectory={vcs['subdirectory']}" if vcs.get("subdirectory") else ""
        return f"{vcs['type']}+{vcs['url']}@{vcs['commit-id']}{inside}"
    archive = entry.get("archive")
    return (archive.get("url") or Path(archive["path"]).as_uri()) if archive else ""


def _pinned(entry: Entry) -> str:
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

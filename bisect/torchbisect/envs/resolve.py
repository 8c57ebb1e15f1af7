"""Choosing the exact version of every package, as of the candidate's day."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import tomli
from packaging.version import Version

from torchbisect.envs import companions
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.environment import pin
from torchbisect.envs.index import Wheel
from torchbisect.envs.uv import Unsolvable, Uv

_log = logging.getLogger(__name__)
_UNDATED = "false"
_MOST_ATTEMPTS = 12


@dataclass(frozen=True)
class Resolution:
    file: Path
    """Requirements, each with its exact version and hashes."""
    sizes: dict[str, int]
    """Download size by ``name==version``; 0 where the index doesn't say."""


def resolve(
    uv: Uv, candidate: Candidate, wheel: Wheel | None, python: Path, folder: Path
) -> Resolution:
    """A package with no usable wheel at that time gets a later date. The others keep theirs."""
    extras = list(candidate.extras)
    while True:
        attempt = functools.partial(_compile, uv, candidate, wheel, python, folder, extras)
        try:
            return _dated(attempt, candidate) if candidate.date else attempt(None, {})
        except Unsolvable as refusal:
            if not (blamed := named_in(str(refusal), extras)):
                raise
            _log.debug("%s does without %s", candidate.title, blamed[0])
            extras.remove(blamed[0])


def _dated(
    attempt: Callable[[str | None, dict[str, str]], Resolution], candidate: Candidate
) -> Resolution:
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
            names = names or [wheel.partition("==")[0] for wheel in attempt(None, {}).sizes]
            movable = [n for n in names if n != candidate.package and later.get(n) != _UNDATED]
            if not (blamed := named_in(str(refusal), movable)):
                break
            step = steps.index(later[blamed[0]]) + 1 if blamed[0] in later else 0
            later[blamed[0]] = steps[step]
    return attempt(None, {})


def named_in(reason: str, names: list[str]) -> list[str]:
    """Those of `names` that uv's reasoning mentions. It begins with the root of the trouble."""
    return [word for word in re.findall(r"\w[\w.-]*\w", reason) if word in names]


def _compile(
    uv: Uv,
    candidate: Candidate,
    wheel: Wheel | None,
    python: Path,
    folder: Path,
    extras: list[str],
    cutoff: str | None,
    later: dict[str, str],
) -> Resolution:
    exact = {}
    if wheel:
        # The exact file: uv otherwise assumes that all wheels of a version share their metadata.
        digest = f"#sha256={wheel.sha256}" if wheel.sha256 else ""
        exact[candidate.package] = f"{candidate.package} @ {wheel.url}{digest}"
    write_lines(folder / "wanted.txt", [*exact.values(), *candidate.requirements, *extras])
    flags = ["--quiet", "--python", str(python), *uv.source_flags(candidate.sdists)]
    flags += list_flags(folder, limits(candidate), candidate.overrides, candidate.excluded)
    if candidate.complete:
        flags.append("--no-deps")
    if cutoff:
        undated = [name for name, _ in candidate.pages] + [
            text.split("==")[0] for text in candidate.held
        ]
        own_dates = later | dict.fromkeys(undated, _UNDATED)
        flags.append(f"--exclude-newer={cutoff}")
        flags += [f"--exclude-newer-package={name}={day}" for name, day in own_dates.items()]
    if candidate.held:
        _hold(uv, candidate.held, flags, folder)
        flags.append("--constraints=held.txt")
    file = folder / "pylock.toml"
    file.unlink(missing_ok=True)
    uv.compile("wanted.txt", f"--output-file={file.name}", *flags, cwd=folder)
    entries = tomli.loads(file.read_text(encoding="utf-8")).get("packages", [])
    # Installed from pylock.toml, shared libraries are downloaded again for each environment unless
    # the server sends cache headers. By name, uv finds the copy that it has.
    pins = [exact.get(entry["name"]) or _pinned(entry) for entry in entries]
    write_lines(folder / "pins.txt", pins)
    return Resolution(folder / "pins.txt", _sizes(entries))


def list_flags(
    folder: Path,
    constraints: Iterable[object],
    overrides: Iterable[object],
    excludes: Iterable[str],
) -> list[str]:
    """The flags that name these lists, each of which is written to a file in `folder`."""
    lists = {"constraints": constraints, "overrides": overrides, "excludes": excludes}
    for name, lines in lists.items():
        write_lines(folder / f"{name}.txt", lines)
    return [f"--{name}={name}.txt" for name in lists]


def _hold(uv: Uv, held: Sequence[str], flags: list[str], folder: Path) -> None:
    """Leaves in held.txt the versions that are nearest to `held`."""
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


def address_of(entry: dict[str, Any]) -> str:
    """Where a package in pylock.toml comes from, if that is not an index."""
    if vcs := entry.get("vcs"):
        inside = f"#subdirectory={vcs['subdirectory']}" if vcs.get("subdirectory") else ""
        return f"{vcs['type']}+{vcs['url']}@{vcs['commit-id']}{inside}"
    archive = entry.get("archive")
    return (archive.get("url") or Path(archive["path"]).as_uri()) if archive else ""


def _pinned(entry: dict[str, Any]) -> str:
    if address := address_of(entry):
        return f"{entry['name']} @ {address}"
    digests = [wheel.get("hashes", {}).get("sha256") for wheel in entry.get("wheels", [])]
    hashes = [f"--hash=sha256:{digest}" for digest in digests] if all(digests) else []
    return " ".join([f"{entry['name']}=={entry['version']}", *hashes])


def limits(candidate: Candidate) -> list[str]:
    """The candidate's constraints, but for packages whose version the user chose."""

    def name(requirement: str) -> str:
        return re.split(r"[^\w.-]", requirement)[0].lower()

    def chosen(text: str) -> bool:
        # A companion that was built for another torch does not load, so a range can't choose it.
        return bool(re.search(r"==|@" if name(text) in companions.NAMES else r"[<>=~@]", text))

    lifted = {name(text) for text in candidate.requirements if chosen(text)}
    return [limit for limit in candidate.constraints if name(limit) not in lifted]


def _sizes(entries: list[dict[str, Any]]) -> dict[str, int]:
    return {
        pin(entry["name"], entry["version"]): max(
            (wheel.get("size", 0) for wheel in entry.get("wheels", [])), default=0
        )
        for entry in entries
        if "version" in entry
    }


def unpacked_size(wheel: str, download: int) -> int:
    """An estimate. GPU code is compressed already; Python and CPU code shrink much more."""
    dense = download > 400e6 or wheel.startswith("nvidia-")
    return int(download * (2.0 if dense else 4.0))


def write_lines(file: Path, lines: Iterable[object]) -> None:
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

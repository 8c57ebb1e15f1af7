"""Choosing the dependencies of a release's own time."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import tomli

from torchbisect.envs.uv import Refused, Uv
from torchbisect.releases.recipe import Build, Recipe


@dataclass(frozen=True)
class Lock:
    file: Path
    sizes: dict[str, int]
    """Download size by ``name==version``; 0 where the index doesn't say."""


def resolve(uv: Uv, recipe: Recipe, build: Build, python: Path, folder: Path) -> Lock:
    """A requirement that is younger than the release moves the date on, no further than needed."""
    dates: list[str | None] = [None]
    if recipe.date:
        day = date.fromisoformat(recipe.date)
        dates[:0] = [str(day + timedelta(days=days)) for days in (0, 180, 730)]
    extras = list(recipe.extras)
    while True:
        for cutoff in dates:
            try:
                return _compile(uv, recipe, build, python, folder, extras, cutoff)
            except Refused as error:
                refusal = error
        blamed = [name for name in extras if re.search(rf"\b{name}\b", str(refusal))]
        if not blamed:
            raise refusal
        extras.remove(blamed[0])


def _compile(
    uv: Uv,
    recipe: Recipe,
    build: Build,
    python: Path,
    folder: Path,
    extras: list[str],
    cutoff: str | None,
) -> Lock:
    wheel = build.wheel
    # The exact file: uv otherwise assumes that all wheels of a version share their metadata.
    wanted = f"{recipe.package} @ {wheel.url}" + (f"#sha256={wheel.sha256}" if wheel.sha256 else "")
    _write(folder / "wanted.txt", [wanted, *recipe.requirements, *extras])
    _write(folder / "limits.txt", _limits(recipe))
    flags = ["--quiet", "--python", str(python), "--constraints=limits.txt", *uv.source_flags()]
    flags += [f"--find-links={url}" for _, url in recipe.pages]
    if cutoff:
        undated = [name for name, _ in recipe.pages] + [pin.split("==")[0] for pin in recipe.held]
        flags += [
            f"--exclude-newer={cutoff}",
            *(f"--exclude-newer-package={n}=false" for n in undated),
        ]
    if recipe.held:
        # uv keeps the versions in an existing output file wherever the requirements allow.
        _write(folder / "held.txt", list(recipe.held))
        uv("pip", "compile", "wanted.txt", "--output-file=held.txt", *flags, cwd=folder)
        flags.append("--constraints=held.txt")
    file = folder / "pylock.toml"
    file.unlink(missing_ok=True)
    uv("pip", "compile", "wanted.txt", f"--output-file={file.name}", *flags, cwd=folder)
    return Lock(file, _sizes(file, recipe.package, wheel.size or 0))


def _limits(recipe: Recipe) -> list[str]:
    """The recipe's constraints, but for packages whose version the user chose."""

    def name(requirement: str) -> str:
        return re.split(r"[^\w.-]", requirement)[0].lower()

    chosen = {name(text) for text in recipe.requirements if re.search(r"[<>=~@]", text)}
    return [limit for limit in recipe.constraints if name(limit) not in chosen]


def _sizes(file: Path, package: str, own_size: int) -> dict[str, int]:
    sizes = {}
    for entry in tomli.loads(file.read_text(encoding="utf-8"))["packages"]:
        size = max((wheel.get("size", 0) for wheel in entry.get("wheels", [])), default=0)
        with contextlib.suppress(KeyError):
            sizes[f"{entry['name']}=={entry['version']}"] = (
                own_size if entry["name"] == package else size
            )
    return sizes


def unpacked_size(wheel: str, download: int) -> int:
    """An estimate. GPU code is compressed already; Python and CPU code shrink much more."""
    dense = download > 400e6 or wheel.startswith("nvidia-")
    return int(download * (2.0 if dense else 4.0))


def _write(file: Path, lines: list[str]) -> None:
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

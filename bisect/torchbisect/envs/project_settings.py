"""What a project tells uv that uv's pip commands take only from files."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.envs.sources import WheelSources, url_of, without_login

BUILD_SETTINGS = (
    "config-settings-package",
    "dependency-metadata",
    "extra-build-dependencies",
    "extra-build-variables",
    "no-build-isolation-package",
)
"""The keys of ``[tool.uv]`` that `WheelSources.build_settings` holds."""


def binding_files(sources: WheelSources, wanted: Iterable[str], folder: Path) -> list[str]:
    """Write the input that ties those of `wanted` that are bound to their index, and name it."""
    if not sources.bound:
        return []
    names = {index: f"bound{number}" for number, index in enumerate(_bound_indexes(sources))}
    bound, tied, index_of = dict(sources.bound), [], {}
    for requirement in map(Requirement, wanted):
        name = canonicalize_name(requirement.name)
        if name in bound and not requirement.url:
            tied.append(str(requirement))
            index_of[name] = {"index": names[bound[name]]}
    indexes = [
        {"name": name, "url": without_login(url_of(index)), "explicit": True}
        for index, name in names.items()
    ]
    project = {"name": "your-project", "version": "0", "dependencies": tied}
    # As a workspace of its own, it takes nothing from a project in a folder above.
    uv = {"workspace": {"members": []}, "sources": index_of, "index": indexes}
    write_toml(folder / "pyproject.toml", {"project": project, "tool": {"uv": uv}})
    return ["pyproject.toml"]


def login_variables(sources: WheelSources) -> dict[str, str]:
    """Return the logins of the indexes in `binding_files`, which stay out of the file."""
    variables = {}
    for number, index in enumerate(map(urlsplit, _bound_indexes(sources))):
        for part, value in (("USERNAME", index.username), ("PASSWORD", index.password)):
            if value:
                variables[f"UV_INDEX_BOUND{number}_{part}"] = unquote(value)
    return variables


def _bound_indexes(sources: WheelSources) -> list[str]:
    return sorted({index for _, index in sources.bound})


def built_against_others(sources: WheelSources) -> set[str]:
    """Name the packages whose build imports other packages, as flash-attn's does torch."""
    settings = json.loads(sources.build_settings or "{}")
    keys = "no-build-isolation-package", "extra-build-dependencies"
    return {canonicalize_name(name) for key in keys for name in settings.get(key, ())}


def build_flags(
    sources: WheelSources, others: Mapping[str, str], folder: Path, *, installing: bool
) -> list[str]:
    """Write the project's build settings, and return the flag that names them.

    `others` has a requirement for each package of the environment. uv can't look them up itself:
    while it resolves there is no environment, and it installs only a part of one.
    """
    if not sources.build_settings:
        return []
    settings = json.loads(sources.build_settings)
    needed = {
        package: [_build_requirement(entry, others) for entry in entries]
        for package, entries in settings.get("extra-build-dependencies", {}).items()
    }
    if not installing:
        late = built_against_others(sources)
        for package in settings.pop("no-build-isolation-package", ()):
            needed[package] = [text for name, text in others.items() if name not in late]
    if needed:
        settings["extra-build-dependencies"] = needed
    write_toml(folder / "uv.toml", settings)
    return ["--config-file=uv.toml"]


def public_requirements(wanted: Iterable[str]) -> dict[str, str]:
    """Map names to requirements without a build such as ``+cpu``, which is not on every index."""
    found: dict[str, str] = {}
    for requirement in map(Requirement, wanted):
        text = str(requirement)
        for part in requirement.specifier:
            text = text.replace(part.version, part.version.partition("+")[0])
        found[canonicalize_name(requirement.name)] = text
    return found


def _build_requirement(entry: str | dict[str, Any], others: Mapping[str, str]) -> str:
    if isinstance(entry, str):
        return entry
    text: str = entry["requirement"]
    name = canonicalize_name(Requirement(text).name)
    return others.get(name, text) if entry.get("match-runtime") else text


def write_toml(file: Path, table: Mapping[str, object]) -> None:
    lines = (f"{_toml(key)} = {_toml(value)}\n" for key, value in table.items())
    file.write_text("".join(lines), encoding="utf-8")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)

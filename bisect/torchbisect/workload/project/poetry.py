"""``[tool.poetry]``, in the standard's spelling."""

from __future__ import annotations

import re
from typing import Any

from packaging.utils import canonicalize_name

from torchbisect.workload.project.declared import spell

Table = dict[str, Any]


def as_standard(poetry: Table) -> Table:
    """What the ``[project]`` table would hold."""
    table: Table = {key: poetry[key] for key in ("name", "version") if key in poetry}
    scripts = poetry.get("scripts", {})
    table["scripts"] = {name: value for name, value in scripts.items() if isinstance(value, str)}
    if listed := dict(poetry.get("dependencies", {})):
        table["requires-python"] = _specifier(listed.pop("python", "*"))
        optional = {
            n for n, spec in listed.items() if isinstance(spec, dict) and spec.get("optional")
        }
        table["dependencies"] = _requirements({n: listed[n] for n in listed if n not in optional})
        table["optional-dependencies"] = {
            extra: _requirements({name: listed.get(name, "*") for name in names})
            for extra, names in poetry.get("extras", {}).items()
        }
    return table


def groups(poetry: Table) -> dict[str, list[str]]:
    tables = {name: one.get("dependencies", {}) for name, one in poetry.get("group", {}).items()}
    if "dev-dependencies" in poetry:
        tables["dev"] = tables.get("dev", {}) | poetry["dev-dependencies"]
    return {name: _requirements(table) for name, table in tables.items()}


def pages(poetry: Table) -> list[str]:
    """The index page of each dependency that names its source."""
    urls = {source["name"]: source.get("url") for source in poetry.get("source", [])}
    return [
        f"{url.rstrip('/')}/{canonicalize_name(name)}/"
        for name, spec in poetry.get("dependencies", {}).items()
        if isinstance(spec, dict) and (url := urls.get(spec.get("source")))
    ]


def _requirements(table: Table) -> list[str]:
    return [_requirement(name, spec) for name, spec in table.items()]


def _requirement(name: str, spec: str | Table | list[Table]) -> str:
    if isinstance(spec, list):  # one for each Python or platform, of which the resolver finds one
        return name
    if isinstance(spec, str):
        return name + _specifier(spec)
    markers = [f"({spec['markers']})"] if "markers" in spec else []
    if "platform" in spec:
        markers.append(f"sys_platform == {spec['platform']!r}")
    for operator, version in re.findall(r"([<>=!~]+)([^,]+)", _specifier(spec.get("python", "*"))):
        markers.append(f"python_full_version {operator} {version!r}")
    version = _specifier(spec.get("version", "*"))
    if "git" in spec:
        revision = spec.get("rev") or spec.get("tag") or spec.get("branch") or "HEAD"
        version = f"@ git+{spec['git']}@{revision}"
    elif address := spec.get("url") or spec.get("path"):
        version = f"@ {address}"
    return spell(name, spec.get("extras", ()), version, " and ".join(markers))


def _specifier(text: str) -> str:
    """``^1.2`` is ``>=1.2,<2``, and ``~1.2`` is ``>=1.2,<1.3``. Alternatives have no spelling."""
    if "|" in text:
        return ""
    parts = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!]*)", text):
        if operator not in ("^", "~"):
            parts.append(("==" if operator in ("", "=") else operator) + version)
            continue
        numbers = [int(number) for number in re.findall(r"(?:^|\.)(\d+)", version)]
        kept = next((n for n, number in enumerate(numbers) if number), len(numbers) - 1)
        if operator == "~":
            kept = min(1, len(numbers) - 1)
        limit = ".".join(map(str, [*numbers[:kept], numbers[kept] + 1]))
        parts += [f">={version}", f"<{limit}"]
    return ",".join(parts)

"""Poetry's own spelling of what the standards spell otherwise."""

from __future__ import annotations

import re

from packaging.utils import canonicalize_name

from torchbisect.envs.sources import PYPI, with_login
from torchbisect.workload.project.declared import Binding, Declared, Table, git_address, spell


def project_table(poetry: Table) -> Table:
    """Translate ``[tool.poetry]`` to what the ``[project]`` table would hold."""
    table: Table = {key: poetry[key] for key in ("name", "version") if key in poetry}
    scripts = poetry.get("scripts", {})
    table["scripts"] = {name: value for name, value in scripts.items() if isinstance(value, str)}
    if listed := dict(poetry.get("dependencies", {})):
        table["requires-python"] = specifier(listed.pop("python", "*"))
        required = {n: spec for n, spec in listed.items() if not _variants(spec)[0].get("optional")}
        table["dependencies"] = requirements(required)
        table["optional-dependencies"] = {
            extra: requirements({name: listed.get(name, "*") for name in names})
            for extra, names in poetry.get("extras", {}).items()
        }
    return table


def groups(poetry: Table) -> dict[str, list[str]]:
    return {name: requirements(table) for name, table in _group_tables(poetry).items()}


def _group_tables(poetry: Table) -> dict[str, Table]:
    tables = {name: one.get("dependencies", {}) for name, one in poetry.get("group", {}).items()}
    if "dev-dependencies" in poetry:
        tables["dev"] = tables.get("dev", {}) | poetry["dev-dependencies"]
    return tables


def indexes(poetry: Table) -> Declared:
    """Read the project's sources, and which dependency names which."""
    sources = [source for source in poetry.get("source", []) if "url" in source]
    urls = {
        source["name"]: with_login(source["url"], f"POETRY_HTTP_BASIC_{source['name']}")
        for source in sources
    }
    bound = (
        Binding(canonicalize_name(name), urls.get(variant["source"], PYPI), _marker(variant))
        for table in (poetry.get("dependencies", {}), *_group_tables(poetry).values())
        for name, spec in table.items()
        for variant in _variants(spec)
        if "source" in variant
    )
    shared = (urls[source["name"]] for source in sources if source.get("priority") != "explicit")
    return Declared(bound=tuple(bound), extra_indexes=tuple(shared), logins=tuple(urls.values()))


def requirements(table: Table) -> list[str]:
    return [_requirement(name, one) for name, spec in table.items() for one in _variants(spec)]


def _variants(spec: str | Table | list[Table]) -> list[Table]:
    if isinstance(spec, str):
        return [{"version": spec}]
    return spec if isinstance(spec, list) else [spec]


def _requirement(name: str, spec: Table) -> str:
    marker = _marker(spec)
    if re.search(r"\bextra\b", marker):  # one for each extra, which `indexes` tells apart
        return name
    version = specifier(spec.get("version", "*"))
    if "git" in spec:
        revision = spec.get("rev") or spec.get("tag") or spec.get("branch")
        version = f"@ {git_address(spec['git'], revision, spec.get('subdirectory'))}"
    elif address := spec.get("url") or spec.get("path"):
        version = f"@ {address}"
    return spell(name, spec.get("extras", ()), version, marker)


def _marker(spec: Table) -> str:
    markers = [f"({spec['markers']})"] if "markers" in spec else []
    if "platform" in spec:
        markers.append(f"sys_platform == {spec['platform']!r}")
    for operator, version in re.findall(r"([<>=!~]+)([^,]+)", specifier(spec.get("python", "*"))):
        markers.append(f"python_full_version {operator} {version!r}")
    return " and ".join(markers)


def specifier(text: str) -> str:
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

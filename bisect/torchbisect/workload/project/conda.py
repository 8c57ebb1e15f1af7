"""conda's packages, for which the same versions are taken from the index."""

from __future__ import annotations

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, datetime, timezone
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.envs.index import Index
from torchbisect.system import units
from torchbisect.workload.project.declared import CondaPackage, Declared, name_of, python_in

_SPEC = re.compile(r"(?:\S+::)?([\w.-]+)\s*(?:([<>!~]=?.*)|=*([^\s=]+)[\s=]*(\S*))?")
_INDEX_NAMES = {
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "opencv": "opencv-python",
    "py-opencv": "opencv-python",
    "py-xgboost": "xgboost",
    "pytables": "tables",
    "python-graphviz": "graphviz",
    "pytorch": "torch",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
    "pytorch-geometric": "torch-geometric",
}
# Where no build is given, only the name tells that a namesake on the index is something else.
_NOT_FOR_THE_INDEX = re.compile(
    r"_.*|(lib(?!rosa|cst|clang|sass)|cuda|cudnn|intel-|xorg-|mkl|conda|pytorch-(cuda|mutex)).*"
    r"|pip|python.abi|blas|bzip2|ca-certificates|cpuonly|ffmpeg|git|graphviz|ld.impl.*|ncurses"
    r"|(c|cxx|fortran)-compiler|compilers|curl|g(cc|xx|fortran).*|make|nodejs|openjdk|r-.*|wget"
    r"|numpy-base|openssl|readline|sqlite|tbb|tk|tzdata|xz|zlib|zstd"
)
_BUILT_AT = re.compile(r"_(1\d{9})\d{3}/work\b")
_BUILD_FOLDER = re.compile(r"croot|conda[-_]|feedstock|/bld/|/ci(_\w+)?/|/work$")


def from_specs(specs: Iterable[str]) -> Declared:
    """Read specifications such as ``numpy=1.26``, ``numpy>=1`` and ``numpy=1.26.4=py311h0_0``."""
    parts = []
    for spec in specs:
        if not (match := _SPEC.fullmatch(spec.strip())):
            raise ValueError(f"{spec!r} is not a conda package")
        name, limits, version, build = match.groups("")
        limits = "" if "|" in limits else re.sub(r"\.?\*", "", limits)
        name = _INDEX_NAMES.get(canonicalize_name(name), name).lower()
        if name == "python":
            parts.append(Declared(python=python_in(version), requires_python=limits))
        elif not _NOT_FOR_THE_INDEX.fullmatch(name) and (
            not build or "py" in build or "*" in build
        ):
            if number := re.match(r"\d+(\.\d+)*((a|b|rc|\.post)\d+)?", version):
                limits = f"=={number[0]}" + ("" if number[2] else ".*")
            package = CondaPackage(Requirement(name + limits), is_pinned=bool(number))
            parts.append(Declared(conda=(package,)))
    return Declared.of_all(parts)


def specs_and_pip_lines(environment: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Split the dependencies of an ``environment.yml``."""
    listed = environment["dependencies"] or []
    pip = [line for entry in listed if isinstance(entry, dict) for line in entry.get("pip") or []]
    return [entry for entry in listed if isinstance(entry, str)], pip


def from_build_folder(name: str, url: str) -> Declared | None:
    """``pip freeze`` names the folder in which conda built a package, and not its version."""
    if not _BUILD_FOLDER.search(url):
        return None
    if wheel := re.search(r"/[\w.]+-(\d[\w.]*)-[^/]*\.whl", url):
        return from_specs([f"{name}={wheel[1]}"])
    stamp = _BUILT_AT.search(url)
    day = datetime.fromtimestamp(int(stamp[1]), timezone.utc).date() if stamp else date.max
    listed = from_specs([name]).conda
    return Declared(conda=tuple(one._replace(is_pinned=bool(stamp), built=day) for one in listed))


def from_index(declared: Declared, index: Index) -> tuple[Declared, str]:
    """Put the index's wheels in place of conda's packages, and return a note that says so."""
    taken = declared.names
    packages = [one for one in declared.conda if name_of(one.requirement) not in taken]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda package: _on_index(package, index), packages))
    note = "conda's packages are taken from the index, in the same versions."
    if any(package.built < date.max for package in packages):
        note += " Where only a build's folder is named, that is the newest of the build's day."
    pairs = zip(packages, found, strict=True)
    if lacking := [package.requirement.name for package, same in pairs if not same]:
        note += f" It has no wheel for {units.listed(lacking)}."
    requirements = *declared.requirements, *filter(None, found)
    return replace(declared, requirements=requirements, conda=()), note


def _on_index(package: CondaPackage, index: Index) -> Requirement | None:
    """Return the requirement that stands in for `package`, if the index has a wheel of it.

    A namesake with only a source distribution may be anything, so that is never built.
    """
    wanted, name = package.requirement, name_of(package.requirement)
    versions = [
        wheel.parsed.version
        for wheel in index.wheels(name)
        if wanted.specifier.contains(wheel.parsed.version)
        and (wheel.uploaded or "") <= package.built.isoformat()
    ]
    if not versions:
        return None
    final = [version for version in versions if not version.is_prerelease] or versions
    return Requirement(f"{name}=={max(final).public}") if package.is_pinned else wanted

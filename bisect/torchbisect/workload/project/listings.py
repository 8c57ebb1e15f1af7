"""Lists of installed packages, as tools print them and people paste them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

_NAME, _VERSION = r"(?P<name>[A-Za-z][\w.-]*)", r"(?P<version>\d[\w.+!-]*)"
_FROZEN = re.compile(rf"(?:\[pip3?\] +)?{_NAME} ?== ?{_VERSION}")
_TAGGED_ROW = re.compile(rf"\[pip3?\] +{_NAME} +\(?{_VERSION}\)?(?: .*)?")
_CONDA_ROW = re.compile(rf"\[conda\] +{_NAME} +{_VERSION}(?: .*)?")
_HEADER = re.compile(r"Package\s+Version\b.*|#\s*Name\s+Version\s+Build\b.*")
_ROW = re.compile(rf"{_NAME}\s+{_VERSION}(?:\s.*)?")
_LABELLED = re.compile(rf"(?:[-*] +)?`?{_NAME}`?(?i: version\b[^:]*)? *: +v?{_VERSION}(?:\s.*)?")


@dataclass(frozen=True)
class Listing:
    """Versions by normalised name."""

    python: str = ""
    """Such as ``3.11.7``, or empty if the text does not say."""
    pins: dict[str, str] = field(default_factory=dict)
    """What pip lists. These are the names of packages on an index."""
    conda: dict[str, str] = field(default_factory=dict)
    """What only conda lists, by conda's names."""
    labelled: dict[str, str] = field(default_factory=dict)
    """Lines such as ``sklearn: 1.4.0``. A label need not name a package, so never install by it."""


def read_listing(text: str) -> Listing:
    """Read ``pip list``, ``pip freeze``, ``conda list``, ``collect_env`` and ``show_versions()``.

    Any other line is passed over, and the first version that is given for a name counts.
    """
    pins: dict[str, str] = {}
    conda: dict[str, str] = {}
    labelled: dict[str, str] = {}
    table = None
    for line in map(str.strip, text.splitlines()):
        if _HEADER.fullmatch(line):
            table = conda if line.startswith("#") else pins
        elif match := _FROZEN.fullmatch(line) or _TAGGED_ROW.fullmatch(line):
            _note(pins, match)
        elif match := _CONDA_ROW.fullmatch(line):
            _note(pins if line.endswith(" pypi") else conda, match)
        elif table is not None and (match := _ROW.fullmatch(line)):
            _note(pins if line.endswith(" pypi") else table, match)
        elif match := _LABELLED.fullmatch(line):
            _note(labelled, match)
        elif line.startswith("```"):
            table = None
    if "pytorch" in labelled:  # it has the build, which pip's line often lacks
        pins["torch"] = labelled.pop("pytorch")
    from_conda = conda.pop("python", "")
    python = labelled.pop("python", from_conda)
    only_conda = {name: version for name, version in conda.items() if name not in pins}
    return Listing(python, pins, only_conda, labelled)


def _note(versions: dict[str, str], match: re.Match[str]) -> None:
    try:
        version = Version(match["version"].removesuffix(".final.0"))
    except InvalidVersion:
        return
    versions.setdefault(canonicalize_name(match["name"]), str(version))

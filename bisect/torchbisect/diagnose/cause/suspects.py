"""A proof's edits as suspects, each with its diff from the old side to the new, and its links."""

from __future__ import annotations

from collections import Counter
from difflib import unified_diff
from typing import NamedTuple

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.cause import Proof
from torchbisect.diagnose.cause.edits import Edit
from torchbisect.diagnose.cause.side import Side
from torchbisect.envs.torch import REPOSITORIES
from torchbisect.model.result import Link, Suspect

_CONTEXT = 2
_MOST_LINES = 30
_MOST_SUSPECTS = 6


class _Position(NamedTuple):
    file: str
    line: int
    name: str


def suspects(proof: Proof, old: Side, new: Side) -> list[Suspect]:
    """List the edited definitions, and then those that they needed, except for imports."""
    groups: dict[tuple[str, str], list[Edit]] = {}
    for edit in (*proof.edits, *(need for need in proof.needs if need.name and not need.is_import)):
        groups.setdefault((edit.file.host_path, edit.name or _enclosing(edit)), []).append(edit)
    host_is_old = proof.host.likeness is Likeness.OLD
    found = []
    for (_, name), edits in groups.items():
        first = min(edits, key=lambda edit: edit.gone.start)
        host_name = name
        if first.old and first.new:
            host_name = name.removesuffix(first.new.name) + first.old.name
        host = _Position(first.file.host_path, first.gone.start + 1, host_name)
        donor = _Position(first.file.donor_path, first.come.start + 1, name)
        before, after = (host, donor) if host_is_old else (donor, host)
        found.append(
            Suspect(
                file=after.file,
                function=after.name,
                renamed_from=before.name if before.name != after.name else "",
                diff=_diff(edits, host_is_old),
                links=_links(old, before) + _links(new, after),
            )
        )
    return found[:_MOST_SUSPECTS]


def _enclosing(hunk: Edit) -> str:
    """Name the top-level definition that a hunk of a whole file lies in."""
    for scope, lines in zip(hunk.file.scopes, (hunk.gone, hunk.come), strict=True):
        for definition in scope.members.values() if scope and lines else ():
            if lines.start in definition.lines:
                return definition.name
    return "<module>"


def _diff(edits: list[Edit], host_is_old: bool) -> str:
    """Compare the host's file with the same file after the edits, from old to new."""
    file = edits[0].file
    edited = file.spliced(edits)
    old, new = (file.host, edited) if host_is_old else (edited, file.host)
    lines = list(unified_diff(old, new, n=_CONTEXT, lineterm=""))[2:]  # without the file names
    # Each sign has its own allowance, so that a long removal does not crowd out what was added.
    signs = Counter[str]()
    shown = ""
    for line in lines:
        if line.startswith("@@"):
            signs.clear()
        signs[line[0]] += 1
        if signs[line[0]] <= _MOST_LINES:
            shown += f"{line}\n"
    return shown


def _links(side: Side, position: _Position) -> list[Link]:
    file, line, _ = position
    package = file.partition("/")[0]
    setting = side.typical.setting
    bisected = package == setting.module
    version = (side.version if bisected else setting.packages.get(package, "")).partition("+")[0]
    reference = (setting.commit if bisected else "") if "dev" in version else f"v{version}"
    if package not in REPOSITORIES or not version or not reference:
        return []
    base = f"https://github.com/{REPOSITORIES[package]}"
    return [
        Link(text=f"File at {version}", url=f"{base}/blob/{reference}/{file}#L{line}"),
        Link(text=f"History at {version}", url=f"{base}/commits/{reference}/{file}"),
    ]

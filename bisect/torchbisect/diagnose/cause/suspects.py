"""A proof's edits as suspects, each with its diff from the old side to the new, and its links."""

from __future__ import annotations

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.cause.cause import Proof
from torchbisect.diagnose.cause.edits import Edit
from torchbisect.diagnose.cause.side import Side
from torchbisect.envs.torch import REPOSITORIES
from torchbisect.model.result import Link, Suspect

_CONTEXT = 2
_MOST_LINES = 30
_MOST_SUSPECTS = 6


def suspects(proof: Proof, old: Side, new: Side) -> list[Suspect]:
    """The definitions that the edits needed follow them, but not the imports."""
    groups: dict[tuple[str, str], list[Edit]] = {}
    for edit in (*proof.edits, *(need for need in proof.needs if need.name and not need.is_import)):
        groups.setdefault((edit.file.host_path, edit.name or _enclosing(edit)), []).append(edit)
    step = 1 if proof.host.likeness is Likeness.OLD else -1
    found = []
    for (_, name), edits in groups.items():
        first = min(edits, key=lambda edit: edit.gone.start)
        paths = (first.file.host_path, first.file.donor_path)[::step]
        lines = (first.gone.start + 1, first.come.start + 1)[::step]
        on_host = name
        if first.old and first.new:
            on_host = name.removesuffix(first.new.name) + first.old.name
        before, after = (on_host, name)[::step]
        found.append(
            Suspect(
                file=paths[1],
                function=after,
                renamed_from=before if before != after else "",
                diff=_diff(edits, step),
                links=_links(old, paths[0], lines[0]) + _links(new, paths[1], lines[1]),
            )
        )
    return found[:_MOST_SUSPECTS]


def _enclosing(hunk: Edit) -> str:
    """The name of the top-level definition that a hunk of a whole file lies in."""
    for scope, lines in zip(hunk.file.scopes, (hunk.gone, hunk.come), strict=True):
        for definition in scope.members.values() if scope and lines else ():
            if lines.start in definition.lines:
                return definition.name
    return "<module>"


def _diff(edits: list[Edit], step: int) -> str:
    """`step` is -1 if the host is the new side."""
    old, new = (edits[0].file.host, edits[0].file.donor)[::step]
    spans = sorted(((e.gone, e.come)[::step] for e in edits), key=lambda span: span[0].start)
    text, shown = "", 0
    for (gone, come), following in zip(spans, [*spans[1:], None], strict=True):
        lead = _common(old[shown : gone.start][::-1], new[: come.start][::-1])[::-1]
        trail = _common(
            old[gone.stop : following[0].start if following else None], new[come.stop :]
        )
        shown = gone.stop + len(trail)
        if max(len(gone), len(come)) > _MOST_LINES:
            gone, come, trail = gone[:_MOST_LINES], come[:_MOST_LINES], []
        before, after = (
            f"{span.start - len(lead) + 1},{len(lead) + len(span) + len(trail)}"
            for span in (gone, come)
        )
        body = [*lead, *(f"-{old[n]}" for n in gone), *(f"+{new[n]}" for n in come), *trail]
        text += "".join(f"{line}\n" for line in (f"@@ -{before} +{after} @@", *body))
    return text


def _common(one: list[str], other: list[str]) -> list[str]:
    """The first few lines that both have, as context."""
    found = []
    for a, b in zip(one[:_CONTEXT], other, strict=False):
        if a != b:
            break
        found.append(f" {a}")
    return found


def _links(side: Side, file: str, line: int) -> list[Link]:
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

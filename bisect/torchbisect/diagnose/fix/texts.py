"""Cured files as a patch, and as a shim that applies the same edits on import."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from difflib import unified_diff
from email import message_from_string
from itertools import count
from pathlib import Path
from string import Template

from torchbisect.diagnose.cause.edits import Texts
from torchbisect.diagnose.cause.side import Side


def line_ends(side: Side, installed: Texts) -> dict[str, str]:
    """Find how lines end on disk. A file that the package's wheel lacks in this form has none."""
    recorded = side.wheel_files()
    return {
        path: end
        for path, text in installed.items()
        for end in ("\r\n", "\n")
        if recorded.get(path) == _digest(text.replace("\n", end))
    }


def patch(title: str, installed: Texts, cured: Texts, ends: Mapping[str, str]) -> str:
    text = f"# {title}\n# In site-packages, run: patch -p1 < fix.patch\n"
    for path, after in sorted(cured.items()):
        end = ends.get(path, "\n")
        old, new = (_lines(one, end) for one in (installed.get(path, ""), after))
        before = f"a/{path}" if path in installed else "/dev/null"
        for line in unified_diff(old, new, before, f"b/{path}"):
            text += line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
    return text


def shim_name(side: Side) -> str:
    return f"{side.typical.setting.module.replace('.', '_')}_fix"


def shim(
    broken: Side, wanted: Side, installed: Texts, cured: Texts, releases: Sequence[str]
) -> str:
    edits = []
    for path, after in sorted(cured.items()):
        hunks = "".join(f"        {_quoted(h)},\n" for h in _hunks(installed.get(path), after))
        edits.append(f"    {json.dumps(path)}: [\n{hunks}    ],")
    module = broken.typical.setting.module
    origin, licence = _provenance(wanted)
    template = Path(__file__).with_name("shim.template").read_text(encoding="utf-8")
    return Template(template).substitute(
        package=broken.request.candidate.package,
        broken=broken.version,
        wanted=wanted.version,
        module=module,
        top=module.partition(".")[0],
        name=shim_name(broken),
        origin=origin,
        licence=licence,
        releases=json.dumps([release.partition("+")[0] for release in releases]),
        edits="\n".join(edits),
    )


def _hunks(before: str | None, after: str) -> list[str]:
    """Give the hunks just enough context to be found by their text, in other releases too."""
    old, new = [] if before is None else before.split("\n"), after.split("\n")
    for context in count(1):
        hunks: list[list[str]] = []
        for line in list(unified_diff(old, new, n=context, lineterm=""))[2:]:
            if line.startswith("@@"):
                hunks.append([])
            else:
                hunks[-1].append(line)
        gone = ("\n".join(line[1:] for line in hunk if line[0] != "+") for hunk in hunks)
        if not old or all(f"\n{before}\n".count(f"\n{text}\n") == 1 for text in gone):
            break
    return ["\n".join("" if line == " " else line for line in hunk) for hunk in hunks]


def _quoted(hunk: str) -> str:
    for quotes in ('"""', "'''"):
        if quotes not in hunk:
            return f"r{quotes}\n{hunk}\n{quotes}"
    escaped = hunk.replace("\\", "\\\\").replace('"""', r"\"\"\"")
    return f'"""\n{escaped}\n"""'


def _provenance(side: Side) -> Iterator[str]:
    """Yield the package's address and its licence, each as one line."""
    metadata = message_from_string(side.dist_info("METADATA"))
    links = [link.rpartition(" ")[2] for link in metadata.get_all("Project-URL", [])]
    classified = [
        classifier.rpartition(":: ")[2]
        for classifier in metadata.get_all("Classifier", [])
        if classifier.startswith("License ::")
    ]
    licences = metadata["License-Expression"], ", ".join(classified), metadata["License"]
    for stated, otherwise in (
        ((metadata["Home-page"], *links), side.typical.setting.wheel),
        (licences, "that of the package, whose metadata names none"),
    ):
        known = (str(text).strip() for text in stated if text and text != "UNKNOWN")
        yield (next(known, "") or otherwise).splitlines()[0]


def _lines(text: str, end: str) -> list[str]:
    *whole, last = text.split("\n")
    return [line + end for line in whole] + ([last] if last else [])


def _digest(text: str) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest())
    return f"sha256={digest.decode().rstrip('=')}"

"""Words of an error or a warning that the source of just one side has."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.sources import Texts

_PHRASE = re.compile(r"[A-Za-z][A-Za-z ]{14,}[A-Za-z]")
_QUOTED = re.compile(r"'([A-Za-z_]\w+)'")


@dataclass(frozen=True)
class Marker:
    path: str
    pattern: str

    def is_in(self, texts: Texts) -> bool:
        return self.path in texts and bool(re.search(self.pattern, texts[self.path]))


def of_messages(old: Side, new: Side, paths: Sequence[str]) -> list[Marker]:
    before, after = _words(old), _words(new)
    markers = [Marker(path, rf"\b{words}\b") for path in paths for words in sorted(before ^ after)]
    return _telling(markers, old.read(paths), new.read(paths))


def of_name(old: Side, new: Side, dotted: str) -> list[Marker]:
    """For a name that one side's module lacks. A compiled one may at least be documented there."""
    module, _, name = dotted.rpartition(".")
    stem = module.replace(".", "/")
    itself = [f"{stem}/{name}.py", f"{stem}/{name}/__init__.py"]
    own = [f"{stem}.py", f"{stem}/__init__.py", f"{stem}/__init__.pyi"]
    before, after = (side.read([*itself, *own, f"{stem}/*.py"]) for side in (old, new))
    bound = rf"(?m)(\b(def|class|import|as) |^ *['\"]?){name}\b['\"]? *([(:=,]|$)"
    beside = sorted(before.keys() & after.keys())
    markers = [Marker(path, "") for path in itself]
    markers += [Marker(path, bound) for path in (*own, *beside) if path in beside]
    markers += [Marker(path, rf"\b{re.escape(dotted)}\b") for path in beside]
    return _telling(markers, before, after)[:1]


def _words(side: Side) -> set[str]:
    run = side.typical
    said = "\n".join([run.error.message if run.error else "", *run.warnings])
    return {*_PHRASE.findall(said), *_QUOTED.findall(said)}


def _telling(markers: list[Marker], before: Texts, after: Texts) -> list[Marker]:
    return [marker for marker in markers if marker.is_in(before) != marker.is_in(after)]

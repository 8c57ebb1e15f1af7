"""What a run's environment is known to say of itself, where no control run can change that."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from torchbisect.model.records import Run

_LOCATION = re.compile(
    r"(?<= at )0x[0-9a-fA-F]{6,}(?=>)"  # in the default repr of an object
    r"|(?<![^\s\"'(\[])(?:site-packages|<stdlib>)[/\\]\S*\.py:\d+"
    r"|(?<![^\s\"'(\[])[\w./\\-]+\.(?:cpp|cc|cu|h):\d+"
)
_MASK = "…"


@dataclass(frozen=True)
class Known:
    strings: tuple[tuple[str, str], ...] = ()
    """These are such as the commit of a build, each with a name."""

    @classmethod
    def of(cls, run: Run, *, versions: bool) -> Known:
        """With `versions`, whatever spells a package's version is taken for that."""
        setting = run.setting
        strings = {"python": setting.python, "commit": setting.commit, "build": setting.flavour}
        for name, text in run.known_strings.items():
            if versions or not name.endswith(".__version__"):
                strings[name] = text
        return cls(tuple((strings | setting.packages if versions else strings).items()))

    def mask(self, line: str) -> str:
        """Leave out locations in memory or in a package's source, and whole known phrases."""
        if self._lines and line.strip() in self._lines:
            return ""
        for phrase in self._phrases:
            line = line.replace(phrase, _MASK)
        has_location = " at 0x" in line or ".py:" in line or ".c" in line or ".h:" in line
        return _LOCATION.sub(_MASK, line) if has_location else line

    def counterparts(self, other: Known) -> list[tuple[str, str]]:
        """Each string of this run that is another in the other run, also as people shorten it."""
        theirs, pairs = dict(other.strings), set()
        for name, text in self.strings:
            if text and theirs.get(name) and text != theirs[name]:
                pairs |= set(zip(_forms(text), _forms(theirs[name]), strict=False))
        return sorted(pairs, key=lambda pair: -len(pair[0]))

    @functools.cached_property
    def _lines(self) -> set[str]:
        texts = (text for _, text in self.strings if text.count("\n") > 1)
        return {line.strip() for text in texts for line in text.split("\n")}

    @functools.cached_property
    def _phrases(self) -> list[str]:
        parts = (part.strip() for _, text in self.strings for part in text.split("\n"))
        return [part for part in parts if " " in part]


def _forms(text: str) -> list[str]:
    if re.fullmatch(r"[0-9a-f]{7,40}", text):
        return [text[:length] for length in range(7, len(text) + 1)]
    public = text.partition("+")[0]
    return [text, public, ".".join(public.split(".")[:2])]

"""What a run may print that is known to describe its environment or its timing."""

from __future__ import annotations

import functools
import re
import time
from dataclasses import dataclass

from torchbisect.model.records import Run

_INCIDENTAL = re.compile(
    r"(?<![\w.])\d+(?:\.\d*)?(?:e[-+]?\d+)? ?"  # a number with a unit of time
    r"(?:\w+/s(?:ec)?|s/\w+|[mnuµμ]?s|secs?|(?:milli|micro|nano)?seconds?|minutes?)\b"
    r"|\b[\d:]{5,8}<[\d:?]+"  # the time that a progress bar has taken, and has left
    r"|(?<= at )0x[0-9a-fA-F]+"  # an object's address
    r"|(?<=grad_fn=)<\w+>"
    r"|(?<=\.py:)\d+|(?<=\.cpp:)\d+|(?<=\.cc:)\d+"  # a line of the package's source
)
_MASK = "…"


@dataclass(frozen=True)
class Known:
    strings: tuple[tuple[str, str], ...] = ()
    """Such as the version of each package, by name."""
    moments: tuple[str, ...] = ()
    """The dates and the minutes during which it ran."""

    @classmethod
    def of(cls, run: Run) -> Known:
        setting = run.setting
        strings = {"python": setting.python, "commit": setting.commit, "build": setting.flavour}
        strings |= setting.packages | run.known_strings
        return cls(tuple(strings.items()), _moments(int(run.started), int(run.seconds)))

    def mask(self, line: str) -> str:
        """Without times, and without the known strings that are longer than a token."""
        if line.strip() in self._lines:
            return ""
        return _INCIDENTAL.sub(_MASK, self._phrases.sub(_MASK, line))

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
    def _phrases(self) -> re.Pattern[str]:
        parts = (part.strip() for _, text in self.strings for part in text.split("\n"))
        patterns = [re.escape(part) for part in parts if " " in part]
        patterns += [rf"(?<![\d:]){moment}(?::\d\d(?:[.,]\d+)?)?(?!\d)" for moment in self.moments]
        return re.compile("|".join(patterns) or "(?!)")


def _forms(text: str) -> list[str]:
    if re.fullmatch(r"[0-9a-f]{7,40}", text):
        return [text[:length] for length in range(7, len(text) + 1)]
    public = text.partition("+")[0]
    return [text, public, ".".join(public.split(".")[:2])]


@functools.lru_cache(maxsize=1024)
def _moments(started: int, duration: int) -> tuple[str, ...]:
    seconds = range(started, started + duration + 61, 30) if started else ()
    clocks = [clock(second) for second in seconds for clock in (time.localtime, time.gmtime)]
    forms = ("%H:%M", "%Y-%m-%d", "%Y/%m/%d")
    return tuple(sorted({time.strftime(form, clock) for clock in clocks for form in forms}))

"""Text that a script wrote, made safe to show."""

import re

from torchbisect.system import units
from torchbisect.system.colours import uncoloured
from torchbisect.system.redaction import redact_text

_SURROGATE = re.compile("[\ud800-\udfff]")
# Control characters, and the ones that reorder or break a line without being seen.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

QUOTED = re.compile(r"(?<![^\s(])`([^`\s][^`\n]*)`(?=[.,;:)]*(?:\s|$))")
"""Code within a sentence, between backticks."""


def encodable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def visible(text: str) -> str:
    """Drop terminal colours, and spell out what could not be seen, as in ``\\x00``."""
    text = uncoloured(text).replace("\r\n", "\n").replace("\r", "\n")
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def sentence(text: str) -> str:
    """A name such as ``torch.compile`` keeps its small letter."""
    text = re.sub(r"^[a-z]+(?= )", lambda word: word[0].capitalize(), text)
    return text if text.endswith((".", "…")) else f"{text}."


def shorten(text: str, width: int) -> str:
    """Cut to one line, between words. Redaction comes first, as it can't find half a name."""
    line = " ".join(uncoloured(text).split())
    if len(line) > width:
        line = redact_text(line)
    if len(line) <= width:
        return line
    end = line.rfind(" ", width // 2, width)
    return f"{line[:end]} …" if end > 0 else f"{line[:width]}…"


def abridged(names: list[str], most: int = 7) -> str:
    """List the names, or if there are too many, the first ones and a count of the rest."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return units.listed(names)


def is_web_link(url: str) -> bool:
    return re.fullmatch(r"https?://[^\s<>\"\\]+", url, re.IGNORECASE) is not None

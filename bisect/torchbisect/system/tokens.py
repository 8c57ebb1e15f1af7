"""Finding tokens and passwords that are written out in a text, with detect-secrets.

Only its patterns are used. Its checks with the tokens' issuers are never called.
"""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterator
from typing import Any

_WINDOW, _OVERLAP = 1000, 250
"""Some patterns are slow on a long line, so it is read in overlapping windows."""
_WORTH_A_LOOK = re.compile(
    r"(?i)(?<![a-z\d])(?!\d+\b)[a-z\d]{16}|pass|pwd|secret|key|bearer|basic|xox"
)
_NOT_TOKENS = ("IPPublicDetector", "BasicAuthDetector", "PrivateKeyDetector")
"""The first takes versions for addresses, and the others mark a secret without delimiting it."""
_UNKNOWN_TO_THE_DETECTOR = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30}|sk-[\w-]{0,20}[A-Za-z0-9]{20}|github_pat_\w{20}|AIza[\w-]{35})"
    r"|(?:(?<=Bearer )|(?<=Basic ))(?=[\w.+/-]*[\d=])[\w.+/-]{8}"
)
_PRIVATE_KEY = re.compile(r"(?<=PRIVATE KEY-----)(?:[A-Za-z0-9+/=\s]|\\n){40,}")
_REST_OF_A_TOKEN = re.compile(r"(?:\.?[\w+/=-])*")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{12,}")
_ENTROPY = 4.5


def find(text: str) -> set[str]:
    found = {key.strip() for key in _PRIVATE_KEY.findall(text)}
    for line in filter(_WORTH_A_LOOK.search, text.splitlines()):
        for start in range(0, max(len(line) - _OVERLAP, 1), _WINDOW - _OVERLAP):
            found.update(_in_window(line[start : start + _WINDOW]))
    return found


def looks_random(text: str) -> bool:
    """Tell whether it has a long stretch that mixes letters with several digits."""
    digits = (
        len(re.findall(r"\d", word)) for word in _UNBROKEN.findall(text) if not word.isdigit()
    )
    return any(count > 1 for count in digits)


@functools.lru_cache(maxsize=4096)
def _in_window(line: str) -> tuple[str, ...]:
    return tuple(_detector().find(line))


class _Detector:
    def __init__(self) -> None:
        show = warnings.showwarning
        from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
        from detect_secrets.filters.heuristic import is_sequential_string
        from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString
        from detect_secrets.plugins.keyword import KeywordDetector

        warnings.showwarning = show  # The import sends all warnings to a log.
        self._patterns = [_UNKNOWN_TO_THE_DETECTOR]
        plugin: Any
        for plugin in get_mapping_from_secret_type_to_class().values():
            if hasattr(plugin, "denylist") and plugin.__name__ not in _NOT_TOKENS:
                self._patterns += plugin().denylist
        self._keywords, self._entropy = KeywordDetector(), Base64HighEntropyString()
        self._is_an_alphabet = is_sequential_string

    def find(self, line: str) -> Iterator[str]:
        for pattern in self._patterns:
            for match in pattern.finditer(line):
                yield _token(match)
        yield from self._keywords.analyze_string(line)
        for literal in self._entropy.analyze_string(line):
            # A longer one is data that the script needs.
            if len(literal) < _OVERLAP and looks_random(literal):
                random = self._entropy.calculate_shannon_entropy(literal) > _ENTROPY
                if random and not self._is_an_alphabet(literal):
                    yield literal


def _token(match: re.Match[str]) -> str:
    """A pattern may match the words before a token too, or only the token's start."""
    if groups := [group for group in match.groups("") if len(group) >= 16]:
        return max(groups, key=len)
    token = match[0].lstrip(' \t=:"')
    rest = _REST_OF_A_TOKEN.match(match.string, match.end())
    return token.rstrip(' \t"') if token[-1] in ' \t"' or not rest else token + rest[0]


_detector = functools.cache(_Detector)

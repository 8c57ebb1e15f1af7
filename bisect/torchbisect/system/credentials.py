"""Hiding what would let someone in, in any text that is shown or saved."""

from __future__ import annotations

import builtins
import keyword
import os
import re
import sys
from collections.abc import Iterable
from itertools import pairwise
from urllib.parse import quote

HIDDEN = "***"
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|SECRET|PRIVATE)KEY)"
    r"(?![A-Z])"
    r"|(?<![A-Z])(KEYS?|PASS|AUTH|AUTHORIZATION|COOKIE|PAT|JWT|DSN|WEBHOOK|SIG|SIGNATURE)(?![A-Z])"
    r"|_PWD$"
)
_USERINFO = re.compile(
    r"""(?<=://)(?:
        [^/\s"<>:@]*:(?!\d+/@)[^\s"<>]{1,500}(?=@)  # A password may hold a slash.
      | [^/\s"<>]+(?=@)
      | [^/\s"<>:@]+:(?!\d+[/…])[^\s"<>@…]+(?=…)    # It was cut before its @.
    )""",
    re.VERBOSE,
)
_PARAMETER = re.compile(r"([?&]([\w.-]{1,60})=)[^\s&#\"'<>]+")
_SECRET_PARAMETER = re.compile(
    r"(?i)(?<=[?&])[^=&#]*(token|key|sig|secret|auth|jwt|credential|pass)[^&#]*&?"
)
_SETTING = re.compile(r"\d{1,5}|\d+(\.\d+)+")
_CUT = re.compile(r"\s?[\[\]]?(…|\.\.\.)")
_PIECE_AT_A_CUT, _PIECE_ANYWHERE = 4, 8

# Stock account and host names, and words that scripts and reports are made of.
_WORDS = """
    admin administrator after agent alpine arch backend base batch bias bisect build builder cache
    centos change changed circular client cloud cluster compile compute conda container conv core
    crash crashed cuda data debian default demo desktop develop developer device disabled docker
    dtype eager empty enabled error example fedora github grad guest hang home host image index
    inductor jupyter keras laptop layer line linear linux local localhost login loss machine main
    mark master mean memory model module name nobody node norm notebook null numpy nvidia onnx
    output owner package padding password pool pypi pytest python pytorch raised release repro
    result root runner sandbox script secret server shape size skipped stride strides system temp
    tensor tensorflow test tester testing timeout torch torchbisect torchvision train ubuntu
    unchanged unknown user value values version weight wheel will windows work worker
"""
_ORDINARY = {
    word.lower()
    for word in (*_WORDS.split(), *keyword.kwlist, *dir(builtins), *sys.stdlib_module_names)
}

_remembered: set[str] = set()


def looks_secret(name: str) -> bool:
    """Whether a variable of this name is likely to hold a credential."""
    return _SECRET_NAME.search(name.upper()) is not None


def is_ordinary(word: str) -> bool:
    """Whether hiding it wherever it stands would damage innocent text."""
    return len(word) < 4 or word.lower() in _ORDINARY or _SETTING.fullmatch(word) is not None


def remember(variables: Iterable[tuple[str, str]], arguments: Iterable[str]) -> None:
    """From now on, hide the values that are given under a name that suggests a credential."""
    words = [part for word in arguments for part in word.split("=", 1)]
    flagged = [(name, value) for name, value in pairwise(words) if name.startswith("-")]
    _remembered.update(value for name, value in (*variables, *flagged) if looks_secret(name))


def known() -> list[str]:
    """Each secret in each spelling that a program may print, longest first."""
    values = {*_remembered, *(os.environ[name] for name in os.environ if looks_secret(name))}
    spellings: set[str] = set()
    for value in map(str.strip, values):
        if not is_ordinary(value):
            spellings |= {value, repr(value)[1:-1], quote(value, safe="", errors="replace")}
            spellings |= {line.strip() for line in value.splitlines() if len(line.strip()) >= 16}
    return sorted(spellings, key=len, reverse=True)


def hide(text: str, secrets: list[str] | None = None) -> str:
    """Pass `known()` to hide the secrets of many texts quickly."""
    secrets = known() if secrets is None else secrets
    for secret in secrets:
        if len(secret) >= _PIECE_ANYWHERE:
            text = text.replace(secret, HIDDEN)
        elif secret in text:
            text = re.sub(whole_word(secret), HIDDEN, text)
    # The workload cuts text too, as pytest and pandas do, so half a secret is hidden as well.
    for secret in secrets:
        is_location = secret.startswith("/") or "://" in secret
        text = _hide_beginnings(text, secret, only_at_cuts=is_location)
        text = _hide_beginnings(text[::-1], secret[::-1], only_at_cuts=is_location)[::-1]
    if "://" in text:
        text = _USERINFO.sub(HIDDEN, text)
        text = _PARAMETER.sub(lambda m: m[1] + HIDDEN if looks_secret(m[2]) else m[0], text)
    return text


def without_credentials(url: str) -> str:
    """Remove an address's user, password and secret parameters. A path is returned as it is."""
    if "://" not in url:
        return url
    url = re.sub(r"(?<=://)[^/]*@", "", url, count=1)
    return re.sub(r"[?&](?=#|$)", "", _SECRET_PARAMETER.sub("", url))


def whole_word(word: str) -> str:
    return rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"


def _hide_beginnings(text: str, secret: str, *, only_at_cuts: bool) -> str:
    """A path or an address begins like many others, so it needs `only_at_cuts`."""
    parts, done = [], 0
    for match in re.finditer(re.escape(secret[:_PIECE_AT_A_CUT]), text):
        start = match.start()
        same = len(os.path.commonprefix([secret, text[start : start + len(secret)]]))  # noqa: RUF071
        is_long = same >= _PIECE_ANYWHERE and not only_at_cuts
        if start >= done and (is_long or _CUT.match(text, start + same)):
            parts += [text[done:start], HIDDEN]
            done = start + same
    return "".join(parts) + text[done:]

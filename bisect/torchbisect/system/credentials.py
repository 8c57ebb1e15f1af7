"""Hiding what would let someone in, in any text that is shown or saved.

The value of every variable counts as a secret, unless `harmless` knows better. So do a command's
secret options, the unusual parts of an index's address, and whatever `tokens` finds.
"""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote, unquote

from torchbisect.system import harmless, logs, tokens

HIDDEN = "***"
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|SECRET|PRIVATE)KEY)"
    r"(?![A-Z])"
    r"|(?<![A-Z])(KEYS?|PASS|PWD?|O?AUTH|AUTHORIZATION|COOKIE|PAT|JWT|DSN|WEBHOOK|SIG|SIGNATURE)"
    r"(?![A-Z])"
)
_USERINFO = re.compile(
    r"""(?<=://)(?:
        [^/\s"<>:@]*:(?!\d+/@)[^\s"<>]{1,500}(?=@)  # A password may hold a slash.
      | [^/\s"<>]+(?=@)
      | [^/\s"<>:@]+:(?!\d+[/…])[^\s"<>@…]+(?=…)    # It was cut before its @.
    )""",
    re.VERBOSE,
)
_ADDRESS = re.compile(r"""https?://(?:[^/\s]*@)?([^/\s?#"']+)([^\s?#"']*)\??([^\s#"']*)""")
_PARAMETER = re.compile(r"([?&]([\w.-]{1,60})=)[^\s&#\"'<>]+")
_VALUE = r"""(?:'([^']*)'|"([^"]*)"|([^\s'";&|]+))"""
_ASSIGNMENT = re.compile(rf"(?<![\w.-])(?=([A-Za-z_][\w.]*)={_VALUE})")
_OPTION = re.compile(rf"(?<![\w-])(?=(--?\w[\w-]*)(?:=|[ \t]+(?!-)){_VALUE})")
_NAMED_LITERAL = re.compile(r"""\b(\w{1,60})['"\]]* ?[=:] ?['"]([\w+/=-]{12,250})['"]""")
_BETWEEN_NAME_AND_VALUE = r"""[=:,\s'"\\\]]{1,16}"""
_CUT = re.compile(r"\s?[\[\]]?(…|\.\.\.)")
_PIECE_AT_A_CUT, _PIECE_ANYWHERE = 4, 8
_LONGEST_TOKEN = 200
_LARGEST_ENV_FILE = 1_000_000


@dataclass(frozen=True)
class Secret:
    text: str
    after: str = ""
    """If the text is too ordinary to be hidden everywhere, it is hidden only after this."""
    is_certain: bool = False
    """It is surely a credential, so even a part of it is hidden wherever it stands."""


_remembered: set[Secret] = set()
_variables: set[tuple[str, str]] = set()
_public: set[str] = set()


def looks_secret(name: str) -> bool:
    """Tell whether the name of an option or a variable announces a credential."""
    return _SECRET_NAME.search(name.upper()) is not None


def allow(words: Iterable[str]) -> None:
    """Keep showing these, such as the package's name, even if a variable holds one."""
    _public.update(words)


def remember(variables: Iterable[tuple[str, str]], arguments: Sequence[str] = ()) -> None:
    """From now on, hide the values of these variables, and of the secret options."""
    words = [part for word in arguments for part in word.split("=", 1)]
    options = [(name, value) for name, value in pairwise(words) if _is_secret_option(name, value)]
    assignments = [(name, value) for name, _, value in (a.partition("=") for a in arguments)]
    _variables.update(variables, options, (pair for pair in assignments if looks_secret(pair[0])))


def remember_command(line: str) -> None:
    """From now on, hide what a line or a script for a shell assigns, and its secret options."""
    remember(
        pair for pair in _pairs(_ASSIGNMENT, line) if pair[0].isupper() or looks_secret(pair[0])
    )
    remember(pair for pair in _pairs(_OPTION, line) if looks_secret(pair[0]))


def remember_source(code: str) -> None:
    """From now on, hide the tokens that are written in `code`, also where they are cut."""
    _remembered.update(_written_in(code))


def remember_index(address: str) -> None:
    _remembered.update(_of_index(address))


def remember_env_files(folder: Path) -> None:
    """A library may read these files without setting a variable. It looks upwards for `.env`."""
    files = [*folder.glob(".env.*"), *folder.glob("*.env"), *(p / ".env" for p in folder.parents)]
    for file in files:
        with logs.suppressed(OSError):
            if file.is_file() and file.stat().st_size < _LARGEST_ENV_FILE:
                remember(_env_file(file.read_bytes()))


def known() -> set[Secret]:
    secrets = set(_remembered)
    for name, value in _variables.union(os.environ.items()):
        if value not in _public or looks_secret(name):
            secrets |= of_variable(name, value)
    return secrets


@functools.cache
def of_variable(name: str, value: str) -> frozenset[Secret]:
    value, is_named = value.strip(), looks_secret(name)
    if not value or harmless.is_path(value):
        return frozenset()
    if is_named:
        is_switch = harmless.is_setting(value) and (value.isalpha() or value in "01")
        return frozenset(() if is_switch else _of_value(value, name, is_certain=True))
    if re.search(r"(?i)(INDEX|FIND_LINKS|PROXY)(_URL)?$", name) and _ADDRESS.search(value):
        return frozenset(_of_index(value))
    if harmless.is_public_variable(name, value):
        return frozenset()
    if harmless.is_setting(value) or harmless.is_known_word(value):
        return frozenset()
    return frozenset(_of_value(value, name, is_certain=tokens.looks_random(value)))


def hide(text: str, secrets: set[Secret] | None = None) -> str:
    """Pass `known()` to hide the secrets of many texts quickly."""
    text = hide_only(text, [*(known() if secrets is None else secrets), *_written_in(text)])
    if "://" in text:
        text = _USERINFO.sub(HIDDEN, text)
        text = _PARAMETER.sub(lambda m: m[1] + HIDDEN if looks_secret(m[2]) else m[0], text)
    return text


def hide_only(text: str, secrets: Iterable[Secret]) -> str:
    """Hide these secrets, and look for no others."""
    secrets = sorted(secrets, key=lambda secret: (-len(secret.text), secret.text, secret.after))
    for secret in secrets:
        if secret.text in text:
            text = _hide_whole(text, secret)
    # The workload cuts text too, as pytest and pandas do, so half a secret is hidden as well.
    for secret in (secret for secret in secrets if not secret.after):
        for tail in _tails(secret):
            if tail[:_PIECE_AT_A_CUT] in text:
                text = _hide_beginnings(text, tail, anywhere=secret.is_certain)
        if secret.text[-_PIECE_AT_A_CUT:] in text:
            text = _hide_beginnings(text[::-1], secret.text[::-1], anywhere=secret.is_certain)[::-1]
    return text


def hide_arguments(words: Sequence[str]) -> list[str]:
    """Hide the value that follows a secret option, which alone may look like any other word."""
    pairs = pairwise(["", *words])
    return [
        HIDDEN if _is_secret_option(*pair) and of_variable(*pair) else pair[1] for pair in pairs
    ]


def without_credentials(url: str) -> str:
    """Remove an address's user, password and secret parameters. A path is returned as it is."""
    if "://" not in url:
        return url
    url = re.sub(r"(?<=://)[^/]*@", "", url, count=1)
    url = re.sub(r"(?<=[?&])([^=&#]*)[^&#]*&?", lambda m: "" if looks_secret(m[1]) else m[0], url)
    return re.sub(r"[?&](?=#|$)", "", url)


def whole_word(word: str) -> str:
    """In a repr, the letter of an escape for a line break may stand right before the word."""
    return rf"(?:(?<![^\W_])|(?<=\\[nrt])){re.escape(word)}(?![^\W_])"


def _is_secret_option(name: str, value: str) -> bool:
    is_option = name.startswith("-") and "=" not in name
    return is_option and looks_secret(name) and not value.startswith("-")


def _pairs(pattern: re.Pattern[str], text: str) -> list[tuple[str, str]]:
    """Find names with their values, but for those that a shell has yet to expand."""
    return [
        (name, quoted or double or bare)
        for name, quoted, double, bare in pattern.findall(text)
        if not (double or bare).startswith(("$", "`"))
    ]


def _env_file(content: bytes) -> list[tuple[str, str]]:
    from dotenv.parser import parse_stream

    text = content.decode(json.detect_encoding(content), "replace")
    return [(one.key, one.value) for one in parse_stream(StringIO(text)) if one.key and one.value]


def _written_in(text: str) -> Iterator[Secret]:
    named = (value for name, value in _NAMED_LITERAL.findall(text) if looks_secret(name))
    for token in {*tokens.find(text), *filter(tokens.looks_random, named)}:
        if not (harmless.is_ordinary(token) or HIDDEN in token or harmless.is_path(token)):
            yield from _spellings(token, is_certain=len(token) >= 20 and " " not in token)


def _of_value(value: str, name: str, *, is_certain: bool) -> Iterator[Secret]:
    if harmless.is_ordinary(value):
        yield Secret(value, after=rf"(?<![\w-]){re.escape(name)}{_BETWEEN_NAME_AND_VALUE}")
        return
    # An address or a sentence begins like many others.
    yield from _spellings(value, is_certain=is_certain and not re.search(r"://|\s", value))
    # A connection string is often taken apart before it is printed.
    parts = [userinfo.rpartition(":")[2] for userinfo in _USERINFO.findall(value)]
    parts += [part for key, part in _pairs(_ASSIGNMENT, value) if looks_secret(key)]
    parts += filter(tokens.looks_random, re.findall(r"[\w+-]+", value))
    for part in {*parts, *map(unquote, parts)}:
        if not harmless.is_ordinary(part):
            yield from _spellings(part, is_certain=tokens.looks_random(part))


def _of_index(addresses: str) -> Iterator[Secret]:
    """Of an index's address, only the host and the usual words of the path are shown."""
    for host, path, query in _ADDRESS.findall(addresses):
        parts = [part for part in path.split("/") if not harmless.is_usual_in_an_index(part)]
        parts += filter(None, (item.rpartition("=")[2] for item in query.split("&")))
        for part in parts:
            yield Secret(part, after=rf"{re.escape(host)}\S{{0,300}}?[/?&=]")
            if tokens.looks_random(part):
                yield from _spellings(part, is_certain=True)


def _spellings(value: str, *, is_certain: bool) -> Iterator[Secret]:
    """Yield the ways in which a program or a shell may write the value."""
    spellings = {value, repr(value)[1:-1], json.dumps(value)[1:-1], value.replace("'", "'\"'\"'")}
    spellings |= {line.strip() for line in value.splitlines() if len(line.strip()) >= 16}
    spellings.add(quote(value, safe="", errors="replace"))
    return (Secret(text, is_certain=is_certain) for text in spellings)


def _hide_whole(text: str, secret: Secret) -> str:
    if secret.after:
        return re.sub(rf"({secret.after}){re.escape(secret.text)}(?![\w-])", rf"\1{HIDDEN}", text)
    if secret.is_certain and len(secret.text) >= _PIECE_ANYWHERE:
        return text.replace(secret.text, HIDDEN)
    return re.sub(whole_word(secret.text), HIDDEN, text)


@functools.cache
def _tails(secret: Secret) -> list[str]:
    """A token may be cut twice, so a piece of it may start anywhere. Words are too common."""
    text = secret.text
    if secret.is_certain and len(text) <= _LONGEST_TOKEN and re.search(r"[^\W_]{16}", text):
        return [text[start:] for start in range(len(text) - _PIECE_AT_A_CUT + 1)]
    return [text]


def _hide_beginnings(text: str, secret: str, *, anywhere: bool) -> str:
    parts, done = [], 0
    for match in re.finditer(re.escape(secret[:_PIECE_AT_A_CUT]), text):
        start = match.start()
        same = len(os.path.commonprefix([secret, text[start : start + len(secret)]]))  # noqa: RUF071
        is_long = anywhere and same >= _PIECE_ANYWHERE
        if start >= done and (is_long or _CUT.match(text, start + same)):
            parts += [text[done:start], HIDDEN]
            done = start + same
    return "".join(parts) + text[done:]

"""Remove from a result what names the user or the machine, or would let someone in."""

import getpass
import os
import re
import socket
from collections.abc import Callable
from dataclasses import is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from torchbisect.model.result import Change, Result
from torchbisect.system import credentials, logs
from torchbisect.system.credentials import whole_word
from torchbisect.system.harmless import is_ordinary

T = TypeVar("T")
Rule = tuple[str, str, str]
"""A literal that any match contains, a pattern and its replacement."""

# Other programs match on these values, and none is free text.
_CONTRACT = {"package", "verdict", "status", "kind", "state", "metric", "device", "version"}
_CONTRACT |= {"old_png", "new_png", "difference_png", "supported"}
_CONTRACT_OF_CHANGE = _CONTRACT | {"before", "after", "untested"}


def redact(result: T) -> T:
    """A result, or any other dataclass."""
    if isinstance(result, Result) and isinstance(words := result.options.get("arguments"), list):
        options = result.options | {"arguments": credentials.hide_arguments(words)}
        result = cast(T, replace(result, options=options))
    return edit_texts(result, redactor(partial(credentials.hide, secrets=credentials.known())))


def redact_text(text: str) -> str:
    return redactor(credentials.hide)(text)


def edit_texts(result: T, edit: Callable[[str], str]) -> T:
    """A copy of a dataclass in which every free text, at any depth, has been edited."""

    def walk(value: Any) -> Any:
        if isinstance(value, str):
            return edit(value)
        if isinstance(value, list):
            return [walk(item) for item in value]
        if isinstance(value, dict):
            return {edit(key): walk(item) for key, item in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            fixed = _CONTRACT_OF_CHANGE if isinstance(value, Change) else _CONTRACT
            return replace(value, **{k: walk(v) for k, v in vars(value).items() if k not in fixed})
        return value

    return cast(T, walk(result))


def redactor(hide: Callable[[str], str]) -> Callable[[str], str]:
    """Return an edit that applies `hide`, and then replaces the names of the user and the host."""
    rules = [*_home_rules(), *_name_rules()]

    def redacted(text: str) -> str:
        text = hide(text)
        # Looking for the literal first spares megabytes of output the much slower patterns.
        lowered = text.lower()
        for literal, pattern, new in rules:
            if literal.lower() in lowered:
                text = re.sub(pattern, new, text)
        return text

    return redacted


def _home_rules() -> list[Rule]:
    homes = set()
    with logs.suppressed(RuntimeError, OSError):
        homes = {str(Path.home()), str(Path.home().resolve())}
    rules = []
    for home in sorted(homes, key=len, reverse=True):
        parts = re.split(r"[\\/]", home)
        if parts[-1]:
            # A Windows path also appears with forward slashes, and doubled inside a repr.
            path = r"(?:/|\\{1,2})".join(map(re.escape, parts))
            start = r"(?<![\w.~])" if is_ordinary(parts[-1]) and len(parts) < 3 else ""
            rules.append((parts[-1], rf"(?i){start}{path}(?![\w-]|\.\w)", "~"))
    return rules


def _name_rules() -> list[Rule]:
    """A distinctive name goes everywhere; an ordinary word only where it is plainly the name."""
    users = {os.environ.get(name, "") for name in ("USER", "LOGNAME", "USERNAME")}
    with logs.suppressed(KeyError, OSError, ImportError):  # A container's uid may have no name.
        users.add(getpass.getuser())
    host = socket.gethostname()
    hosts = {host, host.partition(".")[0]}
    assigned = r"['\"]?(?:=|: ) ?['\"]?"
    kinds = [
        ("[host]", hosts, rf"\b(?:host|hostname|node|nodename){assigned}"),
        (
            "[user]",
            users,
            rf"[\\/](?:home|Users)[\\/]{{1,2}}|pytest-of-|torchinductor_"
            rf"|\b(?:user|username|logname){assigned}",
        ),
    ]
    rules = [
        (f"{user}@{name}", whole_word(f"{user}@{name}"), "[user]@[host]")
        for user in users - {""}
        for name in sorted(hosts - {""}, key=len, reverse=True)
    ]
    for new, names, context in kinds:
        for name in sorted(names - {""}, key=len, reverse=True):
            if is_ordinary(name):
                rules.append((name, rf"(?i)({context}){re.escape(name)}(?![\w-])", rf"\1{new}"))
            else:
                rules.append((name, f"(?i){whole_word(name)}", new))
    return rules

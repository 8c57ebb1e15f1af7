"""Whether two errors are the same, the same in other words, or different."""

from __future__ import annotations

import builtins
import functools
import re
from dataclasses import replace
from difflib import SequenceMatcher

from torchbisect.model.records import Run
from torchbisect.model.result import Raised

_SIMILAR = 0.5
_PATH = re.compile(r"\S*[/\\]\S*[/\\]\S*")
_ABSENT = re.compile(
    r"(?:has no attribute|cannot import name|No module named|unexpected keyword argument"
    r"|^name) [\"']([\w.]+)[\"']"
)


def error_of(run: Run) -> Raised | None:
    """As results store it and `--expect-error` matches it: a bare exit has a message too."""
    if not run.error or not _is_bare_exit(run.error):
        return run.error
    failing = f", failing {', '.join(run.failed_tests)}"[:2000] if run.failed_tests else ""
    return replace(run.error, message=f"exit status {run.exit_code}{failing}")


def compare(first: Run, second: Run) -> str | None:
    """Return ``exception``, ``wording`` or None, by the gist. The comparator reads every word."""
    if not first.error or not second.error:
        return None
    if first.failed_tests and second.failed_tests:
        if first.tests and second.tests:
            return min(changed_tests(first, second).values(), default=None)
        if first.failed_tests != second.failed_tests:  # a saved result has only the names
            return "exception"
    one, other = first.error, second.error
    if one.line != other.line or first.exit_code != second.exit_code:
        return "exception"
    if _is_bare_exit(one) or _is_bare_exit(other):
        return None if error_of(first) == error_of(second) else "exception"
    return _compare_raised(one, other)


def changed_tests(one: Run, other: Run) -> dict[str, str]:
    """Each test that fails in one run only, or fails differently, with the kind of difference."""
    found = {}
    for test in one.tests | other.tests:
        a, b = (run.tests[test].error if test in run.tests else None for run in (one, other))
        if a and b and (kind := _compare_raised(a, b)):
            found[test] = kind
        elif bool(a) != bool(b):
            found[test] = "exception"
    return found


def _compare_raised(one: Raised, other: Raised) -> str | None:
    # A typo is reported in many ways over the years, and all of them are one error.
    for a, b in ((one, other), (other, one)):
        name = _absent(a)
        if name and (name == _absent(b) or (b.type == "TypeError" and f" {name}=" in b.message)):
            return None
    if one.type != other.type or not similar(one.message, other.message):
        return "exception"
    return None if _gist(one.message) == _gist(other.message) else "wording"


def similar(one: str, other: str) -> bool:
    return SequenceMatcher(None, _gist(one), _gist(other)).ratio() >= _SIMILAR


def missing_api(error: Raised | None) -> str:
    """The function, module or argument that the script uses and the release lacks."""
    if not error or error.type == "NameError":
        return ""
    owner = re.match(r"'(\w+)' object", error.message)
    if owner and (owner[1] == "NoneType" or hasattr(builtins, owner[1])):
        return ""
    return _absent(error)


def headline(run: Run) -> str:
    error = error_of(run)
    return first_line_of(error) if error else run.signal or run.status


def first_line_of(error: Raised) -> str:
    line = _first_line(error.message)
    return f"{error.type}: {line}" if line else error.type


def _is_bare_exit(error: Raised) -> bool:
    return error.type == "SystemExit" and not error.message


def _absent(error: Raised) -> str:
    found = _ABSENT.search(_first_line(error.message))
    return found[1] if found else ""


def _first_line(message: str) -> str:
    """The first line that says something: TorchScript and torch.compile begin with a preamble."""
    lines = [line.strip() for line in message.split("\n") if line.strip()]
    return " ".join(lines[:2] if lines and lines[0].endswith(":") else lines[:1])


@functools.lru_cache(maxsize=1024)
def _gist(message: str) -> tuple[str, ...]:
    line = _PATH.sub("", _first_line(message))[:400]
    return tuple(re.findall(r"[^\W\d]+", re.sub(r"\w*\d\w*|\(Triggered internally.*", "", line)))

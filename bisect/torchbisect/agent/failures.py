"""Describing an exception, and deciding whether the release even got a chance."""

from __future__ import annotations

import errno
import os
import re
import sys
import traceback

from ..model.messages import LONGEST_TEXT, Obstacle, Omission, Uncaught
from .imports import AGENT, SITE, STANDARD_LIBRARY, is_own

_LONGEST_CHAIN = 20


class NoDefaultDevice(BaseException):
    """Passes through the script's own ``except Exception``."""


def describe(error: BaseException, script: str) -> Uncaught:
    summary = traceback.TracebackException.from_exception(error)
    own = AGENT, "<frozen importlib"
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(own)]
    text = "".join(summary.format())
    if len(text) > 2 * LONGEST_TEXT:
        text = text[:LONGEST_TEXT] + text[-LONGEST_TEXT:]
    lines = [frame.lineno for frame in summary.stack if frame.filename == script]
    return Uncaught(type(error).__name__, _message(error), text, lines[-1] if lines else None)


def headline(error: BaseException) -> str:
    return f"{type(error).__name__}: " + _message(error).strip().split("\n")[0]


def skip(error: BaseException, module: str) -> Obstacle | None:
    if isinstance(error, NoDefaultDevice):
        return Obstacle("NO_DEFAULT_DEVICE", str(error))
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename.startswith(SITE):
            top, _, rest = frame.filename[len(SITE) :].partition(os.sep)
            if frame.name == "<module>" and (top != module or rest == "__init__.py"):
                return Obstacle("IMPORT_FAILED", top.partition(".")[0], headline(error))
            if top == module:
                return None
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return Obstacle("MISSING_IMPORT", error.name)
    return None


def omission(error: BaseException, script: str) -> Omission | None:
    """What the workload lacks, if that is why it ended with `error`."""
    frames = traceback.extract_tb(error.__traceback__)
    innermost = frames[-1].filename if frames else ""
    frames[:] = [frame for frame in frames if not frame.filename.startswith((AGENT, "<frozen"))]
    own = [frame for frame in frames if frame.filename == script or is_own(frame.filename)]
    if not own:
        return None
    line, message = own[-1].lineno, _message(error)
    if isinstance(error, SystemExit):
        parsing = frames[-1].filename == STANDARD_LIBRARY + "argparse.py" and error.code
        return Omission("arguments", "", line) if parsing else None
    if isinstance(error, FileNotFoundError) or (type(error) is OSError and "not found" in message):
        file = str(error.filename or "")
        if not os.path.abspath(file).startswith(sys.prefix + os.sep):
            return Omission("file", file or message.partition(" not found")[0][:500], line)
    if _is_offline(error):
        return Omission("network", "", line)
    unset = _unset_variable(error, innermost)
    if unset:
        return Omission("variable", unset, line)
    if own[-1] is not frames[-1]:
        return None
    if type(error) is NameError:
        return Omission("name", "".join(message.split("'")[1:2]), line)
    if isinstance(error, (ImportError, ValueError)) and "attempted relative import" in message:
        return Omission("relative-import", "", line)
    if isinstance(error, ImportError) and error.name:
        top = error.name.partition(".")[0]
        if top == "__main__":  # how Python 3.7 reports one
            return Omission("relative-import", "", line)
        # What an installed package lacks is that package's behaviour.
        if top not in sys.modules or is_own(getattr(sys.modules[top], "__file__", None)):
            return Omission("import", error.name, line)
    return None


def _is_offline(error: BaseException, depth: int = 0) -> bool:
    """Libraries wrap the socket's error in their own."""
    unreachable = errno.ENETUNREACH, errno.EHOSTUNREACH
    if type(error).__name__ == "gaierror" or getattr(error, "errno", None) in unreachable:
        return True
    cause = error.__cause__ or error.__context__
    return cause is not None and depth < _LONGEST_CHAIN and _is_offline(cause, depth + 1)


def _unset_variable(error: BaseException, file: str) -> str:
    if isinstance(error, KeyError) and file in (STANDARD_LIBRARY + "os.py", "<frozen os>"):
        return str(error.args[0])
    found = re.search(r"environment variable (\w+) expected", _message(error))  # torch.distributed
    return found[1] if found else ""


def _message(error: BaseException) -> str:
    try:
        return str(error)[:LONGEST_TEXT]
    except Exception:
        return ""

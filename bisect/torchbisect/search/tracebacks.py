"""What an error says of itself: its root, its place in the user's code, and whom it names."""

from __future__ import annotations

import re
from itertools import takewhile

from torchbisect.compare.errors import missing_api
from torchbisect.model.records import Run
from torchbisect.model.result import Raised
from torchbisect.model.stacks import Frame, all_frames, frames, last_frame, package_frames

_CAUSED = "\n\nThe above exception was the direct cause"
_HANDLING = "\n\nDuring handling of the above exception"
_CYTHON = (".pyx", ".pxd", ".pxi")
"""Such a frame has the path of the build, which would pass for the user's own code."""


def errors_of(run: Run) -> list[Raised]:
    failed = [test.error for test in run.tests.values() if test.error]
    return failed or ([run.error] if run.error else [])


def root(error: Raised) -> Raised:
    """Return the exception that `error` was raised from, or else `error` itself."""
    first, caused, _ = error.traceback.partition(_CAUSED)
    if not caused:
        return error
    first = first.rpartition(_HANDLING)[2]
    kind, _, message = last_frame(first)[1].strip().partition(": ")
    return Raised(type=kind.rpartition(".")[2], message=message, traceback=first)


def gist(error: Raised) -> tuple[str, str]:
    """Return the root's type, and the name that it lacks or else its first line."""
    error = root(error)
    return error.type, missing_api(error) or error.message.strip().partition("\n")[0]


def same(one: Raised, other: Raised) -> bool:
    """Tell whether two errors are one failure. Its wording may change from release to release."""
    a, b = root(one), root(other)
    if not (one.traceback and other.traceback):
        return gist(one) == gist(other)
    if (a.type, missing_api(a), raised_in(a)[:1]) != (b.type, missing_api(b), raised_in(b)[:1]):
        return False
    if own_frames(one)[-1:] == own_frames(other)[-1:]:
        return True
    # Pythons disagree on the line of a statement that has several.
    return bool(a.message) and gist(one) == gist(other)


def is_later(one: Raised, other: Raised) -> bool:
    """Tell whether the user's code had got past the place of `other` when it raised `one`."""
    for a, b in zip(own_frames(one), own_frames(other), strict=False):
        if a != b:
            return (a.file, a.function) == (b.file, b.function) and a.line > b.line
    return False


def own_frames(error: Raised) -> list[Frame]:
    found = frames(Run(status="raised", error=error))
    return [frame for frame in found if not frame.installed and not frame.file.endswith(_CYTHON)]


def own_code(error: Raised) -> str:
    """Return the last line of the user's own code in the traceback."""
    if not (own := own_frames(error)):
        return ""
    path = r"[/\\]".join(map(re.escape, own[-1].file.split("/")))
    place = re.escape(f"{own[-1].line}, in {own[-1].function}")
    found = re.findall(rf'"{path}", line {place}\n    (.*)', error.traceback)
    return str(found[-1]).strip() if found else ""


def raised_in(error: Raised) -> list[str]:
    """List the modules below the last line of the user's own code, innermost first."""
    found = [frame for frame in all_frames(error.traceback) if not frame.file.startswith("<")]
    found = [frame for frame in found if not frame.file.endswith(_CYTHON)]
    return [_module(frame) for frame in takewhile(lambda one: one.installed, reversed(found))]


def named_by(error: Raised) -> list[str]:
    """List what may be the modules behind an error, the likeliest first. It only orders work."""
    cause = root(error)
    quoted = re.findall(r"(?<=['\"`])\w+|\w+(?=\.\w)", cause.message[:500])
    used = re.findall(r"\w+", own_code(error))
    return list(dict.fromkeys([*quoted, *raised_in(cause), *raised_in(error), *used]))


def being_imported(error: Raised) -> list[str]:
    return [
        _module(frame)
        for frame in package_frames(error.traceback)
        if frame.function == "<module>" and not frame.file.endswith("__main__.py")
    ]


def _module(frame: Frame) -> str:
    return re.split(r"\W", frame.file)[0]


def missing_modules(run: Run) -> list[str]:
    """List the top-level modules for lack of which the run or its tests failed."""
    names = (missing_api(one) for one in errors_of(run) if one.type == "ModuleNotFoundError")
    return list(dict.fromkeys(name for name in names if name and "." not in name))

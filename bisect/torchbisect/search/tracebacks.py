"""Which installed modules a run's errors came from."""

from __future__ import annotations

import re
from itertools import takewhile

from torchbisect.compare.errors import missing_api, similar
from torchbisect.model.records import Run
from torchbisect.model.result import Raised
from torchbisect.model.stacks import Frame, all_frames, package_frames


def errors_of(run: Run) -> list[Raised]:
    failed = [test.error for test in run.tests.values() if test.error]
    return failed or ([run.error] if run.error else [])


def unseen(run: Run, *others: Run) -> list[Raised]:
    """The errors of `run` that none of `others` has."""
    seen = [error for other in others for error in errors_of(other)]
    return [error for error in errors_of(run) if not any(_same(error, one) for one in seen)]


def _same(one: Raised, other: Raised) -> bool:
    same_place = raised_in(one.traceback)[:1] == raised_in(other.traceback)[:1]
    return same_place and one.type == other.type and similar(one.message, other.message)


def raised_in(traceback: str) -> list[str]:
    """The modules below the last line of the user's own code, innermost first."""
    frames = [frame for frame in all_frames(traceback) if not frame.file.startswith("<")]
    return [_module(frame) for frame in takewhile(lambda one: one.installed, reversed(frames))]


def being_imported(error: Raised) -> list[str]:
    return [
        _module(frame)
        for frame in package_frames(error.traceback)
        if frame.function == "<module>" and not frame.file.endswith("__main__.py")
    ]


def _module(frame: Frame) -> str:
    return re.split(r"\W", frame.file)[0]


def missing_module(run: Run) -> str:
    """The top-level module that the run ended for lack of."""
    lacking = run.error and run.error.type == "ModuleNotFoundError"
    name = missing_api(run.error) if lacking else ""
    return "" if "." in name else name

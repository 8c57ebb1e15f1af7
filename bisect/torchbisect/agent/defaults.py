"""Noting what the workload's calls leave to their defaults, and the warnings on its lines."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import sys
import warnings
from types import FrameType
from typing import Any

from ..model.study_messages import Announcement, OwnCall, Site, StudyRecord
from .imports import Hooks, installed
from .recorder import Entry, Recorder, described
from .rewriting import Rewriter

_MOST_FOLLOWED, _MOST_ANNOUNCEMENTS, _LONGEST_WARNING = 200_000, 200, 2000
_ANNOUNCING = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, UserWarning)
_CAUTION = re.compile(r"^( *)\.\. +(?:warning|caution|danger)::(.*(?:\n+\1 +.*)*)", re.M)


class _Open(Entry):
    call: OwnCall | None = None
    """This is set while the defaults that the operation leaves out are being followed."""
    followed = 0


class Defaults(Recorder):
    open: list[_Open]

    def __init__(self, record: StudyRecord, rewriters: dict[str, Rewriter], hooks: Hooks) -> None:
        super().__init__(record.sites)
        self._record, self._rewriters, self._hooks = record, rewriters, hooks
        self._called: set[str] = set()
        warnings.simplefilter("default", DeprecationWarning)

    def callee(self, function: Any, count: int, keywords: tuple[str, ...]) -> Any:
        """Describe the operation's call, the first time that it runs."""
        if self.is_on() and self.open[-1].site not in self._called:
            entry = self.open[-1]
            self._called.add(entry.site)
            with self._unseen(), contextlib.suppress(Exception):
                entry.call = _describe(self.sites[entry.site], function, count, keywords)
            if entry.call:
                self._record.calls[entry.site] = entry.call
                self._moved()
        return function

    def _push(self, site: str, frame: FrameType, variables: dict[str, Any]) -> None:
        self.open.append(_Open(site, frame))

    def _moved(self) -> None:
        sys.settrace(self._follow if self.open and self.open[-1].call else None)

    def _follow(self, frame: FrameType, event: str, _: Any) -> Any:
        """Have the frame settle the defaults when it returns, or now if the call is too long."""
        call = self.open[-1].call if self.is_on() and not self._hooks.importing() else None
        if not call or not installed(frame.f_code.co_filename):
            return None

        def at_return(frame: FrameType, event: str, _: Any) -> Any:
            if event == "return":
                _settle(call, frame)
            return at_return

        entry, frame.f_trace_lines = self.open[-1], False
        entry.followed += 1
        if entry.followed <= _MOST_FOLLOWED:
            return at_return
        while frame.f_back and frame is not entry.frame:
            _settle(call, frame)
            frame = frame.f_back
        entry.call = None
        self._moved()
        return None

    def _warned(self, warning: warnings.WarningMessage) -> None:
        """Note it with the innermost statement of the workload, which may be an import."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_filename not in self._rewriters:
            frame = frame.f_back
        if frame and issubclass(warning.category, _ANNOUNCING):
            source, line = self._rewriters[frame.f_code.co_filename], frame.f_lineno
            text = described(warning.message, _LONGEST_WARNING)
            noted = Announcement(source.file, *source.statements.get(line, (line, line)), text)
            found = self._record.announcements
            if noted not in found and len(found) < _MOST_ANNOUNCEMENTS:
                found.append(noted)


def _describe(site: Site, function: Any, count: int, keywords: tuple[str, ...]) -> OwnCall | None:
    """Describe a call with `count` positional arguments, if it leaves a package's default alone."""
    if not installed(sys.modules[function.__module__].__file__ or ""):
        return None
    signature = inspect.signature(function)
    given = signature.bind_partial(*[None] * count, **dict.fromkeys(keywords)).arguments
    left_out = {
        name: _literal(one.default)
        for name, one in signature.parameters.items()
        if name not in given and one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
    }
    if not left_out:
        return None
    return OwnCall(
        name=function.__name__ if site.name == "call" else site.name,
        function=f"{function.__module__}.{function.__qualname__}",
        file=site.file,
        line=site.line,
        defaults=left_out,
        cautions=[match[2] for match in _CAUTION.finditer(inspect.getdoc(function) or "")],
    )


def _settle(call: OwnCall, frame: FrameType) -> None:
    """Note what a function beneath the call has put in place of a default such as None.

    Outer frames return later, and so have the last word.
    """
    code = frame.f_code
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        if name in call.defaults:
            value = _literal(frame.f_locals.get(name))
            if value not in ("", "None"):
                call.settled[name] = value


def _literal(value: object) -> str:
    """Return the value as a user would type it, or nothing if it is not a short literal."""
    with contextlib.suppress(ValueError, SyntaxError):
        if type(value) in (type(None), bool, int, float, str) and len(repr(value)) <= 60:
            ast.literal_eval(repr(value))
            return repr(value)
    return ""

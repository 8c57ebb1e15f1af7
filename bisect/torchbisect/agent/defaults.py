"""Describing the arguments that a call of the workload leaves to their defaults."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import sys
from types import FrameType
from typing import Any

from ..model.study_messages import OwnCall, Site
from . import origins

_CAUTION = re.compile(r"^( *)\.\. +(?:warning|caution|danger)::(.*(?:\n+\1 +.*)*)", re.M)


def describe(site: Site, function: Any, count: int, keywords: tuple[str, ...]) -> OwnCall | None:
    """Describe a call with `count` positional arguments, if it leaves a package's default alone."""
    if not origins.installed(sys.modules[function.__module__].__file__ or ""):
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


def settle(call: OwnCall, frame: FrameType) -> None:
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

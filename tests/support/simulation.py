"""The search, run against a function in place of real releases."""

from __future__ import annotations

import random
from dataclasses import replace

from torchbisect.model.records import Run, Setting
from torchbisect.model.result import Raised, Watched
from torchbisect.model.skips import Reason, Skip
from torchbisect.report.doubts import doubt_text
from torchbisect.report.remarks import remark_text
from torchbisect.search.narrowing import ReleaseSearch
from torchbisect.search.question import Question


def ok(stdout="", shape=None, dtype="float32", strides=None, **facts):
    tensor = Watched(name="x", chosen="last expression", shape=shape, dtype=dtype, strides=strides)
    return Run(status="ok", stdout=stdout, watched=None if shape is None else tensor, **facts)


def raised(message="boom", type="RuntimeError", line=3, **facts):
    return Run(status="raised", error=Raised(type=type, message=message, line=line), **facts)


SKIPPED = Run(status="skipped", skip=Skip(Reason.NO_SUCH_BUILD, "CUDA"))


def start(count, can_hold=lambda *_: True, **question):
    """Releases are 1.0.0, 1.1.0 and so on."""
    versions = [f"1.{place}.0" for place in range(count)]
    return ReleaseSearch("torch", versions, Question(**question), can_hold)


def simulate(count, run, *, choose=None, **question):
    """`run` gets a release's place and the setup."""
    search = start(count, **question)
    for _ in range(3000):
        if not (wanted := search.next()):
            return search
        setup = (
            choose(list(wanted.choices)) if choose else max(wanted.choices, key=wanted.choices.get)
        )
        result = run(int(setup.version.split(".")[1]), setup)
        if not result.setting.python:
            result = replace(
                result, setting=Setting(python="3.8.0", packages={"torch": setup.version})
            )
        search.evidence.record(setup, result)
    raise AssertionError("the search does not end")


def changes(search):
    found = search.findings().changes
    return [(int(e.before.split(".")[1]), int(e.after.split(".")[1])) for e in found]


def doubt(found):
    (only,) = found.doubts
    return doubt_text(only, "torch")


def evidence(change):
    return [remark_text(remark) for remark in change.evidence]


def flaky(seed, rate_before, rate_after, count=12):
    """The search, and the change that it should find if the rates differ."""
    dice = random.Random(seed)
    first = dice.randrange(1, count)

    def run(place, _):
        return raised() if dice.random() < (rate_before, rate_after)[place >= first] else ok()

    return simulate(count, run), [(first - 1, first)]

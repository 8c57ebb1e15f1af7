"""Following one failure: what broke, and whether another run shows it, got past it, or neither."""

from __future__ import annotations

from dataclasses import dataclass

from torchbisect.compare.sides import Likeness
from torchbisect.model.records import Run
from torchbisect.model.result import Raised
from torchbisect.search import tracebacks
from torchbisect.search.criterion import SLOW_SECONDS

WHOLE_RUN = ""
"""This stands for a test's id where the failure is no one test's."""
_MOST_TESTS = 10


def works(run: Run) -> bool:
    """Tell whether some of the workload passed. A run of no test, or only skipped ones, did not."""
    if run.skip:
        return False
    return bool(_passed(run)) if run.tests else run.status == "ok"


def errors(run: Run) -> dict[str, Raised]:
    failed = {name: test.error for name, test in run.tests.items() if test.error}
    return failed or ({WHOLE_RUN: run.error} if run.error and run.status == "raised" else {})


def regressions(old: Run, new: Run) -> dict[str, Raised]:
    """Return the errors of `new` in what worked in `old`, by test id."""

    def worked(name: str) -> bool:
        if name in old.tests:
            return old.tests[name].status == "passed"
        if name == WHOLE_RUN:
            return old.status == "ok" or not new.tests
        return new.tests[name].status == "blocked"

    if new.skip or not works(old):
        return {}
    return {name: error for name, error in errors(new).items() if worked(name)}


def like(error: Raised, broken: dict[str, Raised]) -> set[str]:
    """Return the tests whose errors have the same root as `error`."""
    gist = tracebacks.gist(error)
    return {name for name, other in broken.items() if tracebacks.gist(other) == gist}


@dataclass(frozen=True)
class Failure:
    errors: dict[str, Raised]
    """By test id. All have one root."""
    witness: str = ""
    """A test that these errors keep from running, so that its running shows them to be gone."""

    @staticmethod
    def first_of(broken: dict[str, Raised], old: Run) -> Failure:
        first, error = next(iter(broken.items()))
        if first in old.tests:
            alike = like(error, broken) & {*old.tests}
            most = _MOST_TESTS if old.seconds < SLOW_SECONDS else 1
            return Failure(
                {name: broken[name] for name in [n for n in broken if n in alike][:most]}
            )
        passed = _passed(old)
        inside = [test for test in passed if first in test]
        return Failure({first: error}, next(iter(inside or passed), ""))

    @property
    def error(self) -> Raised:
        return next(iter(self.errors.values()))

    @property
    def tests(self) -> tuple[str, ...]:
        """These are all that need to run. None means the whole workload."""
        if WHOLE_RUN in self.errors and not self.witness:
            return ()
        return tuple(filter(None, (*self.errors, self.witness)))

    def likeness(self, run: Run) -> Likeness:
        """A run that fails in another way before it gets there says nothing."""
        if run.skip or run.status not in ("ok", "raised"):
            return Likeness.UNTESTABLE
        found, gone = errors(run), False
        for name, error in self.errors.items():
            # One import error may end the whole run, or be caught for one module.
            theirs = [found[name]] if name in found else []
            if self.witness or name == WHOLE_RUN:
                theirs = list(found.values())
            if any(tracebacks.same(one, error) for one in theirs):
                return Likeness.NEW
            gone = gone or self._got_past(run, name, found.get(name))
        return Likeness.OLD if gone else Likeness.UNTESTABLE

    def _got_past(self, run: Run, name: str, other: Raised | None) -> bool:
        if other:
            return tracebacks.is_later(other, self.errors[name])
        if not self.tests:
            return works(run)
        test = run.tests.get(self.witness or name)
        return test is not None and test.status != "skipped"


def _passed(run: Run) -> list[str]:
    return [name for name, test in run.tests.items() if test.status == "passed"]

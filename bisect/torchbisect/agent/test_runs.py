"""Noting each test's outcome under pytest and unittest, and running only the tests asked for."""

from __future__ import annotations

import functools
import sys

from ..model.messages import Obstacle, Omission, Orders, Record, TestOutcome, Uncaught
from . import failures
from .imports import Hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_MOST_TRACEBACKS = 20
_PYTEST_FOUND_NOTHING = (4, 5)


class Outcomes:
    def __init__(self, orders: Orders, record: Record, hooks: Hooks) -> None:
        self._orders, self._record = orders, record
        self._failures = 0
        hooks.after("unittest", self._watch_unittest)
        hooks.after("_pytest.config", self._watch_pytest)

    def _note(self, test: str, status: str, error: Uncaught | None = None) -> None:
        """A test that has failed stays so, whatever its teardown or a later subtest does."""
        known = self._record.tests.get(test)
        if not (known and known.error):
            self._record.tests[test] = TestOutcome(status, error)

    def _failed(self, test: str, error: BaseException) -> None:
        described = failures.describe(error, "")
        self._failures += 1
        if self._failures > _MOST_TRACEBACKS:
            described.traceback = ""
        self._note(test, "failed", described)

    def _import_failed(self, *_: Any, **__: Any) -> None:
        """The runner is handling an error from importing tests, which may lack a package."""
        self._note_skip(sys.exc_info()[1])

    def _note_skip(self, error: BaseException | None) -> None:
        if error and not self._record.skip:
            self._record.skip = failures.skip(error, self._orders.module)

    def _watch_unittest(self, unittest: Any) -> None:
        def ended(result: Any, test: Any, *details: Any) -> None:
            raised = details[-1] if details else None
            if raised is None:
                self._note(test.id(), "passed")
            elif isinstance(raised, str):
                self._note(test.id(), "skipped")
            else:
                self._failed(test.id(), raised[1])

        for name in ("addSuccess", "addSkip", "addError", "addFailure", "addSubTest"):
            _also(unittest.TestResult, name, ended)
        _also(unittest.loader, "_make_failed_import_test", self._import_failed)
        add, only = unittest.BaseTestSuite.addTest, set(self._orders.only_tests)

        def add_test(suite: Any, test: Any) -> None:
            if not isinstance(test, unittest.TestCase) or test.id() in only:
                add(suite, test)

        if only:
            unittest.BaseTestSuite.addTest = add_test

    def _watch_pytest(self, module: Any) -> None:
        get_config = module.get_config

        def with_plugin(*arguments: Any, **named: Any) -> Any:
            config = get_config(*arguments, **named)
            config.pluginmanager.register(self)
            return config

        module.get_config = with_plugin
        _also(module.ConftestImportFailure, "__init__", self._conftest_failed)

    def _conftest_failed(self, *_: Any, **__: Any) -> None:
        self._import_failed()
        self._failed("conftest.py", sys.exc_info()[1] or ImportError())

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        only = set(self._orders.only_tests)
        if only:
            items[:] = [item for item in items if item.nodeid in only]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            # This is all that comes from an xdist worker. Otherwise the exception follows.
            crash = getattr(report.longrepr, "reprcrash", None)
            kind, _, message = str(crash.message if crash else report.longrepr).partition(": ")
            self._note(report.nodeid, "failed", Uncaught(kind[:100], message[:4000]))
        elif report.skipped or report.when == "call":
            self._note(report.nodeid, report.outcome)

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        error, known = call.excinfo.value, self._record.tests.get(node.nodeid)
        if type(error).__name__ == "FixtureLookupError":
            self._record.omission = Omission("fixture", str(error.argname), None)
        if call.when == "collect":
            self._note_skip(error.__cause__ or error)
            self._failed(node.nodeid, error.__cause__ or error)
        elif not (known and known.error and known.error.traceback):
            self._record.tests.pop(node.nodeid, None)
            self._failed(node.nodeid, error)

    def pytest_warning_recorded(self, warning_message: Any, when: str) -> None:
        text = f"{warning_message.category.__name__}: {warning_message.message}"[:1000]
        found = self._record.warnings
        if when == "runtest" and text not in found and len(found) < 50:
            found.append(text)

    def finish(self) -> None:
        record = self._record
        if (
            "pytest" in sys.modules
            and not record.tests
            and record.exit_code in _PYTEST_FOUND_NOTHING
        ):
            record.skip = Obstacle("NO_TESTS")


def _also(owner: Any, name: str, action: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def both(*arguments: Any, **named: Any) -> Any:
        action(*arguments, **named)
        return original(*arguments, **named)

    setattr(owner, name, both)

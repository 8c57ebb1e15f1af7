"""Noting each test's outcome under pytest and unittest, and running only the tests asked for."""

from __future__ import annotations

import os
import re
import sys

from ..model.messages import Obstacle, Omission, Orders, Record, TestOutcome, Uncaught
from . import failures
from .imports import Hooks, before, patch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_TRACEBACKS = 20
_PYTEST_FOUND_NOTHING = (4, 5)
_PYTEST_WRAPPERS = ("CollectError", "ConftestImportFailure")


class Outcomes:
    """An error that keeps tests from running is noted as ``blocked``, for their module or class."""

    def __init__(self, orders: Orders, record: Record, hooks: Hooks) -> None:
        self._orders, self._record = orders, record
        self._only = set(orders.only_tests)
        self._described: set[str] = set()
        self._import_errors: dict[str, Any] = {}
        self._in_pytest = self._ran_nothing = False
        hooks.after("unittest", self._watch_unittest)
        hooks.after("_pytest.config", self._watch_pytest)

    def _note(self, test: str, status: str, error: Uncaught | None = None) -> None:
        """A test that has failed stays so, whatever its teardown or a later subtest does."""
        known = self._record.tests.get(test)
        if not (known and known.error):
            self._record.tests[test] = TestOutcome(status, error)

    def _failed(self, test: str, error: BaseException, status: str = "failed") -> None:
        if test in self._described:
            return
        self._described.add(test)
        described = failures.describe(error, "")
        if len(self._described) > _MOST_TRACEBACKS:
            described.traceback = ""
        self._record.tests[test] = TestOutcome(status, described)

    def _not_imported(self, scope: str, error: BaseException) -> None:
        """The tests may only lack a package."""
        self._record.skip = self._record.skip or failures.skip(error, self._orders.module)
        self._failed(scope, error, "blocked")

    def _watch_unittest(self, unittest: Any) -> None:
        def ended(result: Any, test: Any, *details: Any) -> None:
            result.failfast = False
            raised = details[-1] if details else None
            if raised is None:
                self._note(test.id(), "passed")
            elif isinstance(raised, str):
                self._note(test.id(), "skipped")
            elif isinstance(test, unittest.loader._FailedTest):
                module = test._testMethodName
                self._not_imported(module, self._import_errors.get(module) or raised[1])
            elif isinstance(test, unittest.TestCase):
                self._failed(test.id(), raised[1])
            else:  # it is described like "setUpClass (module.Class)"
                self._failed(test.id().rpartition("(")[2].rstrip(")"), raised[1], "blocked")

        def import_failed(module: str, *_: Any) -> None:
            self._import_errors[module] = sys.exc_info()[1]

        def stopped(result: Any) -> None:
            self._ran_nothing = not result.testsRun

        for name in ("addSuccess", "addSkip", "addError", "addFailure", "addSubTest"):
            before(unittest.TestResult, name, ended)
        before(unittest.TestResult, "stopTestRun", stopped)
        before(unittest.loader, "_make_failed_import_test", import_failed)
        add = unittest.BaseTestSuite.addTest

        def add_test(suite: Any, test: Any) -> None:
            if isinstance(test, unittest.loader._FailedTest):
                wanted = any(f".{test._testMethodName}." in f".{one}." for one in self._only)
            else:
                wanted = not isinstance(test, unittest.TestCase) or test.id() in self._only
            if wanted or self._in_pytest:
                add(suite, test)

        if self._only:
            unittest.BaseTestSuite.addTest = add_test

    def _watch_pytest(self, module: Any) -> None:
        patch(module, "get_config", self._with_plugin)
        before(module.ConftestImportFailure, "__init__", self._conftest_failed)

    def _with_plugin(self, get_config: Any, *_: Any) -> Any:
        config = get_config()
        if not self._in_pytest:  # a pytest that a test runs is that test's business
            self._in_pytest = True
            # pytest refuses a hook that it does not have, and this one was renamed in 6.0.
            is_recent = hasattr(config.hook, "pytest_warning_recorded")
            hook = "pytest_warning_recorded" if is_recent else "pytest_warning_captured"
            setattr(self, hook, self._warned)
            config.pluginmanager.register(self)
        return config

    def _conftest_failed(self, *_: Any) -> None:
        self._not_imported("conftest.py", sys.exc_info()[1] or ImportError())

    def pytest_unconfigure(self) -> None:
        self._in_pytest = False

    def pytest_make_collect_report(self, collector: Any) -> Any:
        """Files without a wanted test are not imported, since an error there would stop the run."""
        if not self._only or type(collector).__name__ != "Module":
            return None
        if any(test.startswith(collector.nodeid) for test in self._only):
            return None
        return sys.modules["_pytest.reports"].CollectReport(collector.nodeid, "passed", None, [])

    def pytest_configure(self, config: Any) -> None:
        """With ``-x``, a test that fails in every release would hide one that broke."""
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self._only:
            items[:] = [item for item in items if item.nodeid in self._only]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._note(report.nodeid, "blocked", _from_report(report))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self._note(report.nodeid, "failed", _from_report(report))
        elif report.skipped or report.when == "call":
            self._note(report.nodeid, report.outcome)

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        error = call.excinfo.value
        if type(error).__name__ == "FixtureLookupError":
            self._record.omission = Omission("fixture", str(error.argname), None)
        if type(error).__name__ in _PYTEST_WRAPPERS:
            error = error.__cause__ or error.__context__ or error
        if call.when == "collect":
            self._not_imported(node.nodeid, error)
        else:
            self._failed(node.nodeid, error)

    def _warned(self, warning_message: Any, when: str) -> None:
        text = f"{warning_message.category.__name__}: {warning_message.message}"[:1000]
        found = self._record.warnings
        if when == "runtest" and text not in found and len(found) < 50:
            found.append(text)

    def finish(self) -> None:
        record = self._record
        found_nothing = "pytest" in sys.modules and record.exit_code in _PYTEST_FOUND_NOTHING
        if not record.tests and (found_nothing or self._ran_nothing):
            record.skip = Obstacle("NO_TESTS")


def _from_report(report: Any) -> Uncaught:
    """Read an error from pytest's text, which is all that comes from an xdist worker."""
    text, crash = str(report.longrepr), getattr(report.longrepr, "reprcrash", None)
    last = crash.message if crash else "".join(re.findall(r"(?m)^E   (\S.*)", text)[-1:]) or text
    raised = re.fullmatch(r"(?:\w+\.)*(\w+)(?:: (.*))?", last, re.DOTALL)
    kind, message = raised.groups("") if raised else ("AssertionError", last)
    frames = "".join(
        f'  File "{os.path.abspath(file)}", line {line}, in {function or "?"}\n'
        for file, line, function in re.findall(r"(?m)^(\S.*\.py):(\d+):(?: in (\S+))?", text)
    )
    return Uncaught(kind, message[:4000], f"{frames}{last[:4000]}\n")

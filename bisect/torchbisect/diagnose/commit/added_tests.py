"""The tests that commits add, read from their patches and cut out to run alone on a wheel."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchbisect.diagnose.cause.definitions import Definition, Scope, outline
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.commit.log import Revision
from torchbisect.diagnose.commit.repository import History
from torchbisect.diagnose.shrink.passes import harmless
from torchbisect.workload import Workload

_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_HUNK = re.compile(r"@@ -\S+ \+(\d+)")
_MOST_FILES, _MOST_TESTS, _COMMITS_AT_ONCE = 10, 4, 50


@dataclass(frozen=True)
class AddedLine:
    blob: str
    number: int
    """Lines are counted from 0."""
    text: str


def added_lines(history: History, revisions: Sequence[Revision]) -> dict[str, list[AddedLine]]:
    """Return the lines that each commit adds to files of tests, by its hash."""
    files = {r.sha: [e for e in r.edits if _TEST_FILE.search(e.path)] for r in revisions}
    files = {sha: edits for sha, edits in files.items() if 0 < len(edits) <= _MOST_FILES}
    history.fetch(blob for edits in files.values() for edit in edits for blob in edit.blobs)
    found: dict[str, list[AddedLine]] = {sha: [] for sha in files}
    shas, patches = list(files), b""
    for start in range(0, len(shas), _COMMITS_AT_ONCE):
        some = shas[start : start + _COMMITS_AT_ONCE]
        patches += history.git.read(
            *("diff-tree", "--stdin", "-p", "-U0", "--no-renames", "--full-index", "--"),
            *sorted({edit.path for sha in some for edit in files[sha]}),
            given="".join(f"{sha}\n" for sha in some),
        )
    lines, blob, number = list[AddedLine](), "", 0
    for line in patches.decode(errors="replace").split("\n"):
        if line in found:
            lines = found[line]
        elif line.startswith("index "):
            blob = line.split()[1].partition("..")[2]
        elif hunk := _HUNK.match(line):
            number = int(hunk[1]) - 1
        elif line.startswith("+") and not line.startswith("+++ "):
            lines.append(AddedLine(blob, number, line[1:]))
            number += 1
    return found


def flipping_test(history: History, lines: Sequence[AddedLine], sides: Sequence[Side]) -> str:
    """Name a test around one of `lines` that fails on the old release and passes on the new."""
    if not lines:
        return ""
    blob = lines[0].blob
    module = outline(history.contents([blob])[blob])
    numbers = [line.number for line in lines if line.blob == blob]
    tests = [
        (test, scope)
        for test, scope in (_tests(module) if module else ())
        if any(number in test.lines for number in numbers)
    ][:_MOST_TESTS]
    if not module or not tests:
        return ""
    harness = Path(__file__).with_name("harness.template").read_text(encoding="utf-8")
    calls = (f"run({test.name!r}, {_statements(test, scope, module)!r})\n" for test, scope in tests)
    script = Workload(name="added_test.py", source=harness + "".join(calls))
    old, new = (side.run_alone(script).stdout.splitlines() for side in sides)
    names = (test.name for test, _ in tests)
    return next((name for name in names if f"{name} failed" in old and f"{name} passed" in new), "")


def _tests(scope: Scope) -> Iterator[tuple[Definition, Scope]]:
    for member in scope.members.values():
        if member.body:
            yield from _tests(member.body)
        elif member.is_function and member.name.startswith("test"):
            yield member, scope


def _statements(test: Definition, scope: Scope, module: Scope) -> list[str]:
    """Return the test and what it names in its class and its file, without their decorators.

    Calls that delete files or start programs are left out.
    """
    members = [*module.members.values(), *scope.members.values()]
    needed = [test]
    for definition in needed:
        needed += [
            member
            for member in members
            if member not in needed and member.name in definition.uses and not member.body
        ]
    needed += [member for member in members if member.is_import and member.name.endswith("*")]
    statements = []
    for definition in sorted(set(needed), key=lambda definition: definition.lines.start):
        node = copy.copy(definition.node)
        if isinstance(node, ast.FunctionDef):
            node.decorator_list = []
        statements.append(harmless(ast.unparse(node)))
    return statements

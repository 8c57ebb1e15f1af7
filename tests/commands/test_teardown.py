"""Releases between the ends skip the interpreter's teardown, unless the change may lie there."""

import os
from collections import Counter

import pytest

from support import posix, torch
from support.history import EDGE, SCRIPT, VERSIONS, pad

pytestmark = posix

AT_TEARDOWN = """
import os as _os, sys as _sys
_SEED = _os.environ['PYTHONHASHSEED']
class _Last:
    def __del__(self, exit=_os._exit, write=_os.write, open=_os.open, abort=_os.abort, seed=_SEED):
        {}
_sys.modules["__main__"].last = _Last()
"""


def logs(version):
    return f"write(open('torn', {os.O_WRONLY | os.O_CREAT | os.O_APPEND}), b'{version} ')"


def releases(at_teardown, changed=2):
    return [
        torch(version, pad(n >= changed) + AT_TEARDOWN.format(at_teardown(n, version)))
        for n, version in enumerate(VERSIONS)
    ]


@pytest.mark.parametrize(
    ("more", "options", "everywhere"),
    [("", (), False), ("", ("--all",), True), ("open('x', 'w').write('x')", (), True)],
    ids=["it only computes", "--all", "it leaves a file open"],
)
def test_who_takes_it(torchbisect, index, more, options, everywhere):
    index.add(*releases(lambda _, version: logs(version)))
    ran = torchbisect(torchbisect.write(more + "\n" + SCRIPT), "--from", "1.0", *options)
    assert ran.edges == EDGE, ran
    tested = {probe["version"] for probe in ran.result["probes"]}
    torn = {*(torchbisect.folder / "torn").read_text().split()}
    assert torn == (tested if everywhere else {"1.0.0", "1.10.0"})
    assert ran.result["changes"][0]["explanation"]["line"]


@pytest.mark.parametrize("action", ["abort()", "write(1, b'bye')", "exit(3)"])
def test_a_change_in_it_is_located(torchbisect, index, action):
    index.add(*releases(lambda n, _: action if n >= 2 else "pass", changed=0))
    ran = torchbisect(torchbisect.write(SCRIPT), "--from", "1.0", "--no-explain")
    assert ran.edges == EDGE, ran


def test_what_it_prints_in_every_release_is_no_change(torchbisect, index):
    index.add(*releases(lambda *_: "write(1, b'bye')"))
    ran = torchbisect(torchbisect.write(SCRIPT), "--from", "1.0", "--no-explain")
    assert ran.edges == EDGE, ran
    assert all(probe["stdout"].endswith("bye") for probe in ran.result["probes"])


def test_shortened_runs_do_not_count_once_an_end_shows_more(torchbisect, index):
    """The oldest release is a side of the edge, and prints at teardown from its second run on."""
    late = "; seed != '0' and write(2, b'late')"
    index.add(*releases(lambda _, version: logs(version) + late, changed=1))
    ran = torchbisect(torchbisect.write(SCRIPT), "--from", "1.0", "--no-explain")
    assert ran.edges == [("1.0.0", "1.1.0")], ran
    torn = (torchbisect.folder / "torn").read_text().split()
    assert {probe["version"]: probe["runs"] for probe in ran.result["probes"]} == Counter(torn)

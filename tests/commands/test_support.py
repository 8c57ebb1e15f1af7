import pytest

from support import wheel
from torchbisect.model.records import Run
from torchbisect.model.records import TestResult as Outcome
from torchbisect.model.result import Mark, Raised, Result
from torchbisect.report.support_result import headline, specifier
from torchbisect.search.question import Question
from torchbisect.search.support import SupportSearch

VERSIONS = ("1.0.0", "1.0.1", "1.0.2", "1.1.0", "1.1.1", "1.1.2", "1.1.3", "1.1.4", "2.0.0")


@pytest.fixture
def support(torchbisect, index):
    index.add(*(wheel("lib", version) for version in VERSIONS))
    torchbisect.write("[project]\nname = 'app'\ndependencies = ['lib>=1.1.2']", "pyproject.toml")

    def support(check, *more, repeat=1):
        script = torchbisect.write(f"from lib import __version__ as v\n{check}\n")
        return torchbisect(
            "support", script, "--package", "lib", "--json", "-", "--repeat", repeat, *more
        )

    return support


def test_it_compares_with_what_is_declared(support):
    ran = support("assert '1.1.1' <= v < '2'", "--from", "1.1")
    assert (ran.code, ran.result["supported"]) == (1, ">=1.1.1,<2.0.0")
    assert "allows releases that fail: 2.0.0" in ran.stderr
    assert "leaves out releases that pass: 1.1.1" in ran.stderr


def searched(run_of, **question):
    search = SupportSearch(VERSIONS, Question(**question))
    while wanted := search.next():
        setup = max(wanted.choices, key=wanted.choices.get)
        search.evidence.record(setup, run_of(setup.version))
    return search


def test_a_patch_release_that_fails_is_left_out(support):
    ran = support("assert v != '1.0.1'", "--to", "1.0")
    assert (ran.code, ran.result["supported"]) == (1, ">=1.0.0,!=1.0.1,<=1.0.2")


def test_a_release_that_cannot_be_imported_is_left_out(support, index):
    index.add(wheel("lib", "1.0.1", {"lib/__init__.py": "raise OSError('libomp is missing')"}))
    ran = support("", "--to", "1.0")
    assert (ran.code, ran.result["supported"]) == (1, ">=1.0.0,!=1.0.1,<=1.0.2")
    assert "It leaves out 1.0.1: importing lib fails: OSError" in ran.stderr


def test_a_workload_that_never_imports_the_package_is_inconclusive(support, torchbisect):
    ran = torchbisect("support", torchbisect.write("print(1)"), "--package=lib", "--json", "-")
    assert (ran.code, ran.result["supported"]) == (3, None)
    assert "nothing imported lib" in ran.result["summary"]


def test_a_release_on_which_every_test_is_skipped_does_not_pass():
    def run_of(version):
        first = Outcome("skipped" if version < "2" else "passed")
        return Run(status="ok", tests={"a": first, "b": Outcome("skipped")})

    assert searched(run_of).passes() == {"2.0.0": True}


def test_a_slow_workload_is_inferred_between_ends_that_agree_and_the_answer_says_so():
    def slow(version):
        return Run(status="ok", seconds=600)

    search = searched(slow)
    assert [s.version for s in search.found.tested] == ["1.0.0", "1.0.2", "1.1.0", "1.1.4", "2.0.0"]
    assert len(searched(slow, everything=True).found.tested) == len(VERSIONS)
    marks = [Mark(version="1.0.1", state="inferred")]
    result = Result(
        package="lib", verdict="unchanged", changes=[], probes=[], releases=marks, supported=">=1"
    )
    assert "For 1 release that is inferred" in headline(result, search.passes(), [])


def test_ends_that_fail_for_different_reasons_say_nothing_of_the_middle():
    def slow(version):
        error = Raised(type="KeyError" if version < "1.1.2" else "OSError", message="")
        if version == "1.1.2":
            return Run(status="ok", seconds=600)
        return Run(status="raised", error=error, seconds=600)

    assert [version for version, passes in searched(slow).passes().items() if passes] == ["1.1.2"]


def test_a_flaky_workload_gives_no_specifier(support):
    flaky = "import os\nassert v < '2' or os.environ['PYTHONHASHSEED'] != '0'"
    ran = support(flaky, "--from", "1.1.4", repeat=2)
    assert (ran.code, ran.result["supported"]) == (3, None)


@pytest.mark.parametrize(
    ("marks", "expected"),
    [("+++++++++", ">=1.0.0"), ("+++-----+", ">=1.0.0,!=1.1.*"), ("---------", "")],
)
def test_specifiers(marks, expected):
    passes = {version: mark == "+" for version, mark in zip(VERSIONS, marks, strict=True)}
    assert specifier(passes, reaches_newest=True) == expected

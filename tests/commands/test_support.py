import pytest

from support import wheel
from torchbisect.report.support import specifier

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


def test_it_samples_each_series_bisects_and_compares_with_what_is_declared(support):
    ran = support("assert '1.1.1' <= v < '2'")
    assert (ran.code, ran.result["supported"]) == (1, ">=1.1.1,<2.0.0")
    assert "1.0.1" not in [probe["version"] for probe in ran.result["probes"]]
    assert "allows releases that fail: 2.0.0" in ran.stderr
    assert "leaves out releases that pass: 1.1.1" in ran.stderr


def test_ends_that_fail_for_different_reasons_say_nothing_of_the_middle(support):
    ran = support("assert v > '1.1.1', 'too old'\nassert v < '1.1.3', 'too new'", "--from", "1.1")
    assert ran.result["supported"] == ">=1.1.2,<1.1.3"


def test_all_runs_every_release(support):
    sampled, every = (support("assert v != '1.0.1'", "--to", "1.0", *f) for f in ((), ["--all"]))
    assert (sampled.code, sampled.result["supported"]) == (0, ">=1.0.0,<=1.0.2")
    assert "`--all` runs every one" in sampled.stderr
    assert (every.code, every.result["supported"]) == (1, ">=1.0.0,!=1.0.1,<=1.0.2")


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

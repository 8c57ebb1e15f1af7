"""`torchbisect deps` on projects, with dates for sides: on tiny wheels, and on the real ones."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import PURE, wheel
from support.builds import sdist
from support.wheels import pytest_wheel

PROJECTS = Path(__file__).parents[1] / "data" / "projects"
SAMPLES = {
    "old-pytest": ("2020-07-25", "python -m pytest ."),
    "unittest-import": ("2022-09-08", "python -m unittest test_model"),
    "python-date": ("2022-10-20", "python -m unittest test_alias"),
}
QUICK = "--repeat", 1, "--no-explain", "--no-commits", "--json", "-"
HERE = "--python", f"3.{sys.version_info[1]}"
WITH_PYENV = {"PYENV_ROOT": None}


def sample(torchbisect, name, *more, **options):
    shutil.copytree(PROJECTS / name, torchbisect.folder, dirs_exist_ok=True)
    day, command = SAMPLES[name]
    sides = "--from", day, "--to", "2025-07-31"
    return torchbisect("deps", *sides, "--command", command, *QUICK, *more, **options)


def blamed(ran):
    assert ran.code == 0, ran
    return [(change["package"], change["after"]) for change in ran.result["changes"]]


def publish(index, day, name, version, source="", module="", **options):
    files = {f"{module or name.replace('-', '_')}/__init__.py": source}
    index.add(wheel(name, version, files, **options), uploaded=day)


def needs_pythons(*versions):
    if not all(any(Path.home().glob(f".pyenv/versions/{one}.*")) for one in versions):
        pytest.skip(f"needs Python {', '.join(versions)} under pyenv")


def test_pytest_moves_with_the_dates_and_is_not_blamed(torchbisect, index):
    index.add(pytest_wheel("5"), uploaded="2020-01-01")
    index.add(pytest_wheel(), uploaded="2024-01-01")
    publish(index, "2018-12-07", "pyjwt", "1.7.1", "def encode(*_): return b'a'", "jwt")
    publish(index, "2020-12-22", "pyjwt", "2.0.0", "def encode(*_): return 'a'", "jwt")
    ran = sample(torchbisect, "old-pytest", *HERE)
    assert blamed(ran) == [("pyjwt", "2.0.0")]
    assert "The old packages with pyjwt 2.0.0 show the change" in ran.stderr


def test_the_root_of_an_import_error_is_followed(torchbisect, index):
    publish(index, "2022-01-01", "werkzeug", "2.0", "quote = 1")
    publish(index, "2023-09-30", "werkzeug", "3.0")
    publish(
        index, "2022-01-01", "flask", "2.0", "from werkzeug import quote", requires=["werkzeug"]
    )
    publish(index, "2023-09-30", "flask", "3.0", requires=["werkzeug>=3"])
    publish(index, "2021-03-18", "flask-sqlalchemy", "2.5", "Model = 1", requires=["flask"])
    publish(index, "2023-10-11", "flask-sqlalchemy", "3.1", requires=["flask>=3"])
    ran = sample(torchbisect, "unittest-import", *HERE)
    assert blamed(ran) == [("flask-sqlalchemy", "3.1")]
    assert "test_model.py line 3: from flask_sqlalchemy import Model" in ran.stderr


def test_a_date_brings_its_python_whose_versions_are_bisected(torchbisect, index):
    needs_pythons("3.10", "3.11", "3.12")
    publish(index, "2021-05-05", "six", "1.16", tag=PURE)
    ran = sample(torchbisect, "python-date", env=WITH_PYENV)
    assert ran.result["culprits"][0].items() >= {"from": "3.10", "to": "3.12"}.items(), ran
    assert [(a[:5], b[:5]) for a, b in ran.edges] == [("3.11.", "3.12.")]
    assert "test_alias.py line 5: self.assertEquals(1, 1)" in ran.stderr
    remedy = "python3.11 -m venv .venv-3.11\n.venv-3.11/bin/pip install six==1.16"
    assert ran.result["remedy"]["text"] == remedy


def test_compiled_packages_that_move_with_python_are_told_apart(torchbisect, index):
    """Neither side's wheels install on the other's Python, and one failure hides another."""
    needs_pythons("3.10", "3.11", "3.12")
    for major, minors in ((1, [10]), (2, [10, 11]), (3, [11, 12])):
        for minor in minors:
            for name in ("arr", "plot"):
                tag = f"cp3{minor}-none-any"
                publish(index, f"202{major + 1}-01-01", name, f"{major}.0", f"V = {major}", tag=tag)
    torchbisect.write("arr\nplot", "requirements.txt")
    script = torchbisect.write("import plot, arr\nassert arr.V < 3\nimport imp")
    sides = "--from", "2022-11-01", "--to", "2025-07-31"
    ran = torchbisect("deps", script, *sides, *QUICK, env=WITH_PYENV)
    assert blamed(ran) == [("arr", "3.0")]
    assert ran.result["remedy"]["purpose"].startswith("Go back to Python 3.11 with arr<3")


@pytest.mark.parametrize("has_wheel", [True, False])
def test_a_culprit_that_the_old_side_built_from_source_is_pinned(torchbisect, index, has_wheel):
    needs_pythons("3.10", "3.11")
    index.add(sdist(wheel("lib", "1.0", {"lib.py": "V = 1"}, tag=PURE)), uploaded="2022-01-01")
    if has_wheel:
        publish(index, "2023-01-01", "lib", "2.0", "V = 2", tag="cp310-none-any")
    publish(index, "2024-01-01", "lib", "3.0", "V = 3", tag=PURE)
    torchbisect.write("lib", "requirements.txt")
    script = torchbisect.write("import lib\nassert lib.V < 3")
    sides = "--from", "2022-11-01", "--to", "2024-07-31"
    ran = torchbisect("deps", script, *sides, *QUICK, env=WITH_PYENV)
    assert blamed(ran) == [("lib", "3.0")]
    assert ran.result["pins"] == ["lib<3" if has_wheel else "lib==1.0"]


def test_a_pin_goes_back_to_a_python_for_which_its_dependencies_have_wheels(torchbisect, index):
    needs_pythons("3.10", "3.11")
    publish(index, "2022-01-01", "http", "1.0", module="fast", tag="cp310-none-any")
    publish(index, "2022-01-01", "lib", "1.0", "V = 1", tag=PURE, requires=["http"])
    publish(index, "2024-01-01", "lib", "2.0", "V = 2", tag=PURE)
    torchbisect.write("lib", "requirements.txt")
    script = torchbisect.write("import lib\nassert lib.V < 2")
    sides = "--from", "2022-11-01", "--to", "2024-07-31"
    ran = torchbisect("deps", script, *sides, *QUICK, env=WITH_PYENV)
    assert ran.result["remedy"]["purpose"].startswith("Go back to Python 3.10 with lib<2"), ran


def test_a_project_that_had_the_newest_python_of_its_day(torchbisect, index):
    needs_pythons("3.10", "3.11")
    for major in (1, 2):
        publish(index, f"202{2 * major}-01-01", "lib", f"{major}.0", f"V = {major}", tag=PURE)
    torchbisect.write("lib", "requirements.txt")
    script = torchbisect.write("import lib\nValueError.add_note\nassert lib.V < 2")
    sides = "--from", "2022-11-01", "--to", "2024-07-31"
    ran = torchbisect("deps", script, *sides, *QUICK, env=WITH_PYENV)
    assert blamed(ran) == [("lib", "2.0")]
    assert "Both ran on Python 3.11" in ran.stderr


@pytest.fixture
def broken(torchbisect, index):
    """A project that lib 3 broke in 2023, and that uses a later package without requiring it."""
    for major in (1, 2, 3, 4):
        publish(index, f"202{major}-01-01", "lib", f"{major}.0", f"V = {major}")
    publish(index, "2024-01-01", "helper", "1.0")
    torchbisect.write("lib", "requirements.txt")
    torchbisect.write("[testenv]\ndeps = helper", "tox.ini")
    return "deps", torchbisect.write("import helper, lib\nassert lib.V < 3"), *HERE, *QUICK


def test_an_earlier_date_serves_where_the_old_side_fails_too(torchbisect, broken):
    torchbisect.write("gone", "requirements-dev.txt")
    ran = torchbisect(*broken, "--from", "2023-02-01")
    assert "The project's tool gone does not install" in ran.stderr
    assert blamed(ran) == [("lib", "3.0")]
    assert "The old side is 2022-11-03, a past that torchbisect chose" in ran.stderr
    assert "With 2023-02-01 it raises AssertionError" in ran.stderr


@pytest.mark.parametrize(
    ("name", "text"), [("requirements.txt", "{}"), ("setup.py", "setup(install_requires=['{}'])")]
)
def test_without_an_old_side_the_pins_in_git_are_tried(torchbisect, broken, name, text):
    for pin in ("lib==2.0", "lib==4.0"):
        torchbisect.write(text.format(pin), name)
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", pin]):
            who = "-c", "user.name=a", "-c", "user.email=a@b.c"
            subprocess.run(["git", *who, *words], cwd=torchbisect.folder, check=True)
    ran = torchbisect(*broken)
    assert blamed(ran) == [("lib", "3.0")]
    assert f":{name}, a past that torchbisect chose" in ran.stderr


def test_a_workload_that_never_passed_is_inconclusive(torchbisect, broken):
    torchbisect.write("import lib\n1 / 0")
    torchbisect.write("from pip.req import install_requires", "setup.py")
    ran = torchbisect(*broken, "--from", "2021-02-01")
    assert "can't be built, so requirements.txt says what it needs" in ran.stderr
    assert ran.code == 3 and "no past was found in which it passes" in ran.stderr, ran


@pytest.mark.wheels
@pytest.mark.parametrize(
    ("name", "package", "release"),
    [
        ("old-pytest", "pyjwt", "2.0.0"),
        ("unittest-import", "flask-sqlalchemy", "3.1.0"),
        ("python-date", "python", "3.12"),
    ],
)
def test_the_samples_on_the_real_packages(torchbisect, name, package, release):
    ran = sample(torchbisect, name)
    assert [(one, after[: len(release)]) for one, after in blamed(ran)] == [(package, release)]
    assert ran.result["remedy"]


@pytest.mark.wheels
@pytest.mark.parametrize(
    "runner", ["pytest==4.0.2 attrs==19.1.0", "pytest==6.2.5 pytest-xdist==2.5"]
)
def test_old_pytests_are_watched_like_new_ones(torchbisect, runner):
    shutil.copy(PROJECTS / "old-pytest" / "test_token.py", torchbisect.folder)
    torchbisect.write("def test_other(): pass", "test_other.py")
    for name, version in (("old.txt", "1.7.1"), ("new.txt", "2.0.0")):
        torchbisect.write("\n".join([f"pyjwt=={version}", *runner.split()]), name)
    sides = "--from", "old.txt", "--to", "new.txt", "--python", "3.7"
    command = "pytest -n 1" if "xdist" in runner else "pytest"
    ran = torchbisect("deps", *sides, "--command", command, *QUICK)
    assert blamed(ran) == [("pyjwt", "2.0.0")]
    assert "test_token.py line 4" in ran.stderr

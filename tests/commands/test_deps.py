"""`torchbisect deps` on tiny wheels. A package's `V` is its major version."""

import json
import subprocess
import sys
import zipfile
from io import BytesIO

import pytest
from uv import find_uv_bin

from support import wheel
from support.wheels import pytest_wheel

QUICK = ("--repeat", 1, "--no-explain", "--no-commits")
CHECK = "import lib\nassert lib.V < 3, 'too new'\n"


def package(name, major, source="", **options):
    files = {f"{name}/__init__.py": f"V = {major}\n{source}\n"}
    return wheel(name, f"{major}.0", files, **options)


def publish(index, *names, majors=(1, 2)):
    index.add(*(package(name, major) for name in names for major in majors))


@pytest.fixture
def plain(index):
    """Packages that require nothing. The tests that use no others share their environments."""
    publish(index, "a", "b", "c")
    publish(index, "lib", majors=(1, 2, 3))
    index.add(pytest_wheel(), pytest_wheel("8"))


def deps(torchbisect, script, old, new, *more):
    for name, pins in (("old.txt", old), ("new.txt", new)):
        torchbisect.write("\n".join(pin.replace("=", "==") for pin in pins.split()), name)
    sides = "--from", "old.txt", "--to", "new.txt"
    repro = [torchbisect.write(script)] if script else []
    return torchbisect("deps", *repro, *sides, *(more or QUICK), "--json", "-")


def culprits(ran):
    assert ran.code == 0, ran
    return {(c["package"], c["from"], c["to"]) for c in ran.result["culprits"]}


def test_an_indirect_dependency_its_release_and_a_pin_that_was_run(torchbisect, index):
    publish(index, "lib", majors=(1, 2, 3, 4))
    index.add(*(package("top", n, "import lib\nW = lib.V", requires=["lib"]) for n in (1, 2)))
    script = "import top\nassert top.W < 3\n"
    ran = deps(
        torchbisect,
        script,
        "top=1 lib=1",
        "top=2 lib=4",
        "--env",
        "OMP_NUM_THREADS=1",
        "--repeat",
        1,
    )
    assert culprits(ran) == {("lib", "1.0", "4.0")}
    assert ran.edges == [("2.0", "3.0")]
    assert ran.result["changes"][0]["package"] == ran.result["package"] == "lib"
    assert ran.result["pins"] == ["lib<3"]
    assert "the new packages with lib<3" in [mix["name"] for mix in ran.result["mixes"]]
    assert "The cause is lib 2.0 → 3.0" in ran.stderr
    assert "pip install 'lib<3'" in ran.stderr
    assert "lib&lt;3" in (torchbisect.folder / "repro-bisect.html").read_text("utf-8")
    again = ran.result["changes"][0]["commands"][0]["text"].splitlines()
    assert all("--env OMP_NUM_THREADS=1" in line for line in again)
    assert [torchbisect(*line.split()[1:]).code for line in again] == [0, 1]


def test_an_error_that_names_one_of_twenty_packages_takes_twenty_runs(torchbisect, index):
    names = [f"p{number}" for number in range(19)]
    publish(index, *names)
    index.add(*(package("lib", n, "old = 1" if n < 5 else "") for n in range(1, 7)))
    old, new = (" ".join(f"{name}={major}" for name in names) for major in (1, 2))
    script = f"import {', '.join(names)}, lib\nlib.old\n"
    options = "--no-explain", "--no-commits", "-v"
    ran = deps(torchbisect, script, f"{old} lib=1", f"{new} lib=6", *options)
    assert ran.edges == [("4.0", "5.0")]
    assert "Line 2: lib.old" in ran.stderr
    assert 10 < ran.stderr.count("running repro.py in") <= 20


def test_two_that_break_only_together_need_one_pin(torchbisect, plain):
    ran = deps(torchbisect, "import a, b\nassert a.V + b.V < 4\n", "a=1 b=1", "a=2 b=2")
    assert culprits(ran) == {("a", "1.0", "2.0"), ("b", "1.0", "2.0")}
    partners = {culprit["package"]: culprit["partners"] for culprit in ran.result["culprits"]}
    assert partners == {"a": ["b"], "b": ["a"]}
    assert "together" in ran.result["summary"]
    assert len(ran.result["pins"]) == 1


def test_a_removed_package(torchbisect, index):
    publish(index, "helper")
    index.add(package("top", 1, requires=["helper"]), package("top", 2))
    ran = deps(torchbisect, "import top, helper\n", "top=1 helper=1", "top=2")
    assert culprits(ran) == {("helper", "1.0", None)}
    assert ran.result["pins"] == ["helper==1.0"]


def test_an_added_package(torchbisect, plain):
    script = "import importlib.util\nassert not importlib.util.find_spec('c')\n"
    ran = deps(torchbisect, script, "a=1", "a=2 c=1")
    assert culprits(ran) == {("c", None, "1.0")}
    assert ran.result["remedy"]["text"] == "pip uninstall c"


def test_a_mix_that_resolves_but_does_not_import_blames_nobody(torchbisect, index):
    index.add(package("frame", 1, "import array_\nassert array_.V == 1"), package("frame", 2))
    index.add(*(wheel("arr", f"{n}.0", {"array_.py": f"V = {n}"}) for n in (1, 2)))
    ran = deps(torchbisect, "import frame\nassert frame.V == 1\n", "frame=1 arr=1", "frame=2 arr=2")
    assert culprits(ran) == {("frame", "1.0", "2.0")}
    assert ran.result["pins"] == ["frame<2", "arr==1.0"]


def test_the_cause_may_be_a_move_that_another_forces(torchbisect, index):
    """As when numpy 2 breaks both a project and the import of its old pandas."""
    publish(index, "arr", majors=(1, 2, 3))
    index.add(package("frame", 1, "import arr\nassert arr.V < 2, 'binary'", requires=["arr"]))
    index.add(package("frame", 2, requires=["arr"]))
    source = "import arr\nassert arr.V > 1, 'binary'"
    index.add(package("frame", 3, source, requires=["arr>=2"]))
    script = "import arr, frame\nif arr.V > 1: raise KeyError('float_')\n"
    ran = deps(torchbisect, script, "frame=1 arr=1", "frame=3 arr=3")
    assert culprits(ran) == {("arr", "1.0", "3.0")}


def test_the_search_runs_the_changed_tests_and_the_pin_runs_all(torchbisect, plain):
    suite = """
        import unittest, a, b
        class Test(unittest.TestCase):
            def test_one(self): assert a.V == 1
            def test_both(self): assert a.V == b.V
        """
    torchbisect.write(suite, "test_a.py")
    more = "--command", "python -m unittest", *QUICK
    ran = deps(torchbisect, "", "a=1 b=1", "a=2 b=2", *more)
    assert culprits(ran) == {("a", "1.0", "2.0")}
    assert ran.result["options"]["only_tests"] == ["test_a.Test.test_one"]
    assert ran.result["pins"] == ["a<2", "b==1.0"]


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("serve", 2, "The command serve was not found with new.txt"),
        ("python -c 'import absent'", 3, "imports absent, which is not installed"),
        ("PATH=/bin:/usr/bin; ls", 3, "started no Python of the environments"),
    ],
)
def test_a_workload_that_never_meets_the_packages(torchbisect, plain, command, code, message):
    torchbisect.write("[project]\nname = 'app'\n", "pyproject.toml")
    ran = deps(torchbisect, "", "lib=1", "lib=2", "--command", command, *QUICK)
    assert (ran.code, message in ran.stderr) == (code, True), ran


@pytest.fixture
def suite(torchbisect, plain, monkeypatch):
    """Runs `deps` with pytest on some tests."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(tests, old, new):
        torchbisect.write(f"import a, b\n{tests}", "test_it.py")
        return deps(torchbisect, "", old, new, "--command", "pytest", *QUICK)

    return run


def test_pytest_is_not_blamed_for_being_on_one_side(suite):
    ran = suite("def test_a(): assert a.V == 1", "a=1 b=1 pytest=8", "a=2 b=1")
    assert culprits(ran) == {("a", "1.0", "2.0")}
    assert "The sides have 1 difference." in ran.stderr


def test_a_missing_fixture_is_not_a_verdict(suite):
    ran = suite("def test_a(mocker): assert a.V == 1", "a=1 b=1", "a=2 b=1")
    assert ran.code == 3 and "define the fixture mocker" in ran.stderr, ran


def test_a_requirements_file_adds_to_the_sides_and_overrides_nothing(torchbisect, plain):
    more = "-r", torchbisect.write("lib==3\nc", "dev.txt"), *QUICK
    ran = deps(torchbisect, f"import c\n{CHECK}", "lib=2", "lib=3", *more)
    assert culprits(ran) == {("lib", "2.0", "3.0")}


def test_two_that_work_only_together_are_inseparable(torchbisect, index):
    for n in (1, 2):
        index.add(package("core", n))
        index.add(
            package("model", n, f"import core\nassert core.V == {n}", requires=[f"core=={n}"])
        )
    ran = deps(torchbisect, "import model\nprint(model.V)", "model=1 core=1", "model=2 core=2")
    tied = {culprit["package"]: culprit["inseparable"] for culprit in ran.result["culprits"]}
    assert tied == {"model": ["core"], "core": ["model"]}, ran


def test_a_release_that_breaks_an_import_is_found(torchbisect, index):
    index.add(package("web", 1, "from tools import quote", requires=["tools"]))
    index.add(*(package("tools", n, "quote = 1" if n < 3 else "") for n in (1, 2, 3)))
    ran = deps(torchbisect, "import web\n", "web=1 tools=1", "web=1 tools=3")
    assert ran.edges == [("2.0", "3.0")]


def test_without_a_project_the_new_side_has_to_be_given(torchbisect, plain):
    words = "deps", torchbisect.write(CHECK), "--from", torchbisect.write("lib==2", "old.txt")
    ran = torchbisect(*words)
    assert ran.code == 2 and "Give the new side with --to" in ran.stderr, ran
    assert "The cause is lib 2.0 → 3.0" in torchbisect(*words, "--to", "today", *QUICK).stdout


def test_a_downgrade(torchbisect, plain):
    ran = deps(torchbisect, "import lib\nassert lib.V > 1\n", "lib=3", "lib=1")
    assert culprits(ran) == {("lib", "3.0", "1.0")}
    assert ran.result["pins"] == ["lib>=2.0"]
    assert "The cause is lib 2.0 → 1.0: runs to the end → raises" in ran.stderr


def test_no_change_and_a_flaky_script_blame_nobody(torchbisect, plain, shared):
    ran = deps(torchbisect, "import lib\n", "lib=1", "lib=2")
    assert (ran.code, ran.result["culprits"]) == (1, [])
    counter = shared / "count"
    flaky = f"with open({str(counter)!r}, 'a') as file:\n    file.write('x')\n    n = file.tell()\n"
    ran = deps(torchbisect, flaky + "assert n % 3 != 1\n", "lib=1", "lib=2", "--repeat", 3)
    assert (ran.code, ran.result["culprits"]) == (3, [])
    assert "flaky" in ran.result["summary"]


def uv(*words, folder):
    subprocess.run(
        [find_uv_bin(), "--quiet", "--no-cache", *map(str, words)], cwd=folder, check=True
    )


def project(torchbisect, requirement="lib"):
    table = (
        f"name = 'app'\nversion = '1'\nrequires-python = '>=3.10'\ndependencies = ['{requirement}']"
    )
    torchbisect.write(f"[project]\n{table}\n", "pyproject.toml")
    torchbisect.write(CHECK, "src/app/__init__.py")


def make_side(kind, major, torchbisect, index):
    folder, name, where = torchbisect.folder, f"{kind}{major}", f"--default-index={index.url}"
    if kind == "date":
        return f"202{major}-06-01"
    if kind == "venv":
        uv("venv", "--no-project", "--python", sys.executable, name, folder=folder)
        uv("pip", "install", "--python", name, where, f"lib=={major}", folder=folder)
    elif kind == "poetry":
        lock = (
            f"[[package]]\nname = 'lib'\nversion = '{major}.0'\n[metadata]\nlock-version = '2.0'\n"
        )
        torchbisect.write(lock, name)
    elif kind == "pylock":
        torchbisect.write(f"lib=={major}", "wanted.in")
        name = f"pylock.{name}.toml"
        uv("pip", "compile", "wanted.in", where, "-p", sys.executable, "-o", name, folder=folder)
    else:
        uv("lock", where, "-p", sys.executable, f"--upgrade-package=lib=={major}", folder=folder)
        name = "uv.lock"
    return name


@pytest.mark.parametrize(("old", "new"), [("date", "venv"), ("pylock", "poetry"), ("git", None)])
def test_each_kind_of_side_leaves_the_project_as_it_was(torchbisect, index, tmp_path, old, new):
    for major in (2, 3):
        index.add(package("lib", major), uploaded=f"202{major}-01-01")
    project(torchbisect)
    sides = ["--from", make_side(old, 2, torchbisect, index)]
    if old == "git":
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Lock"]):
            who = "-c", "user.name=a", "-c", "user.email=a@b.c"
            subprocess.run(["git", *who, *words], cwd=torchbisect.folder, check=True)
        make_side("uv", 3, torchbisect, index)
        sides = ["--from", "HEAD:uv.lock"]
    else:
        sides += ["--to", make_side(new, 3, torchbisect, index)]
    script = torchbisect.write("import app\n")
    before = {path: path.stat().st_mtime_ns for path in torchbisect.folder.rglob("*.*")}
    ran = torchbisect("deps", script, *sides, *QUICK, "--json=-", "--report", tmp_path / "r.html")
    assert "The cause is lib 2.0 → 3.0" in ran.stderr, ran
    assert {path: path.stat().st_mtime_ns for path in torchbisect.folder.rglob("*.*")} == before


def test_the_remedy_for_uv_keeps_the_projects_lower_bound(torchbisect, index, plain):
    project(torchbisect, "lib>=1.5")
    old = make_side("pylock", 2, torchbisect, index)
    new = make_side("uv", 3, torchbisect, index)
    script = torchbisect.write("import app\n")
    ran = torchbisect("deps", script, "--from", old, "--to", new, *QUICK, "--json", "-")
    assert culprits(ran) == {("lib", "2.0", "3.0")}
    assert ran.result["pins"] == ["lib<3"]
    assert ran.result["remedy"]["text"] == "uv add 'lib<3,>=1.5'"


def test_two_culprits_are_both_pinned_and_each_checked_by_its_own_tests(
    torchbisect, plain, tmp_path
):
    tests = """
        import unittest, a, b
        class Test(unittest.TestCase):
            def test_a(self): assert a.V == 1
            def test_b(self): assert b.V == 1
        """
    torchbisect.write(tests, "test_both.py")
    command = "--command", "python -m unittest"
    ran = deps(torchbisect, "", "a=1 b=1", "a=2 b=2", *command, *QUICK)
    assert culprits(ran) == {("a", "1.0", "2.0"), ("b", "1.0", "2.0")}
    assert sorted(ran.result["pins"]) == ["a<2", "b<2"]
    assert "There are 2 causes" in ran.result["summary"]
    torchbisect.write(json.dumps(ran.result), "result.json")
    first = ran.result["changes"][0]["package"]
    for major in (1, 2):
        checkout = tmp_path / f"checkout-{major}"
        for name in ("a", "b"):
            data = package(name, major if name == first else 2).data
            zipfile.ZipFile(BytesIO(data)).extractall(checkout)
        checked = torchbisect(
            "check",
            *command,
            "--result",
            "result.json",
            env={"PYTHONPATH": str(checkout)},
            fresh=False,
        )
        assert checked.code == major - 1, checked


def test_a_date_lifts_a_pin_that_is_newer(torchbisect, index):
    for major in (2, 3):
        index.add(package("lib", major), uploaded=f"202{major}-01-01")
    project(torchbisect, "lib==3.0")
    ran = torchbisect("deps", torchbisect.write("import app"), "--from", "2022-06-01", *QUICK)
    assert "The cause is lib 2.0 → 3.0" in ran.stdout, ran


@pytest.mark.parametrize(
    ("old", "message"),
    [
        ("lib=7", "old.txt does not install on Python"),
        ("lib=2", "old.txt and new.txt give the same packages"),
        ("lib?", "old.txt, line 1"),
    ],
)
@pytest.mark.own_cache
def test_a_side_that_will_not_do_is_named_before_the_search(torchbisect, index, old, message):
    publish(index, "lib")
    ran = deps(torchbisect, CHECK, old, "lib=2")
    assert ran.code == 2
    assert message in ran.stderr
    assert not index.downloads() - {package("lib", 2).filename}

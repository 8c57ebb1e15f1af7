"""From a long script or a failing test to a few lines."""

import signal
import subprocess
import sys

import pytest

from support import posix
from support.wheels import pytest_wheel, wheel
from torchbisect.diagnose.cause import investigation
from torchbisect.diagnose.cause.cause import Cause
from torchbisect.diagnose.shrink import shrinking
from torchbisect.diagnose.shrink.symptoms import SymptomCheck

LIBRARY = """
import os

class Pad:
    def __init__(self, size, mode="zeros", label=""):
        self.size, self.mode = size, mode

    def __repr__(self):
        return "Pad of {0}"

    def __call__(self, items):
        return items + [0] * self.size * ({0} if self.mode == "wrap" else 1)

def handle():
    return iter([1, 2, 3])

def total(items):
    return sum(items) * {0}

def unrelated():
    return {0} + 100
"""
LONG = """
    SECRET_SIZE = 6

    class Pipeline:
        def __init__(self, mode):
            self.secret_step = lib.Pad(SECRET_SIZE, mode=mode, label="secret label")

        def run(self, secret_rows):
            return self.secret_step(secret_rows)

    def main():
        rows = ["secret one", "secret two"]
        for mode in ("zeros", "wrap"):
            padded = Pipeline(mode).run(rows)
            print(mode, len(padded))

    main()
"""
# No stand-in can be written for an iterator, so these are cut down as a whole.
OPAQUE = """
    import lib

    def describe(name):
        return name.upper()

    title = describe("report")
    source = lib.handle()
    for step in range(3):
        print("step", step)
    print("total", lib.total(source))
"""


@pytest.fixture
def shrink(torchbisect, index, tmp_path):
    for number in (1, 2):
        index.add(wheel("lib", f"{number}.0", {"lib.py": LIBRARY.format(number)}))

    def run(*words):
        ran = torchbisect("run", *words, "--package=lib", "--minimal=small.py", "--repeat=1")
        assert ran.edges == [("1.0", "2.0")], ran
        return ran, ran.result["changes"][0]["minimal"]

    return run


@pytest.fixture(scope="module", autouse=True)
def lib(publish):
    publish("lib", LIBRARY.format(1), LIBRARY.format(2))


def smallest(sides, explained=False):
    cause = investigation.explain("output", *sides) if explained else Cause()
    *_, source = shrinking.shrink(SymptomCheck(*sides, cause.proof), cause)
    return source


def plain_outputs(source, folder):
    """What it prints with each release under plain Python, in an empty folder."""
    outputs = []
    for number in (1, 2):
        (place := folder / f"plain-{number}").mkdir()
        (place / "lib.py").write_text(LIBRARY.format(number))
        (place / "small.py").write_text(source)
        outputs.append(subprocess.check_output([sys.executable, "small.py"], cwd=place, text=True))
    return outputs


def test_a_script_that_starts_workers_keeps_its_main_guard(explain):
    source = """
        import multiprocessing
        if __name__ == "__main__":
            print("start")
            with multiprocessing.Pool(1) as pool:
                print(pool.apply(lib.total, [lib.handle()]))
    """
    small = smallest(explain.sides(source, "lib"))
    assert "start" not in small and ("__main__" in small or "Pool" not in small)


def test_the_call_stands_alone_with_none_of_the_users_words(explain, tmp_path):
    small = smallest(explain.sides(LONG, "lib"), explained=True)
    assert len(small.splitlines()) <= 6 and "Pad(1, mode='wrap')" in small
    assert "secret" not in small.lower()
    old, new = plain_outputs(small, tmp_path)
    assert (old.count("0"), new.count("0")) == (1, 2)


def test_a_failing_test_becomes_a_script(shrink, torchbisect, index, tmp_path):
    index.add(pytest_wheel())
    source = """
        import lib

        def test_secret():
            secret_source = lib.handle()
            assert lib.total(secret_source) == 6
    """
    ran, small = shrink(torchbisect.write(source, "test_it.py") + "::test_secret", "--with=pytest")
    assert (torchbisect.folder / "small.py").read_text().startswith(small)
    assert "small.py" in ran.stdout
    assert "secret" not in small
    assert plain_outputs(small, tmp_path) == ["6\n", "12\n"]


def test_the_whole_is_cut_down_and_does_not_slip_to_another_change(explain, tmp_path):
    small = smallest(explain.sides(OPAQUE + '    print("other", lib.unrelated())\n', "lib"))
    assert len(small.splitlines()) <= 4
    assert plain_outputs(small, tmp_path) == ["total 6\n", "total 12\n"]


def test_a_bare_expression_gets_printed(explain, tmp_path):
    small = smallest(explain.sides("lib.total(lib.handle())\nlen('a')\n", "lib"))
    assert plain_outputs(small, tmp_path) == ["6\n", "12\n"]


def test_what_was_only_judged_gets_printed(shrink, torchbisect, tmp_path):
    source = "import lib\nprint(lib.unrelated())\nfound = lib.total(lib.handle())\n"
    _, small = shrink(torchbisect.write(source), "--expect", "found == 6", "--no-explain")
    assert plain_outputs(small, tmp_path) == ["True\n", "False\n"]


def test_no_edit_aims_a_deletion_at_something_else(explain, tmp_path):
    (precious := tmp_path / "precious").mkdir()
    source = f"""
        import shutil
        folder = {str(precious)!r}
        folder += "/scratch"
        if shutil.rmtree(folder, ignore_errors=True) is None:
            print(lib.total(lib.handle()))
    """
    small = smallest(explain.sides(source, "lib"))
    assert precious.exists() and "rmtree" not in small


def test_a_note_says_that_files_are_still_needed(shrink, torchbisect):
    torchbisect.write("import lib\nsource = lib.handle()\n", "helper.py")
    script = torchbisect.write("import helper, lib\nprint(lib.total(helper.source))\n")
    ran, small = shrink(script, "--no-explain")
    assert "helper" in small
    assert any("still needs files" in note for note in ran.result["notes"])


def test_a_note_says_why_not_and_the_file_is_left_alone(shrink, torchbisect):
    torchbisect.write("", "small.py")
    ran, small = shrink("--command", "python -c 'import lib; print(lib.unrelated())'")
    assert not small and (torchbisect.folder / "small.py").read_text() == ""
    assert any("was not shrunk" in note for note in ran.result["notes"])


def test_the_script_is_never_overwritten(torchbisect):
    script = torchbisect.write(OPAQUE)
    ran = torchbisect(script, "--minimal", script)
    assert ran.code == 2 and "named for two things" in ran.stderr


def test_a_plain_run_on_a_long_script_suggests_the_flag(shrink, torchbisect):
    script = torchbisect.write(OPAQUE + "    title += '.'\n" * 30)
    ran = torchbisect(script, "--package=lib", "--no-explain", "--repeat=1")
    assert "--shrink" in ran.stdout and not ran.result["changes"][0]["minimal"]


@posix
def test_ctrl_c_keeps_the_best_so_far(shrink, torchbisect, tmp_path):
    words = "--package=lib", "--no-explain", "--minimal=small.py", "--repeat=1"
    process = torchbisect.start(torchbisect.write(OPAQUE), *words)
    next(line for line in process.stderr if "is down to" in line)
    process.send_signal(signal.SIGINT)
    assert torchbisect.finish(process).edges == [("1.0", "2.0")]
    old, new = plain_outputs((torchbisect.folder / "small.py").read_text(), tmp_path)
    assert "total 6" in old and "total 12" in new

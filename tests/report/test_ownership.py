"""No output replaces an input, or a file that torchbisect did not write."""

from dataclasses import replace
from pathlib import Path

import pytest

from torchbisect import report
from torchbisect.model import blobs
from torchbisect.model.errors import InputError
from torchbisect.report import outputs, run_files
from torchbisect.report.outputs import Outputs
from torchbisect.workload.workload import Workload

SAVED = next(Path(__file__).parents[1].glob("data/*/result.json"))
ALL = Outputs("r.html", "r.md", "r.json", "small.py")


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = report.load(SAVED)
    return replace(saved, changes=[replace(saved.changes[0], minimal="print('é')\n")])


@pytest.mark.parametrize("kind", ["html", "markdown", "json", "minimal"])
@pytest.mark.parametrize("text", ["def test_a(): pass\n", '{"schema": 1, "rows": []}'])
def test_a_file_of_the_users_is_refused_before_the_work_and_after_it(result, kind, text):
    Path("mine").write_text(text)
    for step in (Outputs(**{kind: "mine"}).check, lambda: Outputs(**{kind: "mine"}).write(result)):
        with pytest.raises(InputError, match="mine would be replaced"):
            step()
    assert Path("mine").read_text() == text


def test_an_empty_file_and_an_earlier_output_are_replaced(result):
    for path in ALL.paths:
        Path(path).touch()
    ALL.write(result)
    for path in map(Path, ALL.paths):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    ALL.check()
    ALL.write(replace(result, package="other"))
    assert report.load(Path("r.json")).package == "other"
    for _ in range(2):
        outputs.write("index.html", report.to_overview([]))


@pytest.mark.parametrize("name", ["r.md", "small.py"])
@pytest.mark.parametrize("edit", ["mine\n{}", "{}mine\n"])
def test_an_edited_output_is_the_users(result, name, edit):
    ALL.write(result)
    Path(name).write_text(edit.format(Path(name).read_text("utf-8")), "utf-8")
    with pytest.raises(InputError, match=name):
        ALL.check()


@pytest.mark.parametrize(
    "workload",
    [
        Workload(name="pytest", source="", command=("pytest", "small.py::test_a")),
        Workload(name="a.py", source="import small"),
        Workload(name="a.py", source="print('it', open('r.json').read())"),
    ],
)
def test_an_earlier_output_that_is_now_an_input_is_refused(result, workload):
    ALL.write(result)
    with pytest.raises(InputError, match="named for two things"):
        ALL.check([], workload)


def test_a_kept_file_that_was_edited_stays_and_the_new_ones_go_beside_it(result):
    files = {Path("1.0/out.txt"): blobs.put([b"ours"])}
    (kept,) = run_files.add(run_files.folder_beside("r.html", files), files)
    assert run_files.folder_beside("r.html", files).name == "r-files"
    kept.write_text("edited")
    assert run_files.folder_beside("r.html", files).name == "r-files-2"
    run_files.keep_files(result, [], "r.html")
    assert kept.read_text() == "edited"

"""From a script to its commit, through the real command."""

import pytest

from support.repositories import GitServer, Repository
from support.wheels import wheel

SCRIPT = "import lib\nprint(lib.size())\n"
QUICK = "--package=lib", "--repeat=1"
TITLE = "Grow <b>size</b> for @everyone"


@pytest.fixture
def origin(tmp_path, index):
    """Only core.py differs between the releases, and it needed a helper for a while."""
    repository = Repository(tmp_path / "origin")
    core, helper = "src/lib/core.py", "src/lib/helper.py"
    helped = "from .helper import SIZE\n\ndef size():\n    return SIZE + {}\n"
    first = {"src/lib/__init__.py": "from .core import size", core: "def size():\n    return 1\n"}
    repository.commit("Start", first, tag="v1.0")
    repository.commit("Use a helper", {core: helped.format(0), helper: "SIZE = 1"})
    repository.commit(f"{TITLE} (#12)", {core: helped.format(1), "size.c": ""}, author="@somebody")
    repository.commit("Drop it", {core: "def size():\n    return 2\n", helper: None}, tag="v2.0")
    server = GitServer(repository)
    for version in ("1.0", "2.0"):
        files = {**repository.installed(f"v{version}"), "lib/_native.so": ""}
        index.add(wheel("lib", version, files, links={"Source": server.url}))
    yield server
    server.close()


def test_the_commit_is_proved_and_stays_text(torchbisect, origin):
    script = torchbisect.write(SCRIPT)
    ran = torchbisect(script, *QUICK, "--repo", origin.url, "--markdown=comment.md")
    (commit,) = ran.result["changes"][0]["commits"]
    found = commit["title"], commit["author"], commit["pr"], commit["evidence"]
    assert found == (TITLE, "@somebody", 12, "proved")
    assert commit["sha"] == origin.repository.git("rev-parse", "HEAD~")
    assert TITLE in ran.stdout
    comment = (torchbisect.folder / "comment.md").read_text("utf-8")
    assert f"`{TITLE}`" in comment and "`@somebody`" in comment
    assert "<b>size" not in (torchbisect.folder / "repro-bisect.html").read_text("utf-8")


def test_a_function_is_followed_where_its_file_does_not_import(torchbisect, index, tmp_path):
    repository = Repository(tmp_path / "origin")
    core = "from ._native import {}\n\ndef size():\n    return {}\n"
    repository.commit("Start", {"lib/__init__.py": core.format("first", 1)}, tag="v1.0")
    repository.commit("Use another kernel", {"lib/__init__.py": core.format("second", 1)})
    repository.commit("Grow", {"lib/__init__.py": core.format("second", 2)})
    repository.commit("Use a third", {"lib/__init__.py": core.format("third", 2)}, tag="v2.0")
    for version, kernel in (("1.0", "first"), ("2.0", "third")):
        built = {"lib/_native.py": f"{kernel} = 0", "lib/kernels.so": ""}
        index.add(wheel("lib", version, {**repository.installed(f"v{version}"), **built}))
    ran = torchbisect(torchbisect.write(SCRIPT), *QUICK, "--repo", repository.folder)
    (commit,) = ran.result["changes"][0]["commits"]
    assert (commit["title"], commit["evidence"]) == ("Grow", "proved")


def test_the_packages_own_repository_is_left_alone_with_a_named_index(torchbisect, origin, index):
    words = torchbisect.write(SCRIPT), *QUICK, "--no-explain"
    assert torchbisect(*words).result["changes"][0]["commits"] == []
    assert not origin.requests
    torchbisect(*words, env={"TORCHBISECT_INDEX": None, "UV_DEFAULT_INDEX": index.url})
    assert origin.requests


def test_a_missing_tag_gives_one_note_and_the_rest_stands(torchbisect, origin):
    origin.repository.git("tag", "--delete", "v2.0")
    ran = torchbisect(torchbisect.write(SCRIPT), *QUICK, "--repo", origin.repository.folder)
    assert ran.edges == [("1.0", "2.0")]
    assert ran.result["changes"][0]["commits"] == []
    (note,) = (note for note in ran.result["notes"] if "commit" in note)
    assert "no tag or commit for lib 2.0" in note


def test_a_folder_that_is_no_repository_is_refused(torchbisect):
    ran = torchbisect(torchbisect.write(SCRIPT), "--repo", "missing")
    assert ran.code == 2
    assert "--repo missing is not a git repository" in ran.stderr

"""Bisecting commits. The workload prints ``lib.size()``, which goes from 1 to 2."""

import pytest

from torchbisect.diagnose.commit import proof
from torchbisect.diagnose.commit.commits import name_commits
from torchbisect.diagnose.commit.repository import in_clone
from torchbisect.model.records import Run
from torchbisect.model.result import Explanation, Suspect

INIT, CORE = "lib/__init__.py", "lib/core.py"


def core(size, remark=""):
    return f"# {remark}\ndef size():\n    return {size}\n"


@pytest.fixture(autouse=True)
def first_release(repository):
    repository.commit("Start", {INIT: "from .core import size", CORE: core(1)}, tag="v1.0.0")


@pytest.fixture
def search(repository, releases, sides):
    """Tags the last commit as 2.0.0, and gives each commit found as (title, evidence)."""

    def run(cause=(CORE,), old="v1.0.0", pure=False):
        repository.git("tag", "--force", "v1.0.0", old)
        repository.commit("Release", {}, tag="v2.0.0")
        record = {"lib-2.dist-info/RECORD": f"{INIT},," if pure else "lib/kernels.so,,"}
        wheels = (repository.installed(tag) | record for tag in ("v1.0.0", "v2.0.0"))
        runs = (Run(status="ok", stdout=f"{size}\n") for size in (1, 2))
        found = Explanation(suspects=[Suspect(file=file, function="size") for file in cause])
        pair = sides("import lib; print(lib.size())", wheels, runs)
        history = in_clone(repository.folder, releases)
        run.commits = name_commits(history, pair, found, "output", flaky=False)
        return [(commit.title, commit.evidence) for commit in run.commits]

    return run


def test_the_commit_that_flips_the_behaviour_is_proved(repository, search):
    repository.commit("Tidy", {CORE: core(1, "tidy")})
    sha = repository.commit("Grow (#12)", {CORE: core(2)}, author="second author")
    repository.commit("Tidy again", {CORE: core(2, "tidy")})
    assert search() == [("Grow", "proved")]
    (commit,) = search.commits
    assert (commit.sha, commit.pr, commit.author) == (sha, 12, "second author")


@pytest.mark.parametrize("pure", [True, False])
def test_a_rename_is_not_taken_for_the_later_change(repository, search, pure):
    moved = {INIT: "from .sizes import size", CORE: None, "lib/sizes.py": core(1)}
    repository.commit("Rename", moved)
    repository.commit("Grow", {"lib/sizes.py": core(2)})
    assert search(cause=(INIT, CORE), pure=pure) == [("Grow", "proved")]


def test_a_move_into_src(repository, search):
    (repository.folder / "src").mkdir()
    repository.git("mv", "lib", "src/lib")
    repository.commit("Move", {})
    repository.commit("Grow", {f"src/{CORE}": core(2)})
    assert search() == [("Grow", "proved")]


def test_a_reverted_commit_is_passed_over(repository, search):
    repository.commit("Tidy", {CORE: core(1, "tidy")})
    repository.commit("Grow too soon", {CORE: core(2, "tidy")})
    repository.git("revert", "HEAD")
    repository.commit("Grow", {CORE: core(2)})
    assert search() == [("Grow", "proved")]


def test_a_cherry_pick_gives_the_original_pull_request(repository, search):
    original = repository.commit("Grow (#12)", {CORE: core(2)})
    repository.git("switch", "--create", "release", "v1.0.0")
    message = f"[2.0] Grow (#15)\n\n(cherry picked from commit {original})"
    repository.git("merge", "--no-ff", "--strategy=ours", "-m", "Merge", "main")
    picked = repository.commit(message, {CORE: core(2)})
    assert search() == [("[2.0] Grow", "proved")]
    assert (search.commits[0].sha, search.commits[0].pr) == (picked, 12)


def test_a_commit_that_does_not_import_is_stepped_over(repository, search):
    repository.commit("Tidy", {CORE: core(1, "tidy")})
    repository.commit("Break", {CORE: "import missing"})
    repository.commit("Mend", {CORE: core(1)})
    repository.commit("Grow", {CORE: core(2)})
    assert search() == [("Grow", "proved")]


@pytest.mark.parametrize("between", ["import missing", core(3)])
def test_nothing_is_proved_against_a_parent_without_the_old_behaviour(repository, search, between):
    repository.commit("Tidy", {CORE: core(1, "tidy")})
    repository.commit("Break", {CORE: between})
    repository.commit("Mend", {CORE: core(2)})
    assert search() == [("Break", "ranked"), ("Mend", "ranked")]


@pytest.mark.parametrize(("pure", "title"), [(True, "Use it"), (False, "Prepare")])
def test_the_whole_package_shows_when_the_behaviour_changed(repository, search, pure, title):
    """With only the cause's file to go by, the commit that changed that file is the answer."""
    repository.commit("Add an unused copy", {"lib/next.py": core(1)}, tag="start")
    repository.commit("Prepare", {"lib/next.py": core(2)})
    repository.commit("Use it", {INIT: "from .next import size"})
    assert search(cause=["lib/next.py"], old="start", pure=pure) == [(title, "proved")]


def test_a_merged_branch_is_entered(repository, search):
    repository.git("switch", "--create", "topic")
    repository.commit("Tidy", {CORE: core(1, "tidy")})
    repository.commit("Grow", {CORE: core(2)})
    repository.git("switch", "main")
    repository.commit("Elsewhere", {"lib/other.py": ""})
    repository.git("merge", "-m", "Merge pull request #7 from a/topic\n\nSizes", "topic")
    assert search() == [("Grow", "proved")]
    assert search.commits[0].pr == 7


def test_a_fix_that_only_the_old_release_got(repository, search):
    repository.commit("Grow", {CORE: core(2)})
    repository.git("switch", "--create", "release")
    repository.commit("Shrink for this release", {CORE: core(1)})
    repository.git("switch", "main")
    repository.commit("Tidy", {CORE: core(2, "tidy")})
    assert search(old="release") == [("Shrink for this release", "proved")]
    assert search.commits[0].old_only


def test_a_fix_that_both_got_and_that_was_then_undone(repository, search):
    repository.commit("Grow", {CORE: core(2)})
    repository.git("switch", "--create", "release")
    repository.commit("Shrink (#3) (#4)", {CORE: core(1)})
    repository.git("switch", "main")
    repository.commit("Shrink (#3)", {CORE: core(1)})
    repository.commit("Grow again", {CORE: core(2, "again")})
    assert search(old="release") == [("Grow again", "proved")]


def test_without_a_budget_nothing_is_proved(repository, search, monkeypatch):
    monkeypatch.setattr(proof, "_MOST_TRIED", 0)
    repository.commit("Grow", {CORE: core(2)})
    repository.commit("Tidy", {CORE: core(2, "tidy")})
    assert "proved" not in dict(search()).values()

"""Ranking commits of native code, and reading their messages."""

import pytest

from torchbisect.diagnose.commit.commits import name_commits
from torchbisect.diagnose.commit.log import Revision
from torchbisect.model.records import Run
from torchbisect.model.result import Explanation, Mention, Raised

FINE = Run(status="ok")


@pytest.fixture(autouse=True)
def first_release(repository):
    repository.commit("Start", {"csrc/ops.cpp": ""}, tag="v1.0.0")


@pytest.fixture
def ranked(repository, fetch, sides):
    def rank(operation, kind="shape", source="", after=FINE):
        if not repository.git("tag", "--list", "v2.0.0"):
            repository.commit("Release", {}, tag="v2.0.0")
        pair = sides(
            source, ({"lib.py": f"gather = total = lambda: {n}"} for n in (1, 2)), (FINE, after)
        )
        cause = Explanation(operation=operation, native=True)
        rank.commits = name_commits(fetch(), pair, cause, kind, flaky=False)
        assert {commit.evidence for commit in rank.commits} <= {"ranked"}
        return [commit.title for commit in rank.commits]

    return rank


def test_the_operation_and_the_symptom_lead(repository, ranked):
    repository.commit("Speed up avg_pool2d", {"csrc/a.cpp": "a"})
    repository.commit("Fix the output shape of AvgPool", {"csrc/b.cpp": "b"})
    repository.commit("Fix the output shape of softmax", {"csrc/c.cpp": "c"})
    repository.commit("Document the shape of avg_pool2d", {"docs/pool.rst": "", "lib/a.py": ""})
    assert ranked("F.avg_pool2d") == ["Fix the output shape of AvgPool", "Speed up avg_pool2d"]
    assert ranked.commits[0].mentions == [Mention("avg_pool", "title"), Mention("shape", "title")]


def test_an_operator_is_known_by_its_names(repository, ranked):
    repository.commit("Return bool from comparisons", {"csrc/a.cpp": "a"})
    repository.commit("Change the default result", {"csrc/b.cpp": "b"})
    assert ranked("a < b") == ["Return bool from comparisons"]


def test_a_change_that_shows_later_is_known_by_the_workloads_other_operations(repository, ranked):
    repository.commit("Skip the backward of softmax", {"csrc/a.cpp": "a"})
    repository.commit("Fix cumsum for empty input", {"csrc/b.cpp": "b"})
    repository.commit("Fix torch.remainder", {"csrc/c.cpp": "c"})
    assert ranked("backward", source="x.cumsum(1).backward()") == ["Fix cumsum for empty input"]
    assert ranked("data_ptr", source="x %= 3") == ["Fix torch.remainder"]


def test_an_everyday_word_of_the_project_singles_out_no_commit(repository, ranked):
    for number in range(17):
        repository.commit(f"Fix the shape of a tensor, part {number}", {"csrc/a.cpp": f"{number}"})
    assert ranked("torch.tensor") == []


def test_a_namespace_is_not_the_operation(repository, ranked):
    repository.commit("Remove std::complex", {"csrc/a.cpp": "a"})
    repository.commit("Fix at::std", {"csrc/b.cpp": "b"})
    assert ranked("torch.std") == ranked("data_ptr", source="x.std()") == ["Fix at::std"]


def test_the_patch_that_adds_the_error_comes_first(repository, ranked):
    repository.commit("Tidy gather", {"csrc/a.cpp": "a"})
    repository.commit("Add a check", {"csrc/b.cpp": 'CHECK(n, "the index must not be empty");'})
    error = Raised(type="RuntimeError", message="the index must not be empty, but got 0")
    assert (
        ranked("gather", "exception", after=Run(status="raised", error=error))[0] == "Add a check"
    )


def test_code_for_another_device_counts_only_on_that_device(repository, ranked):
    repository.commit("Rewrite gather", {"csrc/cpu/gather.cpp": "a"})
    repository.commit("Fix the shape of gather", {"csrc/cuda/gather.cu": "b"})
    assert ranked("gather") == ["Rewrite gather"]
    assert ranked("gather", source="cuda")[0] == "Fix the shape of gather"


def test_reverted_commits_and_those_in_both_releases_are_left_out(repository, ranked):
    repository.git("switch", "--create", "release")
    repository.commit("[1.0] Fix gather (#1) (#9)", {"csrc/a.cpp": "a"})
    repository.git("tag", "--force", "v1.0.0")
    repository.git("switch", "main")
    repository.commit("Fix gather for good (#1)", {"csrc/a.cpp": "a"})
    repository.commit("Break gather (#2)", {"csrc/b.cpp": "b"})
    repository.git("revert", "HEAD")
    repository.commit("Bend gather (#3)", {"csrc/c.cpp": "c"})
    repository.commit("Revert D123: [lib][PR] Bend gather", {"csrc/c.cpp": None})
    repository.commit("Port gather (#4)", {"csrc/d.cpp": "d"})
    assert ranked("gather") == ["Port gather"]


def test_the_revert_of_a_commit_in_the_old_release_is_a_change(repository, ranked):
    repository.commit("Fix gather", {"csrc/a.cpp": "a"})
    repository.git("tag", "--force", "v1.0.0")
    repository.git("revert", "HEAD")
    assert ranked("gather") == ['Revert "Fix gather"']


def test_at_most_five_and_none_rather_than_noise(repository, ranked):
    for number in range(7):
        repository.commit(f"Fix the shape of gather, part {number}", {"csrc/a.cpp": f"{number}"})
    assert len(ranked("gather")) == 5
    assert ranked("scatter") == []


@pytest.mark.parametrize(
    ("message", "title", "pr"),
    [
        ("Fix it (#12)", "Fix it", 12),
        ("[v1.5.1] Fix it (#12) (#15)", "[v1.5.1] Fix it", 12),
        ("Fix it (#15)\n\nPull Request resolved: https://example.org/a/pull/12", "Fix it", 12),
        ("Backport PR #12 on branch 2.x (Fix) (#15)", "Backport PR #12 on branch 2.x (Fix)", 12),
        ("Merge pull request #12 from a/b\n\nFix it", "Fix it", 12),
        ("Fix the crash (#3) in it\n\nCloses #4", "Fix the crash (#3) in it", None),
        ("", "", None),
    ],
)
def test_titles_and_pull_requests(message, title, pr):
    revision = Revision("0" * 40, [], "", message, [])
    assert (revision.title, revision.pr) == (title, pr)


def test_an_added_test_that_flips_between_the_wheels_comes_first(repository, ranked):
    test = (
        "import lib, pytest\nfrom gone import Base\nWIDTH = {}\nclass TestIt(Base):\n"
        "    @only_cpu\n    def test_{}(self, device):\n        self.assertEqual(lib.{})\n"
    )
    for title, width, call in (
        ("Rework the loop", 2, "gather(), WIDTH"),
        ("Tidy gather", 0, "gather() * WIDTH, 0"),
        ("Rework the sum", 2, "total(), WIDTH"),
    ):
        name = title.split()[-1]
        added = {f"test/test_{name}.py": test.format(width, name, call), f"csrc/{name[0]}.cpp": "a"}
        repository.commit(title, added)
    assert ranked("lib.gather", "output") == ["Rework the loop", "Tidy gather"]
    assert [commit.flipping_test for commit in ranked.commits] == ["test_loop", ""]

"""Getting the history: tags, clones, fetches and what can go wrong with them."""

import pytest

from torchbisect.diagnose.commit import address
from torchbisect.diagnose.commit.git import Lack, NoHistory
from torchbisect.diagnose.commit.repository import Endpoint, in_clone


def titles(history):
    return [revision.title for revision in history.between(history.old, history.new)]


def note_of(call):
    with pytest.raises(NoHistory) as caught:
        call()
    return caught.value


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture
def tagged(repository):
    repository.commit("First", {"lib/__init__.py": "A = 1"}, tag="v1.0.0")
    repository.commit("Second", {"lib/__init__.py": "A = 2"}, tag="v2.0.0")
    return repository


@pytest.mark.parametrize("spelling", ["{}.0.0", "v{}.0", "lib-{}.0.0", "lib/v{}.0.0", "rel_{}_0_0"])
def test_tags_are_found_by_their_usual_spellings(repository, releases, spelling):
    repository.commit("First", {}, tag=spelling.format(1))
    repository.commit("Another package", {}, tag="other-2.0.0")
    repository.commit("Second", {}, tag=spelling.format(2))
    assert titles(in_clone(repository.folder, releases)) == ["Another package", "Second"]


def test_the_wheels_own_commit_comes_before_the_tag(tagged, fetch):
    built = tagged.commit("Slipped in", {})
    unknown = Endpoint("lib", "1.0.0+cpu", "f" * 40)
    assert titles(fetch((unknown, Endpoint("lib", "2.0.0", built)))) == ["Second", "Slipped in"]


def test_nightly_builds_narrow_the_range_to_their_commits_on_main(repository, fetch):
    main = [repository.commit(f"Day {day}", {}) for day in range(4)]
    repository.git("switch", "--orphan", "nightly")
    copies = [repository.commit(f"2026-01-01 nightly release ({sha})", {}) for sha in main[1:3]]
    nightlies = (Endpoint("lib", f"2.0.0.dev{n}", sha) for n, sha in enumerate(copies))
    assert titles(fetch(tuple(nightlies))) == ["Day 2"]


def test_a_fetch_brings_the_range_without_files_or_the_distant_past(repository, server, fetch):
    ancient = repository.commit("Ancient", {"lib/__init__.py": "A = 1"})
    repository.pad(600)
    repository.commit("First", {}, tag="v1.0.0")
    repository.pad(200)
    repository.commit("Second", {"lib/__init__.py": "A = 2"}, tag="v2.0.0")
    history = fetch()
    assert len(titles(history)) == 201
    assert not history.message_of(ancient)
    assert "blob" not in history.git.text("cat-file", "--batch-all-objects", "--batch-check")

    server.requests.clear()
    assert len(titles(fetch())) == 201
    assert not server.requests


def test_a_server_of_plain_files_will_do(tagged, server, fetch):
    tagged.git("update-server-info")
    history = fetch(url=server.plain_url)
    (edit,) = history.edits(history.old, history.new)
    assert list(history.contents(edit.blobs).values()) == ["A = 1", "A = 2"]


def test_a_password_is_not_kept(tagged, server, fetch, tmp_path):
    assert titles(fetch(url=server.url.replace("//", "//user:hunter2@"))) == ["Second"]
    kept = [path for path in (tmp_path / "histories").rglob("*") if path.is_file()]
    assert kept and not any(b"hunter2" in path.read_bytes() for path in kept)


def test_a_clone_is_only_read_even_if_it_lacks_files(tagged, server, releases, tmp_path):
    clone = tmp_path / "clone"
    tagged.git("clone", "--filter=blob:none", "--no-checkout", server.url, str(clone))
    before = snapshot(clone)
    server.requests.clear()
    history = in_clone(clone, releases)
    (edit,) = history.between(history.old, history.new)[0].edits
    assert note_of(lambda: history.contents(edit.blobs)).lack is Lack.READABLE_CLONE
    assert snapshot(clone) == before
    assert not server.requests


def test_a_shallow_clone_is_not_taken_for_the_whole_range(tagged, server, releases, tmp_path):
    tagged.commit("Third", {}, tag="v3.0.0")
    tagged.git("clone", "--depth=1", server.url, "../clone")
    tagged.git("-C", "../clone", "fetch", "--depth=1", "origin", "tag", "v1.0.0")
    ends = releases[0], Endpoint("lib", "3.0.0")
    assert note_of(lambda: in_clone(tmp_path / "clone", ends)).lack is Lack.DEPTH


def test_a_missing_tag_is_named_and_found_once_it_is_there(repository, fetch):
    repository.commit("First", {}, tag="v1.0.0")
    repository.commit("Second", {})
    note = note_of(fetch)
    assert (note.lack, note.subject) == (Lack.TAG, "lib 2.0.0")
    repository.git("tag", "v2.0.0")
    assert titles(fetch()) == ["Second"]


def test_without_a_network_or_git(fetch, unreachable, monkeypatch, tmp_path):
    assert note_of(lambda: fetch(url=f"{unreachable}/lib")).lack is Lack.NETWORK
    monkeypatch.setenv("PATH", "")
    assert note_of(fetch).lack is Lack.GIT
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.25.1")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert note_of(fetch).lack is Lack.GIT


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Project-URL: Source Code, https://github.com/a/b.git", "https://github.com/a/b"),
        ("Project-URL: Tracker, https://github.com/a/b/issues", "https://github.com/a/b"),
        ("Home-page: http://www.gitlab.com/a/b/", "https://gitlab.com/a/b"),
        ("Project-URL: Repository, https://git.example.org/b", "https://git.example.org/b"),
        ("Project-URL: Source, http://index.example:81/b", "http://index.example:81/b"),
        ("Project-URL: Funding, https://github.com/sponsors/a", ""),
        ("Home-page: https://example.org/b", ""),
        ("Project-URL: Source, http://git.example.org/b", ""),
        ("Project-URL: Source, https://192.0.2.1/b", ""),
        ("Project-URL: Source, https://localhost/b", ""),
        ("Project-URL: Source, https://user@example.org/b", ""),
        ("Project-URL: Source, https://example.org/../b", ""),
        ("Project-URL: Source, file:///b", ""),
        ("Project-URL: Source, ssh://example.org/b", ""),
        ("Project-URL: Source, ext::true", ""),
        ("Project-URL: Source, --upload-pack=true", ""),
    ],
)
def test_the_address_in_a_packages_metadata_is_checked(line, expected):
    assert address.in_metadata(f"Name: b\n{line}\n", "http://index.example/b.whl") == expected

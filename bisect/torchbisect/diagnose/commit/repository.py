"""The history between two releases: read from the user's clone, or fetched into the cache."""

from __future__ import annotations

import hashlib
import logging
import re
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from packaging.version import Version

from torchbisect.diagnose.commit.git import Git, Lack, NoHistory
from torchbisect.diagnose.commit.log import FileChange, Revision, with_merges_credited
from torchbisect.system.logs import suppressed

_log = logging.getLogger(__name__)

NIGHTLY = re.compile(r"nightly release \(([0-9a-f]{7,40})\)")
"""A nightly build's commit is a copy of one on the main branch, which its message names."""
_SHA = re.compile(r"[0-9a-f]{7,40}")
_DEPTHS = [2**power for power in range(7, 16)]
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-write-fetch-head")
_BLOBLESS = "--filter=blob:none"
_BLOBS_AT_ONCE = 500
_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames")
_EDIT = re.compile(r":(\d{6}) (\d{6}) (\w+) (\w+) \w+\0([^\0]*)\0")


@dataclass(frozen=True)
class Endpoint:
    """This is one of the two releases, with all that can lead to its commit."""

    package: str
    version: str
    commit: str = ""
    """The wheel says that it was built from this commit."""

    def tags(self) -> list[str]:
        """Return the usual spellings of its tag, the likeliest first."""
        version = Version(self.version)
        numbers = [version.public]
        if not version.is_prerelease:
            base = version.base_version
            numbers += [base, base.removesuffix(".0"), f"{base}.0"]
        names = dict.fromkeys((self.package, self.package.replace("-", "_")))
        prefixes = [
            f"{name}{joint}" for name in names for joint in ("-", "-v", "/", "/v", "==", "@")
        ]
        prefixes += ["v", "", "release-", "release/", "releases/", "rel_", "version-"]
        return [
            f"refs/tags/{prefix}{spelling}"
            for number in dict.fromkeys(numbers)
            for spelling in (number, number.replace(".", "_"))
            for prefix in prefixes
        ]


@dataclass(frozen=True)
class History:
    git: Git
    old: str
    new: str
    """`old` and `new` are the two releases' commits."""

    def between(self, start: str, end: str) -> list[Revision]:
        """Return the commits that `end` has and `start` lacks, parents first."""
        mark = uuid.uuid4().hex
        text = self.git.read(
            *("log", "--reverse", "--topo-order", "--diff-merges=first-parent", *_RAW),
            *("--no-show-signature", "--no-use-mailmap", "--no-color", "--encoding=UTF-8"),
            f"--format={mark}%H%x00%P%x00%an%x00%B%x00",
            f"{start}..{end}",
            "--",
        )
        revisions = []
        for record in text.decode(errors="replace").split(mark)[1:]:
            sha, parents, author, message, raw = record.split("\0", 4)
            revisions.append(Revision(sha, parents.split(), author, message, _edits(raw)))
        return with_merges_credited(revisions)

    def message_of(self, sha: str) -> str:
        """Return the commit's message, or nothing if the commit is not at hand."""
        return _message(self.git, sha) if _resolve(self.git, [sha]) else ""

    def paths(self, sha: str) -> list[str]:
        return self.git.text("ls-tree", "-r", "-z", "--name-only", "--full-tree", sha).split("\0")

    def edits(self, start: str, end: str) -> list[FileChange]:
        return _edits(self.git.text("diff-tree", "-r", *_RAW, start, end))

    def fetch(self, blobs: Iterable[str]) -> None:
        """Files have to be fetched before `patch` can read them."""
        if not self.git.address or not any(self.git.folder.glob("objects/pack/*.promisor")):
            return
        wanted = sorted(set(blobs) - {""})
        for start in range(0, len(wanted), _BLOBS_AT_ONCE):
            self.git.contact(
                *("-c", "fetch.negotiationAlgorithm=noop", *_FETCH, _BLOBLESS, "origin"),
                *wanted[start : start + _BLOBS_AT_ONCE],
            )

    def contents(self, blobs: Collection[str]) -> dict[str, str]:
        self.fetch(blobs)
        output = self.git.read("cat-file", "--batch", given="".join(f"{b}\n" for b in blobs))
        texts, place = {}, 0
        for blob in blobs:
            start = output.index(b"\n", place) + 1
            size = output[place:start].split()[-1]
            if not size.isdigit():
                raise NoHistory(Lack.READABLE_CLONE, detail="a file is missing")
            place = start + int(size) + 1
            texts[blob] = output[start : place - 1].decode(errors="replace")
        return texts

    def patch(self, revision: Revision, paths: Sequence[str]) -> str:
        return self.git.text("diff-tree", "-p", "-U0", "--no-renames", revision.sha, "--", *paths)


def in_clone(folder: Path, releases: tuple[Endpoint, Endpoint]) -> History:
    git = Git(Path(Git(folder).text("rev-parse", "--absolute-git-dir")))
    old, new = (_commit(git, release, lambda names: _resolve(git, names)) for release in releases)
    if not _is_whole(git, old, new):
        raise NoHistory(Lack.DEPTH)
    return History(git, old, new)


def fetched(address: str, cache: Path, releases: tuple[Endpoint, Endpoint]) -> History:
    """Each pair of releases has a repository of its own, since a fetch can cut another's short."""
    folder = cache / hashlib.sha256(repr((address, releases)).encode()).hexdigest()[:16]
    git, ends = Git(folder, address), folder / "ends"
    cache.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not ends.exists():
            if folder.exists():
                shutil.rmtree(folder)
            Git(cache).read("init", "--quiet", "--bare", "--template=", folder.name)
            old, new = (_commit(git, r, lambda names: _download(git, names)) for r in releases)
            _deepen(git, old, new)
            ends.write_text(f"{old} {new}")
        return History(git, *ends.read_text().split())


def _commit(git: Git, release: Endpoint, first_of: Callable[[list[str]], str]) -> str:
    """The wheel's word comes first, because a tag can be moved."""
    own = [release.commit] if _SHA.fullmatch(release.commit) else []
    sha = first_of([*own, *release.tags()])
    if sha and (copied := NIGHTLY.search(_message(git, sha).partition("\n")[0])):
        sha = first_of([copied[1]])
    if not sha:
        raise NoHistory(Lack.TAG, f"{release.package} {release.version}")
    _log.debug("%s %s is commit %s", release.package, release.version, sha)
    return sha


def _resolve(git: Git, names: list[str]) -> str:
    asked = "".join(f"{name}^{{commit}}\n" for name in names)
    answers = git.read("cat-file", "--batch-check=%(objectname)", given=asked).decode()
    return next(filter(_SHA.fullmatch, answers.splitlines()), "")


def _download(git: Git, names: list[str]) -> str:
    listed = git.contact("ls-remote", "--tags", "origin", *names).split()
    for name in names:
        if name in listed:
            _fetch_commits(git, 1, name)
            return _resolve(git, [f"refs/fetched/{name}"])
        if _SHA.fullmatch(name):
            with suppressed(NoHistory):
                _fetch_commits(git, 1, name)
                return _resolve(git, [name])
    return ""


def _deepen(git: Git, old: str, new: str) -> None:
    """Unlike --shallow-exclude, this works for untagged commits, and loses no merged branch."""
    names = git.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/fetched").split()
    for depth in _DEPTHS:
        _fetch_commits(git, depth, *names)
        if _is_whole(git, old, new):
            return
    raise NoHistory(Lack.DEPTH)


def _fetch_commits(git: Git, depth: int, *names: str) -> None:
    wanted = [f"+{name}:refs/fetched/{name}" for name in names]
    try:
        git.contact(*_FETCH, _BLOBLESS, f"--depth={depth}", "origin", *wanted)
    except NoHistory as error:
        # A server of plain files can only send everything.
        if "does not support shallow" not in error.detail:
            raise
        git.read("config", "--remove-section", "remote.origin")  # it promised to send files later
        git.contact(*_FETCH, "origin", *wanted)


def _is_whole(git: Git, old: str, new: str) -> bool:
    """Tell whether every line of commits that only one release has reaches their common past."""
    edge = git.folder / git.text("rev-parse", "--git-path", "shallow")
    cut = set(edge.read_text().split()) if edge.exists() else set()
    return cut.isdisjoint(git.text("rev-list", f"{old}...{new}", "--").split())


def _message(git: Git, sha: str) -> str:
    return git.text("cat-file", "commit", sha).partition("\n\n")[2]


def _edits(raw: str) -> list[FileChange]:
    """Only plain files have blobs here: the modes of links and submodules begin otherwise."""
    return [
        FileChange(path, (old if old_mode[:2] == "10" else "", new if new_mode[:2] == "10" else ""))
        for old_mode, new_mode, old, new, path in _EDIT.findall(raw)
    ]


class InstalledSource:
    """This reads a commit's Python files under the paths that they have when installed."""

    def __init__(self, history: History, modules: Collection[str]) -> None:
        """`modules` are top-level names. A project may move them into src/ between releases."""
        self.history = history
        self._roots = {
            (_root(paths, module), module)
            for paths in (history.paths(history.old), history.paths(history.new))
            for module in modules
        }

    def files(self, edits: Iterable[FileChange]) -> set[str]:
        return {self._installed(edit.path) for edit in edits} - {""}

    def differences(self, base: str, sha: str, files: Collection[str]) -> dict[str, str | None]:
        """Read those of `files` that differ from `base` at `sha`. A deleted one is None."""
        blobs: dict[str, str] = {}
        for edit in self.history.edits(base, sha):
            if (file := self._installed(edit.path)) in files:
                blobs[file] = edit.blobs[1] or blobs.get(file, "")
        texts = self.history.contents(set(blobs.values()) - {""})
        return {file: texts.get(blob) for file, blob in blobs.items()}

    def _installed(self, path: str) -> str:
        for root, module in self._roots:
            if path.endswith(".py") and path.startswith((f"{root}{module}/", f"{root}{module}.py")):
                return path.removeprefix(root)
        return ""


def _root(paths: list[str], module: str) -> str:
    """Return the folder in which `module` has the most Python files, such as ``src/``."""
    counts: Counter[str] = Counter()
    for path in sorted(paths, key=len):
        root, found, _ = f"/{path.removesuffix('.py')}/".partition(f"/{module}/")
        if found and path.endswith(".py"):
            counts[f"{root}/"[1:]] += 1
    return max(counts, key=counts.__getitem__, default="")

"""The commits behind a change: the one that is proved, or else the few that are likely."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Literal

from torchbisect.diagnose.case import Case
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.commit import address, clues, repository
from torchbisect.diagnose.commit.git import Lack, NoHistory
from torchbisect.diagnose.commit.log import Revision, lasting
from torchbisect.diagnose.commit.proof import CommitSearch
from torchbisect.diagnose.commit.ranking import MOST_COMMITS, rank
from torchbisect.diagnose.commit.repository import Endpoint, History, InstalledSource
from torchbisect.envs.torch import REPOSITORIES
from torchbisect.model.result import Commit, Explanation
from torchbisect.system.addresses import is_remote

_NATIVE = (".so", ".pyd", ".dylib", ".dll")


def find_commits(case: Case, explanation: Explanation, histories: Path) -> list[Commit]:
    """`histories` is the folder of fetched repositories. Raises `NoHistory` with the reason."""
    options, sides = case.options, (case.old, case.new)
    may_contact_upstream = not (options.index or options.find_links or options.offline)
    if not options.commits or not (options.repo or may_contact_upstream):
        return []
    package, wheel = options.package, case.new.request.candidate.wheel
    if package in REPOSITORIES:
        upstream = f"https://github.com/{REPOSITORIES[package]}"
    else:
        upstream = address.in_metadata(case.new.dist_info("METADATA"), wheel.url if wheel else "")
    if not (where := str(options.repo or upstream)):
        raise NoHistory(Lack.ADDRESS, package)
    old, new = (Endpoint(package, side.version, side.typical.setting.commit) for side in sides)
    if is_remote(where):
        history = repository.fetched(where, histories, (old, new))
    else:
        history = repository.in_clone(Path(where), (old, new))
    kind, flaky = options.metric or case.change.kind, bool(case.change.basis.flaky)
    if not (commits := name_commits(history, sides, explanation, kind, flaky=flaky)):
        raise NoHistory(Lack.LIKELY_COMMIT, f"{old.version} and {new.version}")
    home = address.web_page(where) or address.web_page(upstream)
    if not home.startswith("https://github.com/"):
        return commits
    return [
        replace(
            one, url=f"{home}/commit/{one.sha}", pr_url=f"{home}/pull/{one.pr}" if one.pr else ""
        )
        for one in commits
    ]


def name_commits(
    history: History, sides: tuple[Side, Side], cause: Explanation, kind: str, *, flaky: bool
) -> list[Commit]:
    old, new = history.between(history.new, history.old), history.between(history.old, history.new)
    suspects = lasting(new, old)
    shipped = sides[1].wheel_files()
    pure = bool(shipped) and not any(file.endswith(_NATIVE) for file in shipped)
    if (files := {suspect.file for suspect in cause.suspects}) or pure:
        modules = {file.partition("/")[0].removesuffix(".py") for file in files}
        source = InstalledSource(history, {sides[1].typical.setting.module, *modules})
        if files:
            suspects = [revision for revision in suspects if source.files(revision.edits) & files]
        # One run says nothing about a behaviour that shows only now and then.
        search = CommitSearch(source, (old, new), sides, cause.suspects)
        if not flaky and (found := search.find(pure=pure)):
            suspects = found.revisions
            if len(suspects) <= MOST_COMMITS:
                commits = (_commit(history, revision) for revision in suspects)
                evidence: Literal["proved", "ranked"] = "proved" if found.proved else "ranked"
                return [replace(one, evidence=evidence, old_only=found.old_only) for one in commits]
    source_code = sides[1].request.workload.source
    gathered = clues.gather(kind, cause, source_code, sides[0].typical, sides[1].typical)
    return [
        replace(_commit(history, m.revision), mentions=m.mentions, flipping_test=m.flipping_test)
        for m in rank(history, suspects, gathered, sides, native=cause.native)
    ]


def _commit(history: History, revision: Revision) -> Commit:
    pr = revision.pr
    if revision.picked_from and (message := history.message_of(revision.picked_from)):
        pr = replace(revision, message=message, merged_by=None).pr or pr
    return Commit(
        sha=revision.sha,
        title=revision.title,
        author=revision.author,
        pr=pr,
        evidence="ranked",
        breaking=revision.breaking,
        merge=len(revision.parents) > 1,
    )

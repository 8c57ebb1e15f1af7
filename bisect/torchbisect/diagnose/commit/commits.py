"""The commits behind a change: the one that is proved, or else the few that are likely."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchbisect.diagnose.commit.added_tests import Passes
from torchbisect.diagnose.commit.clues import Clue
from torchbisect.diagnose.commit.log import Revision, lasting
from torchbisect.diagnose.commit.proof import CommitSearch, Ways
from torchbisect.diagnose.commit.ranking import MOST_COMMITS, rank
from torchbisect.diagnose.commit.repository import History, InstalledSource
from torchbisect.model.result import Commit


@dataclass(frozen=True, kw_only=True)
class Lead:
    """This is what is known about a change before its history is read."""

    module: str
    clues: list[Clue]
    context: str = ""
    """This holds the workload's source and its device."""
    cause: frozenset[str] = frozenset()
    """Swapping these Python files flips the behaviour."""
    native: bool = False
    pure: bool = False
    """The package has no native code."""
    ways: Ways | None = None
    """This is None if one run would prove nothing."""
    run: Passes | None = None
    """This tries the tests that the likeliest commits add."""
    experiments: int = 0
    """At most this many commits are tried."""


def name_commits(history: History, lead: Lead, web_page: str = "") -> list[Commit]:
    old, new = history.between(history.new, history.old), history.between(history.old, history.new)
    suspects = lasting(new, old)
    if lead.cause or lead.pure:
        modules = {lead.module, *(f.partition("/")[0].removesuffix(".py") for f in lead.cause)}
        source = InstalledSource(history, modules)
        if lead.cause:
            suspects = [r for r in suspects if source.files(r.edits) & lead.cause]
        if lead.ways:
            search = CommitSearch(history, (old, new), source, lead.experiments)
            if culprits := search.find(lead.cause, lead.ways, pure=lead.pure):
                suspects = culprits.revisions
                if len(suspects) <= MOST_COMMITS:
                    return [
                        replace(
                            _commit(history, revision, web_page),
                            evidence="proved" if culprits.proved else "ranked",
                            old_only=culprits.old_only,
                        )
                        for revision in suspects
                    ]
    matches = rank(history, suspects, lead.clues, lead.context, native=lead.native, run=lead.run)
    return [
        replace(
            _commit(history, match.revision, web_page),
            mentions=match.mentions,
            flipping_test=match.flipping_test,
        )
        for match in matches
    ]


def _commit(history: History, revision: Revision, web_page: str) -> Commit:
    pr = revision.pr
    if revision.picked_from and (message := history.message_of(revision.picked_from)):
        pr = replace(revision, message=message, merged_by=None).pr or pr
    on_github = web_page.startswith("https://github.com/")
    return Commit(
        sha=revision.sha,
        title=revision.title,
        author=revision.author,
        pr=pr,
        evidence="ranked",
        breaking=revision.breaking,
        merge=len(revision.parents) > 1,
        url=f"{web_page}/commit/{revision.sha}" if on_github else "",
        pr_url=f"{web_page}/pull/{pr}" if on_github and pr else "",
    )

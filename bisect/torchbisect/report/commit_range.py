"""Links to the commits between two releases, which need no git."""

from __future__ import annotations

import json
from dataclasses import dataclass, field

from packaging.version import Version

from torchbisect.diagnose.commit.repository import NIGHTLY
from torchbisect.envs import torch
from torchbisect.model.errors import CommandError
from torchbisect.model.result import Link
from torchbisect.system.logs import suppressed

_ONLY_COPIES = (
    "A nightly build's commit is a copy, whose message names the commit on main."
    " That could not be read from GitHub, so the range is between the copies."
)


@dataclass(frozen=True)
class CommitRange:
    ends: tuple[str, str]
    """These are git's names for the two sides."""
    links: list[Link] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def commit_range(package: str, built_from: dict[str, str], *, offline: bool) -> CommitRange:
    """`built_from` has the two releases, each with its wheel's commit if that is known."""
    if not (repository := torch.REPOSITORIES.get(package)):
        old, new = (commit or f"v{version}" for version, commit in built_from.items())
        return CommitRange((old, new))
    home = f"https://github.com/{repository}"
    links, ends, notes = [], [], []
    for version, commit in built_from.items():
        if commit:
            links.append(
                Link(text=f"{version}: commit {commit[:10]}", url=f"{home}/commit/{commit}")
            )
        if not Version(version).is_devrelease:
            ends.append(f"v{version}")
            links.append(
                Link(text=f"{version}: release notes", url=f"{home}/releases/tag/v{version}")
            )
        elif main := commit and not offline and _main_commit(repository, commit):
            ends.append(main)
        else:
            ends.append(commit or f"COMMIT_OF_{version}")
            notes = [_ONLY_COPIES]
    old, new = ends
    if old == new:
        notes.append("Both builds come from one commit, so look at how they were built.")
    elif "COMMIT_OF" not in old + new:
        names = (end if end.startswith("v") else end[:10] for end in ends)
        links.insert(
            0, Link(text=f"Compare {'...'.join(names)}", url=f"{home}/compare/{old}...{new}")
        )
    return CommitRange((old, new), links, notes)


def _main_commit(repository: str, commit: str) -> str:
    from torchbisect.workload.fetch import Client, github_api

    with suppressed(CommandError, ValueError, KeyError, TypeError):
        body = Client().get(f"{github_api()}/repos/{repository}/commits/{commit}?per_page=1")[1]
        message = json.loads(body)["commit"]["message"]
        found = NIGHTLY.search(message)
        return found[1] if found else commit
    return ""

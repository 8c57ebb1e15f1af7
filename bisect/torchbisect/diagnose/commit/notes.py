"""The reasons why no commit, or no range of commits, is given."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class Lack(Enum):
    GIT = auto()
    ADDRESS = auto()
    NETWORK = auto()
    TIME = auto()
    READABLE_CLONE = auto()
    TAG = auto()
    DEPTH = auto()
    """The clone is too shallow, or the two releases have no common ancestor."""
    LIKELY_COMMIT = auto()
    MAIN_COMMIT = auto()
    """A nightly build's commit is a copy, and its original is not known."""
    SECOND_COMMIT = auto()
    """Both builds come from one commit."""


@dataclass(frozen=True)
class HistoryNote:
    lack: Lack
    subject: str = ""
    """This names the release, if the note is about one."""
    detail: str = ""
    """These are git's own words."""


class NoHistory(Exception):
    def __init__(self, note: HistoryNote) -> None:
        super().__init__(note)
        self.note = note

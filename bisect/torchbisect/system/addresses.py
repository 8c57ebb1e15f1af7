"""Telling the address of a git repository from the path of a clone."""

import re

_REMOTE = re.compile(r"(https?|ssh|git|file)://\S+|\w[\w.-]*@\w[\w.-]*:\S+")


def is_remote(repository: str) -> bool:
    return bool(_REMOTE.fullmatch(repository))

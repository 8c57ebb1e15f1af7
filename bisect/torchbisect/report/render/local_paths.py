"""A result for readers on other machines, to whom the user's folders mean nothing."""

import re
import shlex
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from torchbisect.model.result import Result
from torchbisect.system import logs
from torchbisect.system.redaction import edit_texts

_ABSOLUTE = re.compile(r"(?:/|\.\./|[A-Za-z]:[\\/]|file:)")
_START = r"(?<![\w./\\~-])"
_IN_HOME = r"~(?:[\\/][^\s\\/'\":]+)*[\\/]"
_IN_TRACEBACK = r'(?<=File ")(?:/|~|[A-Za-z]:\\)(?:[^"\n]*?site-packages|[^"\n]*)[\\/]'


def without_local_paths(result: Result) -> Result:
    """Only known folders are dropped: ``/model/conv`` in a run's output may be the difference."""
    folders = sorted(_folders(result), key=len, reverse=True)
    known = "|".join([*map(re.escape, folders), _IN_HOME])
    pattern = re.compile(f"{_IN_TRACEBACK}|{_START}(?:{known})")
    cwd = Path.cwd()  # pytest, for one, prints it
    here = re.compile(rf"{_START}{re.escape(str(cwd))}(?![\w.-])")

    def edit(text: str) -> str:
        # Looking for a separator first spares megabytes of output the much slower patterns.
        if "/" not in text and "\\" not in text:
            return text
        text = pattern.sub("", text)
        return here.sub(".", text) if cwd.name else text

    edited = edit_texts(result, edit)
    return replace(edited, script=replace(edited.script, source=result.script.source))


def _folders(result: Result) -> set[str]:
    """Find the folders of the repro, and of whatever else the command names by its full path."""
    paths = [source for source in result.sources if _ABSOLUTE.match(source)]
    with logs.suppressed(ValueError):
        for flag, word in pairwise(shlex.split(result.command)):
            path = word.rpartition("=")[2]
            is_repro = flag == "torchbisect" and "://" not in word and "::" not in word
            is_path = _ABSOLUTE.match(path) or path.startswith("~")
            if is_repro or (is_path and not flag.startswith("--expect")):
                paths.append(path)
    folders = {re.sub(r"[^\\/]*[\\/]?$", "", path) for path in paths}
    return folders - {"", "/", "../"}

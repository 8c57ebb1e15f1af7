"""What a report says around its code: version numbers, errors, and the packages that it names.

None of this is believed. It tells which packages and releases are worth running first.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from packaging.version import Version

from torchbisect.workload.distributions import DISTRIBUTIONS, distribution_of
from torchbisect.workload.project.listings import read_listing

_NUMBER = re.compile(
    r"(?<![\w.])(?<!\D/)v?(\d{1,4}(?:\.\d{1,3}){1,3}(?:(?:a|b|rc)\d+)?)(?![\d%]|\.\d)"
)
_WORD = re.compile(r"[A-Za-z](?:[\w-]|\.(?=[A-Za-z]))*(?<![-_])")
_FILLER = {"version", "versions", "release", "is", "was", "from", "to", "v", "x"}
_PLATFORMS = {
    *("python", "cpython", "pypy", "cuda", "cudnn", "nccl", "rocm", "driver", "gcc", "clang"),
    *("cmake", "glibc", "os", "linux", "ubuntu", "debian", "centos", "macos", "osx", "windows"),
}
_ERROR = re.compile(r"(?m)^[ >E`]*?(?:\w+\.)*(\w+(?:Error|Exception))(?::|`?$| +Traceback)")
_MESSAGE = re.compile(r"(?m)^[ >E`]*?(?:\w+\.)*([A-Z]\w+): ([^`\n]+)")
_END_OF_TRACEBACK = re.compile(r'(?m)^ +File ".*\n(?: .*\n){0,4}(?:\w+\.)*([A-Z]\w+)(?::|$)')
_PIP_SHOW = re.compile(r"(?m)^Name: (\S+)\nVersion: (\S+)")
_PYTHON = re.compile(r"(?m)(?:^Python |/python(?=3\.\d+/site-packages))(3\.\d+)")
_FRAME = re.compile(r"(?:site|dist)-packages[/\\]+(\w+)")
_LONGEST_LINE = 1000


@dataclass(frozen=True)
class Mention:
    """A number that may be a version."""

    number: str
    owner: str
    """The software whose name stands before it, if any does."""
    in_sentence: bool
    """It is not just a row in a list of what is installed."""


@dataclass(frozen=True)
class Clues:
    text: str = ""
    mentions: tuple[Mention, ...] = ()
    pins: dict[str, str] = field(default_factory=dict)
    """The version that the reporter has of each package, and of ``python``."""
    errors: frozenset[str] = frozenset()
    """The types of the exceptions that the report shows."""
    messages: frozenset[tuple[str, str]] = frozenset()
    """Such a type, with the first line of its message."""
    frames: tuple[str, ...] = ()
    """The packages in its tracebacks, outermost first."""
    title: frozenset[str] = frozenset()
    title_numbers: tuple[str, ...] = ()
    words: frozenset[str] = frozenset()
    """Like those of `title`, these are spelled as packages are."""

    def numbers_for(self, package: str) -> list[str]:
        return [*dict.fromkeys(m.number for m in self.mentions if m.owner in ("", package))]

    def newest_numbers(self) -> dict[str, str]:
        """Map each program to the latest version of it that the text names."""
        ordered = sorted(self.mentions, key=lambda mention: Version(mention.number))
        return {mention.owner: mention.number for mention in ordered if mention.owner}


def read_clues(text: str, source: str, imported: set[str]) -> Clues:
    """`source` is the code that was taken from `text`, and `imported` has its packages."""
    text = _PIP_SHOW.sub(r"\1==\2", text)
    software = {*_PLATFORMS, *DISTRIBUTIONS.values(), *imported}
    pins = {} if text == source else _pins(text, software)
    prose, output, comments, code = _parts(text, source)
    in_code = set(_NUMBER.findall("\n".join(code)))
    printed = set(_NUMBER.findall("\n".join([*output, *comments])))
    mentions = []
    for line in (*prose, *output, *comments):
        for mention in _mentions(line, software | pins.keys(), pins):
            # A number such as 2.0 is more often a value, if the code has it or prints it.
            is_short = mention.number.count(".") == 1
            is_value = mention.number in in_code or (is_short and mention.number in printed)
            if mention.owner or not is_value:
                mentions.append(mention)
    sentences = [line for line in prose if not _is_row(line, pins)]
    # The title of a linked issue comes last, as a comment.
    titles = re.findall(r"<!-- (.*) -->\s*\Z", text[-_LONGEST_LINE:]) or sentences[:1]
    in_title = re.findall(r"(\w+(?:Error|Exception)): ", " ".join(titles))
    errors = frozenset([*_ERROR.findall(text), *_END_OF_TRACEBACK.findall(text), *in_title])
    return Clues(
        text=text,
        mentions=tuple(dict.fromkeys(mentions)),
        pins=pins,
        errors=errors,
        messages=frozenset(pair for pair in _MESSAGE.findall(text) if pair[0] in errors),
        frames=tuple(dict.fromkeys(map(distribution_of, _FRAME.findall(text)))),
        title=frozenset(name for line in titles for name in _names(line)),
        title_numbers=tuple(_NUMBER.findall(" ".join(titles))),
        words=frozenset(name for line in sentences for name in _names(line)),
    )


def _pins(text: str, software: set[str]) -> dict[str, str]:
    listing = read_listing(text)
    labelled = {distribution_of(name): number for name, number in listing.labelled.items()}
    if len(labelled) < 4:  # a few such lines may as well be "Works: 1.4" and "Fails: 1.5"
        labelled = {name: number for name, number in labelled.items() if name in software}
    python = listing.python or "".join(_PYTHON.findall(text)[:1])
    return labelled | listing.conda | listing.pins | ({"python": python} if python else {})


def _parts(text: str, source: str) -> tuple[list[str], list[str], list[str], list[str]]:
    """Sort the lines into prose, output, the code's comments and the code."""
    prose, output, comments, code = [], [], [], []
    taken, fenced = {line.strip() for line in source.split("\n")}, False
    for whole in filter(None, map(str.strip, text.split("\n"))):
        line = re.sub(r"\(e\.g\.[^)]*\)|https?://\S+", "", whole[:_LONGEST_LINE])
        if line.startswith(("```", "~~~")):
            fenced = not fenced
        elif whole in taken or line.startswith((">>>", "In [")):
            statement, _, comment = line.partition("#")
            code.append(statement)
            comments.append(comment)
        elif fenced or line.startswith("Out["):
            output.append(line)
        else:
            prose.append(line)
    return prose, output, comments, code


def _mentions(line: str, software: set[str], pins: dict[str, str]) -> Iterator[Mention]:
    numbers = list(_NUMBER.finditer(line))
    is_row = bool(numbers) and _is_row(line, pins)
    for number in numbers:
        before = line[: number.start()]
        names = _names(before[-80:])
        owner = _names(line)[0] if is_row else "".join(names[-1:])
        if owner not in software and not before.endswith("=="):
            owner = ""
        yield Mention(number[1], owner, not is_row)


def _is_row(line: str, pins: dict[str, str]) -> bool:
    """Tell whether the line is a name and its version, and no sentence that begins with them."""
    names = _names(line)
    if not names or (names[0] not in pins and names[0] not in _PLATFORMS):
        return False
    return len(names) == 1 or bool(re.match(r"[^:]{1,40}: |.*  ", line))


def _names(text: str) -> list[str]:
    words = _WORD.findall(re.sub(r"^\[\w+\]|\.__version__|(?<!\w)v?\d[\w.+]*", " ", text))
    return [distribution_of(w.partition(".")[0]) for w in words if w.lower() not in _FILLER]

"""What a change's commit is likely to mention, taken from the workload and its two runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from torchbisect.model.records import Run
from torchbisect.model.result import Explanation

_COMPARISON = ("comparison", "compare")
_OPERATORS = {
    "+": ("add", "addition"),
    "-": ("sub", "subtract", "neg"),
    "*": ("mul", "multiply", "multiplication"),
    "/": ("div", "division", "true_divide", "truediv"),
    "//": ("floor_divide", "floordiv", "division"),
    "%": ("remainder", "mod"),
    "**": ("pow", "power"),
    "@": ("matmul",),
    "&": ("bitwise_and",),
    "|": ("bitwise_or",),
    "^": ("bitwise_xor", "xor"),
    "~": ("bitwise_not", "invert"),
    "<<": ("lshift", "left_shift"),
    ">>": ("rshift", "right_shift"),
    "==": ("eq", *_COMPARISON),
    "!=": ("ne", *_COMPARISON),
    "<": ("lt", *_COMPARISON),
    "<=": ("le", *_COMPARISON),
    ">": ("gt", *_COMPARISON),
    ">=": ("ge", *_COMPARISON),
    "in": ("contains",),
    "indexing": ("index", "getitem"),
    "index assignment": ("index_put", "setitem"),
    "iteration": ("iter",),
}
_SYMPTOMS = {
    "crash": ("segfault", "crash", "overflow", "out of bounds"),
    "hang": ("hang", "deadlock", "infinite loop"),
    "exception": ("error", "raise", "throw", "check", "support"),
    "wording": ("error", "message"),
    "shape": ("shape", "size", "dim", "scalar"),
    "dtype": ("dtype", "type", "promot"),
    "strides": ("stride", "contiguous", "memory format", "layout"),
    "values": ("incorrect", "wrong", "precision", "accuracy"),
    "output": ("incorrect", "wrong"),
    "warnings": ("warn", "deprecat"),
    "time": ("performance", "perf", "speed", "slow", "fast", "optimiz", "vectoriz"),
    "memory": ("memory", "leak", "alloc"),
}
_DETAIL = re.compile(
    r"\b[a-z_]\w+(?==[^=])|\b(?:nan|inf|bool|half|complex|u?int|b?float|backward|grad)(?=\d*\b)"
)
_USED = re.compile(r"[A-Za-z_]\w*(?=\()|(?<= )[-+*/%@&|^<>]{1,2}=?(?= )")
_GO_BETWEENS = ("print", "forward", "backward", "call", "init")
_WORDS = re.compile(r"[A-Za-z][A-Za-z_`-]*(?:,? [A-Za-z`][A-Za-z_`-]*){3,5}")
_PART = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Za-z][a-z]*|\d+[a-z]?")
_MOST_OF_A_KIND = 12


class ClueKind(Enum):
    OPERATION = auto()
    OTHER_OPERATION = auto()
    """The workload uses it too. A change often shows only later, as in a backward pass."""
    OLD_MESSAGE = auto()
    """This is part of an error or a warning that only the old release gives."""
    NEW_MESSAGE = auto()
    DETAIL = auto()
    """This is an argument's name, or a type."""
    SYMPTOM = auto()


@dataclass(frozen=True, eq=False)
class Clue:
    about: ClueKind
    text: str
    patterns: tuple[re.Pattern[str], ...]
    """These match text in `snake_case`. Each is looser than the one before."""


def snake_case(text: str) -> str:
    """Turn MaxPool2d into max_pool2d."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", text).lower()


def gather(kind: str, explanation: Explanation, source: str, old: Run, new: Run) -> list[Clue]:
    context = " ".join((source, explanation.before, explanation.after))
    traced = _names([explanation.operation, *explanation.calls[-1:]])
    others = [name for name in _names(_USED.findall(source)[::-1]) if name not in traced]
    found = {
        ClueKind.OPERATION: traced or others,
        ClueKind.OTHER_OPERATION: others if traced else [],
        ClueKind.DETAIL: _DETAIL.findall(context),
        ClueKind.SYMPTOM: _SYMPTOMS.get(_printed_kind(source) if kind == "output" else kind, ()),
        ClueKind.OLD_MESSAGE: _phrases(old, new),
        ClueKind.NEW_MESSAGE: _phrases(new, old),
    }
    return [
        Clue(about, text, tuple(map(re.compile, _patterns(about, text))))
        for about, texts in found.items()
        for text in list(dict.fromkeys(texts))[:_MOST_OF_A_KIND]
    ]


def _printed_kind(source: str) -> str:
    printed = re.findall(r"print\(.*\.(shape|dtype|stride)\b", source)
    return printed[-1].replace("stride", "strides") if printed else "output"


def _names(operations: list[str]) -> list[str]:
    """Return what a commit would call these operators and functions."""
    found: list[str] = []
    for operation in operations:
        symbol = re.sub(r"^a | [ab]$", "", operation)
        aliases = _OPERATORS.get(symbol) or _OPERATORS.get(symbol.removesuffix("="))
        found += aliases or [operation.rpartition(".")[2].strip("_")]
    return [name for name in found if name.isidentifier() and name not in _GO_BETWEENS]


def _phrases(own: Run, other: Run) -> Iterator[str]:
    """Yield runs of plain words from messages, which the source is likely to hold as they are."""
    said = [
        {
            text.partition("\n")[0]
            for text in (run.error.message if run.error else "", *run.warnings)
        }
        for run in (own, other)
    ]
    for text in sorted(said[0] - said[1]):
        yield from _WORDS.findall(text)[:3]


def _patterns(about: ClueKind, text: str) -> list[str]:
    if about in (ClueKind.OLD_MESSAGE, ClueKind.NEW_MESSAGE):
        return [re.escape(snake_case(text))]
    parts = [part.lower() for part in _PART.findall(text)] or [text]
    if about in (ClueKind.DETAIL, ClueKind.SYMPTOM):
        return [rf"(?<![a-z]){'[_ -]?'.join(parts)}[a-z\d]*"]
    name = _loosely(parts)
    # Kernels are often shared between max_pool1d, max_pool2d and max_pool3d.
    family = _loosely([part for part in parts if not re.fullmatch(r"\d+d", part)] or parts)
    # Before `::` a name is that of a C++ namespace, as in std::abs.
    return [
        rf"(?<=[.`:]){name}_?(?!\w|::)|(?<!\w){name}_?[(`]",
        rf"(?<!\w){name}_?(?!\w|::)",
        rf"(?<![a-z]){name}(?![a-z]|::)",
        rf"(?<![a-z])(?:{name}|{family})(?:s|ing)?(?![a-z]|::)",
    ]


def _loosely(parts: list[str]) -> str:
    """People split a name in different places: multilabel_loss is also MultiLabelLoss."""
    return "[_ -]?".join("_?".join(map(re.escape, part)) for part in parts)

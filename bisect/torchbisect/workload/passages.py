"""Tells the runs of code in pasted text from the prose and the output around them."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torchbisect.workload.cells import Cell, mend
from torchbisect.workload.completing import CONVENTIONAL
from torchbisect.workload.repairs import Repair, Repaired
from torchbisect.workload.syntax import LITERALS, bound_names, dotted, parse, syntax_error

_PROMPT = re.compile(r"\s*(?:>>>|In\s?\[[\d *]*\]:)\s?(.*)")
_CONTINUATION = re.compile(r"\s*(?:\.{3,}:|\.\.\.|…:?)(?:\s|$)(.*)")
_TOKEN = re.compile(rf"{LITERALS}|(?P<open>[(\[{{])|(?P<close>[)\]}}])|\\\n|\n")
_HEADER = re.compile(r"\s*(@|(async|def|class|for|while|if|with|try|match)\b)")
_CLAUSE = re.compile(r"(else|elif|except|finally)\b")

_LOCATION = re.compile(r"File .*, line \d+|\S+\.py:\d+: ")
"""In a traceback or a warning, the line of code after this is a quotation."""
_RAISED = re.compile(r"(?:\w+\.)*(\w*(?:Error|Exception|Interrupt))(?::|$)")
_REPR = re.compile(r"tensor|array|device|dtype|[A-Z]\w*|torch\.(Size|return_types\.\w+)")
_OPENING = re.compile(
    r"(?P<callee>[\w.]+)\(|[\w.\[\], ]+?[-+*/@]?= ?(?P<value>[^\W\d][\w.]*)?|print "
    r"|(def|class|from|import) |(for|while|if|with|return|assert)\b.*[(\[=]"
)
_TWO_WORDS = re.compile(
    r"(?<!\w)(?!(def|class|from|import|as|for|in|if|else|is|not|and|or|while|with|return|assert"
    r"|lambda|print)\b)(\w+|(?<=[)\]]))[.,]? (?!(as|for|in|if|else|is|not|and|or|import)\b)[^\W\d]"
)


@dataclass(frozen=True)
class _Piece:
    """A statement, or a line that is not one."""

    line: int
    text: str
    """Without its prompts and its margin."""
    margin: int
    typed: bool
    """Whether it stood at an interactive prompt."""
    follows_text: bool
    """Whether there is text on the line above it."""
    body: list[ast.stmt] | None
    """None if it does not compile, and empty for a comment."""
    repairs: list[Repair]


def _pieces(text: str, first_line: int) -> Iterator[_Piece]:
    """Cut the text into Python statements and other lines, by asking the parser."""
    lines = _Lines(text)
    start = 0
    while start < len(lines.texts):
        end = start + 1
        if lines.texts[start].strip() or lines.typed[start]:
            end = lines.statement_end(start)
            piece = lines.piece(start, end, first_line)
            if piece.body is None and not _HEADER.match(piece.text) and not piece.typed:
                # A bracket in a sentence may be closed by chance, far below.
                end = start + 1
                piece = lines.piece(start, end, first_line)
            yield piece
        start = end


class _Lines:
    """Lines without their prompts. `tokenize` can't read them, since it stops at prose."""

    def __init__(self, text: str) -> None:
        self.texts: list[str] = []
        self.typed: list[bool] = []
        for line in text.split("\n"):
            prompt = _PROMPT.match(line)
            if not prompt and self.typed and self.typed[-1]:
                prompt = _CONTINUATION.match(line)
            self.typed.append(bool(prompt))
            self.texts.append(prompt[1] if prompt else line)
        # For each line, the line on which its strings and brackets are closed.
        self._reach = list(range(len(self.texts)))
        opened, number = list[int](), 0
        for token in _TOKEN.finditer("\n".join(self.texts)):
            start, number = number, number + token[0].count("\n")
            if token["open"]:
                opened.append(number)
            elif token["close"] and opened:
                self._reach[opened.pop()] = number
            elif token[0] != "\n":
                self._reach[start] = number

    def statement_end(self, start: int) -> int:
        end = self._line_end(start)
        if not _HEADER.match(self.texts[start]):
            return end
        last, margin = start, self._margin(start)
        index = end
        while index < len(self.texts):
            line = self.texts[index].strip()
            if not line or line.startswith("#"):
                index += 1
                continue
            if last != start and self.typed[last] and not self.typed[index]:
                break
            decorated = self.texts[last].lstrip().startswith("@")
            if self._margin(index) <= margin and not (decorated or _CLAUSE.match(line)):
                break
            last = index
            end = index = self._line_end(index)
        return end

    def piece(self, start: int, end: int, first_line: int) -> _Piece:
        margin, repairs = self._margin(start), list[Repair]()
        text = re.sub(rf"(?m)^[^\S\n]{{0,{margin}}}", "", "\n".join(self.texts[start:end]))
        code = mend(Cell(text), repairs).code
        return _Piece(
            line=first_line + start,
            text=code,
            margin=margin,
            typed=self.typed[start],
            follows_text=start > 0 and bool(self.texts[start - 1].strip()),
            body=None if syntax_error(code) else parse(code).body,
            repairs=repairs,
        )

    def _line_end(self, start: int) -> int:
        while self._reach[start] > start:
            start = self._reach[start]
        return start + 1

    def _margin(self, index: int) -> int:
        return len(self.texts[index]) - len(self.texts[index].lstrip())


@dataclass
class Passage:
    """Statements with no other text between them, but for what a prompt printed."""

    line: int
    cells: list[Cell] = field(default_factory=list)
    repairs: list[Repair] = field(default_factory=list)

    def add(self, piece: _Piece) -> None:
        self.repairs += piece.repairs
        if piece.typed:
            self.repairs.append(Repair(Repaired.TRANSCRIPT))
            # A page copied from Jupyter has the whole cell below an empty prompt.
            self.cells.append(Cell(piece.text, piece.line, echo="all" if piece.text else "last"))
        elif self.cells and self.cells[-1].echo != "all":
            last = self.cells[-1]
            breaks = "\n" * (piece.line - last.line - last.code.count("\n"))
            self.cells[-1] = replace(last, code=last.code + breaks + piece.text)
        else:
            self.cells.append(Cell(piece.text, piece.line))


def passages(text: str, first_line: int, bound: set[str], *, fenced: bool) -> list[Passage]:
    """Find the code in `text`. `bound` has the names that earlier code defines, and gains more."""
    pieces = list(_pieces(text, first_line))
    bound.update(
        name for piece in pieces for node in piece.body or () for name in bound_names(node)
    )
    found: list[Passage] = []
    comments: list[_Piece] = []
    above = last_code = location = None
    for piece in pieces:
        if piece.body == []:
            comments.append(piece)
            continue
        follows_code = above is not None and above is last_code
        at_prompt = last_code is not None and last_code.typed
        if location and above is not location and piece.margin <= location.margin:
            location = None
        if piece.typed:
            is_code = at_prompt or _is_typed_code(piece, bound, last_code)
        elif location or (at_prompt and piece.follows_text and not _is_import(piece)):
            is_code = False
        elif piece.body is None:
            is_code = _is_broken_code(
                piece, bound, expect_code=fenced and follows_code and not _may_print(above)
            )
        else:
            may_be_output = (_may_print(last_code) and (follows_code or fenced)) or (
                not fenced and not follows_code
            )
            is_code = any(_is_code(node, bound, may_be_output) for node in piece.body)
        if is_code:
            if not (follows_code or (at_prompt and piece.typed)):
                found.append(Passage(piece.line))
            for each in (*comments, piece):
                if not each.text.startswith("##") or fenced:
                    found[-1].add(each)
            last_code = piece
        elif _LOCATION.match(piece.text):
            location = piece
        if not is_code and at_prompt and (raised := _RAISED.match(piece.text)):
            found[-1].cells[-1] = replace(found[-1].cells[-1], raised=raised[1])
        above, comments = piece, []
    return found


def _is_import(piece: _Piece) -> bool:
    return any(isinstance(node, ast.Import | ast.ImportFrom) for node in piece.body or ())


def _may_print(piece: _Piece | None) -> bool:
    nodes = piece.body if piece and piece.body else []
    return any(isinstance(n, ast.Expr | ast.Assert) for node in nodes for n in ast.walk(node))


def _is_typed_code(piece: _Piece, bound: set[str], above: _Piece | None) -> bool:
    """Some people mark a script's output with ``>>>``."""
    if above is None:
        return True
    return any(_is_code(node, bound, _may_print(above)) for node in piece.body or ())


def _is_code(node: ast.stmt, bound: set[str], may_be_output: bool) -> bool:
    """A word, a number and a printed tensor are statements too."""
    match node:
        case ast.AnnAssign(value=None):
            return False
        case ast.Expr(value=ast.Call() as call) | ast.Assign(value=ast.Call() as call):
            return not (may_be_output and _is_repr(call, bound, isinstance(node, ast.Assign)))
        case ast.Expr(value=ast.Attribute(value=ast.Name(id=name))) if name not in bound:
            return False
        case ast.Expr(value=ast.Attribute(value=ast.Name(id="torch"), attr=name)):
            return name == "__version__"
        case ast.Expr(value=value):
            calls = [n for n in ast.walk(value) if isinstance(n, ast.Call)]
            if any(not _is_repr(call, bound, False) for call in calls):
                return True
            names = {n.id for n in ast.walk(value) if isinstance(n, ast.Name)}
            return bool(names & bound) and not calls and names <= bound | CONVENTIONAL.keys()
    return True


def _is_repr(call: ast.Call, bound: set[str], assigned: bool) -> bool:
    callee = dotted(call.func)
    if assigned and callee not in ("tensor", "array"):
        return False
    names = {n.id for part in call.args for n in ast.walk(part) if isinstance(n, ast.Name)}
    return bool(_REPR.fullmatch(callee)) and not ({callee, *names} - {"torch"}) & bound


def _is_broken_code(piece: _Piece, bound: set[str], *, expect_code: bool) -> bool:
    """Code with a slip in it must not be left out like prose, or the rest would run without it."""
    line = re.sub(LITERALS, "0", piece.text.partition("\n")[0])
    if line.endswith(":") and not syntax_error(f"{line} pass"):
        return expect_code or "(" in line or set(re.findall(r"\w+", line)[1:]) <= bound | {"in"}
    opening = _OPENING.match(line)
    if not opening or _REPR.fullmatch(callee := opening["callee"] or opening["value"] or ""):
        return False
    known = callee.partition(".")[0] in {"", *bound, *CONVENTIONAL, *vars(builtins)}
    return expect_code or (known and not _TWO_WORDS.search(re.sub(r"\(.*\)", "()", line)))

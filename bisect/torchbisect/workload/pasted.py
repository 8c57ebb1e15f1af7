"""Finds the repro in an issue, a forum page or a transcript: the passages that hang together."""

from __future__ import annotations

import ast
import html
import re
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt

from torchbisect.workload.cells import Cell, importing_from_main, without_typos
from torchbisect.workload.completing import importable, undefined_names
from torchbisect.workload.passages import Passage, passages
from torchbisect.workload.prose import WORKAROUND
from torchbisect.workload.repairs import Repair, Repaired
from torchbisect.workload.syntax import bound_names, parse, syntax_error
from torchbisect.workload.unreached import does_work

_RESULT = re.compile(r"(?i)^\W*(expected|error logs|versions)|\b(outputs?|prints|results?)\W*$")

_PYTEST_FAILURE = re.compile(r"(?m)^> .*\n(?: .*\n)*E {3}")
_IMPORT = re.compile(r"(?m)^\s*(import \w|from [\w.]+ import )")
_IMPORT_IN_FENCE = re.compile(r"""(?m)(^|>>> |-c ['"])(import \w|from [\w.]+ import )""")
_PIPED = re.compile(r"""\becho (['"])(.*?)\1 *\| *python""")
_INLINE_PROGRAM = re.compile(
    r"""(?ms)\A(?:(?!^import |^from ).)*?\bpython[\d.]* -c (['"])((?:\\.|[^\\])*?)\1"""
)


@dataclass(frozen=True)
class _Fence:
    code: str
    line: int
    is_aside: bool
    """Its heading or the sentence before it says that it is not the repro."""
    module: str
    """The name that the text gives it as a file, without ``.py``."""


def _split_markdown(text: str) -> tuple[list[_Fence], str]:
    """Return the fenced blocks that may hold Python, and the text without any block."""
    text = re.sub(r"(?ms)^<!--.*?-->", lambda comment: "\n" * comment[0].count("\n"), text)
    text = re.sub(
        r"(?s)<pre[^<>]*>\s*?(?:<code[^<>]*>)?\n?((?:(?!<pre).)*?)\n?(?:</code>)?\s*</pre>",
        lambda pre: f"```\n{html.unescape(pre[1])}\n```",
        text,
    )
    text = re.sub(r"(?m)^\[/?code\]$", "```", text)
    text = re.sub(r"(?m)^`{1,3}([^`\n]+)`{1,3} *$", r"\1", text)
    text = re.sub(r"(?m)^([^`\n]*[^`\s>]|.*</summary>) ?(```\w*) *\n\n?", r"\1\n\2\n", text)
    lines, fences, heading = text.split("\n"), [], ""
    # With HTML on, a fence right below <details> would be part of the HTML.
    tokens = MarkdownIt("commonmark", {"html": False}).disable("code").parse(text)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = tokens[index + 1].content
        elif token.type == "fence" and token.map:
            start, end = token.map
            lines[start:end] = ["`"] * (end - start)
            code, line, language = token.content, start + 2, token.info.strip().lower()
            if re.search(r"import |[(=]", language) and not language.startswith("py"):
                code, line, language = f"{token.info.strip()}\n{code}", start + 1, ""
            has_import = _IMPORT_IN_FENCE.search(code)
            lead = tokens[index - 2].content[-200:] if index > 1 else ""
            if tokens[index - 1].type != "paragraph_close":
                lead = ""
            is_aside = bool(_PYTEST_FAILURE.search(code)) or any(
                WORKAROUND.search(t) or (_RESULT.search(t) and not has_import)
                for t in (heading, lead)
            )
            if has_import or language.startswith(("py", "ipy")) or not language:
                named = re.findall(r"(\w+)\.py\b", " ".join([heading, lead, code.split("\n")[0]]))
                fences.append(_Fence(code, line, is_aside, named[-1] if named else ""))
    return fences, "\n".join(lines)


class _Block:
    """A passage of code, with the names that it defines and those that it needs."""

    def __init__(self, passage: Passage, *, loose: bool) -> None:
        self.line, self.repairs = passage.line, passage.repairs
        self.cells = without_typos(passage.cells, self.repairs)
        self.source = "\n".join(cell.code for cell in self.cells)
        self.tree = None if syntax_error(self.source) else parse(self.source)
        self.runs = bool(self.tree and any(map(does_work, self.tree.body)))
        self.imports = bool(_IMPORT.search(self.source))
        self.defines = set(bound_names(self.tree)) if self.tree else set()
        self.needs = set(undefined_names(self.tree)) if self.tree else set()
        # Copying a page puts the code that a sentence mentions on a line of its own.
        self.is_mention = loose and "\n" not in self.source and not self.defines


def pasted_cells(text: str, repairs: list[Repair], *, is_script: bool) -> list[Cell]:
    """Take the code in the fenced blocks and, if none has an import, the code outside them."""
    fences, prose = _split_markdown(text)
    bound: set[str] = set()
    blocks: list[_Block] = []
    for fence in _join_modules(fences, repairs):
        if not (fence.is_aside and any(block.runs for block in blocks)):
            blocks += _blocks(fence.code, fence.line, bound, fenced=True)
    if not any(block.imports for block in blocks):
        loose = _blocks(prose, 1, bound, fenced=is_script and not fences)
        if not blocks or any(block.imports for block in loose):
            blocks = sorted(blocks + loose, key=lambda block: block.line)
    kept = _without_excerpts(blocks, set(importable(text)))
    repairs.append(Repair(Repaired.TOOK_CODE, ", ".join(str(block.line) for block in kept)))
    for block in blocks:
        left_out = Repair(Repaired.LEFT_OUT_EXCERPT, str(block.line))
        repairs += block.repairs if block in kept else [left_out]
    return [cell for block in kept for cell in block.cells]


def _join_modules(fences: list[_Fence], repairs: list[Repair]) -> list[_Fence]:
    """A block that another imports by its file's name comes first, and is imported from there."""
    modules = [one for one in fences if any(_imports_module(other, one.module) for other in fences)]
    ordered = [*modules, *(fence for fence in fences if fence not in modules)]
    for name in (module.module for module in modules):
        repairs.append(Repair(Repaired.JOINED_MODULE, name))
        ordered = [replace(one, code=importing_from_main(one.code, name)) for one in ordered]
    return ordered


def _imports_module(fence: _Fence, module: str) -> bool:
    return (
        module not in ("", fence.module) and importing_from_main(fence.code, module) != fence.code
    )


def _blocks(text: str, line: int, bound: set[str], *, fenced: bool) -> list[_Block]:
    inline = _INLINE_PROGRAM.match(text)
    if inline and any(map(does_work, _body(program := inline[2].replace('\\"', '"')))):
        passage = Passage(
            line + text.count("\n", 0, inline.start(2)), repairs=[Repair(Repaired.INLINE_PROGRAM)]
        )
        if piped := _PIPED.search(text, 0, inline.start(2)):
            program = f"import io, sys; sys.stdin = io.StringIO({piped[2]!r} + '\\n')\n{program}"
        passage.cells.append(Cell(program, passage.line))
        return [_Block(passage, loose=False)]
    return [_Block(each, loose=not fenced) for each in passages(text, line, bound, fenced=fenced)]


def _body(source: str) -> list[ast.stmt]:
    return [] if syntax_error(source) else parse(source).body


def _without_excerpts(blocks: list[_Block], known: set[str]) -> list[_Block]:
    """Beside a repro that can run, a block that can't is a quotation or a sketch."""
    runnable = [b for b in blocks if b.tree and not (b.is_mention and b.needs <= known)]
    while True:
        defined = {*known, *(name for block in runnable for name in block.defines)}
        if all(block.needs <= defined for block in runnable):
            break
        runnable = [block for block in runnable if block.needs <= defined]
    available, ordered, early = set(known), [], []
    for block in runnable:
        if block.needs <= available or not block.runs:
            ordered.append(block)
            available |= block.defines
        else:
            early.append(block)
    # A failing line that is shown before its variables runs last, unless it comes again.
    ordered += [b for b in early if not any(b.source in other.source for other in ordered)]
    while ordered and not ordered[-1].runs:
        ordered.pop()
    return ordered or blocks

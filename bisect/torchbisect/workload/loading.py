"""Turns a file, a link, a pytest id or a command line into a workload."""

from __future__ import annotations

import ast
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

from torchbisect.model.errors import InputError
from torchbisect.system import logs
from torchbisect.system.colours import uncoloured
from torchbisect.system.credentials import without_credentials
from torchbisect.workload.cells import (
    Cell,
    check_syntax,
    join_cells,
    notebook_cells,
    with_event_loop,
    without_line_numbers,
)
from torchbisect.workload.clues import read_clues
from torchbisect.workload.completing import call_tests, supply_imports
from torchbisect.workload.devices import with_devices
from torchbisect.workload.distributions import DISTRIBUTIONS
from torchbisect.workload.needs import Needs, beside, find_needs, min_python
from torchbisect.workload.pasted import pasted_cells
from torchbisect.workload.prose import invocations
from torchbisect.workload.repairs import Repair, Repaired
from torchbisect.workload.syntax import parse, syntax_error
from torchbisect.workload.text import Document, declare_utf8, read, safe_stem
from torchbisect.workload.unreached import never_called
from torchbisect.workload.workload import Workload

SUFFIXES = (".py", ".ipynb", ".md", ".markdown", ".txt")

_SHEBANG = re.compile(r"#! ?(?:\S*/env +|\S*/)((?:ba|da|z|k)?sh)\b(.*)")
_NEEDS_A_SHELL = re.compile(r"[|&;<>$`*?\n]|^\s*\w+=|(^|\s)~")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`]*"|\\.""")
_ASSIGNMENTS = re.compile(r"""(\s*(env\s+)?\w+=('[^']*'|"[^"]*"|\$\(.*?\)|`.*?`|\\.|\S)*)+""")
_MAKES_ENVIRONMENTS = re.compile(r"\s*(\w+ (?:run|-m) )?(tox|nox|hatch|conda|pixi|uvx)(\s|$)")
_MAX_TEST_FILES = 200


class _NoCode(InputError):
    pass


def is_link(reference: str) -> bool:
    return reference.lower().startswith(("http://", "https://"))


def load(reference: str, *, package: str = "torch", encoding: str | None = None) -> Workload:
    """Read a repro from a path, a pytest id, a link, or standard input if `reference` is ``-``.

    `package` is the one to be bisected, and is empty if there is none or it is yet to be chosen.
    """
    return beside(_load(reference, encoding), package)


def _load(reference: str, encoding: str | None) -> Workload:
    try:
        if is_link(reference):
            return _from_link(reference, encoding)
        if _is_test_id(reference):
            return _from_test_id(reference)
        document = read(reference, encoding)
        if document.path and _is_shell_script(document):
            return _from_shell_script(document)
        return _from_document(document)
    except RecursionError:
        raise InputError(
            "The repro is nested too deeply to read.", "Split its longest expression."
        ) from None


def _from_link(reference: str, encoding: str | None) -> Workload:
    from torchbisect.workload.links import documents  # requests is slow to import

    link, earlier = without_credentials(reference), ""
    for document in documents(reference, encoding):
        try:
            return replace(_from_document(document, earlier), link=link)
        except _NoCode:
            earlier += document.text + "\n"
    raise InputError(
        f"{link} has no Python code in it.",
        "Link to the comment or file that has the repro, or save the code as a script.",
    )


def _from_document(document: Document, earlier: str = "") -> Workload:
    """`earlier` has the posts before it, which have no code."""
    repairs = list(document.repairs)
    source = _code_in(document, repairs)
    check_syntax(Cell(source), f"The code in {document.label}")  # Cells can be valid only alone.
    if not parse(source).body:
        problem = "has no Python code in it" if document.text.strip() else "is empty"
        raise _NoCode(
            f"{document.label} {problem}.",
            "Give a script, a notebook, a transcript, or an issue with a code block.",
        )
    has_prose = document.suffix != ".py" and source != document.text
    ways = invocations(source, document.text) if has_prose else []
    if len(ways) == 1 and (way := ways.pop()).words:
        source = way.add_to(source)
        repairs.append(Repair(Repaired.TOOK_INVOCATION, way.words))
    source = with_event_loop(source, repairs)
    source = call_tests(source, repairs)
    source = supply_imports(source, document.text, repairs)

    path = document.path if document.verbatim and source == document.text else None
    folder = document.path.parent if document.path else None
    stem = safe_stem(document.filename)
    if _hides_a_module(stem, source):
        if folder and document.filename == f"{stem}.py":
            path = folder = None
            repairs.append(Repair(Repaired.LEFT_ITS_FOLDER, stem))
        stem += "_repro"
    if path is None:
        source = declare_utf8(source)

    text = earlier + document.text
    needs = find_needs(source, "" if source == text else text, folder, document.label, repairs)
    workload = Workload(
        name=f"{stem}.py",
        source=source,
        path=path,
        folder=folder,
        repairs=tuple(dict.fromkeys(repairs)),
        requirements=needs.requirements,
        unknown_imports=needs.unknown_imports,
        other_invocations=tuple(way for way in ways if way.words),
        never_called=never_called(parse(source)),
        min_python=min_python(source),
        uses=needs.uses,
        clues=read_clues(text, source, set(needs.uses)),
    )
    return with_devices(workload)


def _hides_a_module(stem: str, source: str) -> bool:
    if stem in DISTRIBUTIONS or stem in sys.stdlib_module_names:
        return True
    return bool(re.search(rf"(?m)^(import|from) {re.escape(stem)}\b", source))


def _code_in(document: Document, repairs: list[Repair]) -> str:
    text, suffix = document.text, document.suffix
    if not text.strip():
        return ""
    error = syntax_error(text)
    if error and "\x1b[" in text:
        text = uncoloured(text)
        error = syntax_error(text)
        repairs.append(Repair(Repaired.COLOUR_CODES))
    if error and (bare := without_line_numbers(text)) != text:
        text, error = bare, syntax_error(bare)
        repairs.append(Repair(Repaired.LINE_NUMBERS))
    if re.match(r'(?s)\s*\{.*"(cells|nbformat)"\s*:', text) or (suffix == ".ipynb" and error):
        cells = notebook_cells(text, document.label, repairs)
    elif not error and _is_plain_script(text, suffix):
        return text
    else:
        cells = pasted_cells(text, repairs, is_script=suffix == ".py")
    for cell in cells:
        check_syntax(cell, document.label)
    return join_cells(cells, repairs)


def _is_plain_script(text: str, suffix: str) -> bool:
    """A word of prose, and ``In [1]: x = 1``, are valid Python too."""
    body = parse(text).body
    if any(
        isinstance(node, ast.AnnAssign) and ast.unparse(node.target).startswith("In[")
        for node in body
    ):
        return False
    return suffix == ".py" or any(isinstance(node, ast.Import | ast.ImportFrom) for node in body)


def _keep_backslashes(line: str) -> str:
    """Double those that shlex would drop. It keeps the ones between single quotes."""
    pieces = r"""'[^']*'|"(?:\\"|[^"])*"|\\"""

    def doubled(piece: re.Match[str]) -> str:
        return piece[0] if piece[0].startswith("'") else re.sub(r'\\(?!")', r"\\\\", piece[0])

    return re.sub(pieces, doubled, line)


def from_command(line: str, package: str) -> Workload:
    try:
        # On Windows a backslash separates folders, and escapes nothing but a quote.
        words = shlex.split(_keep_backslashes(line) if sys.platform == "win32" else line)
    except ValueError as error:
        raise InputError(f"--command can't be read: {error}.", "Quote it as for a shell.") from None
    if not words:
        raise InputError("--command is empty.", "Give one such as 'pytest -x'.")
    if maker := _MAKES_ENVIRONMENTS.match(line):
        raise InputError(
            f"{maker[2]} would run in environments of its own, and not in those to be compared.",
            "Give the command that it runs, such as --command pytest.",
        )
    # The name goes into the report's, so it is never taken from an assignment.
    program = words
    if assignments := _ASSIGNMENTS.match(line):
        program = line[assignments.end() :].split() or ["command"]
    name = next((word for word in program[1:3] if not word.startswith("-")), program[0])
    if not re.fullmatch(r"python[\d.]*", program[0]) or "-c" in program:
        name = program[0]
    if _NEEDS_A_SHELL.search(_QUOTED.sub("", line)):
        words = ["sh", "-c", line, "sh"]
    return beside(_command_workload(name.removesuffix(".py"), line, words), package)


def _is_test_id(reference: str) -> bool:
    return ".py::" in reference and not Path(reference).exists()


def _from_test_id(reference: str) -> Workload:
    file = reference.partition("::")[0]
    read(file, None)
    words = ["python", "-m", "pytest", reference]
    return _command_workload(Path(file).stem, shlex.join(words), words)


def _is_shell_script(document: Document) -> bool:
    return document.suffix in (".sh", ".bash", ".zsh") or bool(_SHEBANG.match(document.text))


def _from_shell_script(document: Document) -> Workload:
    """The shell is given the text, since it can't read a file that was saved on Windows."""
    shebang = _SHEBANG.match(document.text)
    shell = [shebang[1], *shebang[2].split()] if shebang else ["bash"]
    words = [*shell, "-c", document.text, document.label]
    return _command_workload(Path(document.filename).stem, document.text, words, document.repairs)


def _command_workload(
    name: str, text: str, words: list[str], earlier: Sequence[Repair] = ()
) -> Workload:
    folder, repairs = Path.cwd(), [*earlier]
    mentioned = re.findall(r"[\w./-]+", text)
    # An inline program is not parsed here, but its imports can be seen all the same.
    imports = re.findall(r"\b(?:from|import) ([a-zA-Z]\w*)", text) if "python" in text else []
    modules = [word for before, word in pairwise(mentioned) if before == "-m"]
    imports += [module.partition(".")[0] for module in modules]
    if "pytest" in mentioned:
        imports.append("pytest")
    codes = {folder: "\n".join(f"import {name}" for name in imports if name.isidentifier())}
    for file in _python_files(mentioned, modules):
        with logs.suppressed(InputError):
            codes[file] = read(str(file), None).text
    needs: list[Needs] = []
    for path, code in codes.items():
        if not syntax_error(code):
            nearby = folder if path == folder else path.parent
            needs.append(find_needs(code, text, nearby, str(path), repairs))
    return Workload(
        name=safe_stem(name.replace(".", "-")),
        source=text,
        command=tuple(words),
        named_code="\n".join(codes.values()),
        folder=folder,
        repairs=tuple(repairs),
        requirements=tuple(dict.fromkeys(text for one in needs for text in one.requirements)),
        uses=tuple(dict.fromkeys(name for one in needs for name in one.uses)),
    )


def _python_files(words: list[str], modules: list[str]) -> Iterator[Path]:
    """Yield the files that the command names, or else the tests that its test runner will find."""
    names = [*words, *(module.replace(".", "/") + ".py" for module in modules)]
    files = [Path(n) for n in names if n.endswith(".py") and len(n) < 250 and Path(n).is_file()]
    yield from files
    if {"pytest", "unittest"} & {*words}:
        for pattern in ("conftest.py",) if files else ("conftest.py", "test*.py"):
            for where in ("", "test*/**/"):
                yield from islice(sorted(Path().glob(where + pattern)), _MAX_TEST_FILES)

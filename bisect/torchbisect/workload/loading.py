"""From a reference to a workload."""

from __future__ import annotations

import ast
import re
import sys
from dataclasses import replace

from torchbisect.model.errors import InputError
from torchbisect.system.colours import uncoloured
from torchbisect.workload import commands
from torchbisect.workload.cells import Cell, check
from torchbisect.workload.device_uses import DeviceUses
from torchbisect.workload.invocation import invocations
from torchbisect.workload.joining import join, show_results
from torchbisect.workload.min_python import min_python
from torchbisect.workload.missing_imports import supply_imports
from torchbisect.workload.named_releases import named_releases
from torchbisect.workload.notebooks import notebook_cells
from torchbisect.workload.pasted import pasted_cells
from torchbisect.workload.repairs import LeftItsFolder, Repair, Tidied, TookInvocation
from torchbisect.workload.requirements import KNOWN, requirements
from torchbisect.workload.syntax import parse, syntax_error
from torchbisect.workload.text import Document, declare_utf8, read, safe_stem
from torchbisect.workload.uncalled_tests import call_tests
from torchbisect.workload.unreached import never_called
from torchbisect.workload.workload import Workload

SUFFIXES = (".py", ".ipynb", ".md", ".markdown", ".txt")


class _NoCode(InputError):
    pass


def is_link(reference: str) -> bool:
    return reference.lower().startswith(("http://", "https://"))


def load(reference: str, *, package: str = "torch", encoding: str | None = None) -> Workload:
    """Read a repro from a path, a pytest id, a link, or standard input if `reference` is ``-``."""
    try:
        if is_link(reference):
            return _linked(reference, package, encoding)
        if commands.is_test_id(reference):
            return commands.from_test_id(reference, package)
        document = read(reference, encoding)
        if document.path and commands.is_shell_script(document):
            return commands.from_shell_script(document, package)
        return _script(document, package)
    except RecursionError:
        raise InputError(
            "The repro is nested too deeply to read.", "Split its longest expression."
        ) from None


def _linked(reference: str, package: str, encoding: str | None) -> Workload:
    from torchbisect.workload.fetch import without_credentials
    from torchbisect.workload.links import documents

    link, earlier = without_credentials(reference), ""
    for document in documents(reference, encoding):
        try:
            workload = _script(document, package)
        except _NoCode:
            earlier += document.text + "\n"
            continue
        releases = named_releases(earlier + document.text, package)
        return replace(workload, link=link, releases=releases)
    raise InputError(
        f"{link} has no Python code in it.",
        "Link to the comment or file that has the repro, or save the code as a script.",
    )


def _script(document: Document, package: str) -> Workload:
    repairs = list(document.repairs)
    source = _extract(document, repairs)
    check(Cell(source), f"The code in {document.label}")  # Cells can be valid only alone.
    if not parse(source).body:
        problem = "has no Python code in it" if document.text.strip() else "is empty"
        raise _NoCode(
            f"{document.label} {problem}.",
            "Give a script, a notebook, a transcript, or an issue with a code block.",
        )
    surrounded = document.suffix != ".py" and source != document.text
    source = show_results(source, repairs, pasted=document.suffix != ".py")
    ways = invocations(source, document.text) if surrounded else []
    if len(ways) == 1 and (way := ways.pop()).words:
        source = way.applied(source)
        repairs.append(TookInvocation(way.words))
    source = call_tests(source, parse(source), document.label, repairs)
    source = supply_imports(source, parse(source), repairs)
    check(Cell(source), f"The code in {document.label}, with calls added")

    path = document.path if document.verbatim and source == document.text else None
    folder = document.path.parent if document.path else None
    stem = safe_stem(document.filename)
    if stem in {package, *KNOWN, *sys.stdlib_module_names}:
        if folder and document.filename == f"{stem}.py":
            path = folder = None
            repairs.append(LeftItsFolder(stem))
        stem += "_repro"
    if path is None:
        source = declare_utf8(source)

    text = "" if source == document.text else document.text
    needs, unknown = requirements(source, text, folder, package, document.label, repairs)
    tree = parse(source)
    uses = DeviceUses(tree)
    return Workload(
        name=f"{stem}.py",
        source=source,
        path=path,
        folder=folder,
        repairs=tuple(dict.fromkeys(repairs)),
        requirements=needs,
        unknown_imports=unknown,
        device=uses.required(),
        names_device=bool(uses.uses),
        other_invocations=tuple(way for way in ways if way.words),
        never_called=never_called(tree),
        min_python=min_python(source, tree),
        releases=named_releases(text, package) if surrounded else (),
    )


def _extract(document: Document, repairs: list[Repair]) -> str:
    """The code in a document."""
    text, suffix = document.text, document.suffix
    if not text.strip():
        return ""
    error = syntax_error(text)
    if error and "\x1b[" in text:
        text = uncoloured(text)
        error = syntax_error(text)
        repairs.append(Tidied.COLOUR_CODES)
    if re.match(r'(?s)\s*\{.*"(cells|nbformat)"\s*:', text) or (suffix == ".ipynb" and error):
        cells = notebook_cells(text, document.label, repairs)
    elif not error and _is_plain_script(text, suffix):
        return text
    else:
        cells = pasted_cells(text, repairs, is_script=suffix == ".py")
    for cell in cells:
        check(cell, document.label)
    return join(cells, repairs)


def _is_plain_script(text: str, suffix: str) -> bool:
    """A word of prose, and ``In [1]: x = 1``, are valid Python too."""
    body = parse(text).body
    if any(
        isinstance(node, ast.AnnAssign) and ast.unparse(node.target).startswith("In[")
        for node in body
    ):
        return False
    return suffix == ".py" or any(isinstance(node, ast.Import | ast.ImportFrom) for node in body)

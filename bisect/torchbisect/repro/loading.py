"""From a reference to a script."""

from __future__ import annotations

import re
import sys
import unicodedata
from dataclasses import replace
from pathlib import Path

from torchbisect.errors import InputError
from torchbisect.repro.cells import Cell, join, mend, refusal
from torchbisect.repro.device_uses import DeviceUses
from torchbisect.repro.imports import supply_imports
from torchbisect.repro.interactive import PROMPT, notebook_cells, transcript_cells
from torchbisect.repro.requirements import KNOWN, requirements
from torchbisect.repro.script import Script
from torchbisect.repro.syntax import min_python, parse, syntax_error
from torchbisect.repro.text import Document, declare_utf8, read
from torchbisect.repro.uncalled import call_tests
from torchbisect.repro.versions import named_versions

SUFFIXES = (".py", ".ipynb", ".md", ".markdown", ".txt")

_FENCE = re.compile(r"(?m)^[\s>]*?(```|~~~[a-z]*$|<pre|\[code\])")


class _NoCode(InputError):
    pass


def is_link(reference: str) -> bool:
    return reference.lower().startswith(("http://", "https://"))


def load(reference: str, *, package: str = "torch") -> Script:
    """Read a repro from a path, a link, or standard input if `reference` is ``-``."""
    if not is_link(reference):
        return _script(read(reference), package)

    from torchbisect.repro.fetch import without_credentials
    from torchbisect.repro.links import documents

    link, earlier = without_credentials(reference), ""
    for document in documents(reference):
        try:
            script = _script(document, package)
        except _NoCode:
            earlier += document.text + "\n"
            continue
        versions = named_versions(earlier + document.text, package)
        return replace(script, link=link, versions=versions)
    raise InputError(
        f"{link} has no Python code in it.",
        "Link to the comment or file that has the repro, or save the code as a script.",
    )


def _script(document: Document, package: str) -> Script:
    repairs = list(document.repairs)
    source, is_prose = _extract(document, repairs)
    if syntax_error(source):  # Cells can be valid alone and not together.
        raise refusal(Cell(source), f"The code in {document.label}") or AssertionError
    if not parse(source).body:
        raise _NoCode(
            f"{document.label} {'has no Python code in it' if document.text else 'is empty'}.",
            "Give a script, a notebook, a transcript, or an issue with a code block.",
        )
    source = call_tests(source, parse(source), document.label, repairs)
    source = supply_imports(source, parse(source), repairs)

    path = document.path if source == document.text and not repairs else None
    folder = document.path.parent if document.path else None
    stem = _safe_stem(document.filename)
    if stem in {package, *KNOWN, *sys.stdlib_module_names}:
        if folder and document.filename == f"{stem}.py":
            path = folder = None
            repairs.append(f"Ran it outside its folder, where {stem}.py hides the module {stem}.")
        stem += "_repro"
    if path is None:
        source = declare_utf8(source)

    text = "" if source == document.text else document.text
    needs, unknown = requirements(source, text, folder, package, document.label, repairs)
    tree = parse(source)
    uses = DeviceUses(tree)
    return Script(
        name=f"{stem}.py",
        source=source,
        path=path,
        folder=folder,
        repairs=tuple(dict.fromkeys(repairs)),
        requirements=needs,
        unknown_imports=unknown,
        device=uses.required(),
        names_device=bool(uses.uses),
        min_python=min_python(source, tree),
        versions=named_versions(document.text, package) if is_prose else (),
    )


def _extract(document: Document, repairs: list[str]) -> tuple[str, bool]:
    """The code in a document, and whether there was prose around it."""
    text, suffix = document.text, document.suffix
    markdown = suffix in (".md", ".markdown")
    if not text.strip():
        return "", False
    # A notebook, and `In [1]: x = 1`, are valid Python too. A docstring may hold anything.
    outside = re.sub(r"(?s)('''|\"\"\").*?\1", "", text)
    notebook = text.lstrip().startswith("{") and re.search(r'"(cells|nbformat)"\s*:', text)
    prompts = PROMPT.search(outside)
    error = syntax_error(text)
    is_prose = False
    if notebook or (suffix == ".ipynb" and error):
        cells = notebook_cells(text, document.label, repairs)
    elif not error and not markdown and not (prompts and prompts[2] != ">>>"):
        return text, False
    elif markdown or _FENCE.search(outside):
        cells, is_prose = _prose_cells(text, repairs), True
    elif prompts:
        cells = transcript_cells(text, 1, repairs)
    else:
        made: list[str] = []
        cells = [mend(Cell(text), made)]
        if suffix != ".py" and _stumbles_on_prose(cells[0].code):
            cells, is_prose = _prose_cells(text, repairs), True
        else:
            repairs += made
    for cell in cells:
        if failure := refusal(cell, document.label):
            raise failure
    return join(cells, repairs), is_prose


def _prose_cells(text: str, repairs: list[str]) -> list[Cell]:
    from torchbisect.repro.markdown import markdown_cells

    return markdown_cells(text, repairs)


def _stumbles_on_prose(code: str) -> bool:
    error = syntax_error(code)
    line = (error.text or "") if error else ""
    return bool(re.match(r"[*\W]*[A-Z][\w'’]*(,? [\w'’`]+[\s,.:]|[:,]\**\s*$)", line))


def _safe_stem(filename: str) -> str:
    stem = unicodedata.normalize("NFKD", Path(filename).stem)
    stem = "".join(char for char in stem if not unicodedata.combining(char))
    return re.sub(r"[^\w.-]+", "_", stem, flags=re.ASCII)[:100].strip("-._") or "repro"

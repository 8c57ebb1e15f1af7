"""A command line, a pytest id or a shell script becomes a workload."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path

from torchbisect.model.errors import InputError
from torchbisect.system import logs
from torchbisect.workload.repairs import Repair
from torchbisect.workload.requirements import requirements
from torchbisect.workload.syntax import syntax_error
from torchbisect.workload.text import Document, read, safe_stem
from torchbisect.workload.workload import Workload

_SHEBANG = re.compile(r"#! ?(?:\S*/env +|\S*/)((?:ba|da|z|k)?sh)\b(.*)")
_NEEDS_A_SHELL = re.compile(r"[|&;<>$`*?\n]|^\s*\w+=|(^|\s)~")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`]*"|\\.""")
_MAKES_ENVIRONMENTS = re.compile(r"\s*(\w+ (?:run|-m) )?(tox|nox|hatch|conda|pixi|uvx)(\s|$)")
_MOST_TEST_FILES = 200


def from_command(line: str, package: str) -> Workload:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"--command can't be read: {error}.", "Quote it as for a shell.") from None
    if not words:
        raise InputError("--command is empty.", "Give one such as 'pytest -x'.")
    if maker := _MAKES_ENVIRONMENTS.match(line):
        raise InputError(
            f"{maker[2]} would run in environments of its own, and not in those to be compared.",
            "Give the command that it runs, such as --command pytest.",
        )
    name = next((word for word in words[1:3] if not word.startswith("-")), words[0])
    if not re.fullmatch(r"python[\d.]*", words[0]) or "-c" in words:
        name = words[0]
    if _NEEDS_A_SHELL.search(_QUOTED.sub("", line)):
        words = ["sh", "-c", line, "sh"]
    return _workload(name.removesuffix(".py"), line, words, package)


def is_test_id(reference: str) -> bool:
    return ".py::" in reference and not Path(reference).exists()


def from_test_id(reference: str, package: str) -> Workload:
    file = reference.partition("::")[0]
    read(file, None)
    words = ["python", "-m", "pytest", reference]
    return _workload(Path(file).stem, shlex.join(words), words, package)


def is_shell_script(document: Document) -> bool:
    return document.suffix in (".sh", ".bash", ".zsh") or bool(_SHEBANG.match(document.text))


def from_shell_script(document: Document, package: str) -> Workload:
    """The shell is given the text, since it can't read a file that was saved on Windows."""
    shebang = _SHEBANG.match(document.text)
    shell = [shebang[1], *shebang[2].split()] if shebang else ["bash"]
    words = [*shell, "-c", document.text, document.label]
    return _workload(Path(document.filename).stem, document.text, words, package, document.repairs)


def _workload(
    name: str, text: str, words: list[str], package: str, earlier: Sequence[Repair] = ()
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
    needs: list[str] = []
    for path, code in codes.items():
        if not syntax_error(code):
            beside = folder if path == folder else path.parent
            needs += requirements(code, text, beside, package, str(path), repairs)[0]
    return Workload(
        name=safe_stem(name.replace(".", "-")),
        source=text,
        command=tuple(words),
        named_code="\n".join(codes.values()),
        folder=folder,
        repairs=tuple(repairs),
        requirements=tuple(dict.fromkeys(needs)),
    )


def _python_files(words: list[str], modules: list[str]) -> Iterator[Path]:
    """Those that the command names, or else the tests that a test runner will find."""
    names = [*words, *(module.replace(".", "/") + ".py" for module in modules)]
    files = [Path(n) for n in names if n.endswith(".py") and len(n) < 250 and Path(n).is_file()]
    yield from files
    if {"pytest", "unittest"} & {*words}:
        for pattern in ("conftest.py",) if files else ("conftest.py", "test*.py"):
            for where in ("", "test*/**/"):
                yield from islice(sorted(Path().glob(where + pattern)), _MOST_TEST_FILES)

"""The repro templates. Each one's docstring gives its purpose and its command."""

from __future__ import annotations

import ast
import difflib
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from torchbisect.model.errors import InputError

_PACKAGE = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Template:
    source: str
    purpose: str


def available() -> dict[str, Template]:
    # Inside the package when it is installed from a wheel; at the top of a checkout.
    folder = _PACKAGE / "repro_templates"
    if not folder.is_dir():
        folder = _PACKAGE.parents[1] / "repro_templates"
    sources = {file.stem: file.read_text(encoding="utf-8") for file in sorted(folder.glob("*.py"))}
    return {
        name: Template(source, (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0])
        for name, source in sources.items()
    }


def write(name: str, path: str | None) -> tuple[Path, str]:
    """The new file, and the command that bisects it."""
    templates, name = available(), name.removesuffix(".py").replace("-", "_")
    if name not in templates:
        near = difflib.get_close_matches(name, templates) or templates
        raise InputError(f"There is no template {name!r}.", f"Choose from {', '.join(near)}.")
    file = Path(path or ".")
    file = file / f"{name}.py" if file.is_dir() else file
    source = templates[name].source
    try:
        with file.open("x", encoding="utf-8") as new:
            plain = re.fullmatch(r"[\w.-]+", file.name)
            new.write(source.replace(f" {name}.py", f" {file.name}") if plain else source)
    except OSError as error:
        raise InputError(f"Can't write {file}: {error.strerror}.", "Give another path.") from None
    flags = re.findall(rf"torchbisect {name}\.py(.*)", source)[0]
    return file, f"torchbisect {shlex.quote(str(file))}{flags}"

"""Requirements files, as pip reads them.

uv could read them too, but it would build ``-e .`` in the user's folder to learn its name.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement

from torchbisect.envs.sources import local_path
from torchbisect.model.errors import InputError
from torchbisect.system.credentials import without_credentials
from torchbisect.workload.project import conda
from torchbisect.workload.project.declared import Declared, LocalPackage, python_in, spell
from torchbisect.workload.project.project_file import ProjectFile

_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2")
# Only its comment names the package of a folder that `pip freeze` saw on another machine.
_EDITABLE = re.compile(r"(?m)^(# Editable .*\(([\w.-]+)==.*\))\s*?\n-e (\S+)(?=\s*$)")
_HEADER = re.compile(r"(?i)^#.*(?:pip-compile with python|--python-version)[ =]3\.\d+", re.M)


class _Options(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False)
        self.add_argument("-r", "--requirement", action="append", default=[])
        self.add_argument("-c", "--constraint", action="append", default=[])
        self.add_argument("-i", "--index-url", default="")
        self.add_argument("--extra-index-url", action="append", default=[])
        self.add_argument("-f", "--find-links", action="append", default=[])
        for ignored in ("trusted-host", "no-binary", "only-binary", "use-feature"):
            self.add_argument(f"--{ignored}")
        for ignored in ("pre", "prefer-binary", "require-hashes", "no-index"):
            self.add_argument(f"--{ignored}", action="store_true")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def parse_requirements(
    text: str, file: ProjectFile, parents: tuple[ProjectFile, ...] = ()
) -> Declared:
    header = _HEADER.search(text)
    parts = [Declared(python=python_in(header[0]) if header else None)]
    for number, line in _lines(_EDITABLE.sub(r"\1\n\2 @ \3", text)):
        try:
            parts.append(_parse_line(line, file, (*parents, file)))
        except InputError:
            raise
        except ValueError as error:
            shown = " ".join(map(without_credentials, line.split()))
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"{file}, line {number}: can't read {shown[:80]!r}: {reason}.",
                "Write it as pip reads it, such as pandas==2.2.2. `pip freeze` writes such a file.",
            ) from None
    return Declared.of_all(parts).without(["pkg-resources"])  # Debian's pip lists it in error


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each logical line with its number, without comments and with variables filled in."""
    pending: list[str] = []
    for number, physical in enumerate([*text.splitlines(), ""], start=1):
        content = re.split(r"(?:^|\s)#", physical, maxsplit=1)[0].rstrip()
        pending.append(content.removesuffix("\\"))
        if content.endswith("\\"):
            continue
        line = re.sub(r"\$\{(\w+)\}", lambda m: os.environ.get(m[1], m[0]), "".join(pending))
        if line.strip():
            yield number - len(pending) + 1, line.strip()
        pending = []


def _parse_line(line: str, file: ProjectFile, parents: tuple[ProjectFile, ...]) -> Declared:
    if not line.startswith("-"):
        return parse_requirement(re.split(r"\s--\w", line, maxsplit=1)[0], file)
    if editable := re.match(r"(?:-e|--editable[ =])\s*(.+)", line):
        return parse_requirement(editable[1].strip("'\""), file)
    options = _Options().parse_args(shlex.split(line.replace("\\", "/")))
    parts = [
        Declared(
            index=options.index_url,
            extra_indexes=tuple(options.extra_index_url),
            find_links=tuple(
                link if "://" in link else str(_locate(link, file)) for link in options.find_links
            ),
        )
    ]
    parts += [_include(name, file, parents) for name in options.requirement]
    for name in options.constraint:
        included = _include(name, file, parents)
        parts.append(Declared(constraints=included.requirements + included.constraints))
    return Declared.of_all(parts)


def _include(name: str, file: ProjectFile, parents: tuple[ProjectFile, ...]) -> Declared:
    if "://" in name:
        raise ValueError("it includes a file from the web, so save that beside it")
    included = file.beside(name)
    if included in parents:
        raise ValueError("the file includes itself")
    return parse_requirements(included.text(), included, parents)


def parse_requirement(text: str, file: ProjectFile) -> Declared:
    """Read a requirement as the standard spells it, or one of pip's paths and addresses."""
    target, *marker = (part.strip() for part in re.split(r"\s;|;\s", text, maxsplit=1))
    if re.match(r"(?!file:)[\w+]+://", target):
        filename = unquote(urlsplit(target).path.rpartition("/")[2])
        if filename.endswith(".whl"):
            text = spell(filename.partition("-")[0], (), f"@ {target}", *marker)
            return Declared(requirements=(Requirement(text),))
        if not (egg := re.search(r"[#&]egg=([\w.-]+(?:\[.*\])?)", target)):
            return Declared(addresses=(text,))
        url = target.replace(egg[0] + "&", egg[0][0]).replace(egg[0], "")
        return Declared(requirements=(Requirement(spell(egg[1], (), f"@ {url}", *marker)),))
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        if not re.match(r"[.~]|[\w .:-]*[/\\]", target):
            raise
    else:
        if requirement.url and not re.match(r"(?!file:)[\w+]+://", requirement.url):
            path, extras = _locate(requirement.url, file), tuple(requirement.extras)
            if not path.exists() and (built := conda.from_build_folder(requirement.name, target)):
                return built
            local = LocalPackage(path, extras, str(requirement.marker or ""), requirement.name)
            return Declared(local=(local,))
        if not requirement.name.endswith(_ARCHIVES):
            return Declared(requirements=(requirement,))
    place, _, listed = target.partition("#")[0].partition("[")
    extras = tuple(re.findall(r"[\w.-]+", listed))
    return Declared(local=(LocalPackage(_locate(place, file), extras, *marker),))


def _locate(given: str, file: ProjectFile) -> Path:
    """pip looks in the current folder. A file kept elsewhere can only mean its own."""
    given = given.replace("file:///${PROJECT_ROOT}", str(file.path.parent))  # as PDM writes it
    path = local_path(given) if given.startswith("file:") else Path(given.replace("\\", "/"))
    path = path.expanduser()
    return (path if path.exists() else file.path.parent / path).resolve()

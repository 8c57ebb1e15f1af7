"""The packages and the Python that a script needs beside the bisected package."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import tomli
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchbisect.model.errors import InputError
from torchbisect.system.credentials import without_credentials
from torchbisect.workload.distributions import DISTRIBUTIONS, known_imports, may_provide
from torchbisect.workload.repairs import Repair, Repaired
from torchbisect.workload.syntax import dotted, parse
from torchbisect.workload.workload import Workload

_COMPANIONS = ("torchvision", "torchaudio")
_STANDARD = sys.stdlib_module_names | {"__main__", "distutils", "imp"}
_WITH_A_VERSION = re.compile(r"(?i)(?<![\w./-])([a-z][\w-]*)(?:[ `*:=]|versions?){1,40}v?\d+\.\d")
_MOST_FILES = 500
_METADATA = re.compile(r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n)+?)# ///[ \t]*$")

_ADDED = {
    8: """math.prod math.comb math.perm math.isqrt math.dist functools.cached_property
        importlib.metadata statistics.fmean typing.Final typing.Literal typing.Protocol
        typing.TypedDict typing.final typing.get_args typing.get_origin""",
    9: "functools.cache math.lcm math.nextafter math.ulp typing.Annotated graphlib zoneinfo",
    10: "itertools.pairwise types.NoneType typing.ParamSpec typing.TypeAlias typing.TypeGuard",
    11: "contextlib.chdir enum.StrEnum tomllib typing.Never typing.Self typing.Unpack",
    12: "itertools.batched typing.override",
}
_SINCE = {name: minor for minor, names in _ADDED.items() for name in names.split()}
_GENERIC = ("list", "dict", "tuple", "set", "frozenset", "type")


@dataclass(frozen=True)
class Needs:
    requirements: tuple[str, ...]
    unknown_imports: tuple[str, ...]
    uses: tuple[str, ...]


def find_needs(
    source: str, text: str, folder: Path | None, label: str, repairs: list[Repair]
) -> Needs:
    """Work out what `source`, which came from `text`, has to have installed."""
    nearby: list[str] = []
    modules = list(_imports(parse(source), folder, set(), nearby))
    if "torch.testing._internal" in source:
        modules += ["expecttest", "numpy"]
    found: dict[str, list[str]] = {}
    for entry in _inline_dependencies(source, label):
        if parsed := _parse_requirement(entry):
            found.setdefault(parsed[0], []).append(parsed[1])
        else:
            repairs.append(Repair(Repaired.IGNORED_DEPENDENCY, without_credentials(entry)))
    named = dict(filter(None, map(_parse_requirement, _named_in(text))))
    unknown, uses = [], []
    for module in modules:
        name = _provider(module, found) or DISTRIBUTIONS.get(module) or _provider(module, named)
        if not name:
            unknown.append(module)
            continue
        found.setdefault(name, [named.get(name, name)])
        uses.append(name)
    requirements = tuple(entry for entries in found.values() for entry in entries)
    return Needs(requirements, tuple(unknown), tuple(dict.fromkeys([*uses, *nearby])))


def beside(workload: Workload, package: str) -> Workload:
    """Leave out of the workload's needs what comes with each release of `package`."""
    package = canonicalize_name(package)
    own = {package, *(name for name in workload.uses if _family(name) == _family(package))}
    if package == "torch":
        own.add("triton")  # Each release names the one that it works with.
    if re.match(r"tensorflow(-(cpu|gpu|macos|intel|aarch64|rocm))?$|tf-nightly", package):
        own |= {"tensorflow", "keras"}
    requirements = []
    for text in workload.requirements:
        name = canonicalize_name(Requirement(text).name)
        if name not in own:
            requirements.append(name if package == "torch" and name in _COMPANIONS else text)
    unknown = (module for module in workload.unknown_imports if not _provider(module, own))
    return replace(workload, requirements=tuple(requirements), unknown_imports=tuple(unknown))


def _provider(module: str, names: Iterable[str]) -> str:
    usual = _family(DISTRIBUTIONS.get(module, ""))
    return next((n for n in names if _family(n) == usual or may_provide(_family(n), module)), "")


def _family(name: str) -> str:
    """opencv-python and onnxruntime-gpu stand in for the usual distributions."""
    return re.sub(r"-(gpu|cpu|headless)$", "", name)


def _parse_requirement(entry: str) -> tuple[str, str] | None:
    """Return its name and text, or None if an installer might look outside its indexes for it."""
    try:
        requirement = Requirement(entry)
    except InvalidRequirement:
        return None
    if requirement.url or re.search(r"(?i)\.(whl|zip|tar|t?[gxl]z|t?bz2?|zst)$", requirement.name):
        return None
    return canonicalize_name(requirement.name), str(requirement)


def _inline_dependencies(source: str, label: str) -> list[str]:
    if not (block := _METADATA.search(source)):
        return []

    try:
        entries = tomli.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", [])
        if not isinstance(entries, list) or not all(isinstance(e, str) for e in entries):
            raise ValueError("dependencies is not a list of strings")
    except ValueError as error:
        line = source.count("\n", 0, block.start()) + 1
        raise InputError(
            f"{label}, line {line}: the `/// script` block is invalid: {error}.",
            'Write it as TOML, such as `dependencies = ["numpy"]`, or remove it.',
        ) from None
    return entries


def _named_in(text: str) -> Iterator[str]:
    """Yield what the text calls a package: by installing it, or by giving its version."""
    commands = re.findall(r"\bpip3? install ([^\n\\#&;`]*)", text)
    # From another index, the same name may be another project.
    if any(re.search(r"index-url|find-links|(^| )-[if] ", command) for command in commands):
        return
    yield from _WITH_A_VERSION.findall(text)
    for command in commands:
        yield from (word.strip("'\",") for word in command.split())


def _imports(
    tree: ast.Module, folder: Path | None, seen: set[str], nearby: list[str]
) -> Iterator[str]:
    """Yield the third-party modules that the script, or a module beside it, can't do without.

    `nearby` gains the known packages that are imported anywhere in the packages beside it.
    """
    for module in _unguarded_imports(tree):
        if module in _STANDARD or module in seen:
            continue
        seen.add(module)
        try:
            inside = list(islice((folder / module).rglob("*.py"), _MOST_FILES)) if folder else []
            for file in inside:
                nearby += known_imports(file.read_text("utf-8-sig", "replace"))
            files = [folder / f"{module}.py", folder / module / "__init__.py"] if folder else []
            if sibling := next((file for file in files if file.is_file()), None):
                code = parse(sibling.read_text("utf-8-sig", "replace"))
                yield from _imports(code, folder, seen, nearby)
            elif not inside and not (folder and any(folder.glob(f"{module}.*so"))):
                yield module
        except (OSError, SyntaxError, ValueError):
            continue  # The run reports a broken sibling better.


def _unguarded_imports(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names=names):
            yield from (alias.name.partition(".")[0] for alias in names)
        case ast.ImportFrom(module=str(module), level=0):
            yield module.partition(".")[0]
        case ast.If(test=test) if "TYPE_CHECKING" in ast.unparse(test):
            pass
        case ast.Try(handlers=handlers) if any(map(_catches_import, handlers)):
            # A repro often wraps everything in one `try` to print the error.
            modules = (module for child in node.body for module in _unguarded_imports(child))
            if not any(map(_names_import_error, handlers)):
                yield from (module for module in modules if module in DISTRIBUTIONS)
        case _:
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.expr):
                    yield from _unguarded_imports(child)


def _catches_import(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    return _names_import_error(handler) or bool(re.search(r"\b(Base)?Exception", caught))


def _names_import_error(handler: ast.ExceptHandler) -> bool:
    return bool(handler.type and re.search("Import|ModuleNotFound", ast.unparse(handler.type)))


def min_python(source: str) -> tuple[int, int]:
    """Return the oldest Python that can run the script.

    A run on too old a Python is skipped only for a syntax error. Any other error would be taken for
    the release's own, so annotations and the standard library are looked at here too.
    """
    lazy = bool(re.search(r"(?m)^from __future__ import .*annotations", source))
    minor = max([7, *_minors_needed(parse(source), lazy_annotations=lazy)])
    while minor < sys.version_info[1]:
        try:
            parse(source, minor)
            break
        except SyntaxError:
            minor += 1
    return 3, minor


def _minors_needed(tree: ast.Module, *, lazy_annotations: bool) -> Iterator[int]:
    waiting: list[ast.AST] = [tree]
    while waiting:
        match node := waiting.pop():
            case ast.If(test=test) if "version_info" in ast.dump(test):
                continue
            case ast.Try(handlers=handlers) if any(map(_names_import_error, handlers)):
                continue
            case ast.ImportFrom(module=str(module), names=names):
                yield from (_SINCE.get(f"{module}.{n.name}", _SINCE.get(module, 7)) for n in names)
            case ast.Import(names=names):
                yield from (_SINCE.get(alias.name, 7) for alias in names)
            case ast.Attribute(attr="removeprefix" | "removesuffix"):
                yield 9
            case ast.Attribute(value=ast.Name()):
                yield _SINCE.get(dotted(node), 7)
            case ast.Call(func=ast.Name(id="zip"), keywords=[ast.keyword(arg="strict")]):
                yield 10
            case ast.Call(func=ast.Name(id="isinstance"), args=[_, ast.BinOp(op=ast.BitOr())]):
                yield 10
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        for part in ast.walk(annotation) if annotation and not lazy_annotations else ():
            if isinstance(part, ast.Subscript) and dotted(part.value) in _GENERIC:
                yield 9
            elif isinstance(part, ast.BinOp) and isinstance(part.op, ast.BitOr):
                yield 10
        waiting += ast.iter_child_nodes(node)

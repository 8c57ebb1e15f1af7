"""The packages and the Python that a script needs beside the bisected package."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import tomli
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchbisect.model.errors import InputError
from torchbisect.system.credentials import without_credentials
from torchbisect.workload.repairs import IgnoredDependency, Repair
from torchbisect.workload.syntax import dotted, parse

_SAME_NAME = """numpy scipy pandas matplotlib sympy networkx torch torchvision torchaudio einops
    onnx onnxruntime onnxscript transformers timm safetensors tensorboard tensorflow keras jax
    pytest expecttest hypothesis packaging psutil tqdm typing_extensions"""
DISTRIBUTIONS = {name: name.replace("_", "-") for name in _SAME_NAME.split()} | {
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
    "functorch": "torch",
    "torchgen": "torch",
}
"""Import names and their distributions. In general one says nothing about the other."""

_COMPANIONS = ("torchvision", "torchaudio")
_STANDARD = sys.stdlib_module_names | {"__main__", "distutils", "imp"}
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


def find_requirements(
    source: str, text: str, folder: Path | None, package: str, label: str, repairs: list[Repair]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the requirements of `source`, which came from `text`, and its unknown imports."""
    package = canonicalize_name(package)
    own: set[str] = {package}
    if package == "torch":
        own.add("triton")  # Each release names the one that it works with.
    if re.match(r"tensorflow(-(cpu|gpu|macos|intel|aarch64|rocm))?$|tf-nightly", package):
        own |= {"tensorflow", "keras"}
    needed = {
        module: DISTRIBUTIONS.get(module, canonicalize_name(module))
        for module in _imports(parse(source), folder, set())
    }
    if "torch.testing._internal" in source:
        needed |= {"expecttest": "expecttest", "numpy": "numpy"}
    found: dict[str, list[str]] = {}
    for entry in _inline_dependencies(source, label):
        if parsed := _parse_requirement(entry, package):
            found.setdefault(parsed[0], []).append(parsed[1])
        else:
            repairs.append(IgnoredDependency(without_credentials(entry)))
    for entry in _pip_arguments(text):
        if (parsed := _parse_requirement(entry, package)) and parsed[0] in needed.values():
            found.setdefault(parsed[0], [parsed[1]])
    unknown = []
    for module, name in needed.items():
        # opencv-python and onnxruntime-gpu stand in for the usual distributions.
        family = name.removesuffix("-headless")
        if any(re.fullmatch(rf"{family}(-gpu|-cpu|-headless)?", d) for d in (*found, *own)):
            continue
        if module in DISTRIBUTIONS:
            found[name] = [name]
        else:
            unknown.append(module)
    wanted = [entry for name, entries in found.items() if name not in own for entry in entries]
    return tuple(wanted), tuple(unknown)


def _parse_requirement(entry: str, package: str) -> tuple[str, str] | None:
    """Return its name and text, or None if an installer might look outside its indexes for it."""
    try:
        requirement = Requirement(entry)
    except InvalidRequirement:
        return None
    if requirement.url or re.search(r"(?i)\.(whl|zip|tar|t?[gxl]z|t?bz2?|zst)$", requirement.name):
        return None
    name = canonicalize_name(requirement.name)
    return name, name if package == "torch" and name in _COMPANIONS else str(requirement)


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


def _pip_arguments(text: str) -> Iterator[str]:
    for command in re.findall(r"\bpip3? install ([^\n\\#&;`]*)", text):
        # From another index, the same name may be another project.
        if not re.search(r"index-url|find-links|(^| )-[if] ", command):
            yield from (word.strip("'\",") for word in command.split())


def _imports(tree: ast.Module, folder: Path | None, seen: set[str]) -> Iterator[str]:
    """Yield the third-party modules that the script, or a module beside it, can't do without."""
    for module in _unguarded_imports(tree):
        if module in _STANDARD or module in seen:
            continue
        seen.add(module)
        try:
            files = [folder / f"{module}.py", folder / module / "__init__.py"] if folder else []
            if sibling := next((file for file in files if file.is_file()), None):
                yield from _imports(parse(sibling.read_text("utf-8-sig", "replace")), folder, seen)
            # A folder without __init__.py loses to an installed package of the same name.
            elif module in DISTRIBUTIONS or not folder or not _is_local(folder, module):
                yield module
        except (OSError, SyntaxError, ValueError):
            continue  # The run reports a broken sibling better.


def _is_local(folder: Path, module: str) -> bool:
    return (folder / module).is_dir() or any(folder.glob(f"{module}.*so"))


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

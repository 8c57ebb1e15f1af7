"""What must be installed beside the bisected package."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from torchbisect.model.errors import InputError
from torchbisect.workload.repairs import IgnoredDependency, Repair
from torchbisect.workload.syntax import parse

_SAME_NAME = """numpy scipy pandas matplotlib sympy networkx torch torchvision torchaudio einops
    onnx onnxruntime onnxscript transformers timm safetensors tensorboard tensorflow keras jax
    pytest expecttest hypothesis packaging psutil tqdm typing_extensions"""
KNOWN = {name: name.replace("_", "-") for name in _SAME_NAME.split()} | {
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


def requirements(
    source: str, text: str, folder: Path | None, package: str, label: str, repairs: list[Repair]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The requirements of `source`, which came from `text`, and its unknown imports."""
    package = _canonical(package)
    own = {package}
    if package == "torch":
        own.add("triton")  # Each release names the one that it works with.
    if re.match(r"tensorflow(-(cpu|gpu|macos|intel|aarch64|rocm))?$|tf-nightly", package):
        own |= {"tensorflow", "keras"}
    needed = {
        module: KNOWN.get(module, _canonical(module))
        for module in _imports(parse(source), folder, set())
    }
    if "torch.testing._internal" in source:
        needed |= {"expecttest": "expecttest", "numpy": "numpy"}
    found: dict[str, list[str]] = {}
    for entry in _declared(source, label):
        if parsed := _parse(entry, package):
            found.setdefault(parsed[0], []).append(parsed[1])
        else:
            shown = re.sub(r"//[^/\s]*@|\?\S*", lambda m: "//" if m[0][0] == "/" else "", entry)
            repairs.append(IgnoredDependency(shown))
    for entry in _pip_arguments(text):
        if (parsed := _parse(entry, package)) and parsed[0] in needed.values():
            found.setdefault(parsed[0], [parsed[1]])
    unknown = []
    for module, name in needed.items():
        # opencv-python and onnxruntime-gpu stand in for the usual distributions.
        family = name.removesuffix("-headless")
        if any(re.fullmatch(rf"{family}(-gpu|-cpu|-headless)?", d) for d in (*found, *own)):
            continue
        if module in KNOWN:
            found[name] = [name]
        else:
            unknown.append(module)
    wanted = [entry for name, entries in found.items() if name not in own for entry in entries]
    return tuple(wanted), tuple(unknown)


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _parse(entry: str, package: str) -> tuple[str, str] | None:
    """A requirement's name and text. None if an installer might look outside its indexes."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(entry)
    except InvalidRequirement:
        return None
    if requirement.url or re.search(r"(?i)\.(whl|zip|tar|t?[gxl]z|t?bz2?|zst)$", requirement.name):
        return None
    name = _canonical(requirement.name)
    return name, name if package == "torch" and name in _COMPANIONS else str(requirement)


def _declared(source: str, label: str) -> list[str]:
    if not (block := _METADATA.search(source)):
        return []
    import tomli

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
    """Third-party modules that the script, or a module beside it, can't do without."""
    for module in _unguarded(tree):
        if module in _STANDARD or module in seen:
            continue
        seen.add(module)
        try:
            files = [folder / f"{module}.py", folder / module / "__init__.py"] if folder else []
            if sibling := next((file for file in files if file.is_file()), None):
                yield from _imports(parse(sibling.read_text("utf-8-sig", "replace")), folder, seen)
            # A folder without __init__.py loses to an installed package of the same name.
            elif module in KNOWN or not folder or not _is_local(folder, module):
                yield module
        except (OSError, SyntaxError, ValueError):
            continue  # The run reports a broken sibling better.


def _is_local(folder: Path, module: str) -> bool:
    return (folder / module).is_dir() or any(folder.glob(f"{module}.*so"))


def _unguarded(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names=names):
            yield from (alias.name.partition(".")[0] for alias in names)
        case ast.ImportFrom(module=str(module), level=0):
            yield module.partition(".")[0]
        case ast.If(test=test) if "TYPE_CHECKING" in ast.unparse(test):
            pass
        case ast.Try(handlers=handlers) if any(map(_catches_import, handlers)):
            # A repro often wraps everything in one `try` to print the error.
            modules = (module for child in node.body for module in _unguarded(child))
            if not any("Import" in ast.unparse(h.type) for h in handlers if h.type):
                yield from (module for module in modules if module in KNOWN)
        case _:
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.expr):
                    yield from _unguarded(child)


def _catches_import(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    return bool(re.search(r"ImportError|ModuleNotFoundError|\b(Base)?Exception", caught))

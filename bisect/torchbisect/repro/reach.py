"""Whether a script could disturb another that runs at the same time, or notice it."""

from __future__ import annotations

import ast
import re

from torchbisect.repro.syntax import parse

_HARMLESS = frozenset(
    """__future__ abc collections contextlib copy dataclasses einops enum functools itertools math
    numpy operator random re torch traceback typing warnings""".split()  # noqa: SIM905
)
_OUTWARD = re.compile(
    r"(?i)save|load(?!er|_state_dict$)|open|write|dump|file|memmap|export|hub|package"  # files
    r"|distributed|store|rpc|multiprocessing|cpp_extension"  # ports and processes
    r"|^(os|sys|exec|__import__|__builtins__)$"
)
_SENSITIVE = re.compile(
    r"(?i)^(date)?time(r|it)?$|benchmark|profil|psutil|^resource$"  # it watches the machine
    r"|compile|dynamo|inductor"  # it may turn heavy in another release
)


def keeps_to_itself(source: str, *, sandboxed: bool) -> bool:
    """Whether it names no clock and, outside a sandbox, no file or port. In doubt it does not."""
    try:
        modules, names = _named(parse(source))
    except (SyntaxError, ValueError, RecursionError):
        return False
    if any(map(_SENSITIVE.search, (*modules, *names))):
        return False
    known = all(module.partition(".")[0] in _HARMLESS for module in modules)
    return sandboxed or (known and not any(map(_OUTWARD.search, (*modules, *names))))


def _named(tree: ast.Module) -> tuple[list[str], list[str]]:
    """The modules that it imports, and all other names."""
    modules, names = [], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append("." * node.level + (node.module or ""))
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute):
            names.append(node.attr)
        elif isinstance(node, ast.Name):
            names.append("exec" if node.id == "eval" else node.id)  # a module's eval() is harmless
    return modules, names

"""Whether a script could get in the way of another that runs at the same time."""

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
    r"|distributed|store|rpc|multiprocessing|cpp_extension|compile|dynamo|inductor"  # ports, builds
    r"|tim(e|er|eit)$|benchmark"  # clocks
    r"|^(os|sys|exec|__import__|__builtins__)$"
)


def keeps_to_itself(source: str) -> bool:
    """Whether it only computes: it names no file, port, process or clock. In doubt it does not."""
    try:
        nodes = list(ast.walk(parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return False
    modules, names = [], []
    for node in nodes:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append("." * node.level + (node.module or ""))
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute):
            names.append(node.attr)
        elif isinstance(node, ast.Name):
            names.append("exec" if node.id == "eval" else node.id)  # a module's eval() is harmless
    known = all(module.partition(".")[0] in _HARMLESS for module in modules)
    return known and not any(map(_OUTWARD.search, (*modules, *names)))

"""Repairs, in words."""

from __future__ import annotations

from torchbisect.workload import repairs
from torchbisect.workload.repairs import Repair, Tidied

_TIDIED = {
    Tidied.COLOUR_CODES: "Removed a terminal's colour codes.",
    Tidied.TYPOGRAPHY: "Replaced typographic quotes and spaces with plain ones.",
    Tidied.INLINE_PROGRAM: "Took the code out of a shell command.",
    Tidied.INDENTATION: "Corrected the indentation.",
    Tidied.MAGICS: "Removed shell commands and IPython magics, keeping timed statements.",
    Tidied.TRANSCRIPT: "Removed the prompts and output of an interactive transcript.",
    Tidied.NOTEBOOK: "Joined the notebook's code cells.",
    Tidied.ECHO: "Printed the expressions that an interactive prompt would show.",
    Tidied.LINE_NUMBERS: "Removed the line numbers.",
    Tidied.EVENT_LOOP: "Ran the code in an event loop, since it awaits at the top level.",
}


def repair_text(repair: Repair) -> str:
    match repair:
        case Tidied():
            return _TIDIED[repair]
        case repairs.AssumedEncoding(name):
            return f"Assumed that the text is in {name}. If it is not, name its `--encoding`."
        case repairs.TookCode(lines):
            word = "line" if len(lines) == 1 else "lines"
            return f"Took the code at {word} {', '.join(map(str, lines))} of the text."
        case repairs.JoinedModule(name):
            return f"Put the code of {name}.py at the top of the script."
        case repairs.LeftOutExcerpt(line):
            return f"Left out the excerpt at line {line}."
        case repairs.LeftOutCell(magic):
            return f"Left out a %%{magic} cell."
        case repairs.ShownFailing(error, kept):
            action = "Carried on past" if kept else "Left out"
            return f"{action} a statement that is shown raising {error}."
        case repairs.LeftOutFailing(line):
            return f"Went on without line {line}, which raises the same error at both ends."
        case repairs.TookInvocation(words):
            return f"Ran it with `{words}`, as the text does."
        case repairs.AddedImport(statement):
            return f"Added `{statement}`."
        case repairs.CalledTest(name):
            return f"Called `{name}`, which nothing called."
        case repairs.LeftItsFolder(module):
            return f"Ran it outside its folder, where {module}.py hides the module {module}."
        case repairs.IgnoredDependency(requirement):
            return f"Ignored the dependency {requirement!r}: only index names are installed."
        case repairs.MovedToDevice(origins, device):
            return f"Moved the script from {' and '.join(origins)} to {device}."

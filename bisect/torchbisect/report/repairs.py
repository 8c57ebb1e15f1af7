"""Repairs, in words."""

from torchbisect.workload.repairs import Repair, Repaired

_SENTENCES = {
    Repaired.COLOUR_CODES: "Removed a terminal's colour codes.",
    Repaired.TYPOGRAPHY: "Replaced typographic quotes and spaces with plain ones.",
    Repaired.INLINE_PROGRAM: "Took the code out of a shell command.",
    Repaired.INDENTATION: "Corrected the indentation.",
    Repaired.MAGICS: "Removed shell commands and IPython magics, keeping timed statements.",
    Repaired.TRANSCRIPT: "Removed the prompts and output of an interactive transcript.",
    Repaired.NOTEBOOK: "Joined the notebook's code cells.",
    Repaired.ECHO: "Printed the expressions that an interactive prompt would show.",
    Repaired.LINE_NUMBERS: "Removed the line numbers.",
    Repaired.EVENT_LOOP: "Ran the code in an event loop, since it awaits at the top level.",
    Repaired.ENCODING: "Assumed that the text is in {}. If it is not, name its `--encoding`.",
    Repaired.TOOK_CODE: "Took the code at line {} of the text.",
    Repaired.TOOK_INVOCATION: "Ran it with `{}`, as the text does.",
    Repaired.JOINED_MODULE: "Put the code of {}.py at the top of the script.",
    Repaired.LEFT_OUT_EXCERPT: "Left out the excerpt at line {}.",
    Repaired.LEFT_OUT_CELL: "Left out a %%{} cell.",
    Repaired.LEFT_OUT_TYPO: "Left out a statement that is shown raising {}.",
    Repaired.LEFT_OUT_FAILING: "Went on without line {}, which raises the same error at both ends.",
    Repaired.CAUGHT_ERROR: "Carried on past a statement that is shown raising {}.",
    Repaired.ADDED_IMPORT: "Added `{}`.",
    Repaired.CALLED_TEST: "Called `{}`, which nothing called.",
    Repaired.LEFT_ITS_FOLDER: "Ran it outside its folder, where {0}.py hides the module {0}.",
    Repaired.IGNORED_DEPENDENCY: "Ignored the dependency {!r}: only index names are installed.",
    Repaired.DEVICE: "Moved the script from {}.",
}


def repair_text(repair: Repair) -> str:
    sentence = _SENTENCES[repair.kind]
    if repair.kind is Repaired.TOOK_CODE and "," in repair.subject:
        sentence = sentence.replace("line", "lines")
    return sentence.format(repair.subject)

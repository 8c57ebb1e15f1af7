"""What a result adds when a test suite shows no change: tests that pass may check too little."""

from __future__ import annotations

from dataclasses import replace

from torchbisect.model.records import Run
from torchbisect.model.result import Command, Result
from torchbisect.options import Options
from torchbisect.report.text import shorten

_MOST_WARNINGS = 3
_TAKEN_BY_DIFF = (
    *("from_", "to", "package", "command", "project", "requirements", "with_", "device", "rtol"),
    *("variant", "python", "index", "find_links", "env", "sandbox", "encoding", "arguments"),
)


def with_diff_hint(result: Result, old: Run, new: Run, options: Options, reference: str) -> Result:
    """The bounds in `options` are the sides that `old` and `new` ran on."""
    if result.verdict != "unchanged" or not new.tests or options.metric or options.watch:
        return result
    added = [text for text in new.warnings if text not in old.warnings]
    notes = [f"A warning is new with {options.to}: {shorten(text, 200)}" for text in added]
    if more := len(notes[_MOST_WARNINGS:]):
        notes[_MOST_WARNINGS:] = [f"Other new warnings: {more}."]
    same = Options(**{name: getattr(options, name) for name in _TAKEN_BY_DIFF})
    hint = Command(
        purpose="The tests may not check what changed. List the lines that get other results",
        text=same.command_line(reference, "diff"),
    )
    return replace(result, notes=[*notes, *result.notes], commands=[hint, *result.commands])

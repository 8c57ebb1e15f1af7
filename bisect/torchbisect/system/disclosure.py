"""Deciding whether a text that was only seen from inside a run may be quoted.

A traced string may be a cell of the user's data, or a key. It is quoted only if the repro's source
or its output has it already. Otherwise it is described by its type and length.
"""

from __future__ import annotations

import ast
import mmap
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from torchbisect.model.blobs import Blob
from torchbisect.model.records import Run
from torchbisect.model.study_messages import Summary
from torchbisect.system import credentials, logs, units

_LITERAL = re.compile(r"""(?<!\w)b?(?:'(?:[^'\\\n]|\\.)*(?:'|$)|"(?:[^"\\\n]|\\.)*(?:"|$))""")
"""This matches the repr of a string, also if its end was cut off."""
_CUT = re.compile(r"…( #[0-9a-f]+)?$")


class Disclosure:
    def __init__(self, runs: Iterable[Run], *sources: str) -> None:
        """`runs` are those that the report shows, and `sources` are the repro's code."""
        runs = list(runs)
        self._text = "\n".join([*sources, *(text for run in runs for text in _reported(run))])
        self._streams = {blob for run in runs if run.output for blob in vars(run.output).values()}

    def allows(self, text: str) -> bool:
        """Tell whether `text` may be quoted."""
        if credentials.hide(text) != text:
            return False
        spellings = {text.strip(), repr(text.strip())[1:-1]}
        if any(spelling in self._text for spelling in spellings):
            return True
        return any(_holds(blob, spelling) for blob in self._streams for spelling in spellings)

    def value(self, text: str) -> str:
        """Edit a repr, so that ``[1, 'Ada']`` may become ``[1, <str of 3 characters>]``."""
        return _LITERAL.sub(lambda literal: self._literal(literal[0]), text)

    def message(self, text: str) -> str:
        """Edit an error or a warning, given as ``Type: message``."""
        kind, _, message = text.partition(": ")
        # The tracer cuts long messages, and the run's own copy has its paths shortened.
        first_line = message.strip().partition("\n")[0]
        if self.allows(first_line):
            return text if self.allows(message) else f"{kind}: {first_line}"
        return f"{kind}: <message of {units.plural(len(message), 'character')}>"

    def words(self, text: str) -> str:
        """Edit a sentence word by word, for one that is worth reading even with gaps."""

        def edit(word: re.Match[str]) -> str:
            hidden = f"<word of {units.plural(len(word[0]), 'character')}>"
            return word[0] if self.allows(word[0]) else hidden

        return re.sub(r"\w+", edit, text)

    def summary(self, value: Summary) -> Summary:
        """Return a copy that is fit to be shown. It is no longer fit to be compared."""
        if value.type in ("raised", "warned"):
            return replace(value, text=self.message(value.text))
        items: dict[str, Summary] | None = None
        if value.items is not None:
            items = {}
            for key, item in value.items.items():
                shown = self.value(key)
                if shown in items:
                    shown = f"{shown} no. {len(items) + 1}"
                items[shown] = self.summary(item)
        return replace(value, text=self.value(value.text), items=items)

    def _literal(self, literal: str) -> str:
        kind, unit = ("bytes", "byte") if literal[0] == "b" else ("str", "character")
        quote = literal.removeprefix("b")[0]
        content = _CUT.sub("", literal.removeprefix("b")[1:])
        length = f"over {units.plural(len(content), unit)}"
        if literal.endswith(quote):
            with logs.suppressed(ValueError, SyntaxError):
                value = ast.literal_eval(literal)
                content = value if isinstance(value, str) else content[:-1]
                length = units.plural(len(value), unit)
        return literal if self.allows(content) else f"<{kind} of {length}>"


def _reported(run: Run) -> Iterator[str]:
    yield from (run.stdout, run.stderr, run.value, *run.warnings)
    for error in (run.error, *(test.error for test in run.tests.values())):
        if error:
            yield error.message


def _holds(blob: Blob, text: str) -> bool:
    if not blob.size:
        return False
    with (
        blob.path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(text.encode("utf-8", "replace")) >= 0

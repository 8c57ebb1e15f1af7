"""Trying some of the donor's code on the host, together with what that code needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from torchbisect.diagnose.cause.definitions import outline
from torchbisect.diagnose.cause.edits import Edit, FilePair
from torchbisect.diagnose.cause.experiments import Answer, Experiments, error_text
from torchbisect.model.stacks import last_frame, package_frames

_MOST_REPAIRS = 3
_MOST_ADDED = 8
_NAMED_IN_ERROR = re.compile(r"(\w+)(?:'|\(\))")


@dataclass(frozen=True)
class Attempt:
    transplant: Transplant
    edits: list[Edit]
    """These are the edits that were asked for, and those that errors called for."""
    answer: Answer | None
    """This is None if the edits do not make valid Python."""
    flips: bool | None
    """The host then behaved like the other side. This is None if it was like neither."""

    def broken(self, edits: Sequence[Edit]) -> list[Edit]:
        """Return the edits that the error names, or else the innermost that it passed through."""
        error = error_text(self.answer.run) if self.answer else ""
        named = set(_NAMED_IN_ERROR.findall(last_frame(error)[1]))
        if found := [edit for edit in edits if edit.name.rpartition(".")[2] in named]:
            return found
        for frame in reversed(package_frames(error)):
            there = [edit for edit in edits if edit.file.host_path == frame.file]
            if frame.function == "<module>":
                found = [edit for edit in there if not edit.is_function] or there
            else:
                found = [edit for edit in there if edit.name.rpartition(".")[2] == frame.function]
            if found:
                return found
        return []


class Transplant:
    def __init__(
        self,
        experiments: Experiments,
        host: Mapping[str, str],
        donor: Mapping[str, str],
        moved: Mapping[str, str] | None = None,
    ) -> None:
        """`host` and `donor` are texts by path. `moved` gives the host's path for a donor's."""
        self.experiments = experiments
        self.files: list[FilePair] = []
        self._known_needs: dict[Edit, list[Edit]] = {}
        for path, text in donor.items():
            there = moved.get(path, path) if moved else path
            if moved and path == there and path in moved.values():
                continue
            if host.get(there) != text:
                self.files.append(FilePair(there, path, host.get(there), text))

    def attempt(self, edits: Iterable[Edit], spare: Sequence[Edit] | None = None) -> Attempt:
        """Run with the edits. If `spare` is given, add more edits to repair an error."""
        attempt = self._attempt(list(edits))
        for _ in range(_MOST_REPAIRS):
            if spare is None or attempt.flips is not None or not attempt.answer:
                break
            laid = self.with_needs(attempt.edits)
            if not (more := self._repairs(error_text(attempt.answer.run), laid, spare)):
                break
            attempt = self._attempt([*attempt.edits, *more])
        return attempt

    def with_needs(self, edits: Iterable[Edit]) -> list[Edit]:
        """Add the definitions and modules that the edits use and the host lacks."""
        found = list(edits)
        for edit in found:
            for other in self._needs(edit):
                if other not in found and _is_free(other, found):
                    found.append(other)
        return found

    def _needs(self, edit: Edit) -> list[Edit]:
        if edit not in self._known_needs:
            beside = edit.file.definitions if edit.name else []
            modules = (file.whole for file in self.files if file.is_new)
            additions = [one for one in (*beside, *modules) if one.is_addition]
            used = edit.uses if additions else frozenset()
            self._known_needs[edit] = [one for one in additions if _provides(one, used)]
        return self._known_needs[edit]

    def _attempt(self, edits: list[Edit]) -> Attempt:
        if not edits:
            return Attempt(self, [], None, flips=False)
        by_file: dict[FilePair, list[Edit]] = {}
        for edit in self.with_needs(edits):
            by_file.setdefault(edit.file, []).append(edit)
        files = {file.host_path: file.edited(its) for file, its in by_file.items()}
        for file, its in by_file.items():
            may_break = any(edit.is_hunk for edit in its) and file.scopes[0]
            if may_break and not outline(files[file.host_path]):
                return Attempt(self, edits, None, flips=None)
        answer = self.experiments.lay(files)
        own = self.experiments.host.likeness
        return Attempt(self, edits, answer, answer.likeness is not own if answer.decided else None)

    def _repairs(self, error: str, laid: list[Edit], spare: Sequence[Edit]) -> list[Edit]:
        """Find edits for the names in the message, else in the failing line or function."""
        code, message = last_frame(error)
        named = set(_NAMED_IN_ERROR.findall(message))
        functions = [{frame.function} for frame in package_frames(error)[:-3:-1]]
        for names, edits in (
            (named, spare),
            (named, self._additions(named)),
            *((names, spare) for names in (set(re.findall(r"\w+", code)), *functions)),
        ):
            if found := [edit for edit in edits if edit.binds & names and _is_free(edit, laid)]:
                return found[:_MOST_ADDED]
        return []

    def _additions(self, names: Collection[str]) -> Iterable[Edit]:
        """Parsing every file would take seconds, so their text is searched first."""
        either = "|".join(map(re.escape, names))
        defined = re.compile(rf"\b(def|class|import) ({either})\b|\b({either}) ?[=:,]")
        for file in self.files if names else ():
            new = "\n".join(set(file.donor) - set(file.host))
            if file.is_new or defined.search(new):
                yield from (edit for edit in file.definitions if edit.is_addition)


def _provides(addition: Edit, names: frozenset[str]) -> bool:
    """A function provides only its own name: the attributes that it sets are used everywhere."""
    if addition.new and (addition.new.is_function or addition.new.body):
        return addition.new.name in names
    return bool(addition.binds & names)


def _is_free(edit: Edit, laid: list[Edit]) -> bool:
    return not any(edit.overlaps(other) for other in laid)

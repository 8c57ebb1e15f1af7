"""Which of the differences between two sides' Python could matter to the workload."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence

from torchbisect.diagnose.cause.definitions import Scope, public
from torchbisect.diagnose.cause.edits import Edit, FilePair, Texts
from torchbisect.model.study_messages import PackageLine, StudyRecord

_CONSTANT = re.compile(r"(\w+)(?::[^=]+)? ?=")
_EXPORT = re.compile(r"(?:def |class |from \S+ import |    )(\w+)")
_STATEMENT_START = re.compile(r"\n(?=[\w@#])")
_EFFECT = re.compile(r"(with|for|if(?! (\w+\.)?TYPE_CHECKING)|try)\b|\w+[.(\[]")


class Ranks:
    """This orders the functions that ran on the host and on the donor, the most suspect first."""

    def __init__(self, host: Sequence[PackageLine], donor: Sequence[PackageLine]) -> None:
        self._ranks: list[dict[str, dict[int, int]]] = [{}, {}]
        for ranks, places in zip(self._ranks, (host, donor), strict=True):
            for rank, (file, line) in enumerate(places):
                ranks.setdefault(file, {}).setdefault(line - 1, rank)

    def in_file(self, file: FilePair) -> tuple[dict[int, int], dict[int, int]]:
        """Return each side's ranks by line."""
        return self._ranks[0].get(file.host_path, {}), self._ranks[1].get(file.donor_path, {})

    def of(self, edit: Edit) -> float:
        """Return the rank of the most suspect function in the edited definition or file."""
        spans = edit.old.lines if edit.old else edit.gone, edit.new.lines if edit.new else edit.come
        sides = zip(self.in_file(edit.file), spans, strict=True)
        found = (rank for ranks, span in sides for line, rank in ranks.items() if line in span)
        return min(found, default=math.inf)


def moved_files(
    host: StudyRecord, donor: StudyRecord, ours: Texts, theirs: Texts
) -> dict[str, str]:
    """Map each file that the donor keeps under another path to the host's path."""
    moved: dict[str, str] = {}
    ran = [{file for file, _ in record.functions} for record in (host, donor)]
    for own, other in ((set(host.loaded), set(donor.loaded)), ran):
        by_name = {public(path, "/"): path for path in sorted(own - other)}
        moved |= {p: by_name[public(p, "/")] for p in other - own if public(p, "/") in by_name}
    # Any other is known by what it defines.
    left = {path: _defined(ours, path) for path in sorted(ran[0] - ran[1] - {*moved.values()})}
    for path in sorted(ran[1] - ran[0] - moved.keys()):
        names = _defined(theirs, path)
        alike = (one for one, its in left.items() if 2 * len(names & its) > len(names | its))
        if there := next(alike, None):
            moved[path] = there
            del left[there]
    return moved


def _defined(texts: Texts, path: str) -> set[str]:
    return set(re.findall(r"^(?:def|class) (\w+)", texts.get(path, ""), re.M))


def in_use(files: Sequence[FilePair], ranks: Ranks, named: Collection[str]) -> list[Edit]:
    """Return the changed functions that ran, the most suspect first, and then what they name.

    `named` are the names in the workload's own code.
    """
    ranked, others, everywhere = {}, [], set(named)
    files = [file for file in files if not file.is_new]
    for file in (file for file in files if any(ranks.in_file(file))):
        used, built = _names_in(file, ranks)
        everywhere |= used | built
        for edit in file.definitions:
            if (rank := ranks.of(edit)) < math.inf:
                # The changed heading of a class says less than a changed method.
                ranked[edit] = not edit.is_function, rank
            elif not edit.name or edit.binds & _wanted(edit, used, built):
                others.append(edit)
    for file in files:
        if any(ranks.in_file(file)) or _may_bind(file, everywhere, named):
            others += [edit for edit in file.definitions if _is_shared(edit, everywhere, named)]
    return list(dict.fromkeys([*sorted(ranked, key=ranked.__getitem__), *others]))


def import_effects(files: Sequence[FilePair], ranks: Ranks) -> list[Edit]:
    """Return the changed statements that alter, on import, something that is used later."""
    used = {name for file in files for name in _names_in(file, ranks)[0]}
    # Parsing every file would take seconds, so its text is searched first.
    changed = (file for file in files if file.host and _effects(file.donor) - _effects(file.host))
    edits = (edit for file in changed for edit in file.definitions)
    return [edit for edit in edits if edit.new and edit.new.touches & used]


def _effects(lines: list[str]) -> set[str]:
    return {text for text in _STATEMENT_START.split("\n".join(lines)) if _EFFECT.match(text)}


def _names_in(file: FilePair, ranks: Ranks) -> tuple[set[str], set[str]]:
    """Return the names that the functions that ran use, and the names that built those."""
    used, built = set[str](), set[str]()
    ran = ranks.in_file(file)
    for scope, lines in zip(file.scopes, ran, strict=True) if any(ran) else ():
        if scope:
            _note_names(scope, lines, used, built)
    return used, built


def _note_names(scope: Scope, ran: Collection[int], used: set[str], built: set[str]) -> None:
    definitions = list(scope.members.values())
    for definition in definitions:
        if any(line in definition.lines for line in ran):
            if definition.body:
                _note_names(definition.body, ran, used, built)
            else:
                used |= definition.uses
            built |= definition.decorators
    for definition in reversed(definitions):
        wanted = definition.name in used or definition.name in built
        if wanted and definition.is_assignment:
            built |= definition.uses


def _wanted(edit: Edit, used: set[str], built: set[str]) -> set[str]:
    """A function that did not run matters only if, during the import, it made what is used."""
    if edit.is_function:
        return set() if "." in edit.name else built
    return used | built


def _is_shared(edit: Edit, everywhere: set[str], named: Collection[str]) -> bool:
    """Tell whether it is a constant that another file may read, or a name the workload misses."""
    definition = edit.new or edit.old
    if not definition:
        return False
    if definition.is_assignment:
        return definition.name in (named if "." in edit.name or edit.is_addition else everywhere)
    return definition.name in named and (not edit.old or not edit.new or edit.is_import)


def _may_bind(file: FilePair, everywhere: set[str], named: Collection[str]) -> bool:
    """Tell from the changed lines alone whether the file is worth parsing."""
    for line in set(file.donor) - set(file.host):
        constant, export = _CONSTANT.match(line), _EXPORT.match(line)
        if (constant and constant[1] in everywhere) or (export and export[1] in named):
            return True
    return False

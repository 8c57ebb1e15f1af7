"""Which of the differences between two sides' Python could matter to the workload."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from torchbisect.diagnose.cause.definitions import Scope, public
from torchbisect.diagnose.cause.edits import Edit, FilePair
from torchbisect.model.study_messages import PackageLine, StudyRecord

_CONSTANT = re.compile(r"(\w+)(?::[^=]+)? ?=")
_EXPORT = re.compile(r"(?:def |class |from \S+ import |    )(\w+)")
_STATEMENT_START = re.compile(r"\n(?=[\w@#])")
_EFFECT = re.compile(r"(with|for|if(?! (\w+\.)?TYPE_CHECKING)|try)\b|\w+[.(\[]")
Ranks = Mapping[str, Mapping[int, int]]
"""Each function that ran has a rank, by file and line. The lowest is the most suspect."""


def moved_files(
    host: StudyRecord,
    donor: StudyRecord,
    host_texts: Mapping[str, str],
    donor_texts: Mapping[str, str],
) -> dict[str, str]:
    """Map each file that the donor keeps under another path to the host's path."""
    moved = {}
    ran = [{file for file, _ in record.functions} for record in (host, donor)]
    for ours, theirs in ((set(host.loaded), set(donor.loaded)), ran):
        by_name = {public(path, "/"): path for path in sorted(ours - theirs)}
        for path in theirs - ours:
            if public(path, "/") in by_name:
                moved[path] = by_name[public(path, "/")]
    # Any other is known by what it defines.
    left = {
        path: _defined(host_texts, path) for path in sorted(ran[0] - ran[1] - {*moved.values()})
    }
    for path in sorted(ran[1] - ran[0] - moved.keys()):
        names = _defined(donor_texts, path)
        alike = (other for other, its in left.items() if 2 * len(names & its) > len(names | its))
        if other := next(alike, None):
            moved[path] = other
            del left[other]
    return moved


def _defined(texts: Mapping[str, str], path: str) -> set[str]:
    return set(re.findall(r"^(?:def|class) (\w+)", texts.get(path, ""), re.M))


def ranks(places: Iterable[PackageLine]) -> Ranks:
    found: dict[str, dict[int, int]] = defaultdict(dict)
    for rank, (file, line) in enumerate(places):
        found[file].setdefault(line - 1, rank)
    return dict(found)


def in_use(
    files: Sequence[FilePair], host: Ranks, donor: Ranks, named: Collection[str]
) -> list[Edit]:
    """Return the changed functions that ran, the most suspect first, and then what they name.

    `named` are the names in the workload's own code.
    """
    ranked, others, everywhere = {}, [], set(named)
    for file in files:
        ran = host.get(file.host_path, {}), donor.get(file.donor_path, {})
        if file.is_new or not any(ran):
            continue
        used, built = _names_in(file, host, donor)
        everywhere |= used | built
        for edit in file.definitions:
            if found := _ranks_within(edit, *ran):
                # The changed heading of a class says less than a changed method.
                ranked[edit] = not edit.is_function, min(found)
            elif not edit.name or edit.binds & _wanted(edit, used, built):
                others.append(edit)
    for file in (file for file in files if not file.is_new):
        ran_there = file.host_path in host or file.donor_path in donor
        if ran_there or _may_bind(file, everywhere, named):
            others += [edit for edit in file.definitions if _is_shared(edit, everywhere, named)]
    return list(dict.fromkeys([*sorted(ranked, key=ranked.__getitem__), *others]))


def import_effects(files: Sequence[FilePair], host: Ranks, donor: Ranks) -> list[Edit]:
    """Return the changed statements that alter, on import, something that is used later."""
    used = {name for file in files for name in _names_in(file, host, donor)[0]}
    # Parsing every file would take seconds, so its text is searched first.
    changed = (file for file in files if file.host and _effects(file.donor) - _effects(file.host))
    edits = (edit for file in changed for edit in file.definitions)
    return [edit for edit in edits if edit.new and edit.new.touches & used]


def _effects(lines: list[str]) -> set[str]:
    return {text for text in _STATEMENT_START.split("\n".join(lines)) if _EFFECT.match(text)}


def _names_in(file: FilePair, host: Ranks, donor: Ranks) -> tuple[set[str], set[str]]:
    """Return the names that the functions that ran use, and the names that built those."""
    used, built = set[str](), set[str]()
    ran = host.get(file.host_path, {}), donor.get(file.donor_path, {})
    for scope, lines in zip(file.scopes, ran, strict=True) if any(ran) else ():
        if scope:
            _note_names(scope, lines, used, built)
    return used, built


def _ranks_within(edit: Edit, host: Mapping[int, int], donor: Mapping[int, int]) -> list[int]:
    found = [rank for line, rank in host.items() if edit.old and line in edit.old.lines]
    return found + [rank for line, rank in donor.items() if edit.new and line in edit.new.lines]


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

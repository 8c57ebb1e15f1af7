"""Laying source over one side, the host, to see whether it then behaves like the other.

The release or commit from which the source comes is the donor.
"""

from __future__ import annotations

import logging
import random
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from torchbisect.diagnose.cause.definitions import outline
from torchbisect.diagnose.cause.edits import Edit, FilePair
from torchbisect.diagnose.cause.side import Read, Side
from torchbisect.model.records import Overlay
from torchbisect.model.stacks import last_frame, package_frames
from torchbisect.search.minimise import Minimiser

_log = logging.getLogger(__name__)
_MOST_ADDED_FILES, _MOST_REPAIRS, _MOST_ADDED_EDITS = 6, 3, 8
_MODULE = re.compile(r"(?:No module named|module|from) '([\w.]+)'(?: has no attribute '(\w+)')?")
_IMPORTED_NAME = re.compile(r"cannot import name '(\w+)'")
_NAMED_IN_ERROR = re.compile(r"(\w+)(?:'|\(\))")


@dataclass(frozen=True)
class Attempt:
    flips: bool | None
    """The host behaved like the other side. This is None if it was like neither."""
    error: str = ""
    """This is the traceback, or the output if a test runner has only printed it."""
    cost: float | None = None
    files: Overlay = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    """These are the edits that were asked for, and those that errors called for."""

    def broken(self, edits: Sequence[Edit]) -> list[Edit]:
        """Return the edits that the error names, or else the innermost that it passed through."""
        named = set(_NAMED_IN_ERROR.findall(last_frame(self.error)[1]))
        if found := [edit for edit in edits if edit.short_name in named]:
            return found
        for frame in reversed(package_frames(self.error)):
            there = [edit for edit in edits if edit.file.host_path == frame.file]
            if frame.function == "<module>":
                found = [edit for edit in there if not edit.is_function] or there
            else:
                found = [edit for edit in there if edit.short_name == frame.function]
            if found:
                return found
        return []


class Host:
    """This runs the workload on one side, and only once for the same files."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.experiments: dict[int, Attempt] = {}
        """Budgets count these, not seconds, so that a busy machine finds what an idle one does."""

    def lay(self, files: Overlay) -> Attempt:
        key = hash(frozenset(files.items()))  # the texts of every experiment are too much to keep
        if key not in self.experiments:
            run, flips = self.side.experiment(files)
            error = (run.error and run.error.traceback) or run.stdout + run.stderr
            self.experiments[key] = Attempt(flips, error, run.cost)
            _log.debug(
                "%s with %d files laid over it (%s) flips: %s (%s)",
                *(self.side.version, len(files), ", ".join(list(files)[:3]), flips),
                run.error.message[:200] if run.error else run.cost or run.status,
            )
        return replace(self.experiments[key], files=files)

    def lay_with_imports(self, files: Overlay, donor: Read) -> Attempt:
        """Add the module that an error names, or else the innermost one being imported."""
        attempt = self.lay(files)
        for _ in range(_MOST_ADDED_FILES):
            if attempt.flips is not None or not (more := self._lacking(attempt, donor)):
                break
            attempt = self.lay({**attempt.files, **more})
        return attempt

    def confirms(self, files: Overlay) -> bool:
        """Tell whether the files flip the host in fresh runs too."""
        side = self.side
        if not side.rounds:
            return bool(side.experiment(files)[1])
        own = side.read([*files])  # laying files has a cost, which the control has to pay too
        return in_every_round(
            side.rounds,
            lambda: side.experiment(files)[1] is True,
            lambda: side.experiment(own)[1] is False,
        )

    def _lacking(self, attempt: Attempt, donor: Read) -> Overlay:
        named = []
        for module, attribute in _MODULE.findall(attempt.error)[-1:]:
            named = module_files(module, attribute, *_IMPORTED_NAME.findall(attempt.error)[-1:])
        importing = [[f.file] for f in package_frames(attempt.error) if f.function == "<module>"]
        for paths in (named, *reversed(importing)):
            paths = [path for path in paths if path not in attempt.files]
            own = self.side.read(paths)
            if found := {p: text for p, text in donor(paths).items() if text != own.get(p)}:
                return found
        return {}


def module_files(module: str, *members: str) -> list[str]:
    """Return the paths that a module may have, and those of any members that are modules."""
    names = module, *(f"{module}.{member}" for member in members if member)
    return [name.replace(".", "/") + end for name in names for end in (".py", "/__init__.py")]


def in_every_round(rounds: int, *checks: Callable[[], bool]) -> bool:
    """The order is random, so that a load that comes and goes can't keep step with the checks."""
    return all(check() for _ in range(rounds) for check in random.sample(checks, len(checks)))


class Transplant:
    """This tries some edits of the files on the host, together with what those edits need."""

    def __init__(self, host: Host, files: list[FilePair]) -> None:
        self.host, self.files = host, files
        self._known_needs: dict[Edit, list[Edit]] = {}

    def attempt(self, edits: Iterable[Edit], spare: Sequence[Edit] | None = None) -> Attempt:
        """Run with the edits. If `spare` is given, add more edits to repair an error."""
        attempt = self._lay(list(edits))
        for _ in range(_MOST_REPAIRS):
            if spare is None or attempt.flips is not None:
                break
            if not (more := self._repairs(attempt, spare)):
                break
            attempt = self._lay([*attempt.edits, *more])
        return attempt

    def minimise(self, edits: list[Edit], limit: int, *, repair: bool = False) -> list[Edit]:
        """Return the fewest edits that are seen to flip before the host makes `limit` experiments.

        Those that only let the others run come last.
        """
        search, best = Minimiser(edits), edits
        while len(self.host.experiments) < limit and (tried := search.select()) is not None:
            attempt = self.attempt([e for e in edits if e in tried], [] if repair else None)
            search.record(tried, attempt.flips)
            if attempt.flips and tried == search.best:
                best = attempt.edits
        blamed = search.blamed(search.best)
        return sorted(best, key=lambda edit: edit not in blamed)

    def needs(self, edits: Sequence[Edit]) -> list[Edit]:
        """Return the definitions and modules that the edits use and the host lacks."""
        found = list(edits)
        for edit in found:
            if edit not in self._known_needs:
                beside = edit.file.definitions if edit.name else []
                modules = (file.whole for file in self.files if file.is_new)
                additions = [one for one in (*beside, *modules) if one.is_addition]
                used = edit.uses if additions else frozenset()
                self._known_needs[edit] = [one for one in additions if one.provides & used]
            found += (one for one in self._known_needs[edit] if not any(map(one.overlaps, found)))
        return found[len(edits) :]

    def _lay(self, edits: list[Edit]) -> Attempt:
        if not edits:
            return Attempt(flips=False)
        by_file: dict[FilePair, list[Edit]] = {}
        for edit in (*edits, *self.needs(edits)):
            by_file.setdefault(edit.file, []).append(edit)
        files = {file.host_path: file.edited(its) for file, its in by_file.items()}
        for file, its in by_file.items():
            may_break = any(edit.is_hunk for edit in its) and file.scopes[0]
            if may_break and not outline(files[file.host_path]):
                return Attempt(flips=None, edits=edits)
        return replace(self.host.lay(files), edits=edits)

    def _repairs(self, attempt: Attempt, spare: Sequence[Edit]) -> list[Edit]:
        """Find edits for the names in the message, else in the failing line or function."""
        laid = [*attempt.edits, *self.needs(attempt.edits)]
        code, message = last_frame(attempt.error)
        named = set(_NAMED_IN_ERROR.findall(message))
        functions = [{frame.function} for frame in package_frames(attempt.error)[:-3:-1]]
        for names, edits in (
            (named, spare),
            (named, self._additions(named)),
            *((names, spare) for names in (set(re.findall(r"\w+", code)), *functions)),
        ):
            if found := [e for e in edits if e.binds & names and not any(map(e.overlaps, laid))]:
                return found[:_MOST_ADDED_EDITS]
        return []

    def _additions(self, names: Collection[str]) -> Iterable[Edit]:
        """Parsing every file would take seconds, so their text is searched first."""
        either = "|".join(map(re.escape, names))
        defined = re.compile(rf"\b(def|class|import) ({either})\b|\b({either}) ?[=:,]")
        for file in self.files if names else ():
            if file.is_new or any(map(defined.search, set(file.donor) - set(file.host))):
                yield from (edit for edit in file.definitions if edit.is_addition)

"""Finding a past in which the workload passed, to be the old side of `torchbisect deps`."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from itertools import chain, islice

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.cli.commands.deps_sides import prepare_sides
from torchbisect.cli.commands.deps_trials import Trials
from torchbisect.cli.commands.loading import require_command
from torchbisect.cli.commands.resources import Resources
from torchbisect.envs import pythons
from torchbisect.envs.index import Index
from torchbisect.envs.machines import Machine, Python
from torchbisect.model.errors import InputError
from torchbisect.model.records import Run
from torchbisect.options import Options
from torchbisect.search import failures, soundness, tracebacks
from torchbisect.search.upgrade_plan import NEW, OLD, Past, UpgradeSides
from torchbisect.system import logs, units
from torchbisect.workload import Workload
from torchbisect.workload.distributions import DISTRIBUTIONS, may_provide
from torchbisect.workload.project.declared import Declared, name_of, pinned_version
from torchbisect.workload.project.project import Project
from torchbisect.workload.project.project_file import git
from torchbisect.workload.project.states import State

_log = logging.getLogger(__name__)
_VERSIONS_BACK = (0, 1, 3, 7, 15)
_PIN_FILES = ("requirements.txt", "pyproject.toml", "setup.py", "setup.cfg")
_DAYS_BACK = (90, 365, 730, 1460)
_FIRST_DAY = date(2018, 10, 1)
"""Before this, few packages had wheels for Python 3.7."""
_MOST_FOR_A_BETTER = 2
"""So many more pasts are tried once one explains a part of the failures."""
_INSTALLING = r"(?m)(?:pip3? install |^deps *=(?:.*\n[ \t])*|_requires? *= *\[[^\]]*).*"
_LISTS_OF_PACKAGES = {
    **dict.fromkeys(("*requirements*", "requirements/*"), r"(?m)^[\w.-]+"),
    **dict.fromkeys(("setup*", "tox.ini", ".travis.yml", ".github/workflows/*"), _INSTALLING),
}
"""Where a project may say what to install, and what that looks like there."""


class PastSearch:
    def __init__(
        self,
        resources: Resources,
        options: Options,
        workload: Workload,
        machine: Machine,
        device: str,
    ) -> None:
        self.passed_over: list[Past] = []
        self._resources, self._options, self._workload = resources, options, workload
        self._machine, self._device = machine, device

    def choose(self, given: State | None, new: State) -> Trials:
        """Take the given side unless it fails as the new one does, and else the best past."""
        best: Trials | None = None
        refusal: InputError | None = None
        most, patience = 0, _MOST_FOR_A_BETTER
        pasts = _pasts(self._resources, given, new)
        while old := next(pasts, None):
            try:
                trials = self._trials(old, new)
            except _DoesNotInstall as problem:
                if old is given and not old.day:
                    raise problem.error from None
                _log.debug("%s is no side: %s", old.name, problem.error.message)
                if not refusal:  # this raises if it is the new side's fault
                    self._sides(new, new)
                refusal = refusal or problem.error
                self.passed_over.append(Past(old.name, None))
                continue
            if not trials and old is given:
                raise InputError(
                    f"{old.name} and {new.name} give the same packages.",
                    "For --from, give a lock file or a date from before the change. If the files"
                    " pin nothing, or the index has no upload times, both sides get today's"
                    " versions.",
                )
            if not trials:
                continue
            before, after = trials.whole.run(OLD), trials.whole.run(NEW)
            if not given and not best and not self._fails(after) and not after.skip:
                raise InputError(
                    f"The workload passes with {new.name}, so there is no failure to trace.",
                    "To compare it with an earlier state all the same, give that with --from.",
                )
            explained = len(failures.regressions(before, after))
            if not best or explained > most or self._is_enough(before, after):
                best, most = trials, explained
            if self._is_enough(before, after):
                break
            self.passed_over.append(Past(old.name, before))
            trials.close_journals(finished=True)
            if python := self._later_python(old, trials):
                again = replace(old, declared=replace(old.declared, python=python))
                pasts = chain([again], pasts)
            if most and (patience := patience - 1) < 0:
                break
        if not best:
            raise refusal or InputError("There is no past to try.", "Give one with --from.")
        return best

    def _later_python(self, old: State, trials: Trials) -> Python | None:
        """A past with a failure of its own may have had the Python that was new on its day."""
        if not old.day or old.declared.python or self._options.interpreter:
            return None
        ends = (failures.errors(trials.whole.run(end)).values() for end in (OLD, NEW))
        before, after = ({*map(tracebacks.gist, errors)} for errors in ends)
        newest = min(pythons.of_day(old.day + timedelta(365)), trials.new.pinned.python)
        return newest if before - after and newest > trials.old.pinned.python else None

    def _fails(self, run: Run) -> bool:
        return self._options.predicate.fails(run)

    def _is_enough(self, old: Run, new: Run) -> bool:
        """Tell whether no other past could say more about what the new side does."""
        if not self._fails(new) or new.skip or (failures.works(old) and not self._fails(old)):
            return bool(new.skip) or not old.skip
        if soundness.of_ends(old, new):
            return True
        if failing := failures.errors(new):
            return len(failures.regressions(old, new)) == len(failing)
        return failures.works(old)

    def _trials(self, old: State, new: State) -> Trials | None:
        """Run both sides, with the packages that they turn out to lack, unless they are equal."""
        resources = self._resources
        while True:
            try:
                sides = self._sides(old, new)
            except InputError as error:
                raise _DoesNotInstall(error) from None
            if not sides.mixes.everything:
                return None
            differences = units.plural(len(sides.mixes.everything), "difference")
            resources.progress.tell(f"From {old.name} (old) to {new.name} (new): {differences}.")
            trials = Trials(resources, self._options, self._workload, self._device, sides)
            after, before = trials.whole.run(NEW), trials.whole.run(OLD)
            present = {*self._workload.requirements, *sides.mixes.old.pins, *sides.mixes.new.pins}
            added = sorted(_lacked_by(before, resources.resolver.project) - present)
            if added:
                resources.progress.tell(f"Both sides also get {units.listed(added)}.")
                requirements = (*self._workload.requirements, *added)
                self._workload = replace(self._workload, requirements=requirements)
            elif _came_with_setuptools(trials, before):
                more = Declared(requirements=(Requirement("setuptools"),))
                old = replace(old, declared=Declared.of_all([old.declared, more]))
            else:
                require_command([after], new.name)
                return trials
            trials.close_journals(finished=True)

    def _sides(self, old: State, new: State) -> UpgradeSides:
        parts = self._workload, self._machine, self._device
        return prepare_sides(self._resources, self._options, old, new, *parts)


def _lacked_by(run: Run, project: Project | None) -> set[str]:
    """Anybody may publish under a module's name, so it has to be well known, or listed."""
    modules = tracebacks.missing_modules(run)
    may_lack_plugin = run.skip or (run.omission and run.omission.kind == "fixture")
    if not project or not (modules or may_lack_plugin):
        return set()
    listed = {name for group in project.optional.values() for name in group.names}
    for files, pattern in _LISTS_OF_PACKAGES.items():
        for file in project.folder.glob(files):
            with logs.suppressed(OSError):
                lists = " ".join(re.findall(pattern, file.read_text("utf-8", "replace")))
                listed |= {canonicalize_name(word) for word in re.findall(r"[\w.-]+", lists)}
    found = {name for name in listed if may_lack_plugin and name.startswith("pytest-")}
    for module in modules:
        fitting = sorted((name for name in listed if may_provide(name, module)), key=len)
        found |= {*fitting[:1]} or {DISTRIBUTIONS.get(module, "")}
    return found - {"", project.name, "setuptools"}


class _DoesNotInstall(Exception):
    def __init__(self, error: InputError) -> None:
        self.error = error


def _came_with_setuptools(trials: Trials, run: Run) -> bool:
    """Every virtualenv had it until Python 3.12, so projects did not ask for it."""
    old = trials.old.pinned
    is_needed = bool({"pkg_resources", "setuptools"} & {*tracebacks.missing_modules(run)})
    has_it = "setuptools" in {*old.pins, *trials.sides.old.declared.names}
    return is_needed and old.python < (3, 12) and not has_it


def _pasts(resources: Resources, given: State | None, new: State) -> Iterator[State]:
    """Yield the given side, the pins in git's history, the last commit's date, and earlier ones."""
    project = resources.resolver.project
    if given:
        yield given
    if given and not given.day and not project:
        return
    start = (given and given.day) or new.day or date.today()
    if project:
        yield from islice(_pins_in_git(resources, project), len(_VERSIONS_BACK))
        for _, day in _commits(project, ".", 1):
            if day < start:
                yield State(day.isoformat(), Declared(), day)
                start = day
    earlier = (max(start - timedelta(days), _FIRST_DAY) for days in _DAYS_BACK)
    for day in dict.fromkeys(day for day in earlier if day < start):
        yield State(day.isoformat(), Declared(), day)


def _pins_in_git(resources: Resources, project: Project) -> Iterator[State]:
    """What is no lock file is resolved as of its commit's day, where it leaves anything open."""
    files = [project.lock_file] if project.lock_file else map(project.folder.joinpath, _PIN_FILES)
    versions = []
    for file in filter(os.path.isfile, files):
        commits = _commits(project, str(file), _VERSIONS_BACK[-1] + 1)
        places = {min(place, len(commits) - 1) for place in _VERSIONS_BACK if commits}
        versions += [(*commits[place], os.path.relpath(file)) for place in sorted(places)]
    versions.sort(key=lambda version: version[1], reverse=True)
    for commit, day, path in versions:
        try:
            state = resources.resolver.read(f"{commit}:{path}")
        except InputError:
            continue
        pinned = [name_of(one) for one in state.declared.requirements if pinned_version(one)]
        if project.lock_file:
            yield state
        elif pinned:
            index = Index(resources.sources, resources.cache.pages, fresh=False)
            has_dates = any(wheel.uploaded for name in pinned[:3] for wheel in index.wheels(name))
            yield replace(state, day=max(day, _FIRST_DAY)) if has_dates else state


def _commits(project: Project, path: str, most: int) -> list[tuple[str, date]]:
    """List the last commits that changed `path`, if the project is in a repository."""
    with logs.suppressed(InputError):
        words = "log", f"-{most}", "--format=%h %ct", "--", path
        lines = git("-C", str(project.folder), *words, about=path).decode().splitlines()
        return [(name, date.fromtimestamp(int(time))) for name, time in map(str.split, lines)]
    return []

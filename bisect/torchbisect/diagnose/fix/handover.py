"""The files that fix a change. Each is kept only if it was run, and worked."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from packaging.version import Version

from torchbisect.compare.costs import cost
from torchbisect.compare.errors import changed_tests
from torchbisect.diagnose.case import Case
from torchbisect.diagnose.cause.cause import Cause, Proof
from torchbisect.diagnose.cause.edits import FilePair
from torchbisect.diagnose.cause.proof import narrow
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.swaps import Host, Transplant
from torchbisect.diagnose.fix import regression, texts
from torchbisect.model.records import Overlay, Setup
from torchbisect.model.result import Suite

PATCH = "fix.patch"
_MOST_OTHER_RELEASES, _TRIES_OF_HUNKS = 5, 60
_GUARDED_IMPORT = re.compile(r"^( *)try: (.*)\n\1except ImportError: pass$", re.MULTILINE)


class Lacking(Enum):
    """Each member is a reason why a file is missing."""

    NATIVE = auto()
    UNPROVED = auto()
    NO_CURE = auto()
    OTHER_PACKAGE = auto()
    SHIM_FAILED = auto()
    COST = auto()
    NO_SCRIPT = auto()
    NO_ASSERTION = auto()
    FAILED = auto()


@dataclass
class Handover:
    patch: str = ""
    shim: str = ""
    test: str = ""
    releases: list[str] = field(default_factory=list)
    """The shim worked on these."""
    suite: Suite | None = None
    lacks: list[Lacking] = field(default_factory=list)


def wanted_release(case: Case, *, newer_first: bool) -> str:
    """Return the side that passes or costs less, or else the one that the user had first."""
    sides, (first, second) = case.change.sides, (case.old, case.new)
    if newer_first:
        first, second = second, first
    if sides.metric:
        return min(first, second, key=lambda side: cost(side.typical)).version
    mended = sides.predicate.fails(first.typical) and not sides.predicate.fails(second.typical)
    return second.version if mended else first.version


def patch_and_shim(case: Case, cause: Cause, release: str) -> Handover:
    """`release` is the side whose behaviour is wanted."""
    if not cause.proof:
        return Handover(lacks=[Lacking.NATIVE if cause.native else Lacking.UNPROVED])
    broken, wanted = _sides(case, release)
    cured = cured_files(cause.proof, broken)
    if not cured or not _works(broken, cured):
        return Handover(lacks=[Lacking.NO_CURE])
    installed = broken.read(list(cured))
    ends = texts.line_ends(broken, installed)
    if ends.keys() != installed.keys():
        return Handover(lacks=[Lacking.OTHER_PACKAGE])
    package, name = case.options.package, texts.shim_name(broken)
    title = f"This gives {package} {broken.version} the behaviour of {wanted.version}."
    patch = texts.patch(title, installed, cured, ends)

    def shim_for(releases: list[str]) -> str:
        return texts.shim(broken, wanted, installed, cured, sorted(releases, key=Version))

    sides = [broken, *_others_like(case, broken)]
    shim = shim_for([side.version for side in sides])
    first = {"sitecustomize.py": f"import {name}", f"{name}.py": shim}
    if not _works(broken, first):
        return Handover(patch=patch, lacks=[Lacking.SHIM_FAILED])
    sides = [side for side in sides if side is broken or _works(side, first)]
    releases = sorted((side.version for side in sides), key=Version)
    suite = _suite(sides[-1], first)
    return Handover(patch, shim_for(releases), releases=releases, suite=suite)


def cured_files(proof: Proof, broken: Side) -> dict[str, str]:
    """Return the new text of each file, or nothing if the cause can't be moved that way.

    The proof may have run in the other direction, and it may have mended only the headline.
    """
    proved, same_direction = [*proof.edits, *proof.needs], proof.host.likeness is broken.likeness
    files = list(dict.fromkeys(edit.file for edit in proved))
    if not same_direction:
        files = [
            FilePair(file.donor_path, file.host_path, file.donor_text, file.host_text)
            for file in files
            if file.host_text is not None
        ]
    transplant = Transplant(Host(broken), files)
    definitions = [edit for file in files for edit in file.definitions]
    names = {one.name for edit in proved for one in (edit.old, edit.new) if one}
    for edits in (
        proof.edits if same_direction else [],
        [edit for edit in definitions if edit.short_name in names],
        definitions,
        [file.whole for file in files],
    ):
        if (attempt := transplant.attempt(edits, spare=definitions)).flips:
            attempt = narrow(transplant, attempt, tries_of_hunks=_TRIES_OF_HUNKS)
            guarded = {path: text or "" for path, text in attempt.files.items()}
            plain = {path: _GUARDED_IMPORT.sub(r"\1\2", text) for path, text in guarded.items()}
            return plain if transplant.host.lay(plain).flips else guarded
    return {}


def with_test(found: Handover, case: Case, script: str, release: str) -> Handover:
    if not script:
        lack = Lacking.COST if case.options.metric else Lacking.NO_SCRIPT
        return replace(found, lacks=[*found.lacks, lack])
    if test := regression.regression_test(script, *_sides(case, release)):
        return replace(found, test=test)
    return replace(found, lacks=[*found.lacks, Lacking.NO_ASSERTION])


def _sides(case: Case, release: str) -> tuple[Side, Side]:
    """Return the broken side and the wanted one, whose results have to come back too."""
    broken, wanted = (case.old, case.new) if release == case.new.version else (case.new, case.old)
    return replace(broken, strict=case.strict), wanted


def _works(broken: Side, files: Overlay) -> bool:
    return bool(broken.experiment(files)[1]) and Host(broken).confirms(files)


def _others_like(case: Case, broken: Side) -> list[Side]:
    """Return the releases beyond the broken one that were seen to behave like it, in order."""
    versions = list(case.device.releases.versions)
    if broken.version == case.change.before:
        versions.reverse()
    found = []
    for version in versions[versions.index(broken.version) + 1 :]:
        if any(map(broken.shows, case.runs_of(version)[:1])):
            request = replace(broken.request, candidate=case.lab.candidate(Setup(version)))
            found.append(replace(broken, version=version, request=request))
    return found[-_MOST_OTHER_RELEASES:]


def _suite(side: Side, shim: Overlay) -> Suite | None:
    """Run all of a project's tests with the shim and without it."""
    workload, typical = side.request.workload, side.typical
    request = replace(side.request, watch=None, expect=None, metric=None)
    if workload.runs_tests:
        words = tuple(word for word in workload.command if "::" not in word)
        workload = replace(workload, command=words, only_tests=())
    elif workload.project and "pytest" in typical.setting.packages:
        words = "python", "-m", "pytest"
        workload = replace(workload, command=words, folder=workload.project.folder, path=None)
        request = replace(request, arguments=())
    else:
        return None
    request = replace(request, workload=workload, timeout=max(request.timeout, 3600))
    plain, shimmed = side.run(request), side.run(replace(request, overlay=shim))
    if not plain.tests:
        return None
    meant = changed_tests(side.sides.old, side.sides.new)
    results = {name: test.status for name, test in shimmed.tests.items()}
    others = {
        name: results.get(name, "not run")
        for name, test in plain.tests.items()
        if name not in meant and results.get(name) != test.status
    }
    return Suite(release=side.version, tests=len(plain.tests), others=others)

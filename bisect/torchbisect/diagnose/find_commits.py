"""Looking in the package's history for the commit behind a change."""

from __future__ import annotations

import csv
from functools import partial
from pathlib import Path

from torchbisect.compare.sides import Likeness
from torchbisect.diagnose.case import Case
from torchbisect.diagnose.cause import grafts
from torchbisect.diagnose.cause.experiments import Experiments
from torchbisect.diagnose.cause.side import Read, Side
from torchbisect.diagnose.commit import address, clues, repository
from torchbisect.diagnose.commit.commits import Lead, name_commits
from torchbisect.diagnose.commit.notes import HistoryNote, Lack, NoHistory
from torchbisect.diagnose.commit.proof import Ways
from torchbisect.diagnose.shrink.trials import run_alone
from torchbisect.envs.torch import REPOSITORIES
from torchbisect.model.records import Overlay
from torchbisect.model.result import Commit, Explanation
from torchbisect.system.addresses import is_remote
from torchbisect.workload import Workload

_EXPERIMENTS = 100
_NATIVE = (".so", ".pyd", ".dylib", ".dll")


def find_commits(case: Case, explanation: Explanation, histories: Path) -> list[Commit]:
    """`histories` is the folder of fetched repositories. Raises `NoHistory` with the reason."""
    options, old, new = case.options, case.old, case.new
    may_contact_upstream = not (options.index or options.find_links or options.offline)
    if not options.commits or not (options.repo or may_contact_upstream):
        return []
    package = options.package
    wheel = new.request.candidate.wheel
    if package in REPOSITORIES:
        upstream = f"https://github.com/{REPOSITORIES[package]}"
    else:
        upstream = address.in_metadata(new.dist_info("METADATA"), wheel.url if wheel else "")
    where = str(case.options.repo or upstream)
    if not where:
        raise NoHistory(HistoryNote(Lack.ADDRESS, package))
    ends = (
        repository.Endpoint(package, old.version, old.typical.setting.commit),
        repository.Endpoint(package, new.version, new.typical.setting.commit),
    )
    if is_remote(where):
        history = repository.fetched(where, histories, ends)
    else:
        history = repository.in_clone(Path(where), ends)
    web_page = address.web_page(where) or address.web_page(upstream)
    commits = name_commits(history, _lead(case, explanation), web_page)
    if not commits:
        raise NoHistory(HistoryNote(Lack.LIKELY_COMMIT, f"{old.version} and {new.version}"))
    return commits


def _lead(case: Case, explanation: Explanation) -> Lead:
    change, old, new = case.change, case.old, case.new
    source, kind = case.lab.workload.source, case.options.metric or change.kind
    files = [row[0] for row in csv.reader(new.dist_info("RECORD").splitlines()) if row]
    # One run says nothing about a behaviour that shows only now and then.
    steady = not change.basis.flaky
    return Lead(
        module=new.typical.setting.module,
        clues=clues.gather(kind, explanation, source, old.typical, new.typical),
        context=f"{source} {case.lab.device}",
        cause=grafts.proved_files(explanation),
        native=explanation.native,
        pure=bool(files) and not any(file.endswith(_NATIVE) for file in files),
        ways=_ways(old, new, grafts.proved_names(explanation)) if steady else None,
        run=None if case.options.metric else partial(_printed, old, new),
        experiments=new.affordable(_EXPERIMENTS),
    )


def _printed(old: Side, new: Side, source: str) -> tuple[set[str], set[str]]:
    script = Workload(name="added_test.py", source=source)
    before, after = (set(run_alone(side, script).stdout.splitlines()) for side in (old, new))
    return before, after


def _ways(old: Side, new: Side, names: frozenset[str]) -> Ways:
    hosts = {side.likeness: Experiments(side) for side in (old, new)}

    def on(wheel: Likeness) -> Experiments:
        """Each round has to measure afresh."""
        return Experiments(hosts[wheel].host) if new.rounds else hosts[wheel]

    def lay_files(wheel: Likeness, files: Overlay, read: Read) -> Likeness:
        return on(wheel).lay(files, read).likeness

    def graft_definitions(wheel: Likeness, files: Overlay, _: Read) -> Likeness:
        texts = {file: text for file, text in files.items() if text is not None}
        return grafts.graft(on(wheel), texts, names).likeness

    return Ways(lay_files, graft_definitions, new.rounds)

"""Predicting which release brings a change, from the source of releases that are not installed.

The code behind the difference between two installed releases is taken from one in between, and
laid over them. Where that does not run, the suspects are the releases in which the error's words
came or went, or else those in which the code changed.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, zip_longest

from torchbisect.diagnose.cause import locations, markers
from torchbisect.diagnose.cause.direction import StudiedSide
from torchbisect.diagnose.cause.experiments import Budget, OutOfBudget
from torchbisect.diagnose.cause.hosts import Host
from torchbisect.diagnose.cause.investigation import studied_sides
from torchbisect.diagnose.cause.markers import Marker
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.sources import Sources
from torchbisect.search.bisect import Bisection, middle
from torchbisect.system import logs

_MOST_FILES = 4
_MOST_UNDECIDED = 4
_EXPERIMENTS = 30


def predict(kind: str, old: Side, new: Side, sources: Sources) -> dict[str, float]:
    """The releases that may be the first to behave as `new`, each with its chance."""
    versions = sources.versions
    if missing := locations.of_missing_name(old, new):
        return _evenly(_marked(sources, versions, markers.of_name(old, new, missing.operation)))
    sources.read(middle(versions), [])  # a server without ranges is found out before any run
    pair = studied_sides(kind, old, new)
    paths = _suspect_files(*pair)
    budget = Budget(_EXPERIMENTS)
    # Newer releases tend to keep what older code needs, so the new side is tried first.
    hosts = [Host(studied, sources, budget) for studied in reversed(pair)]
    in_code = True
    with logs.suppressed(OutOfBudget):
        if left := _by_overlays(hosts, paths):
            versions = left
        else:
            in_code = not any(host.ignores(paths) for host in hosts)
    if len(versions) == 2:
        return {versions[1]: 1}
    suspects = _marked(sources, versions, markers.of_messages(old, new, paths))
    if in_code and not suspects:
        suspects = sources.changes(versions, paths[:1], hosts[0].suspect_code)
    return _evenly(suspects)


def _suspect_files(old: StudiedSide, new: StudiedSide) -> list[str]:
    """Those of the package that differ between the sides, the nearest to the change first."""
    package = new.side.typical.setting.module
    leads = chain.from_iterable(zip_longest(new.leads, old.leads))
    places = filter(None, (*leads, *new.survey.functions, *old.survey.functions))
    own = list(dict.fromkeys(path for path, _ in places if path.partition("/")[0] == package))
    own = own[: 4 * _MOST_FILES]
    before, after = old.side.read(own), new.side.read(own)
    return [path for path in own if before.get(path) != after.get(path)][:_MOST_FILES]


def _by_overlays(hosts: list[Host], paths: list[str]) -> list[str]:
    """From the last release that is predicted to be old to the first that is predicted new."""
    for some in dict.fromkeys((tuple(paths[:1]), tuple(paths))):
        for host in hosts:
            if host.ignores(some):
                break
            if left := _bisect(host, some):
                return left
    return []


def _bisect(host: Host, paths: Sequence[str]) -> list[str]:
    """Nothing, unless some release's code has flipped the host."""
    versions = host.sources.versions
    search = Bisection[str, bool](versions)
    search.record(host.side.version, False)
    search.record(host.opposite, True)
    answers = [host.flips(host.opposite, paths)]
    with logs.suppressed(OutOfBudget):
        while answers.count(None) < _MOST_UNDECIDED and (version := search.select()):
            untried = next(search.changes()).untried
            place = untried.index(version)
            for half in filter(None, ([version], untried[:place], untried[place + 1 :])):
                host.sources.begin(middle(half), paths)
            answers.append(flips := host.flips(version, paths))
            if flips is None:
                search.skip(version)
            else:
                search.record(version, flips)
    if not any(answers):
        return []
    gap = next(search.changes())
    return versions[versions.index(gap.before) : versions.index(gap.after) + 1]


def _marked(sources: Sources, versions: list[str], found: list[Marker]) -> list[str]:
    """The releases in which one of the markers comes or goes."""
    if not found:
        return []
    paths = sorted({marker.path for marker in found})
    return sources.changes(versions, paths, lambda texts: [one.is_in(texts) for one in found])


def _evenly(suspects: list[str]) -> dict[str, float]:
    return {version: 1 / len(suspects) for version in suspects}

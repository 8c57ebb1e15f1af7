"""A search through releases that reads their source first, so that it installs fewer of them.

The code behind the difference between two installed releases is taken from one in between, and
laid over them. Where that does not run, the suspects are the releases in which the error's words
came or went.
"""

from __future__ import annotations

import ast
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import resolve_name
from itertools import chain, zip_longest

from torchbisect.diagnose.case import Case
from torchbisect.diagnose.cause import locations, selection
from torchbisect.diagnose.cause.edits import Edit, Texts, changed_files
from torchbisect.diagnose.cause.investigation import Investigation
from torchbisect.diagnose.cause.proof import StudiedSide
from torchbisect.diagnose.cause.swaps import Host, Transplant, module_files
from torchbisect.envs import remote_wheel
from torchbisect.model.records import Choices, Run, Setup
from torchbisect.search.bisect import Bisection, middle
from torchbisect.search.criterion import SLOW_SECONDS
from torchbisect.search.evidence import Stretch, Wanted
from torchbisect.search.plan import DeviceSearch

_log = logging.getLogger(__name__)
_FEWEST_PREDICTED = 4
"""Among fewer releases, halving installs no more than the two that a prediction needs."""
_MOST_FILES, _MOST_UNDECIDED, _EXPERIMENTS = 4, 4, 30
_WORDS = re.compile(r"[A-Za-z][A-Za-z ]{14,}[A-Za-z]|(?<=')[A-Za-z_]\w+(?=')")
Marker = tuple[str, str]
"""This is a path, and a pattern that the file has in some releases only."""


class PredictedSearch:
    """A prediction only orders the runs. After one that fails, this is the plain search."""

    def __init__(self, device: DeviceSearch) -> None:
        self.evidence = device.search.evidence
        self._device, self._search, self._lab = device, device.search, device.lab
        options = device.lab.options
        self._predicting = not (options.metric or options.offline or device.lab.workload.compiles)

    def next(self) -> Wanted | None:
        wanted = self._search.next()
        if not wanted or not self._predicting:
            return wanted
        ahead = tuple(filter(None, map(self._without_installs, wanted.ahead)))
        wanted = replace(wanted, later=self._without_installs(wanted.later), ahead=ahead)
        if not wanted.unpredicted:
            return wanted
        if choices := self._without_installs(wanted.choices):
            return replace(wanted, choices=choices)
        try:
            suspects = self._predict(wanted.unpredicted)
        except Exception:  # the search is as right without it
            _log.debug("the prediction failed", exc_info=True)
            suspects = []
        _log.debug("the change is predicted in %s", suspects or "no release")
        self._search.predictions[wanted.unpredicted] = {one: 1 / len(suspects) for one in suspects}
        self._predicting = bool(suspects)
        return self.next()

    def _without_installs(self, choices: Choices) -> Choices:
        """Leave out the installs that a prediction may save."""
        if len(choices) < _FEWEST_PREDICTED:
            return choices
        return {setup: gain for setup, gain in choices.items() if self._lab.has(setup)}

    def _predict(self, stretch: Stretch) -> list[str]:
        change = self._search.describe(stretch)
        case = Case(self._device, change)
        if change.flaky or case.old.seconds - case.old.typical.import_seconds > SLOW_SECONDS:
            return []
        versions = [change.before, *(setup.version for setup in stretch.between), change.after]
        activity = f"{change.before} → {change.after}: reading the source of the releases between"
        with self._lab.queue.progress.during(activity):
            return _Prediction(case, versions).suspects()


class _Prediction:
    def __init__(self, case: Case, versions: list[str]) -> None:
        self._case, self._versions = case, versions
        self._hosts = {side.version: Host(side) for side in (case.old, case.new)}
        self._texts: Callable[..., Texts] = cache(self._read)

    def suspects(self) -> list[str]:
        """Return the releases that may be the first with the new behaviour."""
        old, new = self._case.old, self._case.new
        if missing := locations.of_missing_name(old, new):
            return self._marked(self._versions, self._markers_of_name(missing.operation)[:1])
        self._read(middle(self._versions))  # a server without ranges is found out before any run
        studied = Investigation(self._case.change.kind, old, new).studied_sides()
        paths = self._suspect_files(*studied)
        left = self._by_overlays(studied, paths)
        if len(left) == 2:
            return left[1:]
        words = sorted(_words(old.typical) ^ _words(new.typical))
        markers = self._telling(paths, [(path, rf"\b{one}\b") for path in paths for one in words])
        return self._marked(left or self._versions, markers) or left[1:]

    def _read(self, version: str, *paths: str) -> Texts:
        if version in self._hosts:
            return self._hosts[version].side.read(paths)
        wheel = self._case.lab.candidate(Setup(version)).wheel
        assert wheel
        return remote_wheel.read(self._case.device.releases.catalog.index, wheel, paths)

    def _suspect_files(self, old: StudiedSide, new: StudiedSide) -> list[str]:
        """Return the package's files that differ between the sides, the most suspect first."""
        package = new.side.typical.setting.module
        leads = chain.from_iterable(zip_longest(new.leads, old.leads))
        places = filter(None, (*leads, *new.survey.functions, *old.survey.functions))
        own = list(dict.fromkeys(path for path, _ in places if path.partition("/")[0] == package))
        own = own[: 4 * _MOST_FILES]
        before, after = old.side.read(own), new.side.read(own)
        return [path for path in own if before.get(path) != after.get(path)][:_MOST_FILES]

    def _by_overlays(self, studied: Sequence[StudiedSide], paths: list[str]) -> list[str]:
        """Return the releases from the last that seems old to the first that seems new."""
        for some in dict.fromkeys((tuple(paths[:1]), tuple(paths))):
            # Newer releases tend to keep what older code needs, so the new side is tried first.
            for host, donor in (studied[::-1], studied):
                answers = [self._flips(host, donor.side.version, some)]
                if answers[0] is False:
                    break
                search = Bisection[str, bool](self._versions)
                search.record(host.side.version, False)
                search.record(donor.side.version, True)
                while answers.count(None) < _MOST_UNDECIDED and (version := search.select()):
                    answers.append(flips := self._flips(host, version, some))
                    if flips is None:
                        search.skip(version)
                    else:
                        search.record(version, flips)
                if any(answers):
                    gap, place = next(search.changes()), self._versions.index
                    return self._versions[place(gap.before) : place(gap.after) + 1]
        return []

    def _flips(self, host: StudiedSide, version: str, paths: Sequence[str]) -> bool | None:
        """Lay that release's text of what ran in `paths`. Other files supply only what it needs."""
        if sum(len(each.experiments) for each in self._hosts.values()) >= _EXPERIMENTS:
            return None

        def lay(texts: Texts) -> tuple[bool | None, list[str]]:
            pairs = changed_files(host.side.read([*texts]), texts)
            transplant = Transplant(self._hosts[host.side.version], pairs)
            files = [file for file in pairs if file.host_path in paths]
            edits = selection.in_use(files, selection.Ranks(host.ran, []), host.survey.names)
            attempt = transplant.attempt(edits, [e for file in files for e in file.definitions])
            laid = [*attempt.edits, *transplant.needs(attempt.edits)]
            return attempt.flips, sorted(set(_imported(laid, attempt.error)))

        texts = self._texts(version, *paths)
        flips, more = lay(texts)
        return lay({**texts, **self._texts(version, *more)})[0] if flips is None and more else flips

    def _markers_of_name(self, dotted: str) -> list[Marker]:
        """One side's module lacks the name. A compiled one may at least be documented there."""
        module, _, name = dotted.rpartition(".")
        stem = module.replace(".", "/")
        paths = [*module_files(module, name), f"{stem}/__init__.pyi", f"{stem}/*.py"]
        before, after = (self._texts(version, *paths) for version in self._hosts)
        both = [path for path in (*paths, *sorted(before)) if path in before and path in after]
        bound = rf"(?m)(\b(def|class|import|as) |^ *['\"]?){name}\b['\"]? *([(:=,]|$)"
        markers = [(path, "") for path in module_files(dotted)] + [(path, bound) for path in both]
        return self._telling(paths, markers + [(path, rf"\b{dotted}\b") for path in both])

    def _telling(self, paths: list[str], markers: list[Marker]) -> list[Marker]:
        before, after = (self._texts(version, *paths) for version in self._hosts)
        return [marker for marker in markers if _has(before, marker) != _has(after, marker)]

    def _marked(self, versions: list[str], markers: list[Marker]) -> list[str]:
        """Return the releases in which one of the markers comes or goes."""
        search = Bisection[str, list[bool]](versions)
        while markers and (version := search.select()):
            texts = self._texts(version, *dict(markers))
            search.record(version, [_has(texts, marker) for marker in markers])
        return [gap.after for gap in search.changes()]


def _has(texts: Texts, marker: Marker) -> bool:
    path, pattern = marker
    return path in texts and bool(re.search(pattern, texts[path]))


def _words(run: Run) -> set[str]:
    return set(_WORDS.findall("\n".join([run.error.message if run.error else "", *run.warnings])))


def _imported(edits: list[Edit], error: str) -> Iterator[str]:
    """Yield the files from which the edits import a name that the error complains of."""
    for edit in edits:
        node = edit.new.node if edit.new else None
        if isinstance(node, ast.ImportFrom) and f"'{edit.name}'" in error:
            package = edit.file.donor_path.rpartition("/")[0].replace("/", ".")
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from module_files(module, edit.name)

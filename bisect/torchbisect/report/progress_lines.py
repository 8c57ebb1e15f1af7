"""The lines that tell how a search is getting on."""

from collections.abc import Iterator
from enum import Enum

from packaging.version import Version

from torchbisect.model.records import Run, Setup
from torchbisect.options import Options
from torchbisect.report.behaviour import behaviour_text, run_text
from torchbisect.report.repairs import repair_text
from torchbisect.run.lab import Lab
from torchbisect.run.release_range import ReleaseRange
from torchbisect.search.evidence import Wanted
from torchbisect.search.loop import OnFirstRun, Search
from torchbisect.search.narrowing import ReleaseSearch
from torchbisect.system import units
from torchbisect.workload import Workload


class Sign(Enum):
    """This is a reason to think that a workload is about a package."""

    BOUNDS = "the bounds are releases of it"
    REPOSITORY = "the repository is its own"
    VERSIONS = "the text gives versions of it"
    RELEASES = "numbers in the text are releases of it"
    TITLE = "the title names it"
    TRACEBACK = "the traceback goes into it"
    TEXT = "the text names it"
    LISTED = "the text lists its version"


def chosen_package(package: str, name: str, signs: list[Sign], others: list[str]) -> str:
    if not others:
        return f"Bisecting {package}, the only package that {name} uses."
    reasons = units.listed([sign.value for sign in signs[:2]])
    reasons = f"as {reasons}" if signs else f"the likeliest of the packages that {name} uses"
    return f"Bisecting {package}, {reasons}. `--package` chooses another, such as {others[0]}."


def named_releases(package: str, versions: list[str]) -> str:
    return f"The search starts from what the text names: {package} {units.listed(versions)}."


def loaded(workload: Workload, options: Options, resumed_runs: int) -> Iterator[str]:
    name = workload.name
    unknown = [one for one in workload.unknown_imports if one.lower() not in options.package]
    if unknown and not options.with_:
        yield f"{name} imports {', '.join(unknown)}. If a package is needed, add it with --with."
    for repair in workload.repairs:
        yield f"{name}: {repair_text(repair)}"
    if resumed_runs:
        yield f"{name}: resuming after {units.plural(resumed_runs, 'run')}."


def outlook(releases: ReleaseRange, options: Options) -> str:
    usable, missing = len(releases.usable), releases.not_installed()
    text = f"{options.package} {releases.versions[0]} to {releases.versions[-1]}:"
    text += f" {units.plural(usable, 'release')}, {usable - len(missing)} cached."
    steps = usable if options.all else 2 + max(usable - 2, 0).bit_length()
    if downloads := min(steps, len(missing)):
        # Only an install finds out the size, since the dependencies are often the most of it.
        text += f" About {downloads} may be downloaded, and each says its size first."
    return text


def telling_runs(lab: Lab) -> OnFirstRun:
    return lambda setup, run, steps_left: _tell(lab, setup, _outcome(lab, run), steps_left)


class TellingSearch:
    """This tells of each release in terms of the difference that `search` follows.

    That is not known until both ends have run, so it is then said of them in a line of its own.
    """

    def __init__(self, search: Search, releases: ReleaseSearch, lab: Lab) -> None:
        self.evidence = search.evidence
        self._search, self._releases, self._lab = search, releases, lab
        self._told: dict[str, str] = {}
        self._is_followed = False
        self._wanted: Wanted | None = None
        self._announced: set[tuple[str, str]] = set()

    def next(self) -> Wanted | None:
        self._announce()
        self._wanted = wanted = self._search.next()
        if not self._is_followed:
            found = {version: self._releases.behaviour(Setup(version)) for version in self._told}
            now = {version: behaviour_text(one) for version, one in found.items() if one}
            self._is_followed = len({*now.values()}) > 1
            if self._is_followed and any(text != self._told[v] for v, text in now.items()):
                sides = "; ".join(f"{v} {now[v]}" for v in sorted(now, key=Version))
                self._lab.queue.progress.tell(f"Following this difference: {sides}")
        return wanted

    def first_run(self, setup: Setup, run: Run, steps_left: int | None) -> None:
        self._told[setup.version] = self._text(setup, run)
        _tell(self._lab, setup, self._told[setup.version], steps_left)
        self._announce()

    def _announce(self) -> None:
        """Name the change that is being confirmed, once."""
        wanted = self._wanted
        if not wanted or not wanted.confirms or wanted.confirms in self._announced:
            return
        self._announced.add(wanted.confirms)
        rest = ", and then the search goes on" if wanted.ahead else ""
        self._lab.queue.progress.tell(
            f"{self._lab.prefix}Probably {self._lab.options.package} {' → '.join(wanted.confirms)}"
            f" (unconfirmed). Both now run again{rest}."
        )

    def _text(self, setup: Setup, run: Run) -> str:
        behaviour = self._releases.behaviour(setup) if run.cost is None else None
        return behaviour_text(behaviour) if behaviour else _outcome(self._lab, run)


def _outcome(lab: Lab, run: Run) -> str:
    if run.status == "skipped":
        return f"skipped: {run_text(run)}"
    if run.status == "ok" and run.cost is not None:
        return units.measured(run.cost, lab.options.metric)
    return run_text(run)


def _tell(lab: Lab, setup: Setup, outcome: str, steps_left: int | None) -> None:
    left = f"  (about {steps_left} to go)" if steps_left else ""
    lab.queue.progress.tell(f"{lab.title(setup)}: {outcome}{left}")

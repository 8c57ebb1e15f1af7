"""The lines that tell how a search is getting on."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum

from torchbisect.model.records import Run, Setup
from torchbisect.options import Options
from torchbisect.report.behaviour import behaviour_text, run_text
from torchbisect.report.repairs import repair_text
from torchbisect.run.lab import Lab
from torchbisect.run.release_range import ReleaseRange
from torchbisect.search.loop import OnFirstRun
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
    downloads = min(steps, len(missing))
    sizes = [candidate.wheel.size or 0 for candidate in missing if candidate.wheel]
    if any(sizes):
        size = units.size(downloads * sum(sizes) / len(sizes))
        text += f" About {downloads} may be downloaded: {size}, and their dependencies."
    return text


def telling_runs(lab: Lab, search: ReleaseSearch | None = None) -> OnFirstRun:
    """With a `search`, a line says what sets the run apart from those of other releases."""

    def tell(setup: Setup, run: Run, steps_left: int | None) -> None:
        outcome = run_text(run)
        if run.status == "skipped":
            outcome = f"skipped: {outcome}"
        elif run.status == "ok" and run.cost is not None:
            outcome = units.measured(run.cost, lab.options.metric)
        elif search and (behaviour := search.behaviour(setup)):
            outcome = behaviour_text(behaviour)
        left = f"  (about {steps_left} to go)" if steps_left else ""
        lab.queue.progress.tell(f"{lab.title(setup)}: {outcome}{left}")

    return tell

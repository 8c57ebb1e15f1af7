"""`torchbisect triage`: many repros, searched together so that they share each install."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchbisect import report, workload
from torchbisect.cli.commands.diagnosis import diagnose
from torchbisect.cli.commands.loading import load_workload
from torchbisect.cli.commands.planning import plan_for
from torchbisect.cli.commands.reproducing import blame_a_dependency
from torchbisect.cli.commands.resources import Resources
from torchbisect.cli.commands.run import find_changes, needs_their_packages
from torchbisect.diagnose.case import Diagnoses
from torchbisect.model.errors import CommandError, InputError, MachineError
from torchbisect.model.progress import Progress
from torchbisect.model.result import Result
from torchbisect.options import Options
from torchbisect.report import outputs
from torchbisect.report.release_result import release_result
from torchbisect.report.run_files import keep_files
from torchbisect.run.installs import POLL_SECONDS
from torchbisect.search.plan import Plan
from torchbisect.system.credentials import without_credentials

OVERVIEW = "index.html"
_MOST_SEARCHES = 128
"""Those that wait for an install at the same time can share it."""


@dataclass
class Batch:
    entries: dict[str, report.Entry] = field(default_factory=dict)
    interrupted: bool = False
    machine_failed: bool = False


def triage(references: Sequence[str], folder: Path, options: Options, progress: Progress) -> Batch:
    options = options.checked()
    found = list(dict.fromkeys(_expand(references)))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Can't make {folder}: {error.strerror}.", "Choose another --out."
        ) from None
    outputs.check_writable(folder / OVERVIEW)
    with Resources(options, progress, batch=True) as resources:
        # A bad range is not any one repro's fault.
        for device in (options.device or ["cpu"]) if options.package else ():
            machine = resources.runner.machine(device, bool(options.sandbox))
            resources.releases(options, machine, device)
        return _Triage(resources, options, folder, found).run()


class _Triage:
    """The searches run in a pool, and this thread diagnoses and writes each when it ends."""

    def __init__(
        self, resources: Resources, options: Options, folder: Path, references: list[str]
    ) -> None:
        self._resources, self._options, self._folder = resources, options, folder
        self._batch = Batch(
            {one: report.Entry(_name(one), None, "Not reached.") for one in references}
        )
        self._plans: dict[str, Plan] = {}
        self._diagnoses: dict[str, Diagnoses] = {}
        """These are of the repros whose reports are yet to be written."""
        self._stems: dict[str, str] = {}

    def run(self) -> Batch:
        batch = self._batch
        with ThreadPoolExecutor(_MOST_SEARCHES) as pool:
            try:
                for reference in batch.entries:
                    with self._noting_failure(reference):
                        self._load(reference)
                self._bisect_all(pool)
            except KeyboardInterrupt:
                batch.interrupted = True
            finally:
                self._resources.queue.close()
        for reference in list(self._diagnoses):
            self._write(reference)
        outputs.write(str(self._folder / OVERVIEW), report.to_overview(batch.entries.values()))
        for plan in self._plans.values():
            plan.close_journals(finished=not batch.interrupted and not batch.machine_failed)
        return batch

    def _load(self, reference: str) -> None:
        resources, options = self._resources, self._options
        if not workload.is_link(reference) and Path(reference).is_dir():
            suffixes = ", ".join(workload.SUFFIXES)
            raise InputError(f"{reference} holds no repros.", f"They end in {suffixes}.")
        loaded = load_workload(reference, options)
        plan = plan_for(resources, reference, loaded, options)
        stem = self._unused_stem(Path(loaded.name).stem)
        for suffix in ("html", "json"):
            outputs.check_writable(self._folder / f"{stem}.{suffix}")
        self._plans[reference], self._diagnoses[reference] = plan, {}
        self._stems[reference] = stem

    def _bisect_all(self, pool: Executor) -> None:
        searches = {pool.submit(self._search, reference): reference for reference in self._plans}
        while searches:
            for search in wait(searches, POLL_SECONDS, FIRST_COMPLETED).done:
                reference = searches.pop(search)
                with self._noting_failure(reference):
                    search.result()
                    self._conclude(reference)

    def _conclude(self, reference: str) -> None:
        plan, result = self._plans[reference], None
        if found := needs_their_packages(plan):
            result = blame_a_dependency(self._resources, plan, found)
            if result.interrupted:
                raise KeyboardInterrupt
        self._diagnoses[reference].update(diagnose(self._resources, plan))
        self._write(reference, result)

    def _search(self, reference: str) -> None:
        plan = self._plans[reference] = find_changes(self._resources, self._plans[reference])
        self._resources.progress.tell(f"{_name(reference)}: {release_result(plan, {}).summary}")

    def _unused_stem(self, base: str) -> str:
        taken = {"index", *(stem.lower() for stem in self._stems.values())}
        stem, number = base, 1
        while stem.lower() in taken:
            number += 1
            stem = f"{base}-{number}"
        return stem

    def _write(self, reference: str, result: Result | None = None) -> None:
        plan, stem = self._plans[reference], self._stems[reference]
        diagnoses = self._diagnoses[reference]
        result = result or release_result(plan, diagnoses, interrupted=self._batch.interrupted)
        html, json = f"{stem}.html", f"{stem}.json"
        result = keep_files(result, plan.devices, str(self._folder / html))
        outputs.Outputs(html=str(self._folder / html), json=str(self._folder / json)).write(result)
        brief = replace(result, probes=[], releases=[])  # the overview needs no more
        self._batch.entries[reference] = report.Entry(_name(reference), brief, "", html, json)
        del self._diagnoses[reference]

    @contextlib.contextmanager
    def _noting_failure(self, reference: str) -> Iterator[None]:
        """One repro's failure goes into the overview, and the others go on."""
        try:
            yield
        except Exception as problem:
            self._batch.machine_failed |= isinstance(problem, MachineError | OSError)
            kind = "" if isinstance(problem, CommandError) else f"{type(problem).__name__}: "
            text = report.redact_text(f"{kind}{problem}")
            self._batch.entries[reference] = report.Entry(_name(reference), None, text)
            self._diagnoses.pop(reference, None)
            self._resources.progress.tell(f"{_name(reference)}: {text}")


def _name(reference: str) -> str:
    name = without_credentials(reference) if workload.is_link(reference) else reference
    return report.redact_text(name)


def _expand(references: Sequence[str]) -> Iterator[str]:
    for reference in references:
        if workload.is_link(reference) or not Path(reference).is_dir():
            yield reference
            continue
        files = [
            file
            for file in sorted(Path(reference).iterdir())
            if file.suffix.lower() in workload.SUFFIXES and file.is_file() and file.name[0] != "."
        ]
        yield from map(str, files or [Path(reference)])

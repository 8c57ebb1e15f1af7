"""`torchbisect triage`: many repros, searched together so that they share each install."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchbisect import report, workload
from torchbisect.model.errors import Failure, InputError, MachineError
from torchbisect.model.progress import Progress
from torchbisect.session.events import ReproDone
from torchbisect.session.options import Options
from torchbisect.session.session import Session
from torchbisect.stages import outputs
from torchbisect.stages.assemble import assemble
from torchbisect.stages.follow_up import follow_up
from torchbisect.stages.kept_files import keep_files
from torchbisect.stages.plan import Plan, make_plan
from torchbisect.stages.second_look import second_look
from torchbisect.tasks.release_task import ReleaseTask
from torchbisect.workload.fetch import without_credentials

OVERVIEW = "index.html"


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
    with Session(options, progress, batch=True) as session:
        for device in options.device or ["cpu"]:  # a bad range is not any one repro's fault
            machine = session.runner.machine(device, bool(options.sandbox))
            session.releases(machine, device, options.from_, options.to)
        return _Triage(session, folder).run(found)


@dataclass(eq=False)
class _Item:
    reference: str
    stem: str
    """Of its report's files."""
    plan: Plan


class _Triage:
    def __init__(self, session: Session, folder: Path) -> None:
        self._session, self._folder = session, folder
        self._batch = Batch()
        self._stems = {"index"}
        self._items: dict[ReleaseTask, _Item] = {}
        self._unfinished: dict[_Item, set[ReleaseTask]] = {}

    def run(self, references: list[str]) -> Batch:
        batch = self._batch
        for reference in references:
            name = without_credentials(reference) if workload.is_link(reference) else reference
            batch.entries[reference] = report.Entry(report.redact_text(name), None, "Not reached.")
        try:
            for reference in references:
                self._load(reference)
            for task, problem in self._session.scheduler.as_completed(self._items):
                self._finish(task, problem)
        except KeyboardInterrupt:
            batch.interrupted = True
            for item in self._unfinished:
                self._write(item)
        outputs.write(str(self._folder / OVERVIEW), report.to_overview(batch.entries.values()))
        for task in self._items:
            task.journal.close(finished=not batch.interrupted and not batch.machine_failed)
        return batch

    def _load(self, reference: str) -> None:
        options = self._session.options
        try:
            if not workload.is_link(reference) and Path(reference).is_dir():
                suffixes = ", ".join(workload.SUFFIXES)
                raise InputError(f"{reference} holds no repros.", f"They end in {suffixes}.")
            loaded = workload.load(reference, package=options.package, encoding=options.encoding)
            plan = make_plan(self._session, reference, loaded)
        except Exception as problem:
            self._failed(reference, problem)
            return
        item = _Item(reference, self._unused_stem(Path(loaded.name).stem), plan)
        self._items |= dict.fromkeys(plan.tasks, item)
        self._unfinished[item] = set(plan.tasks)

    def _unused_stem(self, base: str) -> str:
        stem, number = base, 1
        while stem.lower() in self._stems:
            number += 1
            stem = f"{base}-{number}"
        self._stems.add(stem.lower())
        return stem

    def _finish(self, task: ReleaseTask, problem: Exception | None) -> None:
        item = self._items[task]
        if item not in self._unfinished:  # it has failed on another device
            return
        try:
            if problem:
                raise problem
            self._unfinished[item].remove(task)
            if self._unfinished[item]:
                return
            item.plan = second_look(self._session, item.plan)
            self._items |= dict.fromkeys(item.plan.tasks, item)
            name = self._batch.entries[item.reference].name
            self._session.progress.tell(ReproDone(name, assemble(item.plan).summary))
            follow_up(self._session, item.plan)
            self._write(item)
        except Exception as error:
            self._failed(item.reference, error)
        del self._unfinished[item]

    def _write(self, item: _Item) -> None:
        result = assemble(item.plan, interrupted=self._batch.interrupted)
        html, json = f"{item.stem}.html", f"{item.stem}.json"
        result = keep_files(result, item.plan.tasks, str(self._folder / html))
        outputs.Outputs(html=str(self._folder / html), json=str(self._folder / json)).write(result)
        brief = replace(result, probes=[], releases=[])  # the overview needs no more
        name = self._batch.entries[item.reference].name
        self._batch.entries[item.reference] = report.Entry(name, brief, "", html, json)

    def _failed(self, reference: str, problem: Exception) -> None:
        self._batch.machine_failed |= isinstance(problem, MachineError | OSError)
        text = (
            str(problem) if isinstance(problem, Failure) else f"{type(problem).__name__}: {problem}"
        )
        entry = replace(self._batch.entries[reference], problem=report.redact_text(text))
        self._batch.entries[reference] = entry
        self._session.progress.tell(ReproDone(entry.name, entry.problem))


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

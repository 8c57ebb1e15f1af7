"""Deciding which release to install and run next, for one search or for many at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from torchbisect import units
from torchbisect.bisection.inquiry import Inquiry
from torchbisect.events import Events
from torchbisect.probe.lab import Lab
from torchbisect.probe.observation import Job
from torchbisect.search.evidence import Trial
from torchbisect.search.lens import glance

_INSTALL_SECONDS = 25
_SIBLING_SECONDS = 14
"""For a release whose CUDA libraries are installed already."""
_WORTH_GUESSING_SECONDS = 10
_SPARE_SECONDS = 4
"""A run that is this short fits in the wait for a download."""


class Schedule:
    """Every search goes as far as the cache lets it, while the most wanted release installs."""

    def __init__(
        self,
        lab: Lab,
        events: Events,
        inquiries: Sequence[Inquiry],
        finished: Callable[[Inquiry, Exception | None], None],
    ) -> None:
        self._lab, self._events, self._finished = lab, events, finished
        self._active = dict.fromkeys(inquiries)
        self._alone = len(inquiries) == 1
        self._named = len({inquiry.script.name for inquiry in inquiries}) > 1
        self._awaited: tuple[Inquiry, Trial, list[Job]] | None = None
        self._guesses: list[Job] = []
        self._unusable: set[str] = set()

    def run(self) -> None:
        if self._lab.width > 1 and not self._alone:
            return self._run_side_by_side()
        while self._active:
            for inquiry in list(self._active):
                self._attempt(inquiry, self._advance)
            if awaited := self._awaited or self._order():
                self._attempt(awaited[0], self._await)
        return None

    def _run_side_by_side(self) -> None:
        def complete(inquiry: Inquiry) -> None:
            while inquiry.need:
                self._step(inquiry, self._best(inquiry, inquiry.need.choices))
            self._advance(inquiry)

        pool = ThreadPoolExecutor(self._lab.width)
        try:
            list(pool.map(lambda inquiry: self._attempt(inquiry, complete), list(self._active)))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _attempt(self, inquiry: Inquiry, work: Callable[[Inquiry], None]) -> None:
        problem = None
        try:
            work(inquiry)
        except Exception as error:
            problem = error
        if problem or (inquiry.need is None and work != self._await):
            del self._active[inquiry]
            if self._awaited and self._awaited[0] is inquiry:
                self._awaited = None
            self._finished(inquiry, problem)

    def _advance(self, inquiry: Inquiry) -> None:
        while inquiry.need:
            trial = self._best(inquiry, inquiry.need.choices)
            if self._awaited and self._present(self._awaited[2][0]):
                self._awaited = None
                self._order()
            if not self._present(inquiry.job(trial)):
                self._order()
                return
            self._step(inquiry, trial)
        self._guesses = []
        self._prepare([])
        try:
            inquiry.explain(
                lambda edge: self._events.begin(
                    "search", f"{edge.before} → {edge.after}: looking for the cause"
                )
            )
        finally:
            self._events.end("search")

    def _await(self, inquiry: Inquiry) -> None:
        assert self._awaited
        _, trial, (job, *_) = self._awaited
        while (need := inquiry.need) and trial in need.choices:
            idle = self._lab.width == 1 and self._alone and not self._present(job)
            if not (idle and need.meanwhile and self._seconds(inquiry) < _SPARE_SECONDS):
                self._step(inquiry, trial)
                break
            self._step(inquiry, need.meanwhile[0])
        self._awaited = None

    def _order(self) -> tuple[Inquiry, Trial, list[Job]] | None:
        """Start on the release that the waiting searches would learn most from, for its cost."""
        if self._awaited:
            return self._awaited
        votes: dict[str, float] = defaultdict(float)
        wishes: dict[str, tuple[Inquiry, Trial]] = {}
        for inquiry in self._active:
            choices = inquiry.need.choices if inquiry.need else {}
            if choices and not self._present(inquiry.job(self._best(inquiry, choices))):
                for trial, gain in choices.items():
                    key = inquiry.recipe(trial).key
                    votes[key] += gain / self._cost(inquiry, trial)
                    wishes.setdefault(key, (inquiry, trial))
        if votes:
            inquiry, trial = wishes[max(votes, key=votes.__getitem__)]
            assert inquiry.need
            self._awaited = inquiry, trial, list(map(inquiry.job, (trial, *inquiry.need.soon)))
            self._guesses = self._guess(inquiry, trial)
            self._prepare([])
        return self._awaited

    def _guess(self, inquiry: Inquiry, trial: Trial) -> list[Job]:
        """The midpoint while the ends install; after that, both next steps if runs are slow."""
        need = inquiry.need
        if not need or not self._alone or inquiry.options.metric:
            return []
        if need.later:
            return [inquiry.job(self._best(inquiry, need.later))]
        if self._seconds(inquiry) < _WORTH_GUESSING_SECONDS:
            return []
        choices = list(need.choices)
        halves = choices[: choices.index(trial)], choices[choices.index(trial) + 1 :]
        return [inquiry.job(half[len(half) // 2]) for half in halves if half]

    def _step(self, inquiry: Inquiry, trial: Trial) -> None:
        need = inquiry.need
        assert need
        job = inquiry.job(trial, need.host)
        earlier = len(inquiry.evidence.of(trial))
        if earlier >= 2:
            self._guesses = []
        self._prepare([job, *(inquiry.job(other, need.host) for other in need.soon)])
        title = job.recipe.title + f" on {inquiry.device}" * (inquiry.device != "cpu")
        title = f"{inquiry.script.name}: " * self._named + title
        self._events.begin("search", f"{title}: {need.doing or 'run'} (run {earlier + 1})")
        seen = inquiry.run(trial)
        if seen.status == "skipped" and not self._lab.has(job):
            self._unusable.add(job.recipe.key)
        if not earlier and trial == Trial(trial.version):
            skipped = "skipped: " * (seen.status == "skipped")
            words = glance(seen)
            if seen.cost is not None and seen.status == "ok":
                words = (units.duration if job.metric == "time" else units.size)(seen.cost)
            left = inquiry.need.doing if inquiry.need else ""
            self._events.say(f"{title}: {skipped}{words}" + f"  ({left})" * ("to go" in left))

    def _prepare(self, jobs: Iterable[Job]) -> None:
        self._lab.prepare([*jobs, *(self._awaited[2] if self._awaited else ())], self._guesses)

    def _best(self, inquiry: Inquiry, choices: dict[Trial, float]) -> Trial:
        if len(choices) == 1:
            return next(iter(choices))
        return max(choices, key=lambda trial: choices[trial] / self._cost(inquiry, trial))

    def _cost(self, inquiry: Inquiry, trial: Trial) -> float:
        job, seconds = inquiry.job(trial), self._seconds(inquiry)
        if self._present(job):
            return seconds
        flavour, series = job.recipe.builds[0].flavour, trial.version.split(".")[:2]
        shares = job in self._guesses or any(
            seen.setting.pinned
            and (seen.setting.flavour == flavour or other.version.split(".")[:2] == series)
            for other, seen in inquiry.evidence.log
        )
        return seconds + (_SIBLING_SECONDS if shares else _INSTALL_SECONDS)

    def _seconds(self, inquiry: Inquiry) -> float:
        return max([0.1, *(seen.seconds for _, seen in inquiry.evidence.log[-4:])])

    def _present(self, job: Job) -> bool:
        return job.recipe.key in self._unusable or self._lab.has(job)

"""`--ask`: the search through the releases, with a person's answer added to each run."""

from __future__ import annotations

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from torchbisect.compare.comparator import FAILURES, Comparator
from torchbisect.model.progress import Reply
from torchbisect.model.records import Run
from torchbisect.run.request import RunRequest
from torchbisect.schedule.sharing import alike
from torchbisect.schedule.task import Wish
from torchbisect.session.events import Asking
from torchbisect.session.options import Options
from torchbisect.session.session import Session
from torchbisect.stages import kept_files
from torchbisect.tasks.release_task import ReleaseTask
from torchbisect.tasks.turns import Turn
from torchbisect.workload import Workload

_SEEDS_APART = 100


class AskingTask(ReleaseTask):
    def __init__(self, session: Session, options: Options, workload: Workload, device: str) -> None:
        self._retries: Counter[Turn] = Counter()
        self._progress, self._report = session.progress, session.report
        super().__init__(session, options, workload, device)

    def wishes(self) -> list[Wish[Turn]]:
        """One run at a time, the oldest first, so that the questions come in a known order."""
        wishes = super().wishes()
        turns = [
            max(wish.choices, key=wish.choices.__getitem__) for wish in wishes if not wish.guess
        ]
        turns.sort(key=lambda turn: self.releases.versions.index(turn.setup.version))
        return [Wish({turn: 1}, guess=turn != turns[0], alone=True) for turn in turns]

    def request(self, turn: Turn) -> RunRequest:
        request = super().request(turn)
        return replace(request, seed=request.seed + _SEEDS_APART * self._retries[turn])

    def record(self, turn: Turn, run: Run) -> None:
        earlier = self.evidence.of(turn.setup)
        if turn.again:
            # Noise in the output is no reason to throw a person's answers away.
            ends_alike = earlier and not Comparator(kinds=FAILURES).difference(earlier[0], run)
            super().record(turn, earlier[0] if ends_alike else run)
        elif run.skip:
            super().record(turn, run)
        elif judged := self._judged(turn, run):
            super().record(turn, judged)
        else:
            self._retries[turn] += 1

    def _judged(self, turn: Turn, run: Run) -> Run | None:
        """None if it is to run again."""
        if turn.setup.held:
            twins = {other.answer for _, other in self.evidence.log if alike(other, run)} - {None}
            if len(twins) == 1:
                return replace(run, answer=twins.pop())
        subject = self.activity(turn).subject
        held = dict(turn.setup.held)
        match self._progress.ask(Asking(subject, held, run, self._files(turn, run))):
            case Reply.OLD:
                return replace(run, answer="old")
            case Reply.NEW:
                return replace(run, answer="new")
            case Reply.SKIP:
                return replace(run, answer="skip")
            case Reply.RETRY:
                return None

    def _files(self, turn: Turn, run: Run) -> list[Path]:
        """Copies of what the run wrote, which outlive the command."""
        if not run.files:
            return []
        name = f"{turn.setup.version}-held" if turn.setup.held else turn.setup.version
        top = kept_files.claim(self._report) or Path(tempfile.mkdtemp(prefix="torchbisect-"))
        folder = top / name / self.device if self.options.device[1:] else top / name
        return [kept_files.copy(blob, folder / path) for path, blob in kept_files.files_of(run)]

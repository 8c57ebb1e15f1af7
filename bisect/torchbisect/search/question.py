"""What the user asked of a search."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchbisect.compare import errors
from torchbisect.compare.predicate import Predicate
from torchbisect.model.records import Metric, Run
from torchbisect.model.skips import Reason, Skip
from torchbisect.options import Options
from torchbisect.search.reproducing import Reported


@dataclass(frozen=True, kw_only=True)
class Question:
    predicate: Predicate = field(default_factory=Predicate)
    metric: Metric | None = None
    rtol: float | None = None
    ask: bool = False
    """Each run comes with a person's answer."""
    repeat: int | None = None
    everything: bool = False
    backwards: bool = False
    named: tuple[str, ...] = ()
    """Releases that are run whatever the ends do."""
    hinted: bool = False
    """There are no bounds, so the search starts from the named releases."""
    reported: Reported = field(default_factory=Reported)
    cheap: tuple[str, ...] = ()
    """Releases that are run before the answer is "no change"."""
    never_called: str = ""
    """Without a call to this, releases that agree have not been put to the test."""
    left_behind: str = ""
    """Nor have they without this file or variable, which a sandbox or a worker lacks."""

    def skip(self, run: Run) -> Skip | None:
        """Why the run can't answer this question."""
        if run.skip:
            return run.skip
        if run.answer == "skip":
            return Skip(Reason.ANSWERED_SKIP)
        if self.predicate.exit_code and run.exit_code == 125:
            return Skip(Reason.EXITED_125)
        measured = run.status == "ok" and run.cost is not None
        if self.metric and not measured and (self.metric, run.status) != ("time", "timeout"):
            return Skip(Reason.NOT_MEASURED, detail=errors.headline(run))
        return None


def question_for(options: Options) -> Question:
    return Question(
        predicate=options.predicate,
        metric=options.metric,
        rtol=options.rtol,
        ask=options.ask,
        repeat=options.repeat,
        everything=options.all,
    )

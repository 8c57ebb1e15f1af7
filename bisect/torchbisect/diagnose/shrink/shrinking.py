"""From a change to a small script: its one statement alone if that will do, else the whole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from torchbisect.diagnose.shrink import edits, starts
from torchbisect.diagnose.shrink.notes import NotShrunk, Shortfall
from torchbisect.diagnose.shrink.reduction import Reduction
from torchbisect.diagnose.shrink.starts import Parting, Start
from torchbisect.diagnose.shrink.trials import Trials


def shrink(trials: Trials, site: Parting | None) -> Iterator[str]:
    """Ever smaller scripts that show the change. May raise `NotShrunk` and `OutOfTime`."""
    isolated = starts.isolated(trials, site) if site else None
    start = _neutral(trials, isolated) if isolated else starts.whole(trials)
    name = site.operation.rpartition(".")[2] if site else ""
    operation = name if name.isidentifier() and name in start.source else ""

    def shows(source: str) -> bool:
        if operation not in source or edits.lost_its_guard(source, start.source):
            return False
        return bool(trials.symptom(start.script(source), start.symptom))

    reduction = Reduction(start.source, shows)
    yield start.script(start.source).source
    for source in reduction.run():
        yield start.script(source).source
    script = start.script(reduction.best)
    if script.folder and not trials.symptom(replace(script, folder=None), start.symptom):
        raise NotShrunk(Shortfall.NEEDS_FILES)


def _neutral(trials: Trials, start: Start) -> Start:
    """Nothing is handed out while it may hold values of the user's that it can do without."""
    like, symptoms = replace(start.symptom, any_words=True), [start.symptom]

    def shows(source: str) -> bool:
        if symptom := trials.symptom(start.script(source), like):
            symptoms.append(symptom)
        return bool(symptom)

    *_, source = start.source, *Reduction(start.source, shows).apply(edits.with_neutral_values)
    return Start(source, start.script, symptoms[-1])

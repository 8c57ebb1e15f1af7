"""Laying only the definitions of a proved cause over one side."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from torchbisect.diagnose.cause.experiments import Answer, Experiments
from torchbisect.diagnose.cause.transplant import Transplant
from torchbisect.model.result import Explanation


def proved_files(explanation: Explanation) -> frozenset[str]:
    return frozenset(suspect.file for suspect in explanation.suspects if explanation.proved)


def proved_names(explanation: Explanation) -> frozenset[str]:
    suspects = explanation.suspects if explanation.proved else []
    return frozenset(name for s in suspects for name in (s.function, s.renamed_from) if name)


def graft(experiments: Experiments, texts: Mapping[str, str], names: Collection[str]) -> Answer:
    """Lay the definitions called `names` from `texts` over the host, with what they need."""
    transplant = Transplant(experiments, experiments.host.read([*texts]), texts)
    edits = [edit for file in transplant.files for edit in file.definitions]
    attempt = transplant.attempt([edit for edit in edits if edit.name in names], spare=edits)
    return attempt.answer or experiments.lay({})

"""The fewest lines of a proved cause that give the broken release the wanted behaviour."""

from __future__ import annotations

import re

from torchbisect.diagnose.cause.cause import Proof
from torchbisect.diagnose.cause.edits import FilePair
from torchbisect.diagnose.cause.experiments import Budget, Experiments
from torchbisect.diagnose.cause.proof import minimise
from torchbisect.diagnose.cause.side import Side
from torchbisect.diagnose.cause.transplant import Transplant

_EXPERIMENTS = 60
_GUARDED_IMPORT = re.compile(r"^( *)try: (.*)\n\1except ImportError: pass$", re.MULTILINE)


def cured_files(proof: Proof, broken: Side) -> dict[str, str]:
    """Return the new text of each file, or nothing if the cause can't be moved that way.

    The proof may have run in the other direction, and it may have mended only the headline.
    """
    experiments = Experiments(broken, Budget(broken.affordable(_EXPERIMENTS)))
    transplant, proved = Transplant(experiments, {}, {}), [*proof.edits, *proof.needs]
    transplant.files = list(dict.fromkeys(edit.file for edit in proved))
    same_direction = proof.host.likeness is broken.likeness
    if not same_direction:
        transplant.files = [
            FilePair(file.donor_path, file.host_path, file.donor_text, file.host_text)
            for file in transplant.files
            if file.host_text is not None
        ]
    definitions = [edit for file in transplant.files for edit in file.definitions]
    causes = [one for edit in proved for one in (edit.old, edit.new) if one]
    names = {definition.name for definition in causes}
    starts = (
        proof.edits if same_direction else [],
        [edit for edit in definitions if edit.name.rpartition(".")[2] in names],
        definitions,
        [file.whole for file in transplant.files],
    )
    attempts = (transplant.attempt(edits, spare=definitions) for edits in starts)
    attempt = next((attempt for attempt in attempts if attempt.flips), None)
    if not attempt:
        return {}
    edits = minimise(transplant, attempt.edits)
    experiments.budget = Budget(broken.affordable(_EXPERIMENTS))
    hunks = [hunk for edit in edits for hunk in edit.hunks()]
    if transplant.attempt(hunks).flips:
        edits = minimise(transplant, hunks)
    experiments.budget = Budget()
    answer = transplant.attempt(edits).answer
    assert answer
    guarded = {path: text or "" for path, text in answer.files.items()}
    plain = {path: _GUARDED_IMPORT.sub(r"\1\2", text) for path, text in guarded.items()}
    return plain if experiments.lay(plain).likeness is answer.likeness else guarded

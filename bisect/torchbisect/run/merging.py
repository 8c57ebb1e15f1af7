"""One record from those of all the Pythons that a run started."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from torchbisect.model.messages import Record


def merged(records: list[Record]) -> Record:
    """Collections add up. Otherwise the last Python that has something to say decides."""
    *earlier, last = records
    fields = dict(vars(last))
    for record in reversed(earlier):
        for name, value in vars(record).items():
            fields[name] = _both(value, fields[name])
    costs = [record.cost for record in records if record.cost is not None]
    draws = [record.draws for record in records if record.exit_code is not None]
    if studies := [record.study for record in records if record.study]:
        # Only the last Python's trace is kept, with the code that any of them ran.
        functions = [place for study in studies for place in study.functions]
        loaded = sorted({file for study in studies for file in study.loaded})
        partial = any(study.partial for study in studies)
        fields["study"] = replace(studies[-1], functions=functions, loaded=loaded, partial=partial)
    return replace(
        Record(**fields),
        # The error of an earlier Python did not end the command.
        error=last.error,
        cost=sum(costs) if costs else None,
        draws=None if None in draws or not draws else " ".join(map(str, draws)),
    )


def _both(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + [item for item in later if item not in earlier]
    if isinstance(earlier, dict):
        return earlier | later
    return later if later or (not earlier and later is not None) else earlier

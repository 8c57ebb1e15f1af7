"""The one place that shows a change, small enough to be saved with a result."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from itertools import islice

from torchbisect.compare import text, values
from torchbisect.compare.comparator import FAILURES, FILE_NAMES, Comparator, Difference, TextNoise
from torchbisect.compare.places import Places
from torchbisect.compare.sides import Sides
from torchbisect.compare.text import RowFilter
from torchbisect.model.records import Run
from torchbisect.model.result import Witness


def of(difference: Difference, comparator: Comparator, old: Run, new: Run) -> Witness | None:
    """None where a probe of the result shows the difference anyway."""
    kind, where = difference.channel[0], difference.where
    if difference.row is not None:
        shown = comparator.text(new if difference.other else old, (kind, where))
        noise = comparator.noise.get((kind, where), TextNoise()).places
        every_row = enumerate(replace(shown, filter=RowFilter()).rows())
        kept = (number for number, row in every_row if shown.filter.passes(row))
        return Witness(
            kind=kind,
            where=where,
            before=_fit_to_save(kind, str(difference.one)),
            after=_fit_to_save(kind, str(difference.other)),
            row=next(islice(kept, difference.row, None)),
            noise=f"{noise.get(text.length(shown), Places()).in_row(difference.row):x}",
        )
    if kind not in ("files", "bytes", "values", "variables", "graph-breaks"):
        return None
    by_place = where == FILE_NAMES or kind == "variables"
    witness = Witness(kind=kind, where=difference.at if by_place else where)
    return replace(witness, before=_read(witness, old), after=_read(witness, new))


def sides(witness: Witness, rtol: float | None = None) -> Sides:
    """For runs that have been through `narrowed`."""
    spots = int(witness.noise, 16)
    if spots <= text.WHOLE_TOKENS:  # version 0.1 knew no pieces of tokens
        spots = text.with_pieces(spots)
    noise = {("output", "value"): TextNoise(places={1: Places.of({spots: [0]})})}
    old, new = (Run(status="ok", value=shown) for shown in (witness.before, witness.after))
    comparator = Comparator(kinds=(*FAILURES, "output"), rtol=rtol, noise=noise)
    if not comparator.difference(old, new):
        comparator = replace(comparator, kinds=(*comparator.kinds, "layout"))
    return Sides(old, new, comparator)


def narrowed(witness: Witness, run: Run) -> Run:
    """A run that has nothing but what `run` has in that place."""
    return Run(status="ok", value=_read(witness, run))


def _read(witness: Witness, run: Run) -> str:
    if witness.row is not None:
        row = text.row(Comparator().text(run, (witness.kind, witness.where)), witness.row)
        return _fit_to_save(witness.kind, row)
    if witness.kind == "graph-breaks":
        return str(run.graph_breaks)
    contents = [file.content for file in run.files if file.name == witness.where]
    if witness.kind == "values":
        contents = [run.array, run.container]
    elif witness.kind == "variables":
        variables = (run.variables or {}).items()
        contents = [one.arrays for name, one in variables if witness.where.startswith(name)]
        elements = (values.element(blob, witness.where) for blob in contents if blob)
        if element := next(filter(None, elements), ""):
            return element
    return " ".join(f"#{blob.digest}" for blob in contents if blob)


def _fit_to_save(kind: str, row: str) -> str:
    """A variable's text may be the user's data, which the workload never showed."""
    if kind != "variables" or not {*"'\""} & {*row}:
        return row
    return "#" + hashlib.sha256(row.encode("utf-8", "replace")).hexdigest()[:32]

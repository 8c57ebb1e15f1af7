"""The one place that shows a change, small enough to be saved with a result."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from torchbisect.compare import text
from torchbisect.compare.comparator import FAILURES, FILE_NAMES, Comparator, Difference, TextNoise
from torchbisect.compare.sides import Sides
from torchbisect.compare.text import ROW_BITS, RowFilter
from torchbisect.model.records import Run
from torchbisect.model.result import Witness


def of(difference: Difference, comparator: Comparator, old: Run, new: Run) -> Witness | None:
    """None where a probe of the result shows the difference anyway."""
    kind, where = difference.kind, difference.where
    if difference.row is not None:
        shown = comparator.text(new if difference.other else old, (kind, where))
        places = comparator.noise.get((kind, where), TextNoise()).places.get(text.length(shown), 0)
        every_row = enumerate(replace(shown, filter=RowFilter()).rows())
        kept = (number for number, row in every_row if shown.filter.passes(row))
        return Witness(
            kind=kind,
            where=where,
            before=str(difference.one),
            after=str(difference.other),
            row=next(islice(kept, difference.row, None)),
            noise=f"{(places >> ROW_BITS * difference.row) % 2**ROW_BITS:x}",
        )
    if kind not in ("files", "bytes", "values", "graph-breaks"):
        return None
    witness = Witness(kind=kind, where=difference.at if where == FILE_NAMES else where)
    return replace(witness, before=_read(witness, old), after=_read(witness, new))


def sides(witness: Witness) -> Sides:
    """For runs that have been through `narrowed`."""
    noise = {("output", "value"): TextNoise(places={1: int(witness.noise, 16)})}
    old, new = (Run(status="ok", value=shown) for shown in (witness.before, witness.after))
    return Sides(old, new, Comparator(kinds=(*FAILURES, "output"), noise=noise))


def narrowed(witness: Witness, run: Run) -> Run:
    """A run that has nothing but what `run` has in that place."""
    return Run(status="ok", value=_read(witness, run))


def _read(witness: Witness, run: Run) -> str:
    if witness.row is not None:
        return text.row(Comparator().text(run, (witness.kind, witness.where)), witness.row)
    if witness.kind == "graph-breaks":
        return str(run.graph_breaks)
    contents = [file.content for file in run.files if file.name == witness.where]
    if witness.kind == "values":
        contents = [run.array, run.container]
    return " ".join(f"#{blob.digest}" for blob in contents if blob)

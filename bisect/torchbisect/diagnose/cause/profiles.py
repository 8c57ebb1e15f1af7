"""The cause of a change of cost. Profiles of both sides propose, and an experiment decides."""

from __future__ import annotations

from dataclasses import replace

from torchbisect.compare.costs import cost
from torchbisect.diagnose.cause.cause import Cause, Location, Problem
from torchbisect.diagnose.cause.locations import of_site
from torchbisect.diagnose.cause.proof import StudiedSide, prove
from torchbisect.diagnose.cause.side import Side
from torchbisect.model.result import Gain
from torchbisect.model.study_messages import PackageLine, Spent, StudyOrders, StudyRecord

_MOST_OPERATIONS, _MOST_FUNCTIONS = 3, 6
_SHOWN, _NAMED, _CARRIES = 0.05, 0.3, 0.5
"""An entry needs these shares of the change to be listed, named, or taken to carry it."""
Pair = tuple[Spent, Spent]
"""This is one function or operation on the cheaper side and on the dearer."""


def explain_cost(old: Side, new: Side) -> Cause:
    cheap, dear = sides = sorted((old, new), key=lambda side: cost(side.typical))
    change = cost(dear.typical) - cost(cheap.typical)
    surveys = [_profile(side, StudyOrders(survey=True, costs=True)) for side in sides]
    functions, operations, sites = _pairs(*surveys), [], {}
    # A GPU does its work after the call has returned, so a profile would blame a later one.
    on_cpu = old.request.device == "cpu"
    if on_cpu:
        timed = [_profile(side, StudyOrders(costs=True)) for side in sides]
        operations, sites = _pairs(*timed), timed[1].sites

    shown = [
        pair
        for pairs, most in ((operations, _MOST_OPERATIONS), (functions, _MOST_FUNCTIONS))
        for pair in pairs[:most]
        if on_cpu and _own_gain(pair) >= _SHOWN * change
    ]
    location = Location()
    if operations and _own_gain(operations[0]) >= _NAMED * change:
        location = of_site(sites[operations[0][1].site])
    studied = [
        StudiedSide(side, survey, _leads(functions, index, change))
        for index, (side, survey) in enumerate(zip(sides, surveys, strict=True))
    ]
    cause = prove(studied[1], studied[0])
    if cause.problem is Problem.SWAP_NOT_REPEATED:
        cause = Cause(problem=Problem.COST_NOT_REPEATED)
    gains = [_gain(*(pair if dear is new else pair[::-1])) for pair in shown]
    return replace(cause, location=location, worse=int(dear is new), gains=gains)


def _profile(side: Side, orders: StudyOrders) -> StudyRecord:
    run = side.study(orders)
    study = run.study if run.status == side.typical.status else None
    return study or StudyRecord(partial=True)


def _pairs(cheap: StudyRecord, dear: StudyRecord) -> list[Pair]:
    """Match the entries by name, with those whose own cost gained the most first."""
    if not cheap.spent:
        return []
    known = {(one.file, one.site or one.name): one for one in cheap.spent}
    pairs = []
    for one in dear.spent:
        absent = replace(one, line=0, calls=0, own=0, total=0)
        pairs.append((known.get((one.file, one.site or one.name), absent), one))
    return sorted(pairs, key=_own_gain, reverse=True)


def _own_gain(pair: Pair) -> float:
    return pair[1].own - pair[0].own


def _leads(functions: list[Pair], side: int, change: float) -> list[PackageLine]:
    """The changed function is often a caller of the one that costs, so those go from inside out."""
    gains = [(pair[1].total - pair[0].total, pair[side]) for pair in functions]
    most = max((gain for gain, _ in gains), default=0)
    carriers = sorted((g for g in gains if g[0] >= _CARRIES * most), key=lambda g: g[0])
    others = [g for g in gains if g[0] >= _SHOWN * change]
    return [(one.file, one.line) for _, one in (*carriers, *others) if one.line]


def _gain(before: Spent, after: Spent) -> Gain:
    return Gain(
        kind="operation" if after.site else "function",
        name=after.name,
        file=after.file,
        line=after.line or before.line,
        calls=[before.calls, after.calls],
        costs=[before.own, after.own],
    )

"""Which stage of ``torch.compile`` brings the behaviour about."""

from __future__ import annotations

from torchbisect.diagnose.cause.side import Side
from torchbisect.model.records import Run
from torchbisect.model.study_messages import StudyOrders


def try_backends(side: Side, asked: list[str]) -> dict[str, Run]:
    """Each in turn, until one shows the side's behaviour. `asked` are the workload's own."""
    tried = {}
    for backend in ("eager", "aot_eager", "inductor"):
        if set(asked) == {backend}:  # it has been run already, and Inductor is slow
            tried[backend] = side.typical
        else:
            tried[backend] = side.study(StudyOrders(backend=backend))
        if side.shows(tried[backend]):
            break
    return tried

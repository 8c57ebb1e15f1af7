"""What can be done about a change: a pin, or a workaround."""

from __future__ import annotations

from dataclasses import replace

from packaging.version import Version

from torchbisect.diagnose.case import Case
from torchbisect.diagnose.cause.workarounds import look_for_way_round
from torchbisect.envs.bounds import pin_before, pin_from
from torchbisect.model.result import Advice, Explanation
from torchbisect.search.criterion import FoundChange
from torchbisect.system import logs


def find_advice(case: Case, cause: Explanation | None, life: Advice) -> Advice:
    """`life` is what is known of the other releases."""
    change, fix = case.change, life.fix
    advice = replace(life, pin=_pin(case.options.package, change, fix=fix))
    with logs.suppressed(Exception):  # the verdict stands whatever happens here
        steady = not change.flaky and not change.sides.metric
        if cause and not fix and steady and change.kind != "warnings":
            warned, workaround = look_for_way_round(case.old, case.new, cause, case.strict)
            advice = replace(advice, warned=warned, workaround=workaround)
    return advice


def _pin(package: str, change: FoundChange, *, fix: bool) -> str:
    """The release that an installer would choose under it is one that the search has run."""
    if Version(change.before).is_prerelease or Version(change.after).is_prerelease:
        return ""
    if fix:
        return pin_from(package, change.after)
    return pin_before(package, change.before, change.after, bool(change.untested))

"""One bisection, from the repro to the result."""

from __future__ import annotations

import contextlib
import importlib

from torchbisect import repro
from torchbisect.bisection.assemble import assemble
from torchbisect.bisection.case import open_case
from torchbisect.bisection.inquiry import Inquiry
from torchbisect.bisection.options import Options
from torchbisect.bisection.outputs import Outputs
from torchbisect.bisection.schedule import Schedule
from torchbisect.bisection.workbench import Workbench
from torchbisect.deadline import within
from torchbisect.events import Events
from torchbisect.result import Result


def bisect(
    reference: str, options: Options, events: Events, outputs: Outputs | None = None
) -> Result:
    """On Ctrl-C the result is partial, and marked as interrupted."""
    options = options.checked()
    script = repro.load(reference, package=options.package)
    outputs = outputs.with_report_for(script.name) if outputs else Outputs()
    outputs.check(inputs=[reference])
    bench = Workbench(options, events)
    with contextlib.closing(bench.lab):
        case = open_case(bench, reference, script)
        for inquiry in case.inquiries:
            events.say(inquiry.outlook())
        within(0, _preload)
        try:
            Schedule(bench.lab, events, case.inquiries, _raise).run()
            result = assemble(case)
        except KeyboardInterrupt:
            result = assemble(case, interrupted=True)
    outputs.write(result)
    if not result.interrupted:
        for inquiry in case.inquiries:
            inquiry.journal.discard()
    return result


def _raise(_: Inquiry, problem: Exception | None) -> None:
    if problem:
        raise problem


def _preload() -> None:
    """What the last stages import, loaded while this process only waits for scripts."""
    for name in ("torchbisect.explain", "jinja2", "pygments.lexers.python"):
        importlib.import_module(name)
